// Package app wires a config to a lake and its pipelines.
package app

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/jobs"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/sink"
	"streamer/sink/delta"
)

// App is a loaded config and what it needs from outside.
type App struct {
	Config *config.Config
	Log    *zap.Logger
	// OpenBucket and Identity are given, so that only the main package links the clouds' SDKs.
	OpenBucket func(ctx context.Context, url string) (store.Store, error)
	Identity   consumer.Identity
	// Hidden has the secrets of the environment.
	Hidden []string

	lookups lookupCache
}

// commandPatience is how long a command that is expected to end retries a fault.
const commandPatience = 30 * time.Second

// InBucket reports whether the lake is in an object store.
func (a *App) InBucket() bool { return config.IsURL(a.Config.Lake) }

// OpenLake reads the lake's state, and writes nothing.
func (a *App) OpenLake(ctx context.Context) (*sink.Lake, error) {
	var s store.Store = store.NewDisk(store.Folder(a.Config.Lake))
	if a.InBucket() {
		var err error
		if s, err = a.OpenBucket(ctx, a.Config.Lake); err != nil {
			return nil, a.Config.At("lake").Errorf("lake: %v", err)
		}
	}
	return sink.Open(ctx, s, a.Log)
}

// openForWriting also makes some tables, and publishes what an earlier writer left.
func (a *App) openForWriting(ctx context.Context, schemas []*table.Schema, command string, retrier batcher.Retrier) (lake *sink.Lake, err error) {
	err = retrier.Open(ctx, func() error {
		if lake == nil {
			if lake, err = a.OpenLake(ctx); err != nil {
				return a.explainLake(err)
			}
		}
		if err := store.CheckConditionalWrites(ctx, lake.Store); err != nil {
			return a.explainLake(err)
		}
		state, err := lake.Define(ctx, command, schemas)
		if err == nil {
			err = lake.Publish(ctx, state)
		}
		if errors.Is(err, delta.ErrForeign) { // the pipelines report it
			return nil
		}
		return a.explainLake(err)
	})
	return lake, err
}

// explainLake makes a config error of those that say that the lake is in the wrong place.
func (a *App) explainLake(err error) error {
	switch {
	case errors.Is(err, store.ErrUnconditional), errors.Is(err, errors.ErrUnsupported):
		return a.Config.At("lake").Errorf("lake: %v; use a disk with hard links, S3, Azure Blob, GCS, or a store that honours If-None-Match", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EROFS):
		return a.Config.At("lake").Errorf("lake: %v; give a place where this user may read and write", err)
	default:
		return err
	}
}

// Check makes every check of the config that needs no connection.
func (a *App) Check(ctx context.Context) (*policies.Plan, error) {
	return a.check(ctx, a.Config, a.CompileOffline)
}

func (a *App) check(ctx context.Context, c *config.Config, compile func(context.Context, *config.Config) (*policies.Plan, error)) (*policies.Plan, error) {
	plan, err := compile(ctx, c)
	if err == nil {
		err = errors.Join(plan.CheckBackfills(), a.checkJobs(ctx, plan))
	}
	for i := 0; i < len(c.Sources) && err == nil; i++ {
		if source := c.Sources[i]; source.Kafka != nil {
			_, err = consumer.Connection(source, a.Identity)
		} else if source.Files != nil {
			_, err = a.watcher(ctx, source, plan)
		}
	}
	if err != nil {
		return nil, err
	}
	if a.InBucket() {
		if _, err := a.OpenBucket(ctx, a.Config.Lake); err != nil {
			return nil, a.Config.At("lake").Errorf("lake: %v", err)
		}
		return plan, nil
	}
	lake, err := a.OpenLake(ctx)
	if err != nil {
		return nil, a.explainLake(err)
	}
	_, err = sink.NewSchemas(lake.Journal.State(), plan.Schemas())
	return plan, errors.Join(err, jobs.CheckProgress(c, lake.Journal.State()))
}

// gracePeriod is how long open batches have to commit once the process is told to stop.
const gracePeriod = 25 * time.Second

// outlast returns a context that ends a grace period after stop does.
func outlast(stop context.Context) (work context.Context, release func()) {
	work, cancel := context.WithCancelCause(context.WithoutCancel(stop))
	detach := context.AfterFunc(stop, func() {
		select {
		case <-work.Done():
		case <-time.After(gracePeriod):
			cancel(errors.New("gave up committing " + gracePeriod.String() + " after being told to stop; those records will be read again"))
		}
	})
	return work, func() {
		detach()
		cancel(nil)
	}
}
