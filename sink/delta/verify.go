package delta

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/journal"
	"streamer/internal/store"
)

// restoreOperation marks a commit, with a checkpoint, that sets a log right whatever came before it.
const restoreOperation = "RESTORE"

// Replay is what a log tells a reader.
type Replay struct {
	// Cursor is the journal entry that the last of our commits reflects.
	Cursor int64
	// Faults describes commits that are missing or are not ours.
	Faults []string

	// restoredAt is the cursor of the commit that the replay starts from, if that is not the first.
	restoredAt int64
	// live says of each path that later commits name whether it ends up in the table.
	live map[string]bool
}

// Replay reads the log back to its start, or to the checkpoint of its last repair, or of its pruning to the journal's floor.
func (l *Log) Replay(ctx context.Context, floor int64) (*Replay, error) {
	found, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	l.versions, l.loaded = found.versions(), false
	r := &Replay{live: map[string]bool{}}
	for version := l.versions - 1; version >= 0 && r.restoredAt == 0; version-- {
		actions, err := l.read(ctx, version)
		cursor, ours := l.cursorOf(actions)
		switch {
		case errors.Is(err, store.ErrNotFound):
			r.Faults = append(r.Faults, fmt.Sprintf("version %d of the Delta log is missing", version))
		case err != nil:
			return nil, err
		case !ours:
			r.Faults = append(r.Faults, fmt.Sprintf("version %d of the Delta log was written by another program, or is damaged", version))
		}
		r.Cursor = max(r.Cursor, cursor)
		isRepair := ours && actions[0].CommitInfo != nil && actions[0].CommitInfo.Operation == restoreOperation
		if ours && slices.Contains(found.checkpoints, version) && (isRepair || cursor <= floor && !found.isWholeBelow(version)) {
			r.restoredAt = cursor
			continue
		}
		for _, a := range actions {
			if a.Add != nil {
				r.note(a.Add.Path, true)
			} else if a.Remove != nil {
				r.note(a.Remove.Path, false)
			}
		}
	}
	return r, nil
}

// note is called from the last commit back, so the first word on a path stands.
func (r *Replay) note(path string, live bool) {
	if _, settled := r.live[path]; !settled {
		r.live[path] = live
	}
}

// Compare returns the extents up to a cursor that a replayed log lacks, and the paths that it has beside them.
func (l *Log) Compare(ctx context.Context, r *Replay, t journal.Table, upTo int64) (missing []journal.Extent, extra []string, err error) {
	others := maps.Clone(r.live)
	for _, removal := range t.Removals {
		if removal.Cursor <= upTo {
			continue
		}
		extents, err := removal.Read(ctx, l.store)
		if err != nil {
			return nil, nil, err
		}
		for i := range extents {
			delete(others, logPath(t.SchemaOf(removal), &extents[i]))
		}
	}
	for e, err := range t.Each(ctx, l.store, t.All()) {
		if err != nil {
			return nil, nil, err
		}
		path := logPath(t.Schema, e)
		if live, named := others[path]; !live && e.Cursor <= upTo && (named || e.Cursor > r.restoredAt) {
			missing = append(missing, *e)
		}
		delete(others, path)
	}
	maps.DeleteFunc(others, func(_ string, live bool) bool { return !live })
	return missing, slices.Sorted(maps.Keys(others)), nil
}

// Restore appends a commit that makes the log, as just replayed, say what t does; t's files must be in place.
// Nothing is overwritten, and files that another program added are left on disk.
func (l *Log) Restore(ctx context.Context, r *Replay, t journal.Table) error {
	actions := []action{protocolAction(), metadataAction(l.lakeID, t.Schema)}
	missing, extra, err := l.Compare(ctx, r, t, t.Cursor)
	if err != nil {
		return err
	}
	for _, path := range extra {
		actions = append(actions, action{Remove: &remove{Path: path, DeletionTimestamp: time.Now().UnixMilli(), DataChange: true}})
	}
	for i := range missing {
		actions = append(actions, addAction(t.Schema, &missing[i], true))
	}
	if err := l.commit(ctx, restoreOperation, t.Cursor, actions); err != nil {
		return err
	}
	return l.WriteCheckpoint(ctx, t)
}
