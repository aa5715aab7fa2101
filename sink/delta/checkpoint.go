package delta

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"

	"streamer/internal/journal"
	"streamer/internal/store"
)

const checkpointSuffix = ".checkpoint.parquet"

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
	for t.Extents > 100*interval {
		interval *= 10
	}
	if version := l.versions - 1; version == 0 || version%interval != 0 {
		return nil
	}
	return l.WriteCheckpoint(ctx, t)
}

// WriteCheckpoint saves t, which the last commit reflects.
func (l *Log) WriteCheckpoint(ctx context.Context, t journal.Table) error {
	staged := store.Scratch + "/" + journal.NewToken() + ".tmp"
	file, err := l.store.Create(ctx, staged)
	if err != nil {
		return err
	}
	header := []action{protocolAction(), metadataAction(l.lakeID, t.Schema), {Txn: &txn{AppID: l.lakeID, Version: l.cursor}}}
	if err = l.writeActions(ctx, file, header, t); err != nil {
		file.Abandon()
	} else if err = file.Finish(); err == nil {
		err = l.store.Move(ctx, []store.Move{{From: staged, To: l.key(l.versions-1, checkpointSuffix)}})
	}
	if err != nil {
		return errors.Join(err, l.store.Delete(ctx, staged))
	}
	hint, _ := json.Marshal(checkpointHint{Version: l.versions - 1, Size: len(header) + int(t.Extents)})
	return l.store.Put(ctx, l.hintKey(), hint)
}

func (l *Log) writeActions(ctx context.Context, file io.Writer, header []action, t journal.Table) error {
	rows := parquet.NewGenericWriter[action](file, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain), parquet.MaxRowsPerRowGroup(20_000))
	if _, err := rows.Write(header); err != nil {
		return err
	}
	for e, err := range t.Each(ctx, l.store, t.All()) {
		if err == nil {
			_, err = rows.Write([]action{addAction(t.Schema, e, true)})
		}
		if err != nil {
			return err
		}
	}
	return rows.Close()
}
