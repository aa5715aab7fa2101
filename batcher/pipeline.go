// Package batcher is the one pipeline: it runs a source's messages through the
// policies on every core, cuts batches, commits, publishes and acknowledges.
package batcher

import (
	"context"
	"errors"
	"sync"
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
	Plan     *policies.Plan
	Lake     *sink.Lake
	Budget   *sink.Budget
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

	workers *workers
}

// followEvery is how often a pipeline looks for what other writers have done.
const followEvery = 5 * time.Second

// Run reads until the source ends or stop does, then commits what is open. Once
// work ends it gives up at once; nothing is lost then, only read again next time.
func (p *Pipeline) Run(stop, work context.Context) error {
	p.workers = newWorkers(p)
	following, cancel := context.WithCancel(work)
	var follower sync.WaitGroup
	follower.Go(func() { p.follow(following) })
	defer follower.Wait()
	defer cancel()

	for retries := p.newRetries(); ; {
		b := newBatcher(stop, work, p)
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
