package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/sink"
	"streamer/sink/delta"
)

// keeper does a daemon's work beside ingestion: backfills, and the upkeep of tables and of the lake.
type keeper struct {
	*daemon
	// done has when each chore of upkeep was last tried, and failed what came of it.
	done   map[string]time.Time
	failed map[string]error
	// compacted has each table's cursor when it was last compacted.
	compacted map[string]int64
}

func newKeeper(d *daemon) *keeper {
	return &keeper{daemon: d, done: map[string]time.Time{}, failed: map[string]error{}, compacted: map[string]int64{}}
}

// operator leaves most of the machine to ingestion.
func (k *keeper) operator() *ops.Operator {
	return &ops.Operator{
		Lake: k.lake, Plan: k.plan.Load(), Budget: k.budget, Memory: k.Config.Heap() / 3, Workers: 1, Log: k.Log, Observe: k.logChange,
		Retrier: batcher.Retrier{Health: &batcher.Health{Log: zap.NewNop()}, Patience: commandPatience},
	}
}

func (k *keeper) logChange(c *journal.Change) {
	for _, r := range c.Remove {
		k.Log.Info("removed extents", zap.String("table", r.Table), zap.String("why", string(r.Why)), zap.Int64("extents", r.Count), zap.Int64("rows", r.Rows))
	}
	if c.Command == "purge" {
		k.Log.Info(c.Note)
	}
}

func (k *keeper) once(ctx context.Context) error {
	return errors.Join(k.backfill(ctx), k.upkeep(ctx))
}

func (k *keeper) keepDoing(ctx context.Context, kind batcher.Fault, work func(context.Context) error) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		err := work(ctx)
		if pause = time.Second; ctx.Err() == nil {
			k.health.Report(kind, err)
		}
		if err != nil && kind == batcher.FaultBackfill {
			pause = 5 * time.Second
		}
	}
}

// backfill catches up the policies that ask for it, a step of each in turn, each step with the latest plan.
func (k *keeper) backfill(ctx context.Context) error {
	upTo, failed := k.lake.Journal.State().Cursor, map[journal.Policy]error{}
	for more := true; more && ctx.Err() == nil; {
		more = false
		plan := k.plan.Load()
		for _, policy := range plan.Policies(plan.Config().TableNames()...) {
			o, reader := k.operator(), k.lake.Journal.State().Reader(policy)
			if settings := o.Plan.Policy(policy); settings == nil || failed[policy] != nil || len(reader.Unseen) == 0 || !settings.Backfill && !reader.Owed {
				continue
			}
			found, err := k.backfillStep(ctx, o, policy, upTo)
			if more = more || found; err != nil {
				failed[policy] = fmt.Errorf("backfilling %s: %w", policy.Table, err)
			}
		}
	}
	return errors.Join(slices.Collect(maps.Values(failed))...)
}

func (k *keeper) backfillStep(ctx context.Context, o *ops.Operator, policy journal.Policy, upTo int64) (bool, error) {
	var read int64
	o.Observe = func(c *journal.Change) {
		read = c.Counts.Messages
		k.metrics.Added(c)
	}
	found, gaps, err := o.BackfillStep(ctx, policy, upTo)
	if !found {
		return false, err
	}
	log := k.Log.With(zap.String("table", policy.Table), zap.Stringer("policy", policy))
	for _, gap := range gaps {
		log.Warn("a backfill has a gap", zap.Stringer("because", gap))
	}
	left, _ := o.Behind(ctx, k.lake.Journal.State(), policy) // only for the log
	log.Info("backfilled", zap.Int64("rows_read", read), zap.Int64("rows_left", left))
	return true, nil
}

// chore runs work unless it ran within an interval.
func (k *keeper) chore(ctx context.Context, name string, every time.Duration, work func() error) {
	const retryWithin = time.Minute
	if k.failed[name] != nil {
		every = min(every, retryWithin)
	}
	if time.Since(k.done[name]) < every || ctx.Err() != nil {
		return
	}
	if err := work(); err != nil {
		k.failed[name] = fmt.Errorf("%s: %w", name, err)
	} else {
		delete(k.failed, name)
	}
	k.done[name] = time.Now()
}

func (k *keeper) upkeep(ctx context.Context) error {
	const refreshEvery = 5 * time.Second
	o := k.operator()
	settings := o.Plan.Config()
	if len(k.pipelines()) == 0 { // which otherwise do it
		k.chore(ctx, "reading the journal", refreshEvery, func() error {
			_, err := k.lake.Published(ctx)
			return err
		})
	}
	for _, name := range k.lake.Journal.State().TableNames() {
		k.keepTable(ctx, o, name, settings.Upkeep(name))
	}
	for _, purge := range ops.Purges(k.lake.Journal.State()) {
		if purge.Stage == ops.PurgeErasing || purge.Stage == ops.PurgePending && time.Now().After(purge.EraseAt) {
			k.chore(ctx, "erasing purge "+purge.ID, time.Minute, func() error { return o.Erase(ctx, purge.ID) })
		} else {
			delete(k.failed, "erasing purge "+purge.ID)
		}
	}
	if sink.NeedsTidying(k.lake.Journal.State(), time.Now()) {
		k.chore(ctx, "deleting removed files", refreshEvery, func() error { return k.lake.Tidy(ctx, time.Now()) })
	}
	k.chore(ctx, "sweeping", min(time.Hour, time.Duration(settings.JournalRetention)/2), func() error { return k.sweep(ctx, settings) })
	return errors.Join(slices.Collect(maps.Values(k.failed))...)
}

func (k *keeper) keepTable(ctx context.Context, o *ops.Operator, name string, settings config.Upkeep) {
	expiring, compacting := "expiring "+name, "compacting "+name
	if settings.Retention == nil {
		delete(k.failed, expiring)
	} else {
		k.chore(ctx, expiring, min(time.Hour, time.Duration(settings.Retention.Period)/8), func() error { return o.Expire(ctx, name) })
	}
	if !settings.Compacts() {
		delete(k.failed, compacting)
		return
	}
	every := time.Duration(settings.Compaction().Every)
	if k.compacted[name] == k.lake.Journal.State().Tables[name].Cursor { // only a period's end can make more worth joining
		every = max(every, time.Hour)
	}
	k.chore(ctx, compacting, every, func() error {
		k.compacted[name] = k.lake.Journal.State().Tables[name].Cursor
		return o.Compact(ctx, name, false)
	})
}

// sweep deletes what dead writers left, and the journal's and the Delta logs' past.
func (k *keeper) sweep(ctx context.Context, settings *config.Config) error {
	age := time.Hour
	for _, source := range settings.Sources {
		age = max(age, 2*time.Duration(source.Batching.MaxAge))
	}
	staged, err := k.lake.Sweep(ctx, time.Now().Add(-age))
	if staged > 0 {
		k.Log.Info("swept abandoned staging files", zap.Int("files", staged))
	}
	err = errors.Join(err, k.lake.EmptyTrash(ctx))
	if pruneErr := k.lake.Prune(ctx, time.Duration(settings.JournalRetention)); !errors.Is(pruneErr, delta.ErrForeign) { // which the pipelines report
		err = errors.Join(err, pruneErr)
	}
	return err
}
