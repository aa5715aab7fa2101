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
	// Whole is set if Rows has only the Reading's Narrow columns.
	Whole table.Widener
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
	// Narrow, which needs Keep, is as a rule enough. It stands in for Columns until a part's Whole is called.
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

// errStop ends a scan that has not failed.
var errStop = errors.New("the scan was stopped")

func (r *reader) readParts(ctx context.Context, e *journal.Extent, parts chan<- Part) error {
	var done int64 // rows
	var picked []int32
	pass := func(columns []table.Field, isNarrow bool) error {
		schema := r.schemaOf(columns)
		mayMatter := func(first, rows int64, stats json.RawMessage) bool {
			return first+rows > done && (r.MayMatter == nil || r.MayMatter(&journal.Extent{Partition: e.Partition, Rows: rows, Stats: stats}))
		}
		return r.scan(ctx, e, schema, mayMatter, func(first int64, read Part) error {
			if isNarrow && r.widened.Load() {
				return errStop
			}
			part, from, count := read, int(max(done-first, 0)), read.Rows.Len()
			part.Rows, picked, done = r.spareRows(schema), picked[:0], max(done, first+int64(count))
			if from == 0 && r.Span.Holds(e.Batches()) {
				*part.Rows, *read.Rows = *read.Rows, *part.Rows
			} else if picked = r.appendInSpan(picked, read, from); len(picked) > 0 {
				part.Rows.AppendPicked(read.Rows, picked)
			} else {
				return nil
			}
			if isNarrow {
				part.Whole = r.widener(e, first, slices.Clone(picked))
			}
			return send(ctx, parts, part)
		})
	}
	if r.Narrow != nil && !r.widened.Load() {
		if err := pass(r.Narrow, true); !errors.Is(err, errStop) {
			return err
		}
	}
	return pass(r.Columns, false)
}

func (r *reader) spareRows(schema *table.Schema) *table.Rows {
	select {
	case rows := <-r.spare:
		rows.Truncate(0)
		return rows
	default:
		return table.NewRows(schema)
	}
}

// appendInSpan lists those of a part's rows, from one on, that Span picks.
func (r *reader) appendInSpan(picked []int32, p Part, from int) []int32 {
	all := r.Span.Holds(p.Extent.Batches())
	for row := from; row < p.Rows.Len(); row++ {
		if all || r.Span.Holds(journal.Span{First: p.Cursor(row), Last: p.Cursor(row)}) {
			picked = append(picked, int32(row))
		}
	}
	return picked
}

// widener serves a part that has an extent's rows from first on, or those picked of them. It holds one part's worth of whole rows.
func (r *reader) widener(e *journal.Extent, first int64, picked []int32) table.Widener {
	whole, wholeFrom := table.NewRows(r.schemaOf(r.Columns)), int64(0)
	return func(row int) (*table.Rows, int, error) {
		if r.widened.Store(true); len(picked) > 0 {
			row = int(picked[row])
		}
		wanted := first + int64(row)
		holdsIt := func(from, rows int64, _ json.RawMessage) bool { return from <= wanted && wanted < from+rows }
		if holdsIt(wholeFrom, int64(whole.Len()), nil) {
			return whole, int(wanted - wholeFrom), nil
		}
		err := r.scan(r.lasting, e, whole.Schema, holdsIt, func(from int64, read Part) error {
			if !holdsIt(from, int64(read.Rows.Len()), nil) {
				return nil
			}
			whole.Truncate(0)
			whole.AppendRange(read.Rows, 0, read.Rows.Len())
			wholeFrom = from
			return errStop
		})
		if !errors.Is(err, errStop) {
			return nil, 0, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		return whole, int(wanted - wholeFrom), nil
	}
}
