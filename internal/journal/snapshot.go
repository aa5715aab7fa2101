package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/store"
)

const snapshotFolder = "_streamer/snapshots"

func cursorKey(folder string, cursor int64) string {
	return fmt.Sprintf("%s/%020d.json", folder, cursor)
}

// cursorOf returns the number that a file's name ends in, or zero.
func cursorOf(key string) int64 {
	const digits = 20
	name, isOurs := strings.CutSuffix(key, ".json")
	if cursor, err := strconv.ParseInt(name[max(len(name)-digits, 0):], 10, 64); isOurs && err == nil {
		return cursor
	}
	return 0
}

// listCursors returns the numbers of a folder's files, ascending.
func listCursors(ctx context.Context, s store.Store, folder string) (cursors []int64, err error) {
	files, err := s.List(ctx, folder)
	for _, f := range files {
		if cursor := cursorOf(f.Key); cursor > 0 {
			cursors = append(cursors, cursor)
		}
	}
	slices.Sort(cursors)
	return cursors, err
}

func lastCursor(ctx context.Context, s store.Store, folder string) (int64, error) {
	cursors, err := listCursors(ctx, s, folder)
	return slices.Max(append(cursors, 0)), err
}

// readSnapshot returns the newest state in some folders, or an empty one.
func readSnapshot(ctx context.Context, s store.Store, folders ...string) (*State, error) {
	for retries := 3; ; retries-- {
		state, newest, key := NewState(), int64(0), ""
		for _, folder := range folders {
			if cursor, err := lastCursor(ctx, s, folder); err != nil {
				return nil, err
			} else if cursor > newest {
				newest, key = cursor, cursorKey(folder, cursor)
			}
		}
		if newest == 0 {
			return state, nil
		}
		data, err := s.Get(ctx, key)
		if errors.Is(err, store.ErrNotFound) && retries > 0 { // replaced meanwhile
			continue
		} else if err != nil {
			return nil, err
		}
		state.base = newest
		return state, decode(key, data, state)
	}
}

func readNewest(ctx context.Context, s store.Store) (*State, error) {
	return readSnapshot(ctx, s, floorFolder, snapshotFolder)
}

// A snapshot is due after about this many entries, or this many extents.
const (
	snapshotEntries = 100
	snapshotExtents = 5000
)

// A manifest outlives its last snapshot by supersededFor, and a journal moves to the newest snapshot much sooner.
const (
	supersededFor = time.Hour
	rebaseEvery   = 10 * time.Minute
)

// Snapshot moves the recent extents into manifests and saves the rest of state, if it
// is time to. state must come from Commit or Refresh.
func (j *Journal) Snapshot(ctx context.Context, state *State) error {
	if !j.snapshotting.TryLock() {
		return nil
	}
	defer j.snapshotting.Unlock()
	if !j.isDue(state, j.State().base) {
		return nil
	}
	saved, err := readNewest(ctx, j.store)
	if err == nil && j.isDue(state, saved.Cursor) { // else another writer has made one
		if saved, err = save(ctx, j.store, snapshotFolder, state, saved); err == nil {
			_ = deleteBelow(ctx, j.store, snapshotFolder, saved.Cursor, 1) // only waste; one is kept for those who have just listed it
		}
	}
	if err != nil {
		return err
	}
	if err := j.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer j.turn.Release(1)
	j.adopt(saved)
	return nil
}

// adopt moves the state onto a snapshot, unless that is ahead of it.
func (j *Journal) adopt(saved *State) {
	if saved.Cursor <= j.checked && j.checked == j.state.Cursor {
		j.state, j.rebased = j.state.onTopOf(saved), time.Now()
		j.show()
	}
}

func (j *Journal) isDue(state *State, last int64) bool {
	extents := 0
	for _, t := range state.Tables {
		t = t.since(last)
		extents += len(t.Recent) + len(t.gone)
	}
	return state.Cursor-last >= j.snapshotEvery || extents >= snapshotExtents
}

// onTopOf returns s with the manifests of a snapshot in place of the changes that they hold, unless it is on a later one.
func (s *State) onTopOf(snapshot *State) *State {
	if s = s.clone(); snapshot.Cursor < s.base {
		return s
	}
	for name, t := range s.Tables {
		t = t.since(snapshot.Cursor)
		t.Manifests, t.Recent, t.gone, t.Removals = snapshot.Tables[name].Manifests, slices.Clone(t.Recent), slices.Clone(t.gone), slices.Clone(t.Removals)
		for i, r := range t.Removals {
			if r.Cursor <= snapshot.Cursor {
				t.Removals[i] = r.saved()
			}
		}
		s.Tables[name] = t
	}
	s.base = snapshot.Cursor
	return s
}

// save writes state to a folder, reusing the manifests of an earlier snapshot.
func save(ctx context.Context, s store.Store, folder string, state, earlier *State) (_ *State, err error) {
	state = state.onTopOf(earlier)
	w := &manifestWriter{store: s, asOf: state.Cursor}
	w.puts.SetLimit(readAheadMost)
	for name, t := range state.Tables {
		if state.Tables[name], err = w.flush(ctx, t); err != nil {
			break
		}
	}
	if err = errors.Join(err, w.puts.Wait()); err != nil {
		return nil, err
	}
	needed := state.manifestKeys()
	state.base, state.Superseded = state.Cursor, map[string]time.Time{}
	for key := range earlier.manifestKeys() {
		if !needed[key] && folder == snapshotFolder {
			state.Superseded[key] = time.Now().UTC()
		}
	}
	for key, since := range earlier.Superseded {
		if time.Since(since) < supersededFor && folder == snapshotFolder {
			state.Superseded[key] = since
		}
	}
	return state, put(ctx, s, cursorKey(folder, state.Cursor), state)
}

// deleteBelow deletes a folder's files with numbers below a cursor, except for the last so many. The highest goes last.
func deleteBelow(ctx context.Context, s store.Store, folder string, cursor int64, keep int) error {
	cursors, err := listCursors(ctx, s, folder)
	below, _ := slices.BinarySearch(cursors, cursor)
	var keys []string
	for _, old := range cursors[:max(below-keep, 0)] {
		keys = append(keys, cursorKey(folder, old))
	}
	if err != nil || len(keys) == 0 {
		return err
	}
	if err := store.DeleteAll(ctx, s, keys[:len(keys)-1]); err != nil {
		return err
	}
	return s.Delete(ctx, keys[len(keys)-1])
}

func put[T *State | manifest](ctx context.Context, s store.Store, key string, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return s.Put(ctx, key, data)
}
