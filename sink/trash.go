package sink

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/journal"
	"streamer/internal/store"
)

// TrashFolder has the files of removed extents, and what a repair has set aside.
const TrashFolder = "_streamer/trash"

const removedSuffix = ".removed"

func trashKey(e *journal.Extent) string {
	return TrashFolder + "/" + e.Table + "/" + e.ID + removedSuffix
}

// clearedKey has the cursor up to which a table's removed files have left its folder. It only saves work.
func clearedKey(table string) string { return "_streamer/cleared/" + table }

// unstageRemoved sends to the trash those removed extents that the log never had, since they may still be staged.
func (l *Lake) unstageRemoved(ctx context.Context, t journal.Table, after int64) error {
	var moves []store.Move
	for _, r := range t.Removals {
		if r.Cursor <= after {
			continue
		}
		extents, err := r.Read(ctx, l.Store)
		if err != nil {
			return err
		}
		for i := range extents {
			if e := &extents[i]; e.Cursor > after {
				moves = append(moves, store.Move{From: stagedKey(e), To: trashKey(e), Optional: true})
			}
		}
	}
	return l.Store.Move(ctx, moves)
}

// clear takes removed files out of the table's folder. It follows the Delta commit that stops naming them.
func (l *Lake) clear(ctx context.Context, p *publisher, t journal.Table) error {
	upTo := int64(0)
	for _, r := range t.Removals {
		upTo = max(upTo, r.Left)
	}
	if upTo <= p.cleared {
		return nil
	}
	text, err := l.Store.Get(ctx, clearedKey(t.Schema.Name))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if noted, _ := strconv.ParseInt(string(text), 10, 64); noted >= upTo {
		p.cleared = upTo
		return nil
	} else if noted > p.cleared {
		p.cleared = noted
	}
	for _, r := range t.Removals {
		if r.Left > p.cleared {
			if err := l.moveOut(ctx, t, r); err != nil {
				return err
			}
		}
	}
	p.cleared = upTo
	return l.Store.Put(ctx, clearedKey(t.Schema.Name), strconv.AppendInt(nil, upTo, 10))
}

func (l *Lake) moveOut(ctx context.Context, t journal.Table, r *journal.Removal) error {
	extents, err := r.Read(ctx, l.Store)
	if err != nil {
		return err
	}
	moves, folders := make([]store.Move, len(extents)), map[string]bool{}
	for i := range extents {
		moves[i] = store.Move{From: PublishedKey(t.SchemaOf(r), &extents[i]), To: trashKey(&extents[i]), Optional: true}
		for folder := path.Dir(moves[i].From); folder != r.Table+"/data"; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	if err := l.Store.Move(ctx, moves); err != nil {
		return err
	}
	// A partition's folder is named by a value. Deleting it fails unless it is empty, and does nothing in a bucket.
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		_ = l.Store.Delete(ctx, folder)
	}
	return nil
}

// revise takes a step with each removal that picks chooses, in one entry, and publishes that.
// It returns the removals as they were.
func (l *Lake) revise(ctx context.Context, step journal.Step, picks func(*journal.Removal) bool) (picked []*journal.Removal, err error) {
	state, err := l.Update(ctx, func(state *journal.State) (*journal.Change, error) {
		change := &journal.Change{Command: "sweep"}
		picked = nil
		for _, name := range slices.Sorted(maps.Keys(state.Tables)) {
			for _, r := range state.Tables[name].Removals {
				if picks(r) {
					picked, change.Revise = append(picked, r), append(change.Revise, journal.Revision{RemovalID: r.RemovalID, Step: step})
				}
			}
		}
		if len(picked) == 0 {
			return nil, nil //nolint:nilnil // no change
		}
		return change, l.Publish(ctx, state) // a removal is forgotten only once it is published
	})
	if err != nil || len(picked) == 0 {
		return nil, err
	}
	return picked, l.Publish(ctx, state)
}

func isDueToLeave(r *journal.Removal, now time.Time) bool { return r.Left == 0 && !r.Stay.After(now) }

func isDueToGo(r *journal.Removal, now time.Time) bool {
	return r.Left > 0 && !r.Until.After(now) && len(r.Purges) == 0
}

// NeedsTidying reports whether Tidy has anything to do.
func NeedsTidying(state *journal.State, now time.Time) bool {
	for _, t := range state.Tables {
		if slices.ContainsFunc(t.Removals, func(r *journal.Removal) bool { return isDueToLeave(r, now) || isDueToGo(r, now) }) {
			return true
		}
	}
	return false
}

// Tidy sends replaced files to the trash, and deletes those in it, as their times come.
func (l *Lake) Tidy(ctx context.Context, now time.Time) error {
	if _, err := l.revise(ctx, journal.Hide, func(r *journal.Removal) bool { return isDueToLeave(r, now) }); err != nil {
		return err
	}
	forgotten, err := l.revise(ctx, journal.Forget, func(r *journal.Removal) bool { return isDueToGo(r, now) })
	if err != nil {
		return err
	}
	keys, err := l.trashKeys(ctx, forgotten)
	if errors.Is(err, journal.ErrStale) {
		return l.EmptyTrash(ctx)
	}
	return cmp.Or(err, store.DeleteAll(ctx, l.Store, keys))
}

func (l *Lake) trashKeys(ctx context.Context, removals []*journal.Removal) (keys []string, _ error) {
	for _, r := range removals {
		extents, err := r.Read(ctx, l.Store)
		if err != nil {
			return nil, err
		}
		for i := range extents {
			keys = append(keys, trashKey(&extents[i]))
		}
	}
	return keys, nil
}

// EmptyTrash deletes the removed files that the journal has forgotten.
func (l *Lake) EmptyTrash(ctx context.Context) error {
	files, err := l.Store.List(ctx, TrashFolder)
	if err != nil || len(files) == 0 {
		return err
	}
	state, err := l.Journal.Refresh(ctx) // after the listing, so that it has the removal of every file listed
	if err != nil {
		return err
	}
	orphans := map[string]bool{}
	for _, f := range files {
		if strings.HasSuffix(f.Key, removedSuffix) {
			orphans[f.Key] = true
		}
	}
	for _, t := range state.Tables {
		kept, err := l.trashKeys(ctx, t.Removals)
		if err != nil {
			return err
		}
		for _, key := range kept {
			delete(orphans, key)
		}
	}
	return store.DeleteAll(ctx, l.Store, slices.Collect(maps.Keys(orphans)))
}

// Strays lists the Parquet files in a table's folder that the journal does not place there.
func (l *Lake) Strays(ctx context.Context, name string) (strays []string, err error) {
	files, err := l.Store.List(ctx, name+"/data")
	if err != nil {
		return nil, err
	}
	state, err := l.Journal.Refresh(ctx) // after the listing, so that it has every file listed
	if err != nil {
		return nil, err
	}
	t, known := state.Tables[name], map[string]bool{}
	for e, err := range t.Each(ctx, l.Store, t.All()) {
		if err != nil {
			return nil, err
		}
		known[PublishedKey(t.Schema, e)] = true
	}
	for _, r := range t.Removals {
		extents, err := r.Read(ctx, l.Store)
		if err != nil {
			return nil, err
		}
		for i := range extents {
			known[PublishedKey(t.SchemaOf(r), &extents[i])] = true
		}
	}
	for _, f := range files {
		if !known[f.Key] && strings.HasSuffix(f.Key, ".parquet") && store.Exists(ctx, l.Store, f.Key) == nil {
			strays = append(strays, f.Key)
		}
	}
	return strays, nil
}
