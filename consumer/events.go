package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/store"
)

// FileEvent is a change in a watched folder.
type FileEvent struct {
	// Kind is config.Created, config.Replaced or config.Deleted.
	Kind string `json:"event"`
	Key  string `json:"key"`
	// Version is empty for a file that was deleted.
	Version  string    `json:"version,omitempty"`
	Size     int64     `json:"size,omitempty"`
	Modified time.Time `json:"modified,omitzero"`
}

// Events compares the folder with the versions that were known before the call, by key. It returns what has changed
// and settled, oldest first, and reports whether more is settling.
func (w *Watcher) Events(ctx context.Context, known map[string]string) (events []FileEvent, waiting bool, err error) {
	listed, err := w.list(ctx)
	if err != nil {
		return nil, false, err
	}
	gone := maps.Clone(known)
	for _, f := range listed.all {
		delete(gone, f.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(gone)) {
		// One that is replaced may be missing for a moment, and one that the filters no longer take is not missing at all.
		if f := (store.Info{Key: key, Size: 1}); w.wants(f) && w.hasSettled(listed, f) {
			events = append(events, FileEvent{Kind: config.Deleted, Key: key})
		}
	}
	for _, f := range listed.wanted {
		event := FileEvent{config.Created, f.Key, version(f.Size, f.Modified), f.Size, f.Modified.UTC()}
		if known[f.Key] != "" {
			event.Kind = config.Replaced
		}
		if known[f.Key] != event.Version && w.hasSettled(listed, f) {
			events = append(events, event)
		}
	}
	w.sighted = listed.sighted
	return events, listed.waiting, nil
}

// Current returns the event that would bring a file to its present state. If there is no such file, it is a deletion.
func (w *Watcher) Current(ctx context.Context, key string) (FileEvent, error) {
	file, err := w.Store.Open(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return FileEvent{Kind: config.Deleted, Key: key}, nil
	} else if err != nil {
		return FileEvent{}, err
	}
	return FileEvent{config.Created, key, version(file.Size(), file.Modified()), file.Size(), file.Modified().UTC()}, file.Close()
}

// Version returns an event's file, which can be opened only as long as it is that version.
func (w *Watcher) Version(event FileEvent) File {
	file := StoredFile(w.Store, event.Key, w.Location+event.Key)
	return File{file.Name, func(ctx context.Context) (*Content, error) {
		content, err := file.Open(ctx)
		if err == nil && content.Version != event.Version {
			return nil, errors.Join(errChanged, content.Close())
		}
		return content, err
	}}
}

// IngestedUpTo returns a time such that a state has ingested every file that was last changed before it.
func (w *Watcher) IngestedUpTo(ctx context.Context, state *journal.State) (time.Time, error) {
	listed, err := w.list(ctx)
	if err != nil {
		return time.Time{}, err
	}
	if i := slices.IndexFunc(listed.wanted, func(f store.Info) bool { return !w.isIngested(state, f) }); i >= 0 && listed.wanted[i].Modified.Before(listed.at) {
		return listed.wanted[i].Modified, nil
	}
	return listed.at, nil
}
