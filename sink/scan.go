package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/sink/extent"
)

// places lists where an extent may be, in an order that finds it even if it moves on meanwhile.
func places(schema *table.Schema, e *journal.Extent) []string {
	return []string{PublishedKey(schema, e), stagedKey(e), PublishedKey(schema, e), trashKey(e)}
}

// movingFile is an extent that may be published or removed at any moment, also between two reads.
type movingFile struct {
	store.Reader
	open func() (store.Reader, error)
}

func (f *movingFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.Reader.ReadAt(p, offset)
	if !errors.Is(err, store.ErrNotFound) {
		return n, err
	}
	moved, err := f.open()
	if err != nil {
		return 0, err
	}
	_ = f.Close() // it was only read
	f.Reader = moved
	return moved.ReadAt(p, offset)
}

// smallFile is the size up to which a file is fetched in one request.
const smallFile = 1 << 20

// read opens an extent for use, wherever it is.
func (l *Lake) read(ctx context.Context, t *table.Schema, e *journal.Extent, use func(io.ReaderAt, int64) error) (err error) {
	file := &movingFile{open: func() (r store.Reader, err error) {
		for _, key := range places(t, e) {
			if r, err = l.Store.Open(ctx, key); !errors.Is(err, store.ErrNotFound) {
				return r, err
			}
		}
		return nil, fmt.Errorf("%w, or %s is lost: %w", journal.ErrStale, PublishedKey(t, e), store.ErrNotFound)
	}}
	if file.Reader, err = file.open(); err != nil {
		return fmt.Errorf("opening an extent of table %s: %w", t.Name, err)
	}
	defer func() { _ = file.Close() }()
	if file.Size() > smallFile {
		return use(file, file.Size())
	}
	data := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data); err != nil {
		return fmt.Errorf("reading %s: %w", PublishedKey(t, e), err)
	}
	return use(bytes.NewReader(data), file.Size())
}

// Scan calls each with the given columns of an extent of t, a part at a time; each must not keep the rows.
func (l *Lake) Scan(ctx context.Context, t *table.Schema, e *journal.Extent, columns []table.Field, each func(*table.Rows) error) error {
	return l.scan(ctx, t, e, &table.Schema{Name: t.Name, Fields: columns}, nil, func(rows *table.Rows, _ map[string]int64) error { return each(rows) })
}

// scan also gives the cursors of the batches, if there are several and _batch is read.
func (l *Lake) scan(
	ctx context.Context, t *table.Schema, e *journal.Extent, read *table.Schema, wanted extent.Wanted, each func(*table.Rows, map[string]int64) error,
) error {
	partition := map[string]string{}
	for i, name := range t.PartitionBy {
		partition[name] = e.Partition[i]
	}
	return l.read(ctx, t, e, func(file io.ReaderAt, size int64) (err error) {
		var cursors map[string]int64
		var stopped error
		if e.Span.First < e.Span.Last && read.Index(table.Batch) >= 0 {
			cursors, err = extent.ReadCursors(file, size)
		}
		if err == nil {
			err = extent.ReadWanted(file, size, read, partition, wanted, func(rows *table.Rows) error {
				stopped = each(rows, cursors)
				return stopped
			})
		}
		if err != nil && stopped == nil {
			return fmt.Errorf("reading %s: %w", PublishedKey(t, e), err)
		}
		return err
	})
}
