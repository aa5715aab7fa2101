package jobs

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
)

// filePrefix starts the marks that have, for each file of a storage trigger, the last version that was seen.
func filePrefix(job string) string { return jobKey(job) + "/file/" }

// Folder returns the source that a storage trigger would be.
func Folder(job *config.Job) *config.Source {
	return &config.Source{Name: job.Name, Place: job.Trigger.Storage.Place, Files: &job.Trigger.Storage.Files}
}

func (s *Scheduler) folder(ctx context.Context, job *config.Job) (*consumer.Watcher, error) {
	if job.Trigger.Storage == nil {
		return nil, job.Errorf("job %s has no storage trigger, so it has no folder", job.Name)
	}
	return s.Watch(ctx, Folder(job))
}

// followFolder queues a run for each change that has settled, a number of them at a time.
func (w *worker) followFolder(ctx context.Context, state *journal.State, job *config.Job) (marks []journal.Mark, err error) {
	const mostQueued = 64
	opened, err := w.folder(ctx, job) // afresh, so that a folder that has gone is not taken for an empty one
	if err != nil {
		return nil, err
	} else if w.watched != job.Trigger.Storage {
		w.watcher, w.watched = opened, job.Trigger.Storage
	}
	known := map[string]string{}
	for key, version := range state.Marks {
		if name, isOurs := strings.CutPrefix(key, filePrefix(job.Name)); isOurs {
			name, _ = url.PathUnescape(name)
			known[name] = version
		}
	}
	events, settling, err := w.watcher.Events(ctx, known)
	room := mostQueued - len(Pending(state, job.Name))
	w.hasMore = settling
	for _, event := range events {
		if slices.Contains(job.Trigger.Storage.Events, event.Kind) {
			if room--; room < 0 {
				w.hasMore = true
				break
			}
			run := newRun(job, job.Trigger.Kind())
			run.File = &event
			marks = append(marks, setMark(state, run.key(), run))
		}
		key := filePrefix(job.Name) + url.PathEscape(event.Key)
		marks = append(marks, journal.Mark{Key: key, From: state.Marks[key], To: event.Version})
	}
	return marks, err
}
