package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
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
	// reaches is a cursor that the log is known to have been written up to. Its start may then be pruned.
	reaches int64
}

// NewLog returns a table's log, not yet read.
func NewLog(s store.Store, lakeID, table string) *Log {
	return &Log{store: s, lakeID: lakeID, table: table}
}

// Cursor returns the journal entry up to which the log is known to be written.
func (l *Log) Cursor() int64 { return l.cursor }

// Loaded reports whether the log's end has been read, and was ours.
func (l *Log) Loaded() bool { return l.loaded }

// IsEmpty reports whether the log had no commit when it was last read.
func (l *Log) IsEmpty() bool { return l.versions == 0 }

// Unload has the next Refresh trust nothing that was read before. The log reaches at least a cursor, unless someone has deleted it.
func (l *Log) Unload(reaches int64) { l.loaded, l.reaches = false, reaches }

func (l *Log) folder() string { return l.table + "/_delta_log" }

func (l *Log) key(version int64, suffix string) string {
	return fmt.Sprintf("%s/%020d%s", l.folder(), version, suffix)
}

// Refresh finds the log's end. Only the last commit needs to be ours, since we
// append to another's only to undo it.
func (l *Log) Refresh(ctx context.Context) (err error) {
	known, wasLoaded := l.versions, l.loaded
	if l.loaded = false; wasLoaded {
		return l.findEnd(ctx, known, true)
	}
	if known, err = l.lastCheckpoint(ctx); err != nil {
		return err
	}
	if err := l.findEnd(ctx, known, false); err != nil || l.versions > 0 && l.cursor >= l.reaches {
		return err
	}
	l.loaded = false
	found, err := l.list(ctx) // the hint is missing or old, and the log may not start at zero
	if err != nil {
		return err
	}
	return l.findEnd(ctx, found.versions(), false)
}

func (l *Log) findEnd(ctx context.Context, known int64, wasLoaded bool) error {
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

// Append commits what t has gained and lost since the log's cursor; those files must be in place.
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
	removes, operation, compactions, err := l.removes(ctx, t)
	if err != nil {
		return err
	}
	for e, err := range t.Added(ctx, l.store, l.cursor) {
		if err != nil {
			return err
		}
		if actions = append(actions, addAction(t.Schema, e, !compactions[e.Cursor])); !compactions[e.Cursor] && operation == optimizeOperation {
			operation = appendOperation
		}
	}
	return l.commit(ctx, operation, t.Cursor, append(actions, removes...))
}

const (
	appendOperation   = "STREAMING UPDATE"
	optimizeOperation = "OPTIMIZE"
)

// removes returns the actions for the files of the log that t has lost, and the entries that only compacted such files.
func (l *Log) removes(ctx context.Context, t journal.Table) (actions []action, operation string, compactions map[int64]bool, err error) {
	operation, compactions = appendOperation, map[int64]bool{}
	var removals []*journal.Removal
	for _, r := range t.Removals {
		if r.Cursor > l.cursor {
			removals = append(removals, r)
		}
	}
	// A reader that skips compactions must not miss rows, so any other removal makes the whole commit a change of data.
	same := !slices.ContainsFunc(removals, func(r *journal.Removal) bool { return r.Why != journal.Compacted || r.Span.Last > l.cursor })
	for _, r := range removals {
		extents, err := r.Read(ctx, l.store)
		if err != nil {
			return nil, "", nil, err
		}
		for i := range extents {
			if extents[i].Cursor <= l.cursor {
				actions = append(actions, removeAction(t.SchemaOf(r), &extents[i], !same))
			}
		}
		if compactions[r.Cursor], operation = same, "DELETE"; same {
			operation = optimizeOperation
		}
	}
	return actions, operation, compactions, nil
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
