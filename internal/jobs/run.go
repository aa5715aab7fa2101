// Package jobs runs a config's jobs. Triggers queue runs as marks of the journal, any instance claims one,
// and its writes, its record and the end of its mark are one entry; so each run takes effect once.
package jobs

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
)

// Window is the times from Start up to, and not including, End.
type Window struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Run is one that a trigger has asked for and that has not ended. It is the mark job/JOB/run/KEY.
type Run struct {
	ID      string              `json:"id"`
	Job     string              `json:"job"`
	Trigger string              `json:"trigger"`
	Window  *Window             `json:"window,omitempty"`
	File    *consumer.FileEvent `json:"file,omitempty"`
	// Params has only those that were given, since a default may be a secret.
	Params map[string]string `json:"params,omitempty"`

	// Tumbling says that Window is one of a series. Its input is then read At a cursor; rows up to Again have come since it was claimed.
	Tumbling bool  `json:"tumbling,omitempty"`
	At       int64 `json:"at,omitempty"`
	Again    int64 `json:"again,omitempty"`
	// InTurn says that it is the series that asks for the window, Rerun that it may have output already, and Force that rows may be lost.
	InTurn bool `json:"in_turn,omitempty"`
	Rerun  bool `json:"rerun,omitempty"`
	Force  bool `json:"force,omitempty"`

	// Failed counts its attempts that failed, and Orphaned those whose process went away.
	Failed    int       `json:"failed,omitempty"`
	Orphaned  int       `json:"orphaned,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
	// Claim is the token of the attempt under way. Started is when that began, and the ingestion time of its rows.
	Claim   string    `json:"claim,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Attended says that a person's command is running it, and no other process is to take it over.
	Attended bool `json:"attended,omitempty"`
}

const compactTime = "20060102T150405.999Z"

func jobKey(job string) string { return "job/" + job }

func runPrefix(job string) string { return jobKey(job) + "/run/" }

// key sorts a job's runs oldest first, and lets a window have only one.
func (r *Run) key() string {
	if r.Tumbling {
		return runPrefix(r.Job) + r.Window.Start.Format("20060102T150405.000Z")
	}
	return runPrefix(r.Job) + r.ID
}

// label names the run's files. A window's is the same in every run of it.
func (r *Run) label() string {
	switch {
	case r.Tumbling:
		return r.Window.Start.Format(compactTime)
	case r.Window != nil:
		return r.Window.End.Format(compactTime)
	default:
		return journal.TimeOf(r.ID).UTC().Format("20060102T150405Z") + "-" + r.ID[len(r.ID)-8:]
	}
}

func newRun(job *config.Job, trigger string) *Run {
	return &Run{ID: journal.NewToken(), Job: job.Name, Trigger: trigger}
}

// failedPrefix starts the marks of the windows that have no output because their tries ran out. Each has its window's start.
func failedPrefix(job string) string { return jobKey(job) + "/failed/" }

// failedMark returns the mark that says whether a window is one of those.
func (r *Run) failedMark(state *journal.State, hasFailed bool) journal.Mark {
	key := failedPrefix(r.Job) + r.label()
	if hasFailed {
		return journal.Mark{Key: key, From: state.Marks[key], To: r.Window.Start.Format(time.RFC3339Nano)}
	}
	return journal.Mark{Key: key, From: state.Marks[key]}
}

// failedWindows returns their starts, in order.
func failedWindows(state *journal.State, job string) (starts []time.Time) {
	for key, text := range state.Marks {
		if strings.HasPrefix(key, failedPrefix(job)) {
			start, _ := time.Parse(time.RFC3339Nano, text)
			starts = append(starts, start)
		}
	}
	slices.SortFunc(starts, time.Time.Compare)
	return starts
}

// Pending lists a job's runs that are queued or under way, oldest first.
func Pending(state *journal.State, job string) (runs []*Run) {
	prefix := runPrefix(job)
	for key := range state.Marks {
		if strings.HasPrefix(key, prefix) {
			runs = append(runs, readMark[Run](state, key))
		}
	}
	slices.SortFunc(runs, func(a, b *Run) int { return strings.Compare(a.key(), b.key()) })
	return runs
}

// progress is how far a job's trigger has got. It is the mark job/JOB.
type progress struct {
	// Last is the time up to which a schedule has been followed.
	Last time.Time `json:"last,omitzero"`

	// First and Every fix the series of windows, and Next starts the first that has not been queued.
	First time.Time     `json:"first,omitzero"`
	Every time.Duration `json:"every,omitempty"`
	Next  time.Time     `json:"next,omitzero"`
	// Ahead is the end of the last window that was run by hand before its turn.
	Ahead time.Time `json:"ahead,omitzero"`
	// Ready is a time whose records are all committed. Awaited has the log ends, seen at Observed, that make that the next.
	Ready    time.Time        `json:"ready,omitzero"`
	Observed time.Time        `json:"observed,omitzero"`
	Awaited  map[string]int64 `json:"awaited,omitempty"`
	// Seen is the cursor up to which rows for queued windows have been looked for, and TooLate counts those that came after late.
	Seen    int64 `json:"seen,omitempty"`
	TooLate int64 `json:"too_late,omitempty"`
}

// readMark returns the zero value for an absent mark.
func readMark[T Run | progress](state *journal.State, key string) *T {
	decoded := new(T)
	_ = json.Unmarshal([]byte(state.Marks[key]), decoded) // only this package writes them
	return decoded
}

// setMark returns the mark that takes a key from its position in state to content; to none if that is nil.
func setMark[T Run | progress](state *journal.State, key string, content *T) journal.Mark {
	mark := journal.Mark{Key: key, From: state.Marks[key]}
	if content != nil {
		text, _ := json.Marshal(content)
		mark.To = string(text)
	}
	return mark
}
