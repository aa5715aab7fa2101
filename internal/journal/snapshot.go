package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/store"
)

const snapshotFolder = "_streamer/snapshots"

func listSnapshots(ctx context.Context, s store.Store) (keys []string, err error) {
	files, err := s.List(ctx, snapshotFolder)
	for _, f := range files {
		if strings.HasSuffix(f.Key, ".json") {
			keys = append(keys, f.Key)
		}
	}
	slices.Sort(keys)
	return keys, err
}

// readSnapshot returns the newest snapshot, or an empty state.
func readSnapshot(ctx context.Context, s store.Store) (*State, error) {
	for retries := 3; ; retries-- {
		state := NewState()
		keys, err := listSnapshots(ctx, s)
		if err != nil || len(keys) == 0 {
			return state, err
		}
		newest := keys[len(keys)-1]
		data, err := s.Get(ctx, newest)
		if errors.Is(err, store.ErrNotFound) && retries > 0 { // replaced meanwhile
			continue
		} else if err != nil {
			return nil, err
		}
		return state, decode(newest, data, state)
	}
}

// Snapshot saves state, which must come from Commit or Refresh, if enough
// entries have passed. They grow further apart with their size, which keeps their cost per entry flat.
func (j *Journal) Snapshot(ctx context.Context, state *State) error {
	const fewestEntries, extentsPerEntry = 100, 100
	extents := 0
	for _, t := range state.Tables {
		extents += len(t.Extents)
	}
	isDue := func(last int64) bool { return state.Cursor-last >= int64(max(fewestEntries, extents/extentsPerEntry)) }
	j.mu.Lock()
	due := isDue(j.snapshotAt)
	if due {
		j.snapshotAt = state.Cursor
	}
	j.mu.Unlock()
	if !due {
		return nil
	}
	older, err := listSnapshots(ctx, j.store)
	if err != nil {
		return err
	}
	if len(older) > 0 { // another writer may have made one
		var newest int64
		if _, err := fmt.Sscanf(older[len(older)-1], snapshotFolder+"/%d.json", &newest); err == nil && !isDue(newest) {
			return nil
		}
	}
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	if err := j.store.Put(ctx, fmt.Sprintf("%s/%020d.json", snapshotFolder, state.Cursor), data); err != nil {
		return err
	}
	for _, key := range older[:max(len(older)-1, 0)] {
		err = errors.Join(err, j.store.Delete(ctx, key))
	}
	return err
}
