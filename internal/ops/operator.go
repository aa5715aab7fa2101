// Package ops holds the operations that people run on a lake as a whole. Each change is one
// entry, safe beside other writers and against a kill.
package ops

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"streamer/batcher"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/policies"
	"streamer/sink"
	"streamer/sink/delta"
)

// Operator changes a lake under one plan. It belongs to one goroutine.
type Operator struct {
	Lake   *sink.Lake
	Plan   *policies.Plan
	Budget *sink.Budget
	// Memory is its share of the process's, and Workers how many files it may rewrite at once.
	Memory  int64
	Workers int
	Log     *zap.Logger
	Retrier batcher.Retrier
	// Progress, if set, is told of rows as they are read, and Observe of each change once it is committed.
	Progress Progress
	Observe  func(*journal.Change)
}

// Progress follows a long operation. Read may be called from several goroutines.
type Progress interface {
	Begin(what string, rows int64)
	Read(rows int64)
}

func (o *Operator) begin(what string, rows int64) {
	if o.Progress != nil {
		o.Progress.Begin(what, rows)
	}
}

func (o *Operator) advance(rows int) {
	if o.Progress != nil {
		o.Progress.Read(int64(rows))
	}
}

// untilCommitted calls try with the latest published state, again whenever another writer has overtaken it.
func (o *Operator) untilCommitted(ctx context.Context, try func(*journal.State) error) error {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 10*time.Millisecond, 2*time.Second
	var failedOn *journal.State
	var failure error
	for {
		var state *journal.State
		var foreign error
		err := o.Retrier.Open(ctx, func() (err error) {
			if state, err = o.Lake.Published(ctx); errors.Is(err, delta.ErrForeign) {
				foreign, err = err, nil
			}
			return err
		})
		if err = cmp.Or(err, foreign); err != nil {
			return err
		} else if state == failedOn && !errors.Is(failure, journal.ErrUncertain) {
			return errors.New(failure.Error()) // nothing has overtaken it
		}
		if failure = try(state); !errors.Is(failure, journal.ErrVoid) && !errors.Is(failure, journal.ErrStale) {
			return failure
		}
		failedOn = state
		o.Log.Debug("starting again from the journal", zap.Error(failure))
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(delays.NextBackOff()):
		}
	}
}

// change stages a draft made from state with fill, and commits and publishes it. fill may return errNoChange. fit may be nil.
func (o *Operator) change(ctx context.Context, command string, state *journal.State, fill func(*sink.Draft) error, fit func(*sink.Draft, *journal.State) error) error {
	draft := o.Lake.Draft(command)
	draft.ReadAt = state.Cursor
	defer draft.Lease(ctx)()
	err := fill(draft)
	if err == nil {
		if err = o.commit(ctx, draft, fit); !errors.Is(err, journal.ErrVoid) && !errors.As(err, new(refusal)) {
			return err
		}
	}
	if draft.Discard(context.WithoutCancel(ctx)); errors.Is(err, errNoChange) {
		return nil
	}
	return err
}

var errNoChange = errors.New("there is nothing to commit")

// refusal is an error of fit. The change has not committed.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (o *Operator) commit(ctx context.Context, draft *sink.Draft, fit func(*sink.Draft, *journal.State) error) error {
	var state *journal.State
	var refused error
	err := o.Retrier.Open(ctx, func() (err error) {
		state, err = draft.Commit(ctx, func(state *journal.State) error {
			if fit == nil {
				return nil
			}
			err := fit(draft, state)
			if _, isRefusal := errors.AsType[*config.Error](err); isRefusal {
				return refusal{err}
			}
			return err
		})
		if errors.As(err, new(refusal)) {
			refused, err = err, nil
		}
		return err
	})
	if err = cmp.Or(err, refused); err != nil {
		return err
	} else if o.Observe != nil {
		o.Observe(&draft.Change)
	}
	if err = o.Retrier.Open(ctx, func() error { return o.Lake.Publish(ctx, state) }); err != nil {
		return errors.New("the change is committed, and the next writer will publish it: " + err.Error()) // not an error to start again on
	}
	return nil
}

// pipeline returns one that stages rows for a source which is not the config's, or which is but is not being read.
func (o *Operator) pipeline(source *config.Source) (*batcher.Pipeline, error) {
	plan, err := o.Plan.WithSource(source)
	return &batcher.Pipeline{
		Input: source, Batching: config.Batching{MaxSize: o.Plan.Config().Batching.MaxSize}, Plan: plan,
		Lake: o.Lake, Budget: o.Budget, Memory: o.Memory, Log: o.Log, Retrier: o.Retrier,
	}, err
}

// readersNeed is how long a removed file stays in the trash at least, for queries that began before it left.
const readersNeed = time.Hour

// removal starts one, with the times that the table's settings give.
func (o *Operator) removal(name string, why journal.Reason) journal.Removal {
	settings, now := o.Plan.Config().Upkeep(name), time.Now().UTC()
	r := journal.Removal{RemovalID: journal.RemovalID{Table: name, Why: why}, Time: now, Until: now.Add(readersNeed)}
	if stay := settings.ReplacedStay(); stay > 0 {
		r.Stay, r.Until = now.Add(stay), now.Add(stay)
	}
	if until := now.Add(settings.Recoverable()); r.IsLoss() && (until.After(r.Stay) || r.Stay.IsZero()) {
		r.Until = until
	}
	return r
}

// removeWhere returns the removal of a table's extents that picks chooses.
func (o *Operator) removeWhere(ctx context.Context, t journal.Table, why journal.Reason, picks func(*journal.Extent) bool) (journal.Removal, error) {
	r := o.removal(t.Schema.Name, why)
	for e, err := range query.Filter(t.Each(ctx, o.Lake.Store, t.All()), picks) {
		if err != nil {
			return r, err
		}
		r.Take(e)
	}
	return r, nil
}

func every(*journal.Extent) bool { return true }

func remove(draft *sink.Draft, removals ...journal.Removal) {
	for _, r := range removals {
		if r.Count > 0 {
			draft.Remove = append(draft.Remove, r)
		}
	}
}

// inParallel calls work with each number below count, on the operator's workers.
func (o *Operator) inParallel(ctx context.Context, count int, work func(ctx context.Context, worker, i int) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for worker := range min(o.Workers, count) {
		workers.Go(func() (err error) {
			for i := int(next.Add(1) - 1); i < count && err == nil; i = int(next.Add(1) - 1) {
				err = cmp.Or(context.Cause(ctx), work(ctx, worker, i))
			}
			return err
		})
	}
	return workers.Wait()
}
