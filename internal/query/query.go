// Package query reads a table's rows at one cursor.
package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
	"streamer/sink"
)

// Query says which rows to read, and what to make of them.
type Query struct {
	Table string
	// After and At bound the entries whose rows are read. A negative At is the latest.
	After, At int64
	// Expr, if set, runs on each row in Machine.
	Expr    *jq.Expr
	Machine *jq.Machine
	// Limit, if above zero, bounds the results, and has the newest extents read first.
	Limit uint64
	// Count gives the number of results instead, for each value of the keys in By.
	Count bool
	By    []string
}

// Find returns a table, or an error that suggests another.
func Find(state *journal.State, name string) (journal.Table, error) {
	t, ok := state.Tables[name]
	if !ok {
		return t, config.Errorf("the lake has no table %q; %s", name, config.Suggest(name, slices.Sorted(maps.Keys(state.Tables))))
	}
	return t, nil
}

var errEnough = errors.New("the limit is reached")

// Run calls emit with each result, which is valid only during the call.
func (q Query) Run(ctx context.Context, lake *sink.Lake, emit func(value.Value) error) error {
	state := lake.Journal.State()
	t, err := Find(state, q.Table)
	if err != nil {
		return err
	}
	if max(q.At, q.After) > state.Cursor {
		return config.Errorf("the lake is only at cursor %d", state.Cursor)
	} else if q.At < 0 {
		q.At = state.Cursor
	}
	extents := t.Each(ctx, lake.Store, journal.Range{After: q.After, UpTo: q.At, NewestFirst: q.Limit > 0})
	columns, err := q.columns(t.Schema)
	if err != nil {
		return err
	}
	if q.Limit > 0 {
		emit = limited(q.Limit, emit)
	}
	if !q.Count {
		err = q.scan(ctx, lake, t.Schema, extents, columns, emit)
	} else if groups := newGroups(q.By); q.Expr == nil && len(q.By) == 0 {
		err = countRows(extents, emit)
	} else if err = q.scan(ctx, lake, t.Schema, extents, columns, groups.add); err == nil {
		err = groups.each(emit)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// countRows needs no file but the journal's.
func countRows(extents iter.Seq2[*journal.Extent, error], emit func(value.Value) error) error {
	var rows int64
	for e, err := range extents {
		if err != nil {
			return err
		}
		rows += e.Rows
	}
	return emit(value.Object([]value.Member{{Key: "count", Value: value.Int(rows)}}))
}

func limited(limit uint64, emit func(value.Value) error) func(value.Value) error {
	return func(v value.Value) error {
		err := emit(v)
		if limit--; limit == 0 && err == nil {
			return errEnough
		}
		return err
	}
}

// columns returns those that the query can tell apart, with the batch's last.
func (q Query) columns(schema *table.Schema) ([]table.Field, error) {
	all := slices.Concat(schema.OwnFields(), table.BatchFields)
	keys, whole := q.By, len(q.By) == 0
	if q.Expr != nil {
		keys, whole = q.Expr.Reads()
	} else if i := slices.IndexFunc(q.By, func(key string) bool { return schema.Index(key) < 0 }); i >= 0 {
		var names []string
		for _, f := range all {
			names = append(names, f.Name)
		}
		return nil, config.Errorf("table %s has no column %q; %s", q.Table, q.By[i], config.Suggest(q.By[i], names))
	}
	needed := slices.DeleteFunc(all, func(f table.Field) bool { return !whole && !slices.Contains(keys, f.Name) })
	if len(needed) == 0 { // rows are counted by a column
		return table.BatchFields[:1], nil
	}
	return needed, nil
}

func (q Query) scan(ctx context.Context, lake *sink.Lake, schema *table.Schema, extents iter.Seq2[*journal.Extent, error], columns []table.Field, emit func(value.Value) error) error {
	scanner, each := value.Scanner{Arena: new(value.Arena)}, emit
	if q.Expr != nil {
		program := q.Machine.Compile(q.Expr)
		scanner.Arena = q.Machine.Arena
		each = func(row value.Value) error {
			err := program.Run(row, emit)
			if _, raised := errors.AsType[*jq.RaisedError](err); raised {
				return fmt.Errorf("jq failed on the row %s: %w; use ? or try to pass over such rows", row.Preview(), err)
			}
			return err
		}
	}
	for e, err := range extents {
		if err != nil {
			return err
		}
		err = lake.Scan(ctx, schema, e, columns, func(rows *table.Rows) error {
			for n := range rows.Len() {
				scanner.Arena.Reset()
				row, err := rows.Object(n, &scanner)
				if scanner.Arena.Used = 0; err == nil {
					err = each(row)
				}
				if err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
