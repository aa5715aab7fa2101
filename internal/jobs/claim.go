package jobs

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/store"
)

// A claim only saves work: whoever holds it at the commit wins. Its holder renews a file, which costs no entry.
const (
	renewEvery = 2 * time.Second
	lapsesIn   = 10 * time.Second
	// mostOrphaned stops a run that brings its process down from doing so without end.
	mostOrphaned = 10
)

func leaseKey(claim string) string { return store.Scratch + "/" + claim + "-claim" }

func (s *Scheduler) isHeld(ctx context.Context, run *Run) (bool, error) {
	if run.Claim == "" || time.Since(run.Started) < lapsesIn {
		return run.Claim != "", nil
	}
	text, err := s.Lake.Store.Get(ctx, leaseKey(run.Claim))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	renewed, _ := time.Parse(time.RFC3339Nano, string(text))
	return time.Since(renewed) < lapsesIn, err
}

// hold renews a claim until release is called. held ends if another process takes the run over.
func (s *Scheduler) hold(ctx context.Context, run *Run) (held context.Context, release func()) {
	held, cancel := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		renewed := false
		for ; pause(held, renewEvery); renewed = true {
			_ = s.Lake.Store.Put(held, leaseKey(run.Claim), []byte(time.Now().Format(time.RFC3339Nano))) // else the claim lapses, which is safe
			if claim := readMark[Run](s.Lake.Journal.State(), run.key()).Claim; claim != run.Claim && claim != "" {
				cancel(errTakenOver)
			}
		}
		if renewed {
			_ = s.Lake.Store.Delete(ctx, leaseKey(run.Claim))
		}
	})
	return held, func() {
		cancel(nil)
		renewer.Wait()
	}
}

var errTakenOver = errors.New("another process has taken the run over")

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// clockKey has the last claim's time. A batch's time is an even microsecond and a claim's is odd, and later than
// that; so the rows of a run, and all that is derived from them, are known by their _ingested_at.
const clockKey = "jobs/clock"

// claim returns the marks that give a run to this process.
func claim(state *journal.State, run *Run) []journal.Mark {
	last, _ := strconv.ParseInt(state.Marks[clockKey], 10, 64)
	micros := max(time.Now().UnixMicro(), last+1) | 1
	if run.Claim != "" {
		run.Orphaned++
	}
	run.Claim, run.Started, run.At, run.Again = journal.NewToken(), time.UnixMicro(micros).UTC(), max(run.At, run.Again), 0
	return []journal.Mark{setMark(state, run.key(), run), {Key: clockKey, From: state.Marks[clockKey], To: strconv.FormatInt(micros, 10)}}
}

// claimable returns the oldest of a job's runs that may start now, if there is room for it, and whether others are under way.
func (s *Scheduler) claimable(ctx context.Context, state *journal.State, job *config.Job) (next *Run, busy bool, _ error) {
	room := 1
	if job.Trigger.Window != nil {
		room = int(job.Trigger.Window.MaxConcurrency)
	}
	for _, run := range Pending(state, job.Name) {
		if held, err := s.isHeld(ctx, run); err != nil {
			return nil, false, err
		} else if held {
			room, busy = room-1, true
		} else if next == nil && !run.NotBefore.After(time.Now()) && (job.Runs() || run.Trigger == config.Manual) {
			next = run
		}
	}
	if room <= 0 {
		return nil, busy, nil
	}
	return next, busy, nil
}

// update commits the marks that propose makes of the latest state, if there are any.
func (s *Scheduler) update(ctx context.Context, note string, propose func(*journal.State) ([]journal.Mark, error)) error {
	_, err := s.Lake.Update(ctx, func(state *journal.State) (*journal.Change, error) {
		marks, err := propose(state)
		if len(marks) == 0 {
			return nil, err
		}
		return &journal.Change{Command: "jobs", Note: note, Marks: marks}, err
	})
	return err
}

// ending returns the mark that ends an attempt. The run stays if it is to be tried again at a time, or if late rows have come for it.
func ending(state *journal.State, run *Run, retry func(*Run)) (journal.Mark, error) {
	latest := readMark[Run](state, run.key())
	if latest.Claim != run.Claim {
		return journal.Mark{}, errTakenOver
	}
	isLate := latest.Again > latest.At
	latest.Claim, latest.Started, latest.At, latest.Again, latest.Attended = "", time.Time{}, max(latest.At, latest.Again), 0, false
	switch {
	case retry != nil:
		retry(latest)
	case isLate:
		latest = &Run{ID: journal.NewToken(), Job: run.Job, Trigger: "window", Window: run.Window, Params: run.Params, Tumbling: true, At: latest.At, Rerun: true}
	default:
		latest = nil
	}
	return setMark(state, run.key(), latest), nil
}
