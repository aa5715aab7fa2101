package jobs

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/export"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/policies"
	"streamer/sink"
)

// Host is what jobs need of the program around them. It is safe for concurrent use.
type Host interface {
	// Plan returns the latest, and Operator one for a run.
	Plan() *policies.Plan
	Operator(*policies.Plan) *ops.Operator
	// Backlog says what a source holds that a state has not committed.
	Backlog(context.Context, *config.Source, *journal.State) (Backlog, error)
	// Watch opens a source's folder, and Files finds those that a path, a pattern or an address names.
	Watch(context.Context, *config.Source) (*consumer.Watcher, error)
	Files(ctx context.Context, place string) ([]consumer.File, error)
	Export(context.Context, export.Export) (export.Result, error)
	Refresh(ctx context.Context, plan *policies.Plan, lookup string) (*policies.Plan, error)
	// Redact hides the config's secrets.
	Redact(string) string
}

// Backlog is a topic's lags; or, for a folder, when its oldest file that is not ingested was changed.
type Backlog struct {
	Lags      []consumer.Lag
	FilesFrom time.Time
}

// Scheduler follows triggers and does runs, beside any number of others on the same lake.
type Scheduler struct {
	Host
	Lake *sink.Lake
	Log  *zap.Logger
	// Slots has room for the runs that this process may do at once.
	Slots chan struct{}
	// Observe, if set, is called with each attempt that this process has recorded; for different runs, at once.
	Observe func(Record)
}

const tick = 500 * time.Millisecond

// refreshKey is the mark that changes whenever a run has refreshed a lookup, so that every instance does.
func refreshKey(lookup string) string { return "lookup/" + lookup }

// Run follows the latest plan's jobs until ctx ends. Runs that are then under way are given back.
func (s *Scheduler) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	started, refreshed := map[string]bool{}, s.Lake.Journal.State()
	for awake := true; awake; awake = pause(ctx, tick) {
		plan, state := s.Plan(), s.Lake.Journal.State()
		for _, name := range plan.Config().JobNames() {
			if !started[name] {
				started[name] = true
				workers.Go(func() { s.newWorker(name).follow(ctx) })
			}
		}
		for _, name := range plan.Config().LookupNames() {
			if state.Marks[refreshKey(name)] != refreshed.Marks[refreshKey(name)] {
				_, _ = s.Refresh(ctx, plan, name) // a lookup that fails is reported by whoever keeps it fresh
			}
		}
		refreshed = state
	}
}

// RunDue does all that some jobs are owed, and returns what each one that is still owed a run is waiting for.
func (s *Scheduler) RunDue(ctx context.Context, names []string) (waiting map[string]string, err error) {
	waiting, began := map[string]string{}, time.Now()
	for progressed := true; progressed; { // one job's run may let another's go ahead
		progressed = false
		var errs []error
		for _, name := range names {
			w := s.newWorker(name)
			errs, waiting[name] = append(errs, w.drain(ctx, began)), w.waiting
			progressed = progressed || w.finished.Load() > 0 && len(names) > 1
		}
		err = errors.Join(errs...)
	}
	maps.DeleteFunc(waiting, func(_, what string) bool { return what == "" })
	return waiting, err
}

// Request asks for a run by hand. Window and File may be zero.
type Request struct {
	Job    string
	Params map[string]string
	// Window is the start of one to run again, and File the key of one under a storage trigger's folder.
	Window time.Time
	File   string
	Force  bool
}

// Submit queues a run for any instance to do, and returns its id. A request that makes no sense is a *config.Error.
func (s *Scheduler) Submit(ctx context.Context, request Request) (id string, _ error) {
	run, _, err := s.queue(ctx, request, false)
	if err != nil {
		return "", err
	}
	return run.ID, nil
}

// RunNow does a run in this process, and returns its record.
func (s *Scheduler) RunNow(ctx context.Context, request Request) (Record, error) {
	run, job, err := s.queue(ctx, request, true)
	if err != nil {
		return Record{}, err
	}
	return s.attempt(ctx, job, run)
}
