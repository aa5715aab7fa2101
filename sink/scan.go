package sink

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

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

// Part is some rows of an extent.
type Part struct {
	Extent *journal.Extent
	Rows   *table.Rows
	// cursors is nil if the extent's rows share one.
	cursors map[string]int64
}

// Cursor returns the entry at which a row was committed. The rows must have _batch.
func (p Part) Cursor(row int) int64 {
	if p.cursors == nil {
		return p.Extent.Batches().Last
	}
	return p.cursors[p.Rows.Column(table.Batch).Bytes(row)]
}

// Reading says which rows and columns of a table's extents to read.
type Reading struct {
	Table   *table.Schema
	Extents iter.Seq2[*journal.Extent, error]
	// Span picks rows by the cursors at which they were committed.
	Span journal.Span
	// Columns is all of them if it is nil.
	Columns []table.Field
	// MayMatter, if set, is asked of each row group of an extent, described as if it were one, with statistics of Columns.
	// It is called from several goroutines.
	MayMatter func(*journal.Extent) bool
	// Keep gives each part new buffers, so that it stays valid.
	Keep bool
}

// Listed makes a Reading's Extents of a slice.
func Listed(extents []journal.Extent) iter.Seq2[*journal.Extent, error] {
	return func(yield func(*journal.Extent, error) bool) {
		for i := range extents {
			if !yield(&extents[i], nil) {
				return
			}
		}
	}
}

// Read calls each with the rows in order, while further ones are fetched and decoded.
func (l *Lake) Read(ctx context.Context, r Reading, each func(Part) error) error {
	const smallAtOnce, largeAtOnce = 16, 2
	read := r.Table
	if r.Columns != nil {
		read = &table.Schema{Name: r.Table.Name, Fields: r.Columns, Raw: r.Table.Raw}
	}
	readers, ctx := errgroup.WithContext(ctx)
	room, files, spare := semaphore.NewWeighted(smallAtOnce), make(chan chan Part, smallAtOnce), make(chan *table.Rows, smallAtOnce)
	weight := func(e *journal.Extent) int64 { return min(1+e.Bytes/(smallFile/smallAtOnce), smallAtOnce/largeAtOnce) }
	readers.Go(func() error {
		defer close(files)
		for e, err := range r.Extents {
			if err != nil {
				return err
			} else if err := room.Acquire(ctx, weight(e)); err != nil {
				return context.Cause(ctx)
			}
			parts := make(chan Part, 2)
			readers.Go(func() error {
				defer room.Release(weight(e))
				err := l.readParts(ctx, r, e, read, spare, parts)
				if err == nil { // else the parts must not look complete
					close(parts)
				}
				return err
			})
			if err := send(ctx, files, parts); err != nil {
				return err
			}
		}
		return nil
	})
	readers.Go(func() error {
		for parts := range files {
			for more := true; more; {
				var part Part
				select {
				case <-ctx.Done():
					return context.Cause(ctx)
				case part, more = <-parts:
				}
				if !more {
					break
				} else if err := each(part); err != nil {
					return err
				}
				if !r.Keep && len(spare) < cap(spare) {
					spare <- part.Rows
				}
			}
		}
		return context.Cause(ctx)
	})
	return readers.Wait()
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r Reading) groupsOf(e *journal.Extent) extent.Wanted {
	if r.MayMatter == nil {
		return nil
	}
	return func(rows int64, stats json.RawMessage) bool {
		return r.MayMatter(&journal.Extent{Partition: e.Partition, Rows: rows, Stats: stats})
	}
}

func (l *Lake) readParts(ctx context.Context, r Reading, e *journal.Extent, wanted *table.Schema, spare <-chan *table.Rows, parts chan<- Part) error {
	read, filters := wanted, !r.Span.Holds(e.Batches())
	if filters && read.Index(table.Batch) < 0 {
		read = &table.Schema{Name: read.Name, Fields: append(slices.Clip(read.Fields), table.BatchFields[1])}
	}
	var picked []int32
	return l.scan(ctx, r.Table, e, read, r.groupsOf(e), func(rows *table.Rows, cursors map[string]int64) error {
		part := Part{e, nil, cursors}
		select {
		case part.Rows = <-spare:
			part.Rows.Truncate(0)
		default:
			part.Rows = table.NewRows(wanted)
		}
		if !filters {
			*part.Rows, *rows = *rows, *part.Rows
			return send(ctx, parts, part)
		}
		picked = picked[:0]
		for row := range rows.Len() {
			if cursor := (Part{e, rows, cursors}).Cursor(row); r.Span.Holds(journal.Span{First: cursor, Last: cursor}) {
				picked = append(picked, int32(row))
			}
		}
		if part.Rows.AppendPicked(rows, picked); len(picked) == 0 {
			return nil
		}
		return send(ctx, parts, part)
	})
}
