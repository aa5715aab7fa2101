// Package batcher is the one pipeline: it runs a source's messages through the
// policies on every core, cuts batches, commits, publishes and acknowledges.
package batcher

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/policies"
	"streamer/sink"
	"streamer/sink/delta"
)

// Pipeline carries one source into a lake whose tables are defined.
type Pipeline struct {
	Source consumer.Source
	// Input is the plan's source that the messages are of.
	Input    *config.Source
	Batching config.Batching
	// Plan is the one to start with.
	Plan   *policies.Plan
	Lake   *sink.Lake
	Budget *sink.Budget
	// Memory is this pipeline's share of the process's.
	Memory int64
	// Command goes into each entry.
	Command string
	Log     *zap.Logger
	Retrier
	// Label, if set, may give each extent tags or another creation time.
	Label func(*journal.Extent)
	// Observe, if set, is called with each batch once it is committed, in order.
	Observe func(*journal.Change)
	// Meter may be nil.
	Meter Meter

	rate    failureRate
	workers *workers
	// next is the plan that Use gave, and reading the Read under way.
	next    atomic.Pointer[policies.Plan]
	reading atomic.Pointer[batcher]
}

func (p *Pipeline) plan() *policies.Plan { return cmp.Or(p.next.Load(), p.Plan) }

// Use has later batches run another plan, which has a source of the same name. A new config also cuts the open batch.
func (p *Pipeline) Use(plan *policies.Plan) {
	previous := p.plan()
	p.next.Store(plan)
	if b := p.reading.Load(); b != nil {
		if b.workers.forget(); plan.Config() != previous.Config() {
			go b.sealIfOpen(nil, "reload")
		}
	}
}

// Stage runs what feed gives into a draft, which the caller commits or discards. Marks are ignored, and nothing is tried again.
func (p *Pipeline) Stage(ctx context.Context, draft *sink.Draft, feed func(context.Context, consumer.Receiver) error) error {
	p.begin()
	b := newBatcher(ctx, ctx, p)
	b.into = draft
	return b.finish(feed(b.reading, b))
}

func (p *Pipeline) begin() {
	if p.workers == nil {
		p.workers = newWorkers(p)
	}
	if p.Meter == nil {
		p.Meter = noMeter{}
	}
}

// followEvery is how often a pipeline looks for what other writers have done.
const followEvery = 5 * time.Second

// Run reads until the source ends or stop does, then commits what is open. Once
// work ends it gives up at once; nothing is lost then, only read again next time.
func (p *Pipeline) Run(stop, work context.Context) error {
	p.begin()
	following, cancel := context.WithCancel(work)
	var follower sync.WaitGroup
	follower.Go(func() { p.follow(following) })
	defer follower.Wait()
	defer cancel()

	for retries := p.newRetries(); ; {
		// A batch may have been void because a rebuild has given a table other types.
		if _, err := sink.NewSchemas(p.Lake.Journal.State(), p.plan().Schemas()); err != nil {
			return err
		}
		b := newBatcher(stop, work, p)
		p.reading.Store(b)
		err := b.finish(p.Source.Read(b.reading, b))
		if b.committed.Load() {
			retries = p.newRetries()
		}
		switch {
		case err == nil, stop.Err() != nil && errors.Is(err, context.Cause(stop)):
			return p.retry(work, faultPublishing, func() error { return p.catchUp(work) })
		case stop.Err() != nil && errors.Is(err, journal.ErrVoid):
			return nil // another instance has those records
		case errors.Is(err, journal.ErrVoid), errors.Is(err, consumer.ErrMoved):
			p.Log.Info("resuming from the journal", zap.String("because", err.Error()))
			retries.pause(stop)
		case stop.Err() != nil:
			return err
		default:
			kind := faultReading
			if errors.As(err, new(stagingError)) {
				kind = faultStaging
			}
			if err := retries.after(stop, kind, err); err != nil && stop.Err() == nil {
				return err
			}
		}
	}
}

// follow publishes what a dead writer left, and tells the source of seeks and of offsets to acknowledge.
func (p *Pipeline) follow(ctx context.Context) {
	for ticker := time.NewTicker(followEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.workers.rest()
			if err := p.catchUp(ctx); ctx.Err() == nil {
				p.Health.Report(faultPublishing, err)
			}
		}
	}
}

func (p *Pipeline) catchUp(ctx context.Context) error {
	state, err := p.Lake.Journal.Refresh(ctx)
	if err != nil {
		return err
	}
	return p.publish(ctx, state)
}

// publish is the last two steps of a commit. A Delta log that another program wrote to holds nothing else up.
func (p *Pipeline) publish(ctx context.Context, state *journal.State) error {
	err := p.Lake.Publish(ctx, state)
	if err != nil && !errors.Is(err, delta.ErrForeign) {
		return err
	}
	p.Health.Report(faultForeign, err)
	p.Source.Committed(ctx, state)
	return nil
}
