// Package store is the storage that a lake needs: durable writes and put-if-absent.
package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"
)

// Own is the folder for all but the tables, and Scratch the one for files that are not, or not yet, part of the lake.
const (
	Own     = "_streamer"
	Scratch = Own + "/staging"
)

// Errors that callers tell apart with errors.Is.
var (
	ErrNotFound = fs.ErrNotExist
	ErrExists   = fs.ErrExist
)

// Store holds files under slash-separated keys. It is safe for concurrent use.
//
// A write that returns nil is durable. One that returns an error may still have
// taken effect, or may take effect later.
type Store interface {
	// Get returns a whole file.
	Get(ctx context.Context, key string) ([]byte, error)
	// Open returns a file to read parts of.
	Open(ctx context.Context, key string) (Reader, error)
	// List returns the files at any depth under a folder, in no order. "." is the root.
	List(ctx context.Context, folder string) ([]Info, error)

	// Create starts a file in Scratch, under a key that is used only once.
	Create(ctx context.Context, key string) (Writer, error)
	// PutIfAbsent makes a whole file appear at once, or fails with ErrExists.
	PutIfAbsent(ctx context.Context, key string, data []byte) error
	// Put makes a whole file appear at once, in place of any other.
	Put(ctx context.Context, key string, data []byte) error
	// Move moves each file, which appears whole. A move that was already made succeeds.
	Move(ctx context.Context, moves []Move) error
	// Delete removes a file if it is there.
	Delete(ctx context.Context, key string) error
	// Settle makes durable the files seen in a folder, whose writer may have died before it could.
	Settle(ctx context.Context, folder string) error
	// Shake removes the empty folders under a folder, and makes every deletion there durable.
	Shake(ctx context.Context, folder string) error
}

// Info describes a file.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Move is a file's old and new key.
type Move struct {
	From, To string
	// Optional says that the file may be in neither place.
	Optional bool
}

// Missed returns the error, if any, of a move whose file was not at From.
func (m Move) Missed(ctx context.Context, s Store) error {
	if m.Optional {
		return nil
	}
	return Exists(ctx, s, m.To)
}

// DeleteAll deletes files, many at a time.
func DeleteAll(ctx context.Context, s Store, keys []string) error {
	const atOnce = 32
	deletions, ctx := errgroup.WithContext(ctx)
	deletions.SetLimit(atOnce)
	for _, key := range keys {
		deletions.Go(func() error { return cmp.Or(ctx.Err(), s.Delete(ctx, key)) })
	}
	return deletions.Wait()
}

// Reader is an open file.
type Reader interface {
	io.ReaderAt
	io.Closer
	Size() int64
	// Modified is the time that List gives.
	Modified() time.Time
}

// Writer is a file being written. It ends with one call to Finish or Abandon.
type Writer interface {
	io.Writer
	// Finish makes the file durable.
	Finish() error
	// Abandon frees the writer. What it leaves under the key must be deleted.
	Abandon()
}

// ErrUnconditional says that a store let PutIfAbsent overwrite a file.
var ErrUnconditional = errors.New("the store ignores conditional writes, so two writers could overwrite each other's commits")

// CheckConditionalWrites tries to overwrite a file with PutIfAbsent. Some stores that imitate S3 allow that.
func CheckConditionalWrites(ctx context.Context, s Store) error {
	for range 2 {
		err := s.PutIfAbsent(ctx, "_streamer/probe", []byte("Writers try to overwrite this file, to check that the store refuses.\n"))
		if errors.Is(err, ErrExists) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ErrUnconditional
}
