package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"streamer/internal/journal"
	"streamer/internal/store"
)

// ErrForeign says that a log ends in a commit that this lake did not write.
var ErrForeign = errors.New("another program wrote to the Delta log")

// Log is the end of one table's log, as last seen. It is not safe for concurrent use.
type Log struct {
	store  store.Store
	lakeID string
	table  string

	// versions counts the commits, so it is also the next one's number.
	versions int64
	// cursor is the journal entry that the last commit reflects.
	cursor int64
	loaded bool
}

// NewLog returns a table's log, not yet read.
func NewLog(s store.Store, lakeID, table string) *Log {
	return &Log{store: s, lakeID: lakeID, table: table}
}

// Cursor returns the journal entry up to which the log is known to be written.
func (l *Log) Cursor() int64 { return l.cursor }

// Loaded reports whether the log's end has been read, and was ours.
func (l *Log) Loaded() bool { return l.loaded }

func (l *Log) folder() string { return l.table + "/_delta_log" }

func (l *Log) key(version int64, suffix string) string {
	return fmt.Sprintf("%s/%020d%s", l.folder(), version, suffix)
}

// Refresh finds the log's end. Only the last commit needs to be ours, since we
// append to another's only to undo it.
func (l *Log) Refresh(ctx context.Context) error {
	known, wasLoaded := l.versions, l.loaded
	l.loaded = false
	if !wasLoaded {
		hint, err := l.lastCheckpoint(ctx)
		if err != nil {
			return err
		}
		known = hint
	}
	versions, err := l.countVersions(ctx, known)
	if err != nil {
		return err
	}
	cursor := l.cursor
	if versions == 0 {
		cursor = 0
	} else if versions != l.versions || !wasLoaded {
		actions, err := l.read(ctx, versions-1)
		if err != nil {
			return err
		}
		var ours bool
		if cursor, ours = l.cursorOf(actions); !ours {
			l.versions = versions
			return fmt.Errorf("%w of table %s (version %d), so Delta readers see none of its newer rows; "+
				"stop that program, then run `streamer verify --repair`", ErrForeign, l.table, versions-1)
		}
		// Its writer may have died before the commit was durable.
		if err := l.store.Settle(ctx, l.folder()); err != nil {
			return err
		}
	}
	l.versions, l.cursor, l.loaded = versions, cursor, true
	return nil
}

// countVersions searches past the known ones in doubling, then halving, steps.
func (l *Log) countVersions(ctx context.Context, known int64) (int64, error) {
	for step, growing := int64(1), true; step > 0; {
		err := store.Exists(ctx, l.store, l.key(known+step-1, ".json"))
		if err == nil {
			known += step
		} else if growing = false; !errors.Is(err, store.ErrNotFound) {
			return 0, err
		}
		if growing {
			step *= 2
		} else {
			step /= 2
		}
	}
	return known, nil
}

func (l *Log) read(ctx context.Context, version int64) (actions []action, err error) {
	data, err := l.store.Get(ctx, l.key(version, ".json"))
	if err != nil {
		return nil, err
	}
	for lines := json.NewDecoder(bytes.NewReader(data)); ; {
		var a action
		err := lines.Decode(&a)
		if _, otherShape := errors.AsType[*json.UnmarshalTypeError](err); err == nil || otherShape {
			actions = append(actions, a)
		} else if errors.Is(err, io.EOF) {
			return actions, nil
		} else {
			return nil, nil // not JSON, so not ours
		}
	}
}

func (l *Log) cursorOf(actions []action) (cursor int64, ours bool) {
	for _, a := range actions {
		if a.Txn != nil && a.Txn.AppID == l.lakeID {
			return a.Txn.Version, true
		}
	}
	return 0, false
}

// Append commits what t has gained since the log's cursor; those files must be in place.
// It fails with store.ErrExists if the log has changed since it was read.
func (l *Log) Append(ctx context.Context, t journal.Table) error {
	var actions []action
	if l.versions == 0 {
		actions = append(actions, protocolAction())
	} else if err := store.Exists(ctx, l.store, l.key(l.versions-1, ".json")); errors.Is(err, store.ErrNotFound) {
		l.loaded = false // someone has deleted the log, and a commit here would leave a gap in the new one
		return store.ErrExists
	} else if err != nil {
		return err
	}
	if t.SchemaCursor > l.cursor {
		actions = append(actions, metadataAction(l.lakeID, t.Schema))
	}
	for e, err := range t.Each(ctx, l.store, journal.Range{After: l.cursor, UpTo: t.Cursor}) {
		if err != nil {
			return err
		}
		actions = append(actions, addAction(t.Schema, e))
	}
	return l.commit(ctx, "STREAMING UPDATE", t.Cursor, actions)
}

func (l *Log) commit(ctx context.Context, operation string, cursor int64, actions []action) error {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	for _, a := range append([]action{
		{CommitInfo: &commitInfo{Timestamp: time.Now().UnixMilli(), Operation: operation, Engine: "streamer"}},
		{Txn: &txn{AppID: l.lakeID, Version: cursor}},
	}, actions...) {
		if err := lines.Encode(a); err != nil {
			return err
		}
	}
	if err := l.store.PutIfAbsent(ctx, l.key(l.versions, ".json"), text.Bytes()); err != nil {
		return err
	}
	l.versions, l.cursor, l.loaded = l.versions+1, cursor, true
	return nil
}
