package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/output"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

// selection is an export's query between two fixed cursors, so that it can be run twice.
type selection struct {
	query.Query
	lake     *sink.Lake
	table    journal.Table
	declared []table.Field
}

// selection picks the rows after a cursor, in a state that the lake has reached.
func (e *Export) selection(lake *sink.Lake, state *journal.State, after int64) (s *selection, err error) {
	state = cmp.Or(e.Query.State, state)
	s = &selection{Query: e.Query, lake: lake, declared: e.Columns}
	s.State = state
	if s.table, err = query.Find(state, s.Table); err != nil {
		return nil, err
	}
	if s.At < 0 {
		s.At = state.Cursor
	}
	if s.After = after; max(s.After, s.At) > state.Cursor {
		return nil, config.Errorf("the export needs cursor %d, and the lake is only at cursor %d", max(s.After, s.At), state.Cursor)
	}
	s.Count = s.Count || len(s.By) > 0
	return s, nil
}

// isEmpty reports whether the table has surely not changed between the cursors.
func (s *selection) isEmpty() bool { return min(s.At, s.table.Cursor) <= s.After }

func (s *selection) each(ctx context.Context, emit func(value.Value) error) error {
	return s.Run(ctx, s.lake, emit)
}

// fields returns the results' keys and types. If jq or a count makes the results, it reads them all to find out.
func (s *selection) fields(ctx context.Context) (fields []table.Field, err error) {
	if fields = s.table.Schema.OwnFields(); s.Expr == nil && !s.Count {
		fields = append(fields, table.BatchFields...)
	} else if fields, err = s.infer(ctx); err != nil || len(fields) == 0 {
		return nil, err
	}
	var names []string
	for _, f := range fields {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, f.Name) }); i >= 0 {
			return nil, config.Errorf("the results have the keys %q and %q, and case does not tell columns apart; rename one with jq", names[i], f.Name)
		}
		names = append(names, f.Name)
	}
	for _, f := range s.declared {
		if i := slices.Index(names, f.Name); i >= 0 {
			fields[i] = f
		} else {
			return nil, config.Errorf("--column: the results have no key %q; %s", f.Name, config.Suggest(f.Name, names))
		}
	}
	return fields, nil
}

// spreader lays results out in the order of some fields.
type spreader struct {
	keys  map[string]int
	names []string
	cells []value.Value
}

func newSpreader(fields []table.Field) *spreader {
	s := &spreader{keys: map[string]int{}, cells: make([]value.Value, len(fields))}
	for i, f := range fields {
		s.keys[f.Name], s.names = i, append(s.names, f.Name)
	}
	return s
}

// spread returns a value for each field, until the next call.
func (s *spreader) spread(result value.Value) ([]value.Value, error) {
	clear(s.cells)
	for i, cell := range output.Cells(result) {
		known := i < len(s.names) && s.names[i] == cell.Key
		if !known {
			i, known = s.keys[cell.Key]
		}
		if known {
			s.cells[i] = cell.Value
		} else if !cell.Value.IsNull() { // a null may be of a column that the table has just gained
			return nil, fmt.Errorf("a result has the key %q, which none had when they were first read", cell.Key)
		}
	}
	return s.cells, nil
}
