package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
)

// worker follows one job. Only its runs have goroutines of their own.
type worker struct {
	*Scheduler
	name   string
	health *batcher.Health
	runs   sync.WaitGroup
	// ended has a value once a run has ended, and finished counts those that were recorded.
	ended    chan struct{}
	finished atomic.Int64

	// looked is when the trigger was last looked at, and waiting what a window that is due was then waiting for.
	looked  time.Time
	waiting string
	// searched and tooLate are of the last look at windows.
	searched search
	tooLate  int64
	// watcher is for the storage trigger watched. hasMore says that it has seen changes that are not queued yet.
	watcher *consumer.Watcher
	watched *config.Storage
	hasMore bool
}

func (s *Scheduler) newWorker(name string) *worker {
	return &worker{Scheduler: s, name: name, health: &batcher.Health{Log: s.Log.With(zap.String("job", name))}, ended: make(chan struct{}, 1)}
}

const faultTrigger batcher.Fault = "a job's trigger cannot be followed"

func (w *worker) follow(ctx context.Context) {
	defer w.runs.Wait()
	for hasEnded := false; ctx.Err() == nil; hasEnded = w.await(ctx) {
		if job := w.Plan().Config().Job(w.name); job != nil {
			var lookErr error
			isTime := job.Runs() && w.isTimeToLook(job, hasEnded)
			if isTime {
				_, lookErr = w.look(ctx, time.Now())
			}
			if _, err := w.start(ctx, job); (isTime || err != nil) && ctx.Err() == nil {
				w.health.Report(faultTrigger, cmp.Or(lookErr, err))
			}
		}
	}
}

// await pauses, and reports whether a run's end cut that short.
func (w *worker) await(ctx context.Context) bool {
	select {
	case <-w.ended:
		return true
	case <-ctx.Done():
	case <-time.After(tick):
	}
	return false
}

// isTimeToLook uses only what is in memory, so that an idle job costs the store nothing.
func (w *worker) isTimeToLook(job *config.Job, hasEnded bool) bool {
	const askBrokersEvery, findLateEvery = 2 * time.Second, 5 * time.Second
	state, since := w.Lake.Journal.State(), time.Since(w.looked)
	switch t := job.Trigger; {
	case t.Schedule != nil:
		return len(followSchedule(state, job, time.Now())) > 0
	case t.Window != nil:
		at := readMark[progress](state, jobKey(w.name))
		if due := nextDue(t.Window, at); !due.IsZero() && !due.After(time.Now()) && (since >= askBrokersEvery || hasEnded && w.waiting == "") {
			return true
		}
		return since >= findLateEvery && slices.ContainsFunc(windowedInputs(w.Plan(), job), func(input config.Selection) bool {
			return changedAt(state, input.From) > max(at.Seen, w.searched.upTo)
		})
	case t.Storage != nil:
		return since >= time.Duration(t.Storage.Every) || w.hasMore && since >= min(time.Second, time.Duration(t.Storage.Settle)/4)
	default:
		return false
	}
}

// look queues the runs that the trigger is owed at a time, and reports whether that changed anything.
func (w *worker) look(ctx context.Context, now time.Time) (changed bool, err error) {
	w.looked = time.Now()
	err = w.update(ctx, "follows the trigger of "+w.name, func(state *journal.State) (marks []journal.Mark, err error) {
		plan := w.Plan()
		w.waiting, w.tooLate = "", 0
		switch job := plan.Config().Job(w.name); {
		case job == nil || !job.Runs():
		case job.Trigger.Schedule != nil:
			marks = followSchedule(state, job, now.UTC().Truncate(time.Microsecond))
		case job.Trigger.Storage != nil:
			marks, err = w.followFolder(ctx, state, job)
		case job.Trigger.Window != nil:
			var windows *series
			if windows, err = w.newSeries(plan, state); err == nil {
				marks, err = windows.follow(ctx, now.UTC())
			}
		}
		changed = len(marks) > 0
		return marks, err
	})
	if err == nil && w.tooLate > 0 {
		w.health.Log.Warn("rows came later than late allows, and are not in their windows' output; `streamer jobs run --window` runs one again", zap.Int64("rows", w.tooLate))
	}
	return changed, err
}

// start begins the runs that there is room for, and reports whether any is under way, here or elsewhere.
func (w *worker) start(ctx context.Context, job *config.Job) (busy bool, err error) {
	for {
		var run *Run
		if run, busy, err = w.claimable(ctx, w.Lake.Journal.State(), job); run == nil {
			return busy, err
		}
		select {
		case w.Slots <- struct{}{}:
		case <-ctx.Done():
			return busy, context.Cause(ctx)
		}
		err = w.update(ctx, "starts a run of "+job.Name, func(state *journal.State) (marks []journal.Mark, err error) {
			if run, busy, err = w.claimable(ctx, state, job); run == nil {
				return nil, err
			}
			return claim(state, run), nil
		})
		if err != nil || run == nil {
			<-w.Slots
			return busy, err
		}
		w.runs.Go(func() {
			record, err := w.attempt(ctx, job, run)
			<-w.Slots
			w.report(ctx, record, err)
		})
	}
}

func (w *worker) report(ctx context.Context, record Record, err error) {
	fields := []zap.Field{zap.String("status", record.Status), zap.Int64("rows", record.Rows), zap.Int64("exported", record.Exported), zap.Float64("seconds", record.Seconds)}
	if !record.WindowStart.IsZero() {
		fields = append(fields, zap.Time("window", record.WindowStart))
	}
	switch log := w.health.Log; {
	case err != nil && ctx.Err() == nil && !errors.Is(err, errTakenOver):
		log.Warn("a run's end could not be recorded, so it will be run again", zap.Error(err))
	case err != nil:
	case record.Status == Failed: // whose error may quote data
		log.Error("a run failed; `streamer jobs runs "+w.name+"` says why", append(fields, zap.Int("attempt", record.Attempt))...)
	case len(record.UnknownKeys) > 0:
		log.Warn("ran, with keys that no column took; `streamer jobs runs "+w.name+"` names them", fields...)
	default:
		log.Info("ran", fields...)
	}
	if err == nil {
		if w.finished.Add(1); w.Observe != nil {
			w.Observe(record)
		}
	}
	select {
	case w.ended <- struct{}{}:
	default:
	}
}

// drain does the runs that the job was owed at a time, and waits for those that other processes are doing.
func (w *worker) drain(ctx context.Context, began time.Time) error {
	defer w.runs.Wait()
	job := w.Plan().Config().Job(w.name)
	patience := time.Duration(0)
	if job.Trigger.Storage != nil { // so that a file that is always being written holds nothing up
		patience = 2 * time.Duration(job.Trigger.Storage.Settle)
	}
	for started, compacted := time.Now(), int64(0); ; {
		const compactEvery = 100 // runs, since each rerun searches their records
		before := w.finished.Load()
		if before >= compacted+compactEvery {
			compacted = before
			if err := w.Operator(w.Plan()).Compact(ctx, table.JobRuns, false); err != nil && ctx.Err() == nil {
				w.health.Log.Warn("could not compact the runs' records, so further runs will take longer", zap.Error(err))
			}
		}
		changed, err := w.look(ctx, began)
		if err != nil {
			return fmt.Errorf("job %s: %w", w.name, err)
		}
		busy, err := w.start(ctx, job)
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		} else if busy || w.hasMore && time.Since(started) < patience {
			w.await(ctx)
		} else if !changed && w.finished.Load() == before {
			if runs := Pending(w.Lake.Journal.State(), w.name); len(runs) > 0 && job.Runs() {
				w.waiting = "its next try, at " + runs[0].NotBefore.Format(time.RFC3339)
			}
			return nil
		}
	}
}
