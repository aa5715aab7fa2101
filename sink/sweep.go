package sink

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/sink/delta"
)

// Sweep deletes what writers that died left in staging before the given time, and
// returns how many files that was. A writer that was only paused finds its batch void.
func (l *Lake) Sweep(ctx context.Context, before time.Time) (int, error) {
	files, err := l.Store.List(ctx, store.Scratch)
	files = slices.DeleteFunc(files, func(f store.Info) bool { return !f.Modified.Before(before) })
	if err != nil || len(files) == 0 {
		return 0, err
	}
	batches := map[string]bool{}
	for _, f := range files {
		if name := path.Base(f.Key); strings.HasSuffix(name, stagedSuffix) {
			batches[name[:max(strings.LastIndexByte(name, '-'), 0)]] = true
		}
	}
	state, err := l.Update(ctx, func(state *journal.State) (*journal.Change, error) {
		change := &journal.Change{Command: "sweep"}
		for _, batch := range slices.Sorted(maps.Keys(batches)) {
			if key := journal.AbandonedKey(batch); state.Marks[key] == "" {
				change.Marks = append(change.Marks, journal.Mark{Key: key, To: "true"})
			}
		}
		if len(change.Marks) == 0 || state.Cursor == 0 {
			return nil, nil //nolint:nilnil // no change
		}
		return change, nil
	})
	if err != nil || state.Cursor == 0 {
		return 0, err
	}
	// Those that did commit leave staging now, and the others never can.
	if err := l.Publish(ctx, state); err != nil && !errors.Is(err, delta.ErrForeign) {
		return 0, err
	}
	for _, f := range files {
		if err := l.Store.Delete(ctx, f.Key); err != nil {
			return 0, err
		}
	}
	return len(files), nil
}
