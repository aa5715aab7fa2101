package jobs

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/policies"
)

// queue commits a run that was asked for by hand; if it is attended, already claimed.
func (s *Scheduler) queue(ctx context.Context, request Request, attended bool) (run *Run, job *config.Job, err error) {
	plan := s.Plan()
	if job = plan.Config().Job(request.Job); job == nil {
		return nil, nil, config.Errorf("the config has no job %q; %s", request.Job, config.Suggest(request.Job, plan.Config().JobNames()))
	}
	asked, err := s.manualRun(ctx, job, request)
	if err != nil {
		return nil, nil, err
	}
	err = s.update(ctx, "asks for a run of "+job.Name, func(state *journal.State) (marks []journal.Mark, err error) {
		if run = asked; job.Trigger.Window != nil {
			if run, marks, err = s.queueWindow(ctx, plan, state, asked, request.Window); err != nil {
				return nil, err
			}
		}
		own := []journal.Mark{setMark(state, run.key(), run)}
		if run.Attended = attended && run.Trigger == config.Manual; attended {
			own, run.Orphaned = claim(state, run), 0
		}
		return append(slices.DeleteFunc(marks, func(m journal.Mark) bool { return m.Key == run.key() }), own...), nil
	})
	return run, job, err
}

func (s *Scheduler) manualRun(ctx context.Context, job *config.Job, request Request) (*Run, error) {
	run := newRun(job, config.Manual)
	if run.Force = request.Force; !request.Window.IsZero() && job.Trigger.Window == nil {
		return nil, config.Errorf("job %s has no window trigger; leave out the window", job.Name)
	} else if err := setParams(run, job, request.Params); err != nil {
		return nil, err
	}
	switch t := job.Trigger; {
	case t.Window != nil && request.Window.IsZero():
		return nil, config.Errorf("job %s runs for a window; give its start with --window, or run all that are owed with --due", job.Name)
	case t.Storage != nil && request.File == "":
		return nil, config.Errorf("job %s runs for a file; give its path within the folder with --file, or run all that are owed with --due", job.Name)
	case t.Schedule != nil: // as if its time had come
		now := time.Now().UTC().Truncate(time.Microsecond)
		run.Window = &Window{cmp.Or(newTimetable(t.Schedule).latest(time.Unix(0, 0), now), now), now}
	}
	if request.File == "" {
		return run, nil
	}
	folder, err := s.folder(ctx, job)
	if err != nil {
		return nil, err
	}
	key := strings.TrimPrefix(request.File, folder.Location)
	if !filepath.IsLocal(key) {
		return nil, config.Errorf("%s is not within the job's folder", request.File)
	}
	event, err := folder.Current(ctx, key)
	if run.File = &event; err == nil && event.Kind == config.Deleted {
		err = config.Errorf("there is no file %s%s", folder.Location, key)
	}
	return run, err
}

func setParams(run *Run, job *config.Job, given map[string]string) error {
	const mostBytes = 16 << 10
	size, declared := 0, job.ParamNames()
	run.Params = given
	for name, text := range given {
		if size += len(name) + len(text); size > mostBytes || !utf8.ValidString(name+text) {
			return config.Errorf("params must be UTF-8 text of at most %s in all", config.Size(mostBytes))
		} else if len(declared) > 0 && !slices.Contains(declared, name) {
			return config.Errorf("job %s has no param %q; %s", job.Name, name, config.Suggest(name, declared))
		} else if _, err := job.Param(name).Value(text); err != nil {
			return err
		}
	}
	for _, name := range declared {
		if _, has := given[name]; !has && job.Param(name).Default == nil {
			return config.Errorf("job %s needs the param %s, which has no default", job.Name, name)
		}
	}
	return nil
}

// queueWindow returns the run of a window, and the other marks that go with it.
func (s *Scheduler) queueWindow(ctx context.Context, plan *policies.Plan, state *journal.State, asked *Run, start time.Time) (*Run, []journal.Mark, error) {
	windows, err := s.newWorker(asked.Job).newSeries(plan, state)
	if err != nil {
		return nil, nil, err
	}
	window, end := windows.windowAt(start), windows.End.In(nil)
	switch {
	case start.Before(windows.Start.In(nil)), !end.IsZero() && !window.Start.Before(end):
		return nil, nil, config.Errorf("job %s has no window at %s; see its start and end", asked.Job, start.UTC().Format(time.RFC3339))
	case !window.Start.Equal(start):
		return nil, nil, config.Errorf("no window starts then; the one that holds that time starts at %s", window.Start.Format(time.RFC3339))
	case window.End.After(time.Now()):
		return nil, nil, config.Errorf("that window does not end until %s", window.End.Format(time.RFC3339))
	}
	if err := windows.findLate(ctx); err != nil {
		return nil, nil, err
	}
	lateRuns := len(windows.runs)
	run := windows.queue(window, true)
	isOwed := state.Marks[run.key()] != "" || len(windows.runs) == lateRuns
	if held, err := s.isHeld(ctx, run); err != nil || held {
		return nil, nil, cmp.Or(err, config.Errorf("that window is being run now; try again once that has ended"))
	}
	if run.Params, run.Force, run.Rerun, run.NotBefore = asked.Params, asked.Force, true, (time.Time{}); !isOwed {
		run.Trigger = config.Manual // else it is still owed, and tried again if it fails
	}
	if window.End.After(windows.at.Next) && window.End.After(windows.at.Ahead) {
		windows.at.Ahead = window.End
	}
	return run, windows.marks(), nil
}
