package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"streamer/internal/store"
)

// listing is the versions that have a commit, and those that have a checkpoint, ascending.
type listing struct{ commits, checkpoints []int64 }

func (l *Log) list(ctx context.Context) (found listing, err error) {
	files, err := l.store.List(ctx, l.folder())
	for _, f := range files {
		var version int64
		if _, err := fmt.Sscanf(f.Key[len(l.folder()):], "/%d", &version); err == nil && f.Key == l.key(version, ".json") {
			found.commits = append(found.commits, version)
		} else if f.Key == l.key(version, checkpointSuffix) {
			found.checkpoints = append(found.checkpoints, version)
		}
	}
	slices.Sort(found.commits)
	slices.Sort(found.checkpoints)
	return found, err
}

// versions is the number of the next commit.
func (found listing) versions() int64 { return slices.Max(append(slices.Clip(found.commits), -1)) + 1 }

// isWholeBelow reports whether every version before one has its commit.
func (found listing) isWholeBelow(version int64) bool {
	below, _ := slices.BinarySearch(found.commits, version)
	return int64(below) == version
}

// Prune deletes what precedes the last checkpoint that reflects no entry past the journal's floor. A writer that
// was paused may take a deleted number again; it reads the log afresh once it sees that the floor has moved.
func (l *Log) Prune(ctx context.Context, floor int64) error {
	found, err := l.list(ctx)
	past := sort.Search(len(found.checkpoints), func(i int) bool {
		actions, readErr := l.read(ctx, found.checkpoints[i])
		if errors.Is(readErr, store.ErrNotFound) { // partly pruned
			return false
		}
		cursor, ours := l.cursorOf(actions)
		err = cmp.Or(err, readErr)
		return !ours || cursor > floor
	})
	if err != nil || past == 0 {
		return err
	}
	kept := found.checkpoints[past-1]
	if !slices.Contains(found.commits, kept) {
		return nil
	}
	var keys []string
	for suffix, versions := range map[string][]int64{".json": found.commits, checkpointSuffix: found.checkpoints} {
		for _, version := range versions {
			if version < kept {
				keys = append(keys, l.key(version, suffix))
			}
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return cmp.Or(store.DeleteAll(ctx, l.store, keys), l.store.Settle(ctx, l.folder()))
}
