package consumer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"streamer/internal/format"
	"streamer/internal/journal"
)

// Reading is how a source opens its files.
type Reading struct {
	Codec   *format.Codec
	Options format.FileOptions
}

// damageError says that the rest of a file cannot be read, however often that is tried.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// digest makes part of a mark's key of text that may be long or private.
func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// feed is one file on its way to a Receiver, from the position that its progress mark holds.
type feed struct {
	to     Receiver
	origin format.Origin
	// progress.To is the number of messages handed on so far.
	progress journal.Mark
	also     []journal.Mark
	counted  func(journal.Counts)
}

func (f *feed) position() int64 {
	count, _ := strconv.ParseInt(f.progress.To, 10, 64)
	return count
}

// add hands on those of the messages that are past the position.
func (f *feed) add(layout format.Layout, messages []format.Message) error {
	skip, end := f.position(), messages[len(messages)-1].Offset+1
	if end <= skip {
		return nil
	}
	f.origin.Layout, f.progress.From, f.progress.To = layout, f.progress.To, position(end)
	return f.to.Add(Chunk{Origin: f.origin, Messages: messages[max(skip-messages[0].Offset, 0):], Progress: f.progress, Also: f.also, Counted: f.counted})
}

// forget returns the mark that clears the position, once the file is done.
func (f *feed) forget() journal.Mark { return journal.Mark{Key: f.progress.Key, From: f.progress.To} }

// read hands on a whole file. A fault in what the file holds is a damageError; one in getting at it is worth another try.
func (f *feed) read(ctx context.Context, reading Reading, content *Content) error {
	var unreachable atomic.Pointer[error]
	watch := func(n int, err error) (int, error) {
		if err != nil && !errors.Is(err, io.EOF) {
			unreachable.Store(&err)
		}
		return n, err
	}
	options := reading.Options
	if options.Name = f.origin.File; content.At != nil {
		options.At = io.NewSectionReader(readerAtFunc(func(p []byte, at int64) (int, error) { return watch(content.At.ReadAt(p, at)) }), 0, content.Size)
	}
	type piece struct {
		layout   format.Layout
		messages []format.Message
		err      error
	}
	// A read from a pipe cannot be interrupted, so it is left behind instead.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pieces := make(chan piece, 1)
	go func() {
		file := reading.Codec.Open(readerFunc(func(p []byte) (int, error) { return watch(content.Read(p)) }), options)
		defer file.Close()
		for next := (piece{}); next.err == nil && ctx.Err() == nil; {
			next.layout, next.messages, next.err = file.Next()
			select {
			case pieces <- next:
			case <-ctx.Done():
			}
		}
	}()
	for {
		var next piece
		select {
		case next = <-pieces:
		case <-ctx.Done():
		}
		_, isOutage := errors.AsType[*format.OutageError](next.err)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case next.err == nil:
			if err := f.add(next.layout, next.messages); err != nil {
				return err
			}
		case unreachable.Load() != nil:
			return fmt.Errorf("reading %s: %w", f.origin.File, *unreachable.Load())
		case isOutage:
			return next.err
		case next.err == io.EOF: //nolint:errorlint // a wrapped one is a file that was cut short
			return nil
		default:
			return damageError{next.err}
		}
	}
}
