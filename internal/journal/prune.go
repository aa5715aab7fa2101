package journal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sort"
	"time"

	"streamer/internal/store"
)

// floorFolder has the state at the floor: the cursor up to which entries may be deleted. It is written before
// they are, and a writer looks at it after each read or put, since a deleted number can be taken again.
const floorFolder = "_streamer/floor"

// ErrUncertain says that a change's entry number was pruned before its writer could see who had taken it.
var ErrUncertain = errors.New("the journal was pruned during the commit")

// checkFloor follows reads or a put. It reports whether what they found is to be trusted,
// and otherwise starts again from the newest snapshot.
func (j *Journal) checkFloor(ctx context.Context) (trusted bool, err error) {
	floor, err := lastCursor(ctx, j.store, floorFolder)
	if err != nil {
		return false, err
	}
	var saved *State
	if trusted = floor <= j.checked; floor > j.state.base || time.Since(j.rebased) > rebaseEvery {
		if saved, err = readNewest(ctx, j.store); err != nil {
			return false, err
		}
	}
	if !trusted {
		for token, cursor := range j.attempts {
			if cursor == 0 || cursor > j.checked {
				j.attempts[token] = uncertain
			}
		}
		j.state, j.settled = saved, 0
	}
	if j.checked, j.state.Floor = j.state.Cursor, floor; saved != nil {
		j.adopt(saved)
	}
	j.show()
	return trusted, nil
}

// Replay returns the state at a cursor from the floor and the entries alone, using no later snapshot.
// Its tables list no extents. If the floor is past the cursor, the error is ErrStale.
func Replay(ctx context.Context, s store.Store, cursor int64) (*State, error) {
	const atOnce = 16 * readAheadMost
	state, err := readSnapshot(ctx, s, floorFolder)
	for err == nil && state.Cursor != cursor {
		if state, err = replay(ctx, s, state, min(state.Cursor+atOnce, cursor)); err == nil {
			state = state.onTopOf(state)
		}
	}
	return state, err
}

func replay(ctx context.Context, s store.Store, from *State, upTo int64) (*State, error) {
	j := &Journal{store: s, state: from.clone()}
	err := j.readOn(ctx, readAheadMost, upTo)
	if floor, floorErr := lastCursor(ctx, s, floorFolder); floorErr != nil || floor > min(from.Cursor, upTo) {
		return nil, cmp.Or(floorErr, ErrStale)
	} else if err == nil && j.state.Cursor < upTo {
		err = errMissing(j.state.Cursor + 1)
	}
	return j.state, err
}

// PruneAll raises the floor to state, which must be published, and deletes all that an earlier state needed.
func (j *Journal) PruneAll(ctx context.Context, state *State) error {
	newest, err := readNewest(ctx, j.store)
	if err != nil {
		return err
	} else if newest.Cursor > state.Cursor {
		return ErrStale
	}
	if _, err := save(ctx, j.store, floorFolder, state, newest); err != nil {
		return err
	}
	return j.sweep(ctx, true)
}

// PruneBefore raises the floor over the entries made before a time, as far as state, which must be published.
// It waits until they are some way past it, and reports whether it did anything.
func (j *Journal) PruneBefore(ctx context.Context, state *State, before time.Time, slack time.Duration) (raised bool, err error) {
	const atOnce = 10_000
	isBefore := func(cursor int64, t time.Time) bool {
		e, readErr := ReadEntry(ctx, j.store, cursor)
		err = cmp.Or(err, readErr)
		return err == nil && e.Time.Before(t)
	}
	floor, err := readSnapshot(ctx, j.store, floorFolder)
	if err != nil {
		return false, err
	}
	if floor.Cursor+1 < state.Cursor && isBefore(floor.Cursor+1, before.Add(-slack)) {
		upTo := floor.Cursor + int64(sort.Search(int(state.Cursor-1-floor.Cursor), func(i int) bool { return !isBefore(floor.Cursor+1+int64(i), before) }))
		for raised = true; err == nil && floor.Cursor < upTo; {
			var next *State
			if next, err = replay(ctx, j.store, floor, min(floor.Cursor+atOnce, upTo)); err == nil {
				floor, err = save(ctx, j.store, floorFolder, next, floor)
			}
		}
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrStale) { // another writer is pruning
		return false, nil
	} else if err != nil {
		return false, err
	}
	return raised, j.sweep(ctx, false)
}

// sweep deletes the entries and snapshots below the floor, and the manifests that no one needs.
// thorough also takes those that a reader may still be using.
func (j *Journal) sweep(ctx context.Context, thorough bool) error {
	manifests, err := j.store.List(ctx, manifestFolder)
	if err != nil {
		return err
	}
	floor, err := readSnapshot(ctx, j.store, floorFolder)
	if err != nil {
		return err
	}
	newest, err := readNewest(ctx, j.store)
	if err != nil {
		return err
	}
	if floor.Cursor > 0 && (thorough || store.Exists(ctx, j.store, EntryKey(floor.Cursor)) == nil) {
		if err := cmp.Or(deleteBelow(ctx, j.store, floorFolder, floor.Cursor, 0), deleteBelow(ctx, j.store, snapshotFolder, floor.Cursor+1, 0),
			deleteBelow(ctx, j.store, Folder, floor.Cursor+1, 0)); err != nil {
			return err
		}
	}
	needed := floor.manifestKeys()
	maps.Copy(needed, newest.manifestKeys())
	var unused []string
	for _, f := range manifests {
		asOf := cursorOf(f.Key)
		inUse := !thorough && time.Since(newest.Superseded[f.Key]) < supersededFor
		if !needed[f.Key] && !inUse && asOf > 0 && (asOf < floor.Cursor || asOf <= newest.Cursor && time.Since(f.Modified) > supersededFor) {
			unused = append(unused, f.Key)
		}
	}
	return store.DeleteAll(ctx, j.store, unused)
}
