package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/policies"
	"streamer/sink"
)

// running is a daemon's pipeline for one source.
type running struct {
	*batcher.Pipeline
	// sharing is the number of sources that its share of memory is for.
	sharing int
	end     context.CancelFunc
	// reloaded has a value if the config has changed since the pipeline last looked.
	reloaded chan struct{}
	config   *config.Config
	// stopped says that it waits for someone to mend something other than the config.
	stopped atomic.Bool
	// kafka is set once a source of that kind is connected.
	kafka atomic.Pointer[consumer.Kafka]

	// err is set before done is closed.
	done chan struct{}
	err  error
}

func (d *daemon) start(plan *policies.Plan, source *config.Source, sharing int) *running {
	health := &batcher.Health{Log: d.Log.With(zap.String("source", source.Name))}
	r := &running{sharing: sharing, config: plan.Config(), reloaded: make(chan struct{}, 1), done: make(chan struct{}), Pipeline: &batcher.Pipeline{
		Input: source, Batching: source.Batching, Plan: plan, Lake: d.lake, Budget: d.budget, Memory: d.Config.Heap() / int64(sharing),
		Command: "run", Log: health.Log, Retrier: d.retrier(health), Observe: d.Observe, Meter: d.metrics.Source(source.Name),
	}}
	var stop context.Context
	stop, r.end = context.WithCancel(d.stop)
	go func() {
		defer close(r.done)
		work, release := outlast(stop)
		defer release()
		disconnect, err := d.connect(work, r)
		if r.err = err; err == nil {
			defer disconnect()
			r.err = d.keepRunning(stop, work, r)
		} else if !d.Drain {
			r.Health.Report(batcher.FaultStopped, err)
		}
	}()
	return r
}

// canGoOn reports whether the pipeline's source needs nothing new. A watcher does, since it opens files by the plan.
func (r *running) canGoOn(next *config.Source, sharing int) bool {
	reading := func(s *config.Source) string {
		var tlsIsOn bool
		if s.Kafka != nil {
			tlsIsOn = s.Kafka.TLS.On()
		}
		text, _ := json.Marshal([]any{s.Kafka, tlsIsOn, s.EventHubs, s.Table.Names(), s.OnDataLoss, s.Batching})
		return string(text)
	}
	select {
	case <-r.done:
		return false
	default:
		return next.Name == httpSource || next.Files == nil && sharing == r.sharing && reading(next) == reading(r.Input)
	}
}

func (r *running) use(plan *policies.Plan) {
	if r.Use(plan); r.config != plan.Config() && len(r.reloaded) == 0 {
		r.reloaded <- struct{}{}
	}
	r.config = plan.Config()
}

// stoppedRetry is how often a stopped source looks whether someone has mended the cause.
const stoppedRetry = 10 * time.Second

// keepRunning runs a pipeline again after what stopped it. Once all are stopped by what no edit can mend, so is the process.
func (d *daemon) keepRunning(stop, work context.Context, r *running) error {
	for {
		err := r.Run(stop, work)
		if err == nil && d.Drain {
			err = cmp.Or(context.Cause(stop), r.Health.Unpublished())
		}
		if err == nil || d.Drain || stop.Err() != nil {
			return err
		}
		var later <-chan time.Time
		if _, misconfigured := errors.AsType[*config.Error](err); !errors.Is(err, batcher.ErrFailureRate) {
			later = time.After(stoppedRetry)
			r.stopped.Store(!misconfigured)
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(d.pipelines())), func(other *running) bool { return !other.stopped.Load() }) {
			d.allStopped()
			return err
		}
		r.Health.Report(batcher.FaultStopped, err)
		select {
		case <-stop.Done():
			return err
		case <-later:
		case <-r.reloaded:
		}
		r.stopped.Store(false)
	}
}

// connect gives a pipeline its source, and returns what to call after its last run.
func (d *daemon) connect(ctx context.Context, r *running) (disconnect func(), err error) {
	switch p := r.Pipeline; {
	case p.Input.Kafka != nil:
		kafka, err := d.kafka(p.Input, p.Lake)
		kafka.Memory, kafka.Drain, kafka.Reachable, p.Source = p.Memory, d.Drain, p.Health.Reading, kafka
		if r.kafka.Store(kafka); err == nil && d.serves() {
			go kafka.FollowEnds(ctx)
		}
		return func() { kafka.Close(ctx) }, err
	case p.Input.Files != nil:
		watcher, err := d.watcher(ctx, p.Input, p.Plan)
		if err == nil {
			watcher.Ledger, watcher.Drain, watcher.Reachable, p.Source = p.Lake, d.Drain, p.Health.Reading, watcher
		}
		return func() {}, err
	default:
		requests := consumer.NewRequests(p.Lake)
		d.server.Requests.Store(requests)
		p.Source, p.Observe = requests, func(*journal.Change) { p.Health.Reading(nil) }
		p.Log = p.Log.WithOptions(zap.IncreaseLevel(max(zap.WarnLevel, p.Log.Level()))) // a line for each request would drown the log
		return requests.Close, nil
	}
}

// kafka returns a source that reads, or seeks in, the lake.
func (a *App) kafka(source *config.Source, lake *sink.Lake) (*consumer.Kafka, error) {
	connection, err := consumer.Connection(source, a.Identity)
	return &consumer.Kafka{Source: source, Connection: connection, Ledger: lake, Log: a.Log.With(zap.String("source", source.Name))}, err
}

// Seek moves a source's positions, and describes each move.
func (a *App) Seek(ctx context.Context, name string, seek consumer.Seek) ([]string, error) {
	source := a.Config.Source(name)
	if source == nil {
		return nil, config.Errorf("the config has no source %q; %s", name, config.Suggest(name, a.Config.SourceNames()))
	}
	if source.Kafka == nil {
		return nil, config.Errorf("source %s watches files, which have no position; touch a file to have it read again", name)
	}
	plan, err := a.Check(ctx)
	if err != nil {
		return nil, err
	}
	lake, err := a.openForWriting(ctx, plan.Schemas(), "seek", a.commandRetrier())
	if err != nil {
		return nil, err
	}
	kafka, err := a.kafka(source, lake)
	if err != nil {
		return nil, err
	}
	return kafka.Seek(ctx, seek)
}
