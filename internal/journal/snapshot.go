package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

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

// A snapshot is due after about this many entries, or this many extents.
const (
	snapshotEntries = 100
	snapshotExtents = 5000
)

// Snapshot moves the recent extents into manifests and saves the rest of state, if it
// is time to. state must come from Commit or Refresh.
func (j *Journal) Snapshot(ctx context.Context, state *State) error {
	if !j.snapshotting.TryLock() {
		return nil
	}
	defer j.snapshotting.Unlock()
	if !j.isDue(state, j.snapshotAt) {
		return nil
	}
	saved, err := readSnapshot(ctx, j.store)
	if err == nil && j.isDue(state, saved.Cursor) { // else another writer has made one
		saved, err = j.save(ctx, state.onTopOf(saved))
	}
	if err != nil {
		return err
	}
	if err := j.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer j.turn.Release(1)
	if saved.Cursor <= j.state.Cursor {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.state, j.snapshotAt = j.state.onTopOf(saved), saved.Cursor
	}
	return nil
}

func (j *Journal) isDue(state *State, last int64) bool {
	extents := 0
	for _, t := range state.Tables {
		extents += len(between(t.Recent, last, state.Cursor))
	}
	return state.Cursor-last >= j.snapshotEvery || extents >= snapshotExtents
}

// onTopOf returns s with the manifests of an earlier snapshot in place of the extents that they hold.
func (s *State) onTopOf(snapshot *State) *State {
	s = s.clone()
	for name, t := range s.Tables {
		if len(t.Manifests) == 0 || t.Manifests[len(t.Manifests)-1].UpTo <= snapshot.Cursor {
			t.Manifests, t.Recent = snapshot.Tables[name].Manifests, slices.Clone(between(t.Recent, snapshot.Cursor, s.Cursor))
			s.Tables[name] = t
		}
	}
	return s
}

func (j *Journal) save(ctx context.Context, state *State) (*State, error) {
	var puts errgroup.Group
	puts.SetLimit(readAheadMost)
	for name, t := range state.Tables {
		for rest := t.Recent; len(rest) > 0; { // more than once only when snapshots have been lost
			part := between(rest, 0, rest[min(snapshotExtents, len(rest))-1].Cursor)
			m := Manifest{After: part[0].Cursor - 1, UpTo: part[len(part)-1].Cursor}
			puts.Go(func() error { return put(ctx, j.store, m.key(name), manifest{FormatVersion, part}) })
			t.Manifests, rest = append(slices.Clip(t.Manifests), m), rest[len(part):]
		}
		t.Recent = nil
		state.Tables[name] = t
	}
	if err := puts.Wait(); err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%s/%020d.json", snapshotFolder, state.Cursor)
	if err := put(ctx, j.store, key, state); err != nil {
		return nil, err
	}
	// Older ones are only waste, so errors do not matter. One is kept for those who have just listed it.
	keys, _ := listSnapshots(ctx, j.store)
	for _, old := range keys[:max(slices.Index(keys, key)-1, 0)] {
		_ = j.store.Delete(ctx, old)
	}
	return state, nil
}

func put[T *State | manifest](ctx context.Context, s store.Store, key string, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return s.Put(ctx, key, data)
}
