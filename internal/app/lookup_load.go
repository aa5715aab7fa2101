package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/policies/lookup"
	"streamer/sink"
)

// loaded is a lookup's last good snapshot, and the outcome of the last try to load it.
type loaded struct {
	snapshot *lookup.Snapshot
	err      error
	// pause is how long to leave a URL or table alone after that try.
	pause time.Duration
	// refusedIn is the room that the try had, if that was too little.
	refusedIn int64

	// file is what was last read to its end or to a fault in it.
	file *fileState
	// version is the URL's, and cursor the lake's, when the snapshot was read.
	version string
	cursor  int64
}

// lookupLoad is one try to load a lookup. It shares nothing that changes with the cache.
type lookupLoad struct {
	app      *App
	config   *config.Config
	settings *config.Lookup
	lake     *sink.Lake
	last     loaded
	room     int64
}

func (j lookupLoad) run(ctx context.Context) loaded {
	switch {
	case j.settings.Table != "":
		return j.outcome(j.fromTable(ctx))
	case j.settings.URL != "":
		return j.outcome(j.fromURL(ctx))
	default:
		return j.outcome(j.fromFile(ctx))
	}
}

// outcome keeps the last snapshot after an error, or in place of an equal one.
func (j lookupLoad) outcome(next loaded, err error) loaded {
	const retry, retryTooLarge = 10 * time.Second, 5 * time.Minute
	l, last := j.settings, j.last.snapshot
	if err != nil || last != nil && last != next.snapshot && last.Equal(next.snapshot) {
		next.snapshot = last
	}
	next.err, next.pause, next.refusedIn = err, time.Duration(l.Every), 0
	if err == nil {
		return next
	}
	next.pause = min(next.pause, retry)
	placed, isConfig := errors.AsType[*config.Error](err)
	switch {
	case errors.Is(err, lookup.ErrTooLarge):
		next.err, next.refusedIn, next.pause = lookupTooLarge(j.config, l), max(j.room, 1), retryTooLarge
	case isConfig && placed.Pos.File != "":
	case isConfig, l.File != "", errors.As(err, new(*consumer.StopError)):
		next.err = l.Origin().Errorf("lookup %s: %v", l.Name, err)
	default: // an outage, which is no fault of the config
		next.err = fmt.Errorf("lookup %s: %w", l.Name, err)
	}
	return next
}

func lookupTooLarge(c *config.Config, l *config.Lookup) error {
	return l.Origin().Errorf("lookup %s does not fit: with memory at %s, all lookups together may take %s; raise memory, or keep fewer columns with fields",
		l.Name, c.Memory, config.Size(c.LookupMemory()))
}

// fileState tells a file's versions apart. It follows links, so swapping one is a change. info is nil if there is no file.
type fileState struct{ info os.FileInfo }

func statFile(path string) fileState {
	info, _ := os.Stat(path)
	return fileState{info}
}

func (s fileState) same(other fileState) bool {
	a, b := s.info, other.info
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

func (s fileState) isBeingWritten(path string) bool {
	return s.info != nil && s.info.Mode().IsRegular() && consumer.IsOpenForWriting(path)
}

// fromFile reads the file until it has been left alone throughout.
func (j lookupLoad) fromFile(ctx context.Context) (loaded, error) {
	const patience, pause = 10 * time.Second, 100 * time.Millisecond
	path := j.settings.File
	for started := time.Now(); time.Since(started) < patience && ctx.Err() == nil; time.Sleep(pause) {
		before := statFile(path)
		if before.isBeingWritten(path) {
			continue
		} else if before.info != nil && !before.info.Mode().IsRegular() {
			return loaded{file: &before}, fmt.Errorf("%s is not a plain file", path)
		}
		next, err := j.read(ctx, []consumer.File{consumer.LocalFile(path)})
		if errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("%w; a relative path starts at the config file's folder", err)
		} else if errors.As(err, new(*os.PathError)) || ctx.Err() != nil { // worth another try, even if the file stays as it is
			return next, err
		}
		if before.same(statFile(path)) {
			next.file = &before
			return next, err
		} else if j.last.snapshot != nil && j.last.file != nil { // wait for it to settle again
			return j.last, j.last.err
		}
	}
	return loaded{}, fmt.Errorf("%s is still being written; write it under another name, and rename it", path)
}

func (j lookupLoad) fromURL(ctx context.Context) (loaded, error) {
	const patience = 10 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	files, err := j.app.findRemoteFiles(ctx, j.settings.URL)
	if err != nil {
		return loaded{}, err
	}
	return j.read(ctx, files)
}

// read builds a snapshot from some files. It reads no further than the headers of one whose version it has.
func (j lookupLoad) read(ctx context.Context, files []consumer.File) (next loaded, err error) {
	builder, size := lookup.NewBuilder(j.settings, j.room), int64(0)
	for _, file := range files {
		content, err := file.Open(ctx)
		if err != nil {
			return loaded{}, err
		}
		if len(files) == 1 && j.settings.URL != "" && content.Version != "" {
			next.version = content.Place + " " + content.Version
		}
		if next.version != "" && next.version == j.last.version {
			return j.last, content.Close()
		}
		counted := &countingReader{Reader: content}
		err = builder.Read(ctx, lookup.File{Reader: counted, Name: file.Name, At: content.At, Size: content.Size}, j.config.Limits)
		if content.Close(); err != nil {
			return loaded{}, err
		}
		size += counted.bytes
	}
	if size == 0 { // which is what a failed download or export leaves
		return loaded{}, errors.New("the file is empty; to have no records, leave the header, or [] in JSON")
	}
	if next.snapshot, err = builder.Finish(); err != nil {
		return loaded{}, err
	}
	return next, nil
}

type countingReader struct {
	io.Reader
	bytes int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.bytes += int64(n)
	return n, err
}
