package jobs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/policies"
)

// series is a job's windows, and a look at which of them are owed in one state.
type series struct {
	*worker
	*config.Window
	job   *config.Job
	plan  *policies.Plan
	state *journal.State
	at    *progress
	runs  map[string]*Run
}

func (w *worker) newSeries(plan *policies.Plan, state *journal.State) (*series, error) {
	job := plan.Config().Job(w.name)
	s := &series{worker: w, Window: job.Trigger.Window, job: job, plan: plan, state: state, at: readMark[progress](state, jobKey(w.name)), runs: map[string]*Run{}}
	first, every := s.Start.In(nil), time.Duration(s.Every)
	if s.at.Every == 0 {
		s.at.First, s.at.Every, s.at.Next = first, every, first
	} else if err := s.at.checkSeries(job); err != nil {
		return nil, err
	} else if first.After(s.at.Next) {
		s.at.Next = first
	}
	return s, nil
}

// checkSeries refuses windows that do not line up with those that have been run.
func (at *progress) checkSeries(job *config.Job) error {
	w := job.Trigger.Window
	first, every := w.Start.In(nil), time.Duration(w.Every)
	if at.Every == 0 || at.Every == every && first.Sub(at.First)%every == 0 && !first.Before(at.First) {
		return nil
	}
	return w.Errorf("job %s has run with windows of %s from %s; they cannot change their length, shift, or start earlier, since output would be repeated. "+
		"Restore that, or give the job a new name and either a new table or start: %s", job.Name, short(config.Duration(at.Every)), at.First.Format(time.RFC3339), at.Next.Format(time.RFC3339))
}

func (s *series) windowAt(t time.Time) Window {
	start := nextStep(s.at.First, s.at.Every, t).Add(-s.at.Every)
	return Window{start, start.Add(s.at.Every)}
}

// nextDue returns when the first window that is not queued falls due, or the zero time if the series is over.
func nextDue(settings *config.Window, at *progress) time.Time {
	next := cmp.Or(at.Next, settings.Start.In(nil))
	if end := settings.End.In(nil); !end.IsZero() && !next.Before(end) {
		return time.Time{}
	}
	return next.Add(time.Duration(settings.Every) + time.Duration(settings.Delay))
}

// queue has a window run on the rows up to the state's cursor, once more if it is under way.
func (s *series) queue(window Window, isRerun bool) *Run {
	run := newRun(s.job, s.job.Trigger.Kind())
	run.Window, run.Tumbling, run.At, run.Rerun = &window, true, s.state.Cursor, isRerun || window.Start.Before(s.at.Ahead)
	if queued := s.runs[run.key()]; queued != nil {
		return queued
	} else if pending := readMark[Run](s.state, run.key()); pending.Claim != "" {
		run, pending.Again = pending, run.At
	} else if pending.ID != "" {
		run, pending.At = pending, run.At
	}
	s.runs[run.key()] = run
	return run
}

// marks returns what the look has changed.
func (s *series) marks() (marks []journal.Mark) {
	for _, key := range slices.Sorted(maps.Keys(s.runs)) {
		marks = append(marks, setMark(s.state, key, s.runs[key]))
	}
	return append(marks, setMark(s.state, jobKey(s.job.Name), s.at))
}

// follow queues the windows that late rows have come for, and the next ones that are ready.
func (s *series) follow(ctx context.Context, now time.Time) ([]journal.Mark, error) {
	const mostQueued = 64
	before := *s.at
	room, due := mostQueued-len(Pending(s.state, s.name)), nextDue(s.Window, s.at)
	isDue := room > mostQueued/2 && !due.IsZero() && !due.After(now)
	if isDue && due.After(s.at.Ready) {
		if err := s.observe(ctx, now, due); err != nil {
			return nil, err
		}
	}
	if err := s.findLate(ctx); err != nil {
		return nil, err
	}
	for ; isDue && room > 0 && !due.IsZero() && !due.After(s.at.Ready); room, due = room-1, nextDue(s.Window, s.at) {
		window := s.windowAt(s.at.Next)
		if s.waiting = s.unfinishedUpstream(window); s.waiting != "" {
			break
		}
		s.queue(window, false).InTurn = true
		s.at.Next = window.End
	}
	if len(s.runs) == 0 && s.at.TooLate == before.TooLate && s.at.Observed.Equal(before.Observed) && s.at.Ready.Equal(before.Ready) && s.state.Marks[jobKey(s.name)] != "" {
		s.searched = search{s.at.Next, s.at.Seen} // not worth an entry
		return nil, nil
	}
	s.tooLate = s.at.TooLate - before.TooLate
	return s.marks(), nil
}

// observe moves Ready on, as far as the sources that feed the job have been committed.
func (s *series) observe(ctx context.Context, now, due time.Time) error {
	complete, behind, stillAwaited := now, map[string]int64{}, ""
	for _, source := range feeders(s.plan, s.job) {
		backlog, err := s.Backlog(ctx, source, s.state)
		if err != nil {
			return fmt.Errorf("asking how far source %s has got: %w", source.Name, err)
		} else if !backlog.FilesFrom.IsZero() && backlog.FilesFrom.Before(complete) {
			complete, s.waiting = backlog.FilesFrom, "source "+source.Name
		}
		for _, lag := range backlog.Lags {
			if key := fmt.Sprint(source.Name, "/", lag.Topic, "/", lag.Partition); lag.Behind > 0 {
				if behind[key] = lag.End; s.waiting == "" {
					s.waiting = "source " + source.Name
				}
				if lag.Position < s.at.Awaited[key] {
					stillAwaited = "source " + source.Name
				}
			}
		}
	}
	reach := func(t time.Time) {
		if t.After(complete) {
			t = complete
		}
		if !t.Before(due) {
			s.at.Ready, s.waiting = t, ""
		}
	}
	if len(behind) == 0 {
		s.at.Observed, s.at.Awaited = time.Time{}, nil
		reach(now)
		return nil
	} else if stillAwaited == "" {
		reach(s.at.Observed)
	}
	if s.at.Observed.Before(due) { // those ends say nothing of this window
		s.at.Observed, s.at.Awaited = now, behind
	}
	return nil
}

// unfinishedUpstream names a backfill or another job that has yet to give the job's inputs their rows for a window.
func (s *series) unfinishedUpstream(window Window) string {
	for _, policy := range s.plan.Policies(s.plan.Config().TableNames()...) {
		if reader := s.state.Reader(policy); len(reader.Unseen) > 0 && (s.plan.Policy(policy).Backfill || reader.Owed) && feeds(s.plan, policy.Table, s.job) {
			return "the backfill of " + policy.Table
		}
	}
	for _, other := range upstreamJobs(s.plan, s.job) {
		if other.Trigger.Window == nil {
			continue
		}
		at := readMark[progress](s.state, jobKey(other.Name))
		isQueued := nextDue(other.Trigger.Window, at).IsZero() || !cmp.Or(at.Next, other.Trigger.Window.Start.In(nil)).Before(window.End)
		if !isQueued || slices.ContainsFunc(Pending(s.state, other.Name), func(r *Run) bool { return r.InTurn && r.Window.Start.Before(window.End) }) {
			return "job " + other.Name
		}
		for _, start := range failedWindows(s.state, other.Name) {
			if start.Before(window.End) && start.Add(at.Every).After(window.Start) {
				return fmt.Sprintf("`streamer jobs run %s --window %s`, which failed", other.Name, start.Format(time.RFC3339))
			}
		}
	}
	return ""
}
