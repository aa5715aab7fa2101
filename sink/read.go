package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"streamer/internal/journal"
	"streamer/internal/table"
)

// Part is some rows of an extent.
type Part struct {
	Extent *journal.Extent
	Rows   *table.Rows
	// Whole is set if Rows has only the Reading's Narrow columns. It reads the rows again with all of Columns, which is slow.
	Whole func() (*table.Rows, error)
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
	// Narrow, which needs Keep, and _batch among Columns, is as a rule enough. It stands in for Columns until a part's Whole is called.
	Narrow []table.Field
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
	reader := &reader{Reading: r, lake: l, spare: make(chan *table.Rows, smallAtOnce), lasting: ctx}
	readers, ctx := errgroup.WithContext(ctx)
	room, files := semaphore.NewWeighted(smallAtOnce), make(chan chan Part, smallAtOnce)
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
				err := reader.readParts(ctx, e, parts)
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
				if !r.Keep && len(reader.spare) < cap(reader.spare) {
					reader.spare <- part.Rows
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

// reader is one call of Read.
type reader struct {
	Reading
	lake    *Lake
	spare   chan *table.Rows
	widened atomic.Bool
	lasting context.Context //nolint:containedctx // a part's Whole may be called after Read has returned
}

func (r *reader) schemaOf(columns []table.Field) *table.Schema {
	if columns == nil {
		return r.Table
	}
	return &table.Schema{Name: r.Table.Name, Fields: columns, Raw: r.Table.Raw}
}

// scan gives an extent's rows, from the row groups that are wanted, with the number of the first of each. It adds _batch if Span needs it.
func (r *reader) scan(
	ctx context.Context, e *journal.Extent, read *table.Schema, wanted func(first, rows int64, stats json.RawMessage) bool, each func(first int64, p Part) error,
) error {
	if !r.Span.Holds(e.Batches()) && read.Index(table.Batch) < 0 {
		read = &table.Schema{Name: read.Name, Fields: append(slices.Clip(read.Fields), table.BatchFields[1])}
	}
	var next, nextGroup int64
	return r.lake.scan(ctx, r.Table, e, read, func(rows int64, stats json.RawMessage) bool {
		next, nextGroup = nextGroup, nextGroup+rows
		return wanted(next, rows, stats)
	}, func(rows *table.Rows, cursors map[string]int64) error {
		first := next
		next += int64(rows.Len())
		return each(first, Part{Extent: e, Rows: rows, cursors: cursors})
	})
}

// inSpan lists those of a part's rows, from up to to, that Span picks.
func (r *reader) inSpan(p Part, from, to int) (picked []int32) {
	for row := from; row < to; row++ {
		if cursor := p.Cursor(row); r.Span.Holds(journal.Span{First: cursor, Last: cursor}) {
			picked = append(picked, int32(row))
		}
	}
	return picked
}

func (r *reader) readParts(ctx context.Context, e *journal.Extent, parts chan<- Part) error {
	schema, isNarrow := r.schemaOf(r.Columns), r.Narrow != nil && !r.widened.Load()
	if isNarrow {
		schema = r.schemaOf(r.Narrow)
	}
	mayMatter := func(_, rows int64, stats json.RawMessage) bool {
		return r.MayMatter == nil || r.MayMatter(&journal.Extent{Partition: e.Partition, Rows: rows, Stats: stats})
	}
	return r.scan(ctx, e, schema, mayMatter, func(first int64, read Part) error {
		part, end := read, first+int64(read.Rows.Len())
		select {
		case part.Rows = <-r.spare:
			part.Rows.Truncate(0)
		default:
			part.Rows = table.NewRows(schema)
		}
		if isNarrow {
			part.Whole = func() (*table.Rows, error) { return r.readAgain(e, first, end) }
		}
		if r.Span.Holds(e.Batches()) {
			*part.Rows, *read.Rows = *read.Rows, *part.Rows
		} else if part.Rows.AppendPicked(read.Rows, r.inSpan(read, 0, read.Rows.Len())); part.Rows.Len() == 0 {
			return nil
		}
		return send(ctx, parts, part)
	})
}

var errFound = errors.New("the rows have been found")

// readAgain gives all of Columns for the rows of an extent, from first up to end, that Span picks.
func (r *reader) readAgain(e *journal.Extent, first, end int64) (*table.Rows, error) {
	r.widened.Store(true)
	whole := table.NewRows(r.schemaOf(r.Columns))
	holdsThem := func(at, rows int64, _ json.RawMessage) bool { return at <= first && first < at+rows }
	err := r.scan(r.lasting, e, whole.Schema, holdsThem, func(at int64, read Part) error {
		whole.AppendPicked(read.Rows, r.inSpan(read, int(max(first-at, 0)), min(int(end-at), read.Rows.Len())))
		if at+int64(read.Rows.Len()) >= end {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return whole, nil
	}
	return nil, cmp.Or(err, io.ErrUnexpectedEOF)
}
