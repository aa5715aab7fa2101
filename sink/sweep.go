package sink

import (
	"context"
	"errors"
	"maps"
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
	if err != nil {
		return 0, err
	}
	alive := map[string]bool{}
	for _, f := range files {
		if token := tokenOf(f.Key); !f.Modified.Before(before) && !strings.HasSuffix(f.Key, ".tmp") {
			alive[token] = true
		}
	}
	return l.abandon(ctx, slices.DeleteFunc(files, func(f store.Info) bool { return !f.Modified.Before(before) || alive[tokenOf(f.Key)] }))
}

// SweepBegun is Sweep for the files of every change that was begun before a time, even if its writer is at work.
func (l *Lake) SweepBegun(ctx context.Context, before time.Time) (int, error) {
	files, err := l.Store.List(ctx, store.Scratch)
	if err != nil {
		return 0, err
	}
	return l.abandon(ctx, slices.DeleteFunc(files, func(f store.Info) bool {
		return f.Modified.After(before) && (strings.HasSuffix(f.Key, ".tmp") || journal.TimeOf(tokenOf(f.Key)).After(before))
	}))
}

func (l *Lake) abandon(ctx context.Context, files []store.Info) (int, error) {
	for len(files) > 0 {
		state, err := l.Journal.Refresh(ctx)
		if err != nil || state.Cursor == 0 {
			return 0, err
		}
		if err := l.Publish(ctx, state); err != nil && !errors.Is(err, delta.ErrForeign) { // those that did commit leave staging
			return 0, err
		}
		left, err := l.Store.List(ctx, store.Scratch)
		if err != nil {
			return 0, err
		}
		staged := map[string]bool{}
		for _, f := range left {
			staged[f.Key] = true
		}
		files = slices.DeleteFunc(files, func(f store.Info) bool { return !staged[f.Key] })
		if err := l.void(ctx, state, files); errors.Is(err, journal.ErrVoid) || errors.Is(err, journal.ErrUncertain) {
			continue
		} else if err != nil {
			return 0, err
		}
		keys := make([]string, len(files))
		for i, f := range files {
			keys[i] = f.Key
		}
		return len(keys), store.DeleteAll(ctx, l.Store, keys)
	}
	return 0, nil
}

// void makes sure that the changes of files which were still staged once state was published can never commit.
// It marks none that did commit, which Draft.judgeByFiles relies on.
func (l *Lake) void(ctx context.Context, published *journal.State, files []store.Info) error {
	tokens, change := map[string]bool{}, &journal.Change{Token: journal.NewToken(), Command: "sweep"}
	for _, f := range files {
		if token := tokenOf(f.Key); strings.HasSuffix(f.Key, stagedSuffix) && !tokens[token] && published.Marks[journal.AbandonedKey(token)] == "" {
			tokens[token], change.Marks = true, append(change.Marks, journal.Mark{Key: journal.AbandonedKey(token), To: "true"})
		}
	}
	if len(tokens) == 0 {
		return nil
	}
	checked := published.Cursor
	_, err := l.Journal.CommitFitted(ctx, change, func(state *journal.State) error {
		for ; checked < state.Cursor; checked++ {
			if e, err := journal.ReadEntry(ctx, l.Store, checked+1); errors.Is(err, store.ErrNotFound) || err == nil && tokens[e.Token] {
				return journal.ErrVoid
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// Prune deletes the journal entries and Delta commits made before a time, and manifests that are no longer needed.
func (l *Lake) Prune(ctx context.Context, keep time.Duration) error {
	state, err := l.Published(ctx)
	if err != nil {
		return err
	}
	// A paused writer may have put a commit in a log since that was pruned, so the logs are looked at even if the floor stays.
	if raised, err := l.Journal.PruneBefore(ctx, state, time.Now().Add(-keep), keep/30); err != nil || !raised && state.Floor == 0 {
		return err
	}
	return l.pruneLogs(ctx, slices.Collect(maps.Keys(state.Tables)))
}

// Scrub deletes every journal entry, snapshot and manifest that says more than the present state does, and
// the same of some tables' Delta logs. Each of those must have had a commit since the last one that it is to lose.
func (l *Lake) Scrub(ctx context.Context, tables []string) error {
	for _, name := range tables {
		for saved := false; !saved; {
			state, err := l.Published(ctx)
			if err != nil {
				return err
			}
			if saved, err = l.publisher(state.LakeID, name).checkpoint(ctx, state.Tables[name]); err != nil {
				return err
			}
		}
	}
	for {
		state, err := l.Published(ctx)
		if err != nil {
			return err
		}
		if err = l.Journal.PruneAll(ctx, state); err == nil {
			return l.pruneLogs(ctx, tables)
		} else if !errors.Is(err, journal.ErrStale) || !l.isBehind(ctx, state) {
			return err
		}
	}
}

func (l *Lake) isBehind(ctx context.Context, state *journal.State) bool {
	latest, err := l.Journal.Refresh(ctx)
	return err == nil && latest != state
}

func (l *Lake) pruneLogs(ctx context.Context, tables []string) error {
	state, err := l.Journal.Refresh(ctx)
	for i := 0; i < len(tables) && err == nil; i++ {
		err = delta.NewLog(l.Store, state.LakeID, tables[i]).Prune(ctx, state.Floor)
	}
	return err
}
