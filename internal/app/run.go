package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/server"
	"streamer/sink"
)

// RunOptions says how to run the config's sources.
type RunOptions struct {
	// Drain ends the run once all is committed that the sources held at its start.
	Drain bool
	// Observe, if set, is called with each batch once it is committed; for different sources, at once.
	Observe func(*journal.Change)
}

// No configured source can have these names.
const (
	// lakeHealth is the name under which faults at start-up are shown.
	lakeHealth   = "_lake"
	httpSource   = "_http"
	ingestSource = "_ingest"
)

// Run runs every source until stop ends, then commits what is open.
func (a *App) Run(stop context.Context, options RunOptions) error {
	overHTTP := &config.Source{Name: httpSource, Table: config.Choice{Allow: a.Config.TableNames()}}
	if len(a.Config.Tokens) > 0 && a.Config.Listen != config.ListenOff && !options.Drain {
		a.Config.Sources = append(a.Config.Sources, overHTTP)
	}
	plan, err := a.Check(stop)
	if err != nil {
		return err
	}
	ingest := server.NewIngest(a.Config, plan, overHTTP)
	health := map[string]*batcher.Health{lakeHealth: {Log: a.Log}}
	for _, source := range a.Config.Sources {
		health[source.Name] = &batcher.Health{Log: a.Log.With(zap.String("source", source.Name))}
	}
	patience := commandPatience
	if !options.Drain {
		patience = 0
		stopServing, err := a.serve(stop, health, ingest)
		if err != nil {
			return err
		}
		defer stopServing()
	}
	lake, err := a.openForWriting(stop, plan, "run", batcher.Retrier{Health: health[lakeHealth], Patience: patience})
	if err != nil {
		return err
	}
	work, release := outlast(stop)
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	defer release()
	sweeper.Go(func() { a.sweep(work, lake) })
	if len(a.Config.Sources) == 0 && !options.Drain {
		a.Log.Warn("the config has no sources, so there is nothing to read")
		<-stop.Done()
	}
	budget, share := sink.NewBudget(a.Config.Heap(), len(a.Config.Sources)), a.Config.Heap()/int64(max(len(a.Config.Sources), 1))
	var pipelines []*batcher.Pipeline
	for _, source := range a.Config.Sources {
		pipelines = append(pipelines, &batcher.Pipeline{
			Input: source, Batching: source.Batching, Plan: plan, Lake: lake, Budget: budget, Memory: share, Command: "run",
			Log: health[source.Name].Log, Retrier: batcher.Retrier{Health: health[source.Name], Patience: patience}, Observe: options.Observe,
		})
	}
	return runPipelines(stop, work, pipelines, options.Drain, func(p *batcher.Pipeline) (func(), error) { return a.connect(work, p, options.Drain, ingest) })
}

// connect gives a pipeline its source, and returns what to call after its last run.
func (a *App) connect(ctx context.Context, p *batcher.Pipeline, drain bool, ingest *server.Ingest) (disconnect func(), err error) {
	switch {
	case p.Input.Kafka != nil:
		kafka, err := a.kafka(p.Input, p.Lake)
		kafka.Memory, kafka.Drain, kafka.Reachable, p.Source = p.Memory, drain, p.Health.Reading, kafka
		return func() { kafka.Close(ctx) }, err
	case p.Input.Files != nil:
		watcher, err := a.watcher(ctx, p.Input, p.Plan)
		if err == nil {
			watcher.Ledger, watcher.Drain, watcher.Reachable, p.Source = p.Lake, drain, p.Health.Reading, watcher
		}
		return func() {}, err
	default:
		requests := consumer.NewRequests(p.Lake)
		ingest.Requests.Store(requests)
		p.Source, p.Observe = requests, func(*journal.Change) { p.Health.Reading(nil) }
		p.Log = p.Log.WithOptions(zap.IncreaseLevel(max(zap.WarnLevel, p.Log.Level()))) // a line for each request would drown the log
		return requests.Close, nil
	}
}

func (a *App) serve(ctx context.Context, health map[string]*batcher.Health, ingest *server.Ingest) (stop func(), err error) {
	if a.Config.Listen == config.ListenOff {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(a.Config.Listen, server.DefaultAddress))
	switch {
	case err == nil:
		return server.Serve(listener, health, ingest), nil
	case a.Config.Listen != "" || len(a.Config.Tokens) > 0:
		return nil, a.Config.At("listen").Errorf("listen: %v; choose another address, or off", err)
	default: // most likely another instance has the port
		a.Log.Warn("not serving /healthz; set listen to another address", zap.Error(err))
		return func() {}, nil
	}
}

// kafka returns a source that reads, or seeks in, the lake.
func (a *App) kafka(source *config.Source, lake *sink.Lake) (*consumer.Kafka, error) {
	connection, err := consumer.Connection(source, a.Identity)
	return &consumer.Kafka{Source: source, Connection: connection, Ledger: lake, Log: a.Log.With(zap.String("source", source.Name))}, err
}

// stoppedRetry is how often a stopped source looks whether someone has mended the cause.
const stoppedRetry = 10 * time.Second

func runPipelines(stop, work context.Context, pipelines []*batcher.Pipeline, drain bool, connect func(*batcher.Pipeline) (func(), error)) error {
	errs := make([]error, len(pipelines))
	// A stopped source waits while others run. Once all have stopped, so does the process.
	waiting, allStopped := context.WithCancel(stop)
	defer allStopped()
	var stopped atomic.Int64
	var running sync.WaitGroup
	for i, p := range pipelines {
		running.Go(func() {
			disconnect, err := connect(p)
			if errs[i] = err; err != nil {
				return
			}
			defer disconnect()
			for {
				if err = p.Run(stop, work); err == nil && drain {
					err = cmp.Or(context.Cause(stop), p.Health.Unpublished())
				}
				if err == nil || drain || stop.Err() != nil {
					break
				}
				if stopped.Add(1) == int64(len(pipelines)) {
					allStopped()
					break
				}
				p.Health.Report(batcher.FaultStopped, err)
				if !sleep(waiting, stoppedRetry) {
					break
				}
				stopped.Add(-1)
			}
			if err != nil {
				errs[i] = fmt.Errorf("source %s: %w", p.Input.Name, err)
			}
		})
	}
	running.Wait()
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

// sweep deletes, now and each hour, staged files that are older than any live batch.
func (a *App) sweep(ctx context.Context, lake *sink.Lake) {
	age := time.Hour
	for _, source := range a.Config.Sources {
		age = max(age, 2*time.Duration(source.Batching.MaxAge))
	}
	for awake := true; awake; awake = sleep(ctx, time.Hour) {
		if files, err := lake.Sweep(ctx, time.Now().Add(-age)); err != nil && ctx.Err() == nil {
			a.Log.Warn("could not sweep abandoned staging files", zap.Error(err))
		} else if files > 0 {
			a.Log.Info("swept abandoned staging files", zap.Int("files", files))
		}
	}
}

// Seek moves a source's positions, and describes each move.
func (a *App) Seek(ctx context.Context, name string, seek consumer.Seek) ([]string, error) {
	source := a.Config.Source(name)
	if source == nil {
		var names []string
		for _, s := range a.Config.Sources {
			names = append(names, s.Name)
		}
		return nil, config.Errorf("the config has no source %q; %s", name, config.Suggest(name, names))
	}
	if source.Kafka == nil {
		return nil, config.Errorf("source %s watches files, which have no position; touch a file to have it read again", name)
	}
	plan, err := a.Check(ctx)
	if err != nil {
		return nil, err
	}
	lake, err := a.openForWriting(ctx, plan, "seek", a.commandRetrier())
	if err != nil {
		return nil, err
	}
	kafka, err := a.kafka(source, lake)
	if err != nil {
		return nil, err
	}
	return kafka.Seek(ctx, seek)
}

func (a *App) commandRetrier() batcher.Retrier {
	return batcher.Retrier{Health: &batcher.Health{Log: a.Log}, Patience: commandPatience}
}
