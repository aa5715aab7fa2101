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
	"streamer/policies"
	"streamer/sink"
)

// RunOptions says how to run the config's sources.
type RunOptions struct {
	// Drain ends the run once all is committed that the sources held at its start.
	Drain bool
	// Observe, if set, is called with each batch once it is committed; for different sources, at once.
	Observe func(*journal.Change)
}

// lakeHealth is the name under which faults at start-up are shown. No source can have it.
const lakeHealth = "_lake"

// Run runs every source until stop ends, then commits what is open.
func (a *App) Run(stop context.Context, options RunOptions) error {
	plan, err := a.Check(stop)
	if err != nil {
		return err
	}
	health := map[string]*batcher.Health{lakeHealth: {Log: a.Log}}
	for _, source := range a.Config.Sources {
		health[source.Name] = &batcher.Health{Log: a.Log.With(zap.String("source", source.Name))}
	}
	patience := commandPatience
	if !options.Drain {
		patience = 0
		stopServing, err := a.serve(stop, health)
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
	return a.runSources(stop, work, lake, plan, options, func(source string) batcher.Retrier {
		return batcher.Retrier{Health: health[source], Patience: patience}
	})
}

func (a *App) serve(ctx context.Context, health map[string]*batcher.Health) (stop func(), err error) {
	if a.Config.Listen == config.ListenOff {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(a.Config.Listen, server.DefaultAddress))
	switch {
	case err == nil:
		return server.Serve(listener, health), nil
	case a.Config.Listen != "":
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

func (a *App) runSources(stop, work context.Context, lake *sink.Lake, plan *policies.Plan, options RunOptions, retrier func(string) batcher.Retrier) error {
	sources := a.Config.Sources
	budget, share := sink.NewBudget(a.Config.Heap(), len(sources)), a.Config.Heap()/int64(max(len(sources), 1))
	errs := make([]error, len(sources))
	// A stopped source waits while others run. Once all have stopped, so does the process.
	waiting, allStopped := context.WithCancel(stop)
	defer allStopped()
	var stopped atomic.Int64
	var running sync.WaitGroup
	for i, source := range sources {
		running.Go(func() {
			kafka, err := a.kafka(source, lake)
			if errs[i] = err; err != nil {
				return
			}
			defer kafka.Close(work)
			p := &batcher.Pipeline{
				Source: kafka, Input: source, Plan: plan, Lake: lake, Budget: budget, Memory: share,
				Command: "run", Log: kafka.Log, Retrier: retrier(source.Name), Observe: options.Observe,
			}
			kafka.Memory, kafka.Drain, kafka.Reachable = share, options.Drain, p.Health.Reading
			for {
				if err = p.Run(stop, work); err == nil && options.Drain {
					err = cmp.Or(context.Cause(stop), p.Health.Unpublished())
				}
				if err == nil || options.Drain || stop.Err() != nil {
					break
				}
				if stopped.Add(1) == int64(len(sources)) {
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
				errs[i] = fmt.Errorf("source %s: %w", source.Name, err)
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
