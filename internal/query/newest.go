package query

import (
	"context"
	"errors"

	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/sink"
)

// Bounds on what Newest holds and reads.
const (
	newestBytes   = 8 << 20
	newestExtents = 100
	newestScanned = 1_000_000
)

// Newest returns at most limit of the last rows of a table's newest extents, the last first. Its cost is bounded:
// it gives fewer rows if they are large or spread over many extents, and looks only so far into a large extent.
func Newest(ctx context.Context, lake *sink.Lake, t journal.Table, columns []table.Field, limit int) (*table.Rows, error) {
	schema := &table.Schema{Name: t.Schema.Name, Fields: columns, Raw: t.Schema.Raw}
	newest, opened, scanned := table.NewRows(schema), 0, 0
	hasRoom := func(rows *table.Rows) bool { return rows.Len() < limit && rows.Size() < newestBytes }
	// fill appends rows from the last on, or from the first.
	fill := func(to, from *table.Rows, backwards bool) {
		for i := 0; i < from.Len() && hasRoom(to); i++ {
			row := i
			if backwards {
				row = from.Len() - 1 - i
			}
			to.AppendRange(from, row, row+1)
		}
	}
	for e, err := range t.Each(ctx, lake.Store, journal.Range{UpTo: t.Cursor, NewestFirst: true}) {
		if err != nil {
			return nil, err
		}
		tail := table.NewRows(schema)
		err = lake.Scan(ctx, t.Schema, e, columns, func(rows *table.Rows) error {
			later := table.NewRows(schema)
			fill(later, rows, true)
			fill(later, tail, false)
			if tail, scanned = later, scanned+rows.Len(); scanned >= newestScanned {
				return errEnough
			}
			return context.Cause(ctx)
		})
		if err != nil && !errors.Is(err, errEnough) {
			return nil, err
		}
		fill(newest, tail, false)
		if opened++; !hasRoom(newest) || opened == newestExtents || scanned >= newestScanned {
			break
		}
	}
	return newest, nil
}
