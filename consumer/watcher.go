package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/store"
)

// Watcher is a Source that ingests each version of each file in a folder once.
//
// It keeps these marks, where NAME is a file's escaped key:
//
//	files/SOURCE/NAME          the version that was ingested, then " gone " and a time while the file is missing
//	files/SOURCE/NAME/VERSION  how many of that version's records are committed, until all are
//	files/SOURCE/NAME/VERSION/cut  1 once a failure row says that the version went before all were
type Watcher struct {
	Source *config.Source
	Store  store.Store
	// Location names the folder in rows. It ends in a slash, and holds no secret.
	Location string
	// Ignore, if set, is a folder within it to leave alone: the lake.
	Ignore string
	// IsOpenForWriting, if set, reports whether a program has a file open to write.
	IsOpenForWriting func(key string) bool
	Reading          Reading
	Ledger           Ledger
	// Drain makes Read return once the files that were there at the start are committed.
	Drain     bool
	Reachable func(error)

	// sighted has when each version that is not yet ingested was first listed.
	sighted map[string]time.Time
	// awaited is the versions that a drain still waits for.
	awaited map[string]bool
	tidied  time.Time
}

// Committed implements Source.
func (*Watcher) Committed(context.Context, *journal.State) {}

func (w *Watcher) marks() string { return "files/" + w.Source.Name + "/" }

func (w *Watcher) doneKey(file string) string { return w.marks() + url.PathEscape(file) }

func (w *Watcher) progressKey(f store.Info) string {
	return w.doneKey(f.Key) + "/" + version(f.Size, f.Modified)
}

// Read implements Source.
func (w *Watcher) Read(ctx context.Context, to Receiver) error {
	for {
		waiting, err := w.look(ctx, to)
		if err = cmp.Or(to.Flush(), context.Cause(ctx), err); err != nil || w.Drain && !waiting {
			return err
		}
		w.Reachable(nil)
		pause := time.Duration(w.Source.Files.Every)
		if waiting {
			pause = min(pause, time.Duration(w.Source.Files.Settle)/4)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// isTemporary knows the names that programs give a file until it is whole, and their own bookkeeping.
func isTemporary(key string) bool {
	return slices.ContainsFunc(strings.Split(key, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") || strings.HasPrefix(part, "~$") || part == "_temporary"
	}) || slices.Contains([]string{".tmp", ".part", ".partial", ".filepart", ".crdownload"}, strings.ToLower(path.Ext(key)))
}

func (w *Watcher) wants(f store.Info) bool {
	settings := w.Source.Files
	return f.Size > 0 && strings.HasPrefix(f.Key, settings.Prefix) && strings.HasSuffix(strings.ToLower(f.Key), strings.ToLower(settings.Suffix)) &&
		!isTemporary(f.Key) && (w.Ignore == "" || !strings.HasPrefix(f.Key, w.Ignore+"/"))
}

// listing is one look at the folder.
type listing struct {
	at time.Time
	// wanted is those of all that the filters take, oldest first.
	all, wanted []store.Info
	// sighted has the versions that hasSettled was asked about, and waiting says that it is too early for some.
	sighted map[string]time.Time
	waiting bool
}

func (w *Watcher) list(ctx context.Context) (l *listing, err error) {
	l = &listing{at: time.Now(), sighted: map[string]time.Time{}}
	if l.all, err = w.Store.List(ctx, path.Dir(w.Source.Files.Prefix+"x")); err != nil {
		return nil, fmt.Errorf("listing %s: %w", w.Location, err)
	}
	l.wanted = slices.DeleteFunc(slices.Clone(l.all), func(f store.Info) bool { return !w.wants(f) })
	slices.SortFunc(l.wanted, func(a, b store.Info) int { return cmp.Or(a.Modified.Compare(b.Modified), cmp.Compare(a.Key, b.Key)) })
	return l, nil
}

func (w *Watcher) isIngested(state *journal.State, f store.Info) bool {
	ingested, _, _ := strings.Cut(state.Marks[w.doneKey(f.Key)], " ")
	return ingested == version(f.Size, f.Modified)
}

// hasSettled reports whether a version has been left alone for long enough. A missing file has only its key.
func (w *Watcher) hasSettled(l *listing, f store.Info) bool {
	key, settle := w.progressKey(f), time.Duration(w.Source.Files.Settle)
	// The second test allows for a clock that is ahead of ours.
	if l.sighted[key] = cmp.Or(w.sighted[key], l.at); l.at.Sub(cmp.Or(f.Modified, l.at)) < settle && l.at.Sub(l.sighted[key]) < settle {
		l.waiting = true
		return false
	}
	return w.IsOpenForWriting == nil || !w.IsOpenForWriting(f.Key)
}

// look ingests the files that are ready, oldest first, and reports whether others are still settling.
func (w *Watcher) look(ctx context.Context, to Receiver) (waiting bool, err error) {
	// The journal is read first, so a listing is never older than the marks that it is judged by.
	state, err := latest(ctx, w.Ledger)
	if err != nil {
		return false, err
	}
	listed, err := w.list(ctx)
	if err != nil {
		return false, err
	}
	files, sighted := listed.wanted, listed.sighted
	if err := w.reportUnfinished(to, state, files); err != nil {
		return false, err
	}
	for _, f := range files {
		if !w.isIngested(state, f) && (w.awaited == nil || w.awaited[w.progressKey(f)]) && w.hasSettled(listed, f) {
			if err := w.ingest(ctx, to, state, f); err != nil {
				return false, err
			}
		}
	}
	if w.sighted = sighted; w.Drain && w.awaited == nil {
		w.awaited = map[string]bool{}
		for key := range sighted {
			w.awaited[key] = true
		}
	}
	if len(sighted) == 0 && time.Since(w.tidied) > time.Hour {
		w.tidied = time.Now()
		err = to.Add(Chunk{Also: w.tidy(state, files)})
	}
	return listed.waiting, err
}

func (w *Watcher) ingest(ctx context.Context, to Receiver, state *journal.State, f store.Info) error {
	name, listed := w.Location+f.Key, version(f.Size, f.Modified)
	content, err := StoredFile(w.Store, f.Key, name).Open(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	if content.Version != listed { // the next listing has it
		return nil
	}
	done, key := journal.Mark{Key: w.doneKey(f.Key), From: state.Marks[w.doneKey(f.Key)]}, w.progressKey(f)
	done.To = done.From
	fed := &feed{to: to, origin: format.Origin{File: name}, progress: journal.Mark{Key: key, To: state.Marks[key]}, also: []journal.Mark{done}}
	err = fed.read(ctx, w.Reading, content)
	if errors.As(err, new(damageError)) {
		at := fed.position()
		err = fed.add(format.Layout{}, []format.Message{{Offset: at, Line: at + 1, Refused: fmt.Errorf("the file cannot be read from here on: %w", err)}})
	}
	if errors.Is(err, errChanged) || errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	done.To = listed
	return to.Add(Chunk{Also: []journal.Mark{fed.forget(), done}})
}

// reportUnfinished gives a failure row to each version that went while only a part of it was committed.
// Its position stays, since a mount may come back.
func (w *Watcher) reportUnfinished(to Receiver, state *journal.State, files []store.Info) error {
	for key, at := range state.Marks {
		name, isOurs := strings.CutPrefix(key, w.marks())
		if !isOurs || strings.Count(name, "/") != 1 || state.Marks[key+"/cut"] != "" ||
			slices.ContainsFunc(files, func(f store.Info) bool { return w.progressKey(f) == key }) {
			continue
		}
		name, _ = url.PathUnescape(path.Dir(name))
		fed := &feed{to: to, origin: format.Origin{File: w.Location + name}, progress: journal.Mark{Key: key + "/cut"}, also: []journal.Mark{{Key: key, From: at, To: at}}}
		committed, _ := offsetAt(state, key)
		cause := fmt.Errorf("the file was removed or replaced while it was being ingested; only its first %d records are committed", committed)
		if err := fed.add(format.Layout{}, []format.Message{{Line: committed + 1, Refused: cause}}); err != nil {
			return err
		}
	}
	return to.Flush()
}

// tidy forgets files that have been missing for a week. Sooner, a mount that came back would be ingested again.
func (w *Watcher) tidy(state *journal.State, files []store.Info) (marks []journal.Mark) {
	const remembered = 7 * 24 * time.Hour
	present := map[string]bool{}
	for _, f := range files {
		present[w.doneKey(f.Key)] = true
	}
	for key, at := range state.Marks {
		name, isOurs := strings.CutPrefix(key, w.marks())
		if !isOurs {
			continue
		}
		name, _, isProgress := strings.Cut(name, "/")
		ingested, goneAt, isGone := strings.Cut(at, " gone ")
		since, _ := strconv.ParseInt(goneAt, 10, 64)
		switch isPresent := present[w.marks()+name]; {
		case isProgress && isPresent, isGone && !isPresent && time.Since(time.Unix(since, 0)) > remembered: // a present file has no version left to read
			marks = append(marks, journal.Mark{Key: key, From: at})
		case isGone && isPresent:
			marks = append(marks, journal.Mark{Key: key, From: at, To: ingested})
		case !isGone && !isPresent && !isProgress:
			marks = append(marks, journal.Mark{Key: key, From: at, To: fmt.Sprint(at, " gone ", time.Now().Unix())})
		}
	}
	return marks
}
