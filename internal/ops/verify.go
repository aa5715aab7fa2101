package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/sink"
	"streamer/sink/delta"
)

// Finding is one disagreement between the journal, the extents and the Delta logs.
type Finding struct {
	Table, Problem string
	// Repairable says that the journal has what it takes to mend it.
	Repairable bool
	Repaired   bool
}

// Verification checks a lake, beside any running writers.
type Verification struct {
	Lake   *sink.Lake
	Repair bool
	// Grace is how long a writer is given to publish what it has committed.
	Grace time.Duration

	// These are set by Run.
	Findings               []Finding
	Entries, Extents, Rows int64
}

// Run reads every entry, every page of every extent, and every Delta commit.
func (v *Verification) Run(ctx context.Context) error {
	state, err := v.Lake.Journal.Refresh(ctx)
	if err != nil {
		return err
	}
	if err := v.checkJournal(ctx, state); err != nil || len(v.Findings) > 0 {
		return err // nothing may be judged, or repaired, by a journal that is in doubt
	}
	for _, name := range slices.Sorted(maps.Keys(state.Tables)) {
		for _, check := range []func(context.Context, *journal.State, string) error{v.checkExtents, v.checkFolder, v.checkLog} {
			if err := check(ctx, state, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *Verification) report(table, problem string, args ...any) {
	v.Findings = append(v.Findings, Finding{Table: table, Problem: fmt.Sprintf(problem, args...)})
}

// mend reports problems that repair can mend, and calls it if asked to.
func (v *Verification) mend(table string, problems []string, repair func() error) (err error) {
	if len(problems) > 0 && v.Repair {
		err = repair()
	}
	for _, problem := range problems {
		v.Findings = append(v.Findings, Finding{Table: table, Problem: problem, Repairable: true, Repaired: v.Repair && err == nil})
	}
	return err
}

func (v *Verification) checkJournal(ctx context.Context, state *journal.State) error {
	files, err := v.Lake.Store.List(ctx, journal.Folder)
	if err != nil {
		return err
	}
	latest, err := v.Lake.Journal.Refresh(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(files, func(f store.Info) bool {
		return strings.HasSuffix(f.Key, ".json") && f.Key > journal.EntryKey(latest.Cursor)
	}) {
		v.report("", "journal entry %d is missing, though later ones exist; restore it from a backup", latest.Cursor+1)
	}
	replayed, err := journal.Replay(ctx, v.Lake.Store, state.Cursor)
	switch {
	case errors.Is(err, journal.ErrStale): // pruned meanwhile
	case errors.Is(err, journal.ErrUnreadable):
		v.report("", "%v", err)
	case err != nil:
		return err
	case !replayed.Equal(state):
		v.report("", "the journal's entries do not add up to its snapshot; delete _streamer/snapshots and verify again")
	}
	v.Entries = state.Cursor - state.Floor
	return nil
}

func (v *Verification) checkExtents(ctx context.Context, state *journal.State, name string) error {
	t := state.Tables[name]
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(2 * runtime.GOMAXPROCS(0))
	var listed int64
	for e, err := range t.Each(ctx, v.Lake.Store, t.All()) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return errors.Join(err, reads.Wait())
		}
		listed += e.Rows
		reads.Go(func() error {
			var count int64
			err := v.Lake.Scan(ctx, t.Schema, e, t.Schema.Fields, func(rows *table.Rows) error {
				count += int64(rows.Len())
				return nil
			})
			if _, isOutage := errors.AsType[*url.Error](err); isOutage {
				return err
			} else if errors.Is(err, journal.ErrStale) && v.isRemoved(ctx, e) {
				return nil
			} else if err == nil && count != e.Rows {
				err = fmt.Errorf("%s has %d rows, and the journal says %d", sink.PublishedKey(t.Schema, e), count, e.Rows)
			}
			mu.Lock()
			defer mu.Unlock()
			if v.Extents, v.Rows = v.Extents+1, v.Rows+count; err != nil {
				v.report(name, "%v; restore the file, which entry %d added, from a backup", err, e.Cursor)
			}
			return ctx.Err()
		})
	}
	err := reads.Wait()
	if listed != t.Rows {
		v.report(name, "the manifests list %d rows, and the journal %d; delete _streamer/snapshots and verify again", listed, t.Rows)
	}
	return err
}

// isRemoved reports whether an extent has left its table since the run began.
func (v *Verification) isRemoved(ctx context.Context, e *journal.Extent) bool {
	state, err := v.Lake.Journal.Refresh(ctx)
	if err != nil {
		return false
	}
	for live, err := range state.Tables[e.Table].Added(ctx, v.Lake.Store, e.Cursor-1) {
		if err != nil || live.ID == e.ID {
			return false
		}
	}
	return true
}

const straySuffix = ".stray"

// checkFolder finds files that a reader of the folder would wrongly count.
func (v *Verification) checkFolder(ctx context.Context, _ *journal.State, name string) error {
	strays, err := v.Lake.Strays(ctx, name)
	if err != nil {
		return err
	}
	var problems []string
	var moves []store.Move
	for _, key := range strays {
		to := sink.TrashFolder + "/" + name + "/" + journal.NewToken() + "-" + path.Base(key) + straySuffix
		problems, moves = append(problems, key+" is not in the journal; repair moves it to "+sink.TrashFolder), append(moves, store.Move{From: key, To: to})
	}
	return v.mend(name, problems, func() error { return v.Lake.Store.Move(ctx, moves) })
}

func (v *Verification) checkLog(ctx context.Context, state *journal.State, name string) error {
	if t := state.Tables[name]; t.Dropped && len(t.Removals) == 0 {
		return nil
	}
	log, wanted := delta.NewLog(v.Lake.Store, state.LakeID, name), state.Tables[name].Cursor
	replay, err := log.Replay(ctx, state.Floor)
	if err == nil && replay.Cursor < wanted && len(replay.Faults) == 0 && !v.Repair {
		time.Sleep(v.Grace)
		replay, err = log.Replay(ctx, state.Floor)
	}
	if err != nil {
		return err
	}
	if state, err = v.Lake.Journal.Refresh(ctx); err != nil { // after the log, which may be ahead of the first state
		return err
	}
	t, problems := state.Tables[name], replay.Faults
	if replay.Cursor > t.Cursor {
		problems = append(problems, fmt.Sprintf("the Delta log is at entry %d, ahead of the journal", replay.Cursor))
	}
	if missing, extra, err := log.Compare(ctx, replay, t, replay.Cursor); err != nil {
		return err
	} else if len(missing)+len(extra) > 0 {
		problems = append(problems, fmt.Sprintf("the Delta log lacks %d of the journal's files, and has %d others", len(missing), len(extra)))
	}
	damaged := len(problems) > 0
	if replay.Cursor < wanted {
		problems = append(problems, fmt.Sprintf("entries %d to %d are committed but not published", replay.Cursor+1, wanted))
	}
	return v.mend(name, problems, func() error {
		if err := v.Lake.MoveIn(ctx, t, replay.Cursor); err != nil {
			return err
		}
		err := log.Restore(ctx, replay, t)
		if errors.Is(err, store.ErrExists) && !damaged { // a running writer has published them
			return nil
		}
		return err
	})
}
