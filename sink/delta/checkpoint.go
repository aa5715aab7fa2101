package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/parquet-go/parquet-go"

	"streamer/internal/journal"
	"streamer/internal/store"
)

type checkpointHint struct {
	Version int64 `json:"version"`
	Size    int   `json:"size"`
}

func (l *Log) hintKey() string { return l.folder() + "/_last_checkpoint" }

// lastCheckpoint returns a version that exists, or else 0.
func (l *Log) lastCheckpoint(ctx context.Context) (int64, error) {
	var hint checkpointHint
	data, err := l.store.Get(ctx, l.hintKey())
	if err == nil && json.Unmarshal(data, &hint) == nil {
		err = store.Exists(ctx, l.store, l.key(hint.Version, ".json"))
	}
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	return hint.Version, err
}

// Checkpoint saves t, which the last commit reflects, if it is time to. Checkpoints
// grow further apart with their size, which keeps their cost per commit flat.
func (l *Log) Checkpoint(ctx context.Context, t journal.Table) error {
	interval := int64(10)
	for interval < 1000 && int64(len(t.Extents)) > 100*interval {
		interval *= 10
	}
	if version := l.versions - 1; version == 0 || version%interval != 0 {
		return nil
	}
	return l.writeCheckpoint(ctx, t)
}

func (l *Log) writeCheckpoint(ctx context.Context, t journal.Table) error {
	var file bytes.Buffer
	rows := parquet.NewGenericWriter[action](&file, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain), parquet.MaxRowsPerRowGroup(20_000))
	header := []action{protocolAction(), metadataAction(l.lakeID, t.Schema), {Txn: &txn{AppID: l.lakeID, Version: l.cursor}}}
	_, err := rows.Write(header)
	for i := 0; i < len(t.Extents) && err == nil; i++ {
		_, err = rows.Write([]action{addAction(t.Schema, &t.Extents[i])})
	}
	if err := errors.Join(err, rows.Close()); err != nil {
		return err
	}
	if err := l.store.Put(ctx, l.key(l.versions-1, ".checkpoint.parquet"), file.Bytes()); err != nil {
		return err
	}
	hint, _ := json.Marshal(checkpointHint{Version: l.versions - 1, Size: len(header) + len(t.Extents)})
	return l.store.Put(ctx, l.hintKey(), hint)
}
