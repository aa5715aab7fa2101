package app

import (
	"context"
	"runtime"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/export"
	"streamer/internal/jobs"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/policies"
	"streamer/sink"
)

// host gives jobs the app's way of doing things.
type host struct {
	*App
	lake   *sink.Lake
	plan   func() *policies.Plan
	budget *sink.Budget
	// memory is each run's share.
	memory int64
}

// Scheduler returns one that does the latest plan's jobs within some memory, of which budget bounds the rows being staged.
func (a *App) Scheduler(lake *sink.Lake, plan func() *policies.Plan, budget *sink.Budget, memory int64) *jobs.Scheduler {
	const leastEach = 32 << 20
	slots := max(min(2*runtime.GOMAXPROCS(0), int(memory/leastEach)), 1)
	return &jobs.Scheduler{Host: &host{a, lake, plan, budget, memory / int64(slots)}, Lake: lake, Log: a.Log, Slots: make(chan struct{}, slots)}
}

// OpenScheduler returns one for a command, which has the process to itself.
func (a *App) OpenScheduler(ctx context.Context) (*jobs.Scheduler, error) {
	plan, err := a.check(ctx, a.Config, a.Compile)
	if err != nil {
		return nil, err
	}
	o, err := a.Operator(ctx, plan, "jobs", func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	return a.Scheduler(o.Lake, func() *policies.Plan { return plan }, o.Budget, o.Memory/2), nil
}

func (a *App) checkJobs(ctx context.Context, plan *policies.Plan) error {
	err := jobs.Check(plan)
	for _, job := range plan.Config().Jobs {
		if job.Trigger.Storage != nil && job.Runs() && err == nil {
			_, err = a.folder(ctx, jobs.Folder(job))
		}
	}
	return err
}

func (h *host) Plan() *policies.Plan { return h.plan() }

func (h *host) Operator(plan *policies.Plan) *ops.Operator {
	return &ops.Operator{Lake: h.lake, Plan: plan, Budget: h.budget, Memory: h.memory, Workers: 1, Log: h.Log, Retrier: h.commandRetrier()}
}

func (h *host) Backlog(ctx context.Context, source *config.Source, state *journal.State) (backlog jobs.Backlog, err error) {
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	if source.Kafka == nil {
		folder, err := h.folder(ctx, source)
		if err == nil {
			backlog.FilesFrom, err = folder.IngestedUpTo(ctx, state)
		}
		return backlog, err
	}
	kafka, err := h.kafka(source, h.lake)
	if err == nil {
		backlog.Lags, err = kafka.Lags(ctx, state)
	}
	return backlog, err
}

func (h *host) Watch(ctx context.Context, source *config.Source) (*consumer.Watcher, error) {
	return h.folder(ctx, source)
}

func (h *host) Files(ctx context.Context, place string) ([]consumer.File, error) {
	if place == "-" { // a job has no standard input
		place = "./-"
	}
	return h.findFiles(ctx, place, nil)
}

func (h *host) Export(ctx context.Context, e export.Export) (export.Result, error) {
	return h.App.Export(ctx, h.lake, e)
}

func (h *host) Refresh(ctx context.Context, plan *policies.Plan, lookup string) (*policies.Plan, error) {
	return h.ForceRefresh(ctx, plan, lookup)
}

func (h *host) Redact(text string) string { return h.secrets(h.plan().Config()).Clean(text) }
