package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/metrics"
	"streamer/internal/server"
	"streamer/policies"
	"streamer/sink"
)

// RunOptions says how to run the config's sources.
type RunOptions struct {
	// Drain ends the run once all is committed that the sources held at its start, and the upkeep that is due is done.
	Drain bool
	// Observe, if set, is called with each batch once it is committed; for different sources, at once.
	Observe func(*journal.Change)
	// Reload, if set, reads the config again. It is called when one of its files changes, or Hangup has a value.
	Reload func() (*config.Config, error)
	Hangup <-chan os.Signal
	// Serving, if set, is told the status page's address. Any free port will then do, if the default one is taken.
	Serving func(address string)
}

// No configured source can have these names.
const (
	// lakeHealth is the name under which faults are shown that are not one source's.
	lakeHealth   = "_lake"
	httpSource   = "_http"
	ingestSource = "_ingest"
)

// daemon is one run. Only Run's goroutine starts and stops pipelines, and changes the plan.
type daemon struct {
	*App
	RunOptions
	lake    *sink.Lake
	budget  *sink.Budget
	server  *server.Server
	metrics *metrics.Metrics
	edits   atomic.Pointer[server.Edits]
	health  *batcher.Health
	plan    atomic.Pointer[policies.Plan]

	// stop ends reading, and work outlasts it. allStopped is told when no source can go on.
	stop, work context.Context //nolint:containedctx // pipelines are started at any time
	allStopped context.CancelFunc

	mu      sync.Mutex
	running map[string]*running
}

// Run runs every source until stop ends, then commits what is open.
func (a *App) Run(stop context.Context, options RunOptions) error {
	d := &daemon{App: a, RunOptions: options, health: &batcher.Health{Log: a.Log}, running: map[string]*running{}}
	watched := stamp(a.Config)
	unlessStopped := func(err error) error {
		if stop.Err() != nil && !options.Drain { // nothing has been read yet
			return nil
		}
		return err
	}
	plan, err := d.prepare(stop, a.Config)
	if err != nil {
		return unlessStopped(err)
	}
	d.newServer(stop)
	d.server.Use(plan, httpSource)
	stopServing, err := d.serve(stop)
	if err != nil {
		return err
	}
	defer stopServing()
	if d.lake, err = a.openForWriting(stop, plan.Schemas(), "run", d.retrier(d.health)); err != nil {
		return unlessStopped(err)
	}
	var release func()
	d.stop, d.allStopped = context.WithCancel(stop)
	d.work, release = outlast(d.stop)
	defer release()
	defer d.allStopped()
	d.budget = sink.NewBudget(a.Config.Heap())
	d.apply(plan)
	if options.Drain {
		if err := d.wait(); err != nil {
			return err
		}
		return newKeeper(d).once(stop)
	}
	if len(a.Config.Sources) == 0 {
		a.Log.Warn("the config has no sources, so there is nothing to read")
	}
	var background sync.WaitGroup
	keeper := newKeeper(d)
	background.Go(func() { keeper.keepDoing(d.stop, batcher.FaultBackfill, keeper.backfill) })
	background.Go(func() { keeper.keepDoing(d.stop, batcher.FaultUpkeep, keeper.upkeep) })
	scheduler := a.Scheduler(d.lake, d.plan.Load, d.budget, a.Config.Heap()/3)
	scheduler.Observe = d.metrics.JobEnded
	background.Go(func() { scheduler.Run(d.stop) })
	d.server.Scheduler.Store(scheduler)
	if d.server.Lake.Store(d.lake); d.serves() {
		background.Go(d.recallJobs)
		background.Go(d.keepSampling)
		go d.keepProbing()
	}
	background.Go(func() { releaseMemoryWhenIdle(d.stop) })
	d.watch(watched)
	background.Wait()
	// The stop may have come between the commit of a job or of upkeep and its publishing.
	if _, err := d.lake.Published(d.work); err != nil {
		a.Log.Warn("could not publish the last changes; they are committed, and the next writer will", zap.Error(err))
	}
	return d.wait()
}

func (d *daemon) retrier(health *batcher.Health) batcher.Retrier {
	if d.Drain {
		return batcher.Retrier{Health: health, Patience: commandPatience}
	}
	return batcher.Retrier{Health: health}
}

// prepare checks a config, and gives its plan a source for HTTP if it needs one.
func (d *daemon) prepare(ctx context.Context, c *config.Config) (*policies.Plan, error) {
	plan, err := d.check(ctx, c, d.Compile)
	if err != nil || !d.serves() {
		return plan, err
	} else if c.TLS.Cert != "" {
		if _, err := c.TLS.Load(); err != nil {
			return nil, c.At("tls").Errorf("tls: %v; cert and key are PEM files that belong together", err)
		}
	}
	if !slices.ContainsFunc(c.Tokens, func(t *config.Token) bool { return t.May(config.Ingestor) }) {
		return plan, nil
	}
	return plan.WithSource(&config.Source{Name: httpSource, Table: config.Choice{Allow: c.TableNames()}})
}

func sources(plan *policies.Plan) []*config.Source {
	if overHTTP := plan.Source(httpSource); overHTTP != nil {
		return append(slices.Clip(plan.Config().Sources), overHTTP)
	}
	return plan.Config().Sources
}

// apply makes a plan the running one. Pipelines that can take it do so at their next batch; the others commit and start again.
func (d *daemon) apply(plan *policies.Plan) {
	previous, all := d.plan.Swap(plan), sources(plan)
	d.budget.Share(len(all))
	var ending []*running
	for name, r := range d.pipelines() {
		if source := plan.Source(name); source != nil && (previous.Config() == plan.Config() || r.canGoOn(source, len(all))) {
			r.use(plan)
		} else {
			r.end()
			ending = append(ending, r)
		}
	}
	for _, r := range ending {
		if <-r.done; r.err != nil {
			r.Log.Warn("the source had stopped", zap.Error(r.err))
		}
	}
	d.server.Use(plan, httpSource)
	d.metrics.Declare(plan)
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.running, func(_ string, r *running) bool { return slices.Contains(ending, r) })
	for _, source := range all {
		if d.running[source.Name] == nil {
			d.running[source.Name] = d.start(plan, source, len(all))
		}
	}
}

func (d *daemon) pipelines() map[string]*running {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.running)
}

// wait returns once every pipeline has ended.
func (d *daemon) wait() error {
	var errs []error
	all := d.pipelines()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if <-all[name].done; all[name].err != nil {
			errs = append(errs, fmt.Errorf("source %s: %w", name, all[name].err))
		}
	}
	return errors.Join(errs...)
}

// sleep reports whether it slept the whole time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
