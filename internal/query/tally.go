package query

import (
	"context"

	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

// tally is scan for a count by columns, with no jq. It emits rows that are stored alike in those columns as one, and
// sets times to their number; so few rows become values. Such rows may still be emitted more than once.
func (q Query) tally(ctx context.Context, lake *sink.Lake, r sink.Reading, times *int64, emit func(value.Value) error) error {
	scanner, seen := value.Scanner{Arena: new(value.Arena)}, map[string]int{}
	var key []byte
	type alike struct {
		first int
		count int64
	}
	var found []alike
	return lake.Read(ctx, r, func(p sink.Part) error {
		rows, columns := q.Within(p.Rows), make([]*table.Column, len(q.By))
		for i, name := range q.By {
			columns[i] = rows.Column(name)
		}
		clear(seen)
		found = found[:0]
		for row := range rows.Len() {
			key = key[:0]
			for _, c := range columns {
				key = c.AppendKey(key, row)
			}
			if i, known := seen[string(key)]; known {
				found[i].count++
			} else {
				seen[string(key)], found = len(found), append(found, alike{row, 1})
			}
		}
		for _, a := range found {
			scanner.Arena.Reset()
			row, err := rows.Object(a.first, &scanner)
			if *times = a.count; err == nil {
				err = emit(row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
