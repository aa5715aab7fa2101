package consumer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
)

// File is a file to ingest. The path "-" is standard input.
type File struct {
	Path   string
	Format config.Format
}

// Files is a Source that reads files once, in order.
//
// The journal keeps each file's position until the last is done, so the same
// command given again after a kill goes on where it stopped.
type Files struct {
	Table  string
	Files  []File
	Stdin  io.Reader
	Limits config.Limits
	Ledger Ledger

	// Resumed counts the records that an earlier run had committed.
	Resumed int64
	// Finished says that every file is committed.
	Finished bool

	started, readPipe bool
	// keys has the key that each file had when it was first opened.
	keys map[fileUse]string
}

// fileUse tells apart the times that a command names one file.
type fileUse struct {
	path   string
	repeat int
}

// Committed implements Source.
func (*Files) Committed(context.Context, *journal.State) {}

// Read implements Source.
func (f *Files) Read(ctx context.Context, to Receiver) error {
	if f.readPipe {
		return stopf("a pipe cannot be read a second time; see how many rows were committed with `streamer tables`, and send the rest")
	}
	state, err := latest(ctx, f.Ledger)
	if err != nil {
		return err
	}
	defer func() { f.started = true }()
	var done []journal.Mark
	times := map[string]int{}
	for _, file := range f.Files {
		times[file.Path]++
		progress, err := f.readFile(ctx, file, times[file.Path], state, to)
		if err != nil {
			return cmp.Or(to.Flush(), err)
		}
		if progress.Key != "" {
			done = append(done, journal.Mark{Key: progress.Key, From: progress.To})
		}
	}
	err = cmp.Or(to.Add(Chunk{Also: done}), to.Flush())
	f.Finished = err == nil
	return err
}

// open returns a file's content, and the key of its position if it can be read again.
func (f *Files) open(path string, repeat int) (content io.ReadCloser, key string, err error) {
	if path == "-" {
		return io.NopCloser(f.Stdin), "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return file, "", nil
	}
	absolute, _ := filepath.Abs(path)
	version := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%d\x00%d", absolute, info.Size(), info.ModTime().UnixNano(), repeat))
	return file, fmt.Sprintf("ingest/%s/%x", f.Table, version[:16]), nil
}

func (f *Files) readFile(ctx context.Context, file File, repeat int, state *journal.State, to Receiver) (progress journal.Mark, err error) {
	content, key, err := f.open(file.Path, repeat)
	if err != nil {
		return progress, &StopError{err}
	}
	defer content.Close()
	if f.keys == nil {
		f.keys = map[fileUse]string{}
	}
	use := fileUse{file.Path, repeat}
	if first, seen := f.keys[use]; seen && first != key {
		committed, _ := offsetAt(state, first)
		return progress, stopf("%s changed while it was being ingested; its first %d records are committed", file.Path, committed)
	}
	f.keys[use] = key
	f.readPipe = f.readPipe || key == ""
	origin := format.Origin{File: file.Path, Format: file.Format}
	progress = journal.Mark{Key: key, To: state.Marks[key]}
	skip, _ := offsetAt(state, key)
	if !f.started {
		f.Resumed += skip
	}

	// A read from a pipe cannot be interrupted, so it is left behind instead.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces, readErr := make(chan []format.Message, 1), error(nil)
	go func() {
		defer close(pieces)
		for splitter := format.NewSplitter(content, file.Format, f.Limits); ctx.Err() == nil; {
			var messages []format.Message
			if messages, readErr = splitter.Next(); readErr != nil {
				return
			}
			select {
			case pieces <- messages:
			case <-ctx.Done():
			}
		}
	}()
	for {
		var messages []format.Message
		select {
		case messages = <-pieces:
		case <-ctx.Done():
		}
		switch {
		case ctx.Err() != nil:
			return progress, context.Cause(ctx)
		case messages == nil && errors.Is(readErr, io.EOF):
			return progress, nil
		case messages == nil:
			return progress, stopf("reading %s: %w", file.Path, readErr)
		}
		if end := messages[len(messages)-1].Offset + 1; end > skip {
			progress.From, progress.To = progress.To, position(end)
			if err := to.Add(Chunk{Origin: origin, Messages: messages[max(skip-messages[0].Offset, 0):], Progress: progress}); err != nil {
				return progress, err
			}
		}
	}
}
