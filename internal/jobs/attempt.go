package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
)

// attempt does a run that this process has claimed, and records how that went. An error says that nothing was recorded.
func (s *Scheduler) attempt(ctx context.Context, job *config.Job, run *Run) (record Record, err error) {
	held, release := s.hold(ctx, run)
	defer release()
	limited, cancel := context.WithTimeoutCause(held, time.Duration(job.Timeout), fmt.Errorf("it ran for longer than its timeout of %s", short(job.Timeout)))
	defer cancel()
	var e *execution
	if run.Orphaned > 0 && run.Attended || run.Orphaned >= mostOrphaned {
		err = errOrphaned
	} else if e, record, err = s.execute(limited, job, run); err == nil {
		return s.finishDeferred(limited, e, record)
	}
	afterwards, stop := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer stop()
	if ctx.Err() != nil && !run.Attended { // the next process starts it again
		return record, cmp.Or(s.update(afterwards, "gives back a run of "+job.Name, func(state *journal.State) ([]journal.Mark, error) {
			mark, err := ending(state, run, func(*Run) {})
			return []journal.Mark{mark}, err
		}), context.Cause(ctx))
	} else if limited.Err() != nil {
		err = context.Cause(limited)
	}
	return s.fail(afterwards, job, run, err)
}

var errOrphaned = errors.New("the process that was running it went away")

// errInputGone is not worth another try.
var errInputGone = errors.New("so its output would be short; `streamer restore` may bring them back, and `streamer jobs run --force` goes on without them")

var errHistoryGone = errors.New("rows of _job_runs were dropped or purged, so the window's earlier output cannot be found; remove that, then use `streamer jobs run --force`")

func (s *Scheduler) execute(ctx context.Context, job *config.Job, run *Run) (e *execution, record Record, err error) {
	plan, folder, location := s.Plan(), (*consumer.Watcher)(nil), ""
	if run.File != nil {
		if folder, err = s.folder(ctx, job); err != nil {
			return nil, record, err
		}
		location = folder.Location
	}
	given, err := variables(job, run, location)
	if err != nil {
		return nil, record, err
	}
	err = s.Operator(plan).Atomically(ctx, "jobs", func(w *ops.Work) error {
		e = &execution{Host: s.Host, job: job, run: run, work: w, variables: given, folder: folder}
		e.plan = plan.WithVariables(e.variables)
		w.Plan, w.Draft.IngestedAt, w.Draft.Note = e.plan, run.Started, "job "+job.Name+" "+run.label()
		if record, err = e.do(ctx); err != nil {
			return err
		}
		w.Require(func(state *journal.State) error {
			mark, err := ending(state, run, nil)
			if w.Draft.Marks = []journal.Mark{mark}; run.Tumbling {
				w.Draft.Marks = append(w.Draft.Marks, run.failedMark(state, false))
			}
			for _, name := range slices.Compact(slices.Sorted(slices.Values(e.refreshed))) {
				w.Draft.Marks = append(w.Draft.Marks, journal.Mark{Key: refreshKey(name), From: state.Marks[refreshKey(name)], To: run.Claim})
			}
			return err
		})
		return record.stage(ctx, w)
	})
	return e, record, err
}

// do stages the run's writes, and returns its record.
func (e *execution) do(ctx context.Context) (Record, error) {
	if state, err := e.work.State(); err != nil || readMark[Run](state, e.run.key()).Claim != e.run.Claim {
		return Record{}, cmp.Or(err, errTakenOver)
	} else if isOld, err := e.isSuperseded(ctx); err != nil || isOld {
		return e.run.record(Skipped), err
	}
	inputs, err := e.startWindow(ctx)
	if err == nil {
		err = e.runSteps(ctx)
	}
	record := e.run.record(Succeeded)
	record.ReadAt, record.Inputs, record.Exported, record.Tables = e.run.At, inputs, e.exported, map[string]int64{}
	for name, keys := range e.work.Draft.Counts.UnknownKeys {
		for key := range keys {
			record.UnknownKeys = append(record.UnknownKeys, name+"."+key)
		}
	}
	slices.Sort(record.UnknownKeys)
	for _, extent := range e.work.Draft.Add {
		if extent.Span != (journal.Span{}) {
			continue
		}
		if extent.Table == table.Failures {
			record.Failures += extent.Rows
		} else {
			record.Tables[extent.Table], record.Rows = record.Tables[extent.Table]+extent.Rows, record.Rows+extent.Rows
		}
	}
	return record, err
}

// isSuperseded reports whether the run's file has been replaced, deleted or put back since, so that a later run is for that.
func (e *execution) isSuperseded(ctx context.Context) (bool, error) {
	if e.run.File == nil {
		return false, nil
	}
	current, err := e.folder.Current(ctx, e.run.File.Key)
	if e.run.File.Kind == config.Deleted {
		return current.Kind != config.Deleted && slices.Contains(e.job.Trigger.Storage.Events, config.Created), err
	}
	if current.Kind != config.Deleted && !slices.Contains(e.job.Trigger.Storage.Events, config.Replaced) && err == nil {
		*e.run.File = current // no later run is for it
	}
	return current.Version != e.run.File.Version, err
}

// startWindow takes back what the window gave before. It counts the window's input, and refuses it if rows are missing.
func (e *execution) startWindow(ctx context.Context) (inputs map[string]int64, err error) {
	if !e.run.Tumbling {
		return nil, nil //nolint:nilnil // no window, so no inputs
	}
	state, _ := e.work.State() // nothing is staged yet
	var previous Record
	if start := e.run.Window.Start; e.run.Rerun {
		earlier, err := records(ctx, e.work.Lake, query.Query{State: state, Time: "window_start", Since: start, Until: start.Add(time.Microsecond)}, e.job.Name, 0)
		if earlier = slices.DeleteFunc(earlier, func(r Record) bool { return r.Status != Succeeded || r.ReadAt == 0 }); err != nil {
			return nil, err
		} else if len(earlier) > 0 {
			previous = earlier[len(earlier)-1]
		} else if state.Tables[table.JobRuns].Revoked > 0 && !e.run.Force {
			return nil, errHistoryGone
		}
	}
	inputs = map[string]int64{}
	for _, input := range windowedInputs(e.plan, e.job) {
		if inputs[input.From], err = e.countInput(ctx, state, input, previous); err != nil {
			return nil, err
		}
	}
	if previous.Run == "" {
		return inputs, nil
	}
	return inputs, e.work.Retract(ctx, append(written(e.plan, e.job.Steps...), slices.Collect(maps.Keys(previous.Tables))...), previous.Started, previous.ReadAt)
}

func (e *execution) countInput(ctx context.Context, state *journal.State, input config.Selection, previous Record) (int64, error) {
	count := func(upTo int64) (rows int64, err error) {
		q := query.Query{Table: input.From, State: state, At: upTo, Time: input.Time, Since: e.run.Window.Start, Until: e.run.Window.End, Count: true}
		if state.Lineage[input.From].Reset > upTo {
			q.At = -1
		}
		err = q.Run(ctx, e.work.Lake, func(result value.Value) error {
			rows = result.Get("count").Number().Int
			return nil
		})
		return rows, err
	}
	losses := state.Losses(input.From)
	if state.Tables[input.From].Revoked > previous.ReadAt { // rows may have been purged or replaced, which is no loss
		losses = slices.DeleteFunc(losses, func(l journal.Loss) bool { return l.Created.Before(e.run.Window.Start) })
	}
	if before, ranBefore := previous.Inputs[input.From]; ranBefore && len(losses) > 0 && !e.run.Force {
		if left, err := count(previous.ReadAt); err != nil || left < before {
			return 0, cmp.Or(err, fmt.Errorf("%d of the %d rows that the window had in %s have expired or were dropped, %w", before-left, before, input.From, errInputGone))
		}
	} else if !e.run.Force && slices.ContainsFunc(losses, func(l journal.Loss) bool { return l.Why != journal.Dropped && !l.Created.Before(e.run.Window.Start) }) {
		return 0, fmt.Errorf("rows of %s from the window's time have expired or were never stored, %w", input.From, errInputGone)
	}
	return count(e.run.At)
}

// finishDeferred does the steps that follow the commit. A failure there gets a record of its own, and is not tried again.
func (s *Scheduler) finishDeferred(ctx context.Context, e *execution, record Record) (Record, error) {
	for _, i := range e.deferred {
		if err := e.runStep(ctx, i); err != nil {
			failure := e.run.record(Failed)
			failure.Error = "the run's rows are committed, but then " + s.describe(err)
			return failure, s.Operator(e.plan).Atomically(context.WithoutCancel(ctx), "jobs", func(w *ops.Work) error { return failure.stage(ctx, w) })
		}
	}
	return record, nil
}

func (s *Scheduler) fail(ctx context.Context, job *config.Job, run *Run, cause error) (Record, error) {
	record := run.record(Failed)
	record.Error = s.describe(cause)
	var retry func(*Run)
	if times, after := job.Trigger.Retrying(); run.Failed < times && run.Trigger != config.Manual && !errors.Is(cause, errInputGone) && !errors.Is(cause, errOrphaned) {
		retry = func(r *Run) { r.Failed, r.NotBefore = r.Failed+1, time.Now().Add(after).UTC() }
	}
	return record, s.Operator(s.Plan()).Atomically(ctx, "jobs", func(w *ops.Work) error {
		w.Draft.Note = "job " + job.Name + " " + run.label() + " failed"
		w.Require(func(state *journal.State) error {
			mark, err := ending(state, run, retry)
			if w.Draft.Marks = []journal.Mark{mark}; run.InTurn && retry == nil && !errors.Is(cause, errInputGone) {
				w.Draft.Marks = append(w.Draft.Marks, run.failedMark(state, true))
			}
			if err != nil && !errors.Is(cause, errTakenOver) {
				return fmt.Errorf("%w, or it has committed; this attempt ended in: %s", err, record.Error)
			}
			return err
		})
		return record.stage(ctx, w)
	})
}

// describe returns an error's text as it may be stored.
func (s *Scheduler) describe(err error) string {
	const longest = 2000
	if failed, isStep := errors.AsType[*stepError](err); isStep && s.Plan().Config().Failures.Payload == "omit" {
		return failed.step() + " failed; failures.payload: omit withholds the cause, which may quote data"
	}
	text := s.Redact(err.Error())
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
