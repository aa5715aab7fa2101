package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/sink/delta"
)

// publisher brings one table's folder up to the journal.
type publisher struct {
	// turn is held while publishing, and guards the other fields.
	turn *semaphore.Weighted
	log  *delta.Log
	// moved is the cursor up to which this process has put the files in place.
	moved int64
	// cleared is the cursor up to which removed files are known to have left the folder.
	cleared int64
	// floor is the journal's when the log was last read.
	floor int64
}

func (l *Lake) publisher(lakeID, table string) *publisher {
	p, _ := l.publishers.LoadOrStore(table, &publisher{turn: semaphore.NewWeighted(1), log: delta.NewLog(l.Store, lakeID, table)})
	return p.(*publisher) //nolint:forcetypeassert // the map holds nothing else
}

// Publish brings every table's folder and Delta log up to state, whoever
// committed the changes. state must come from Commit or Refresh. It can be repeated.
//
// If its error is delta.ErrForeign, all files are in place and only those logs are behind.
func (l *Lake) Publish(ctx context.Context, state *journal.State) error {
	for {
		err := l.publishAll(ctx, state)
		if !errors.Is(err, journal.ErrStale) && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		latest, refreshErr := l.Journal.Refresh(ctx) // later entries may have removed what state still names
		if refreshErr != nil || latest == state {
			return err
		}
		state = latest
	}
}

// Published returns the latest state, once it is published. Whatever removes extents starts from such a state.
func (l *Lake) Published(ctx context.Context) (*journal.State, error) {
	state, err := l.Journal.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	return state, l.Publish(ctx, state)
}

func (l *Lake) publishAll(ctx context.Context, state *journal.State) error {
	var tables errgroup.Group
	tables.SetLimit(filesAtOnce)
	var mu sync.Mutex
	var foreign error
	for name, t := range state.Tables {
		tables.Go(func() error {
			err := l.publish(ctx, l.publisher(state.LakeID, name), t, state.Floor)
			if errors.Is(err, delta.ErrForeign) {
				mu.Lock()
				defer mu.Unlock()
				foreign = errors.Join(foreign, err)
			} else if err != nil {
				return fmt.Errorf("publishing table %s: %w", name, err)
			}
			return nil
		})
	}
	if err := tables.Wait(); err != nil {
		return err
	}
	if err := l.Journal.Snapshot(ctx, state); err != nil {
		l.log.Warn("could not save a snapshot, so start-up will take longer", zap.Error(err))
	}
	return foreign
}

func (l *Lake) publish(ctx context.Context, p *publisher, t journal.Table, floor int64) error {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.turn.Release(1)
	if floor > p.floor {
		p.log.Unload(min(floor, t.Cursor))
		p.floor = floor
	}
	err := l.extendLog(ctx, p, t)
	if err != nil && !errors.Is(err, delta.ErrForeign) {
		p.log.Unload(min(floor, t.Cursor))
		return err
	}
	return cmp.Or(l.clear(ctx, p, t), err)
}

// checkpoint saves one of t, and reports whether the log was at t.
func (p *publisher) checkpoint(ctx context.Context, t journal.Table) (bool, error) {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer p.turn.Release(1)
	if p.log.IsEmpty() {
		return true, nil
	} else if p.log.Cursor() != t.Cursor {
		return false, nil
	}
	return true, p.log.WriteCheckpoint(ctx, t)
}

func (l *Lake) extendLog(ctx context.Context, p *publisher, t journal.Table) error {
	// Extents of an earlier entry suggest another writer, which has likely published its own.
	stale := !p.log.Loaded() || slices.ContainsFunc(t.Recent, func(e journal.Extent) bool { return e.Cursor > p.log.Cursor() && e.Cursor < t.Cursor }) ||
		slices.ContainsFunc(t.Removals, func(r *journal.Removal) bool { return r.Cursor > p.log.Cursor() })
	for ; ; stale = true {
		var foreign error
		if stale {
			if foreign = p.log.Refresh(ctx); foreign != nil && !errors.Is(foreign, delta.ErrForeign) {
				return foreign
			}
		}
		if foreign == nil && (p.log.Cursor() >= t.Cursor || t.Dropped && p.log.IsEmpty() && len(t.Removals) == 0) {
			return nil
		}
		if err := l.MoveIn(ctx, t, max(p.moved, p.log.Cursor())); err != nil {
			return err
		}
		if p.moved = max(p.moved, t.Cursor); foreign != nil {
			return foreign
		}
		if err := p.log.Append(ctx, t); errors.Is(err, store.ErrExists) {
			continue
		} else if err != nil {
			return err
		}
		if err := p.log.Checkpoint(ctx, t); err != nil {
			l.log.Warn("could not save a Delta checkpoint, so readers will take longer", zap.String("table", t.Schema.Name), zap.Error(err))
		}
		return nil
	}
}

// MoveIn puts the extents that t gained after a cursor in the table's folder, unless they are there.
func (l *Lake) MoveIn(ctx context.Context, t journal.Table, after int64) error {
	var moves []store.Move
	for e, err := range t.Added(ctx, l.Store, after) {
		if err != nil {
			return err
		}
		moves = append(moves, store.Move{From: stagedKey(e), To: PublishedKey(t.Schema, e)})
	}
	return cmp.Or(l.Store.Move(ctx, moves), l.unstageRemoved(ctx, t, after))
}
