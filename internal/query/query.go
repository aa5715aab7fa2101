// Package query reads a table's rows at one cursor.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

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
	// State, if set, is read in place of the lake's latest.
	State *journal.State
	// Since and Until, if set, bound the column Time, or else _ingested_at. Until is the first time left out.
	Since, Until time.Time
	Time         string
	// Where, if set, is a condition on each row. Expr, if set, then runs on it, and Summary groups the results. All run in Machine.
	Where, Expr *jq.Expr
	Summary     *Summary
	Machine     *jq.Machine
	// OwnColumns leaves the batch's columns out of whole rows, unless they are named.
	OwnColumns bool
	// Limit, if above zero, bounds the results, and has the newest extents read first.
	Limit uint64
	// Count gives the number of results instead, for each value of the keys in By.
	Count bool
	By    []string
}

// Find returns a table, or an error that suggests another.
func Find(state *journal.State, name string) (journal.Table, error) {
	if t := state.Tables[name]; t.Dropped {
		return t, config.Errorf("table %s was dropped; `streamer restore %[1]s` shows what can be brought back", name)
	} else if t.Schema == nil {
		return t, config.Errorf("the lake has no table %q; %s", name, config.Suggest(name, state.TableNames()))
	}
	return state.Tables[name], nil
}

var errEnough = errors.New("the limit is reached")

// Run calls emit with each result, which is valid only during the call.
func (q Query) Run(ctx context.Context, lake *sink.Lake, emit func(value.Value) error) error {
	reading, err := q.Reading(ctx, lake)
	if err != nil {
		return err
	}
	if q.Limit > 0 {
		emit = limited(q.Limit, emit)
	}
	switch scan := func(each func(value.Value) error) error { return q.scan(ctx, lake, reading, each) }; {
	case q.Summary != nil:
		err = q.Summary.run(q.Machine, scan, emit)
	case !q.Count:
		err = scan(emit)
	case q.Expr == nil && q.Where == nil && len(q.By) == 0:
		err = q.countRows(ctx, lake, reading, emit)
	case q.Expr == nil && q.Where == nil:
		var times int64
		err = q.countBy(func(each func(value.Value) error) error { return q.tally(ctx, lake, reading, &times, each) }, &times, emit)
	default:
		err = q.countBy(scan, nil, emit)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// Follow is Run, and then Run again on what each later commit adds, until ctx ends. It calls caughtUp
// with the cursor that the results so far reach. A round that has begun is finished, so that cursor is always exact.
func (q Query) Follow(ctx context.Context, lake *sink.Lake, emit func(value.Value) error, caughtUp func(cursor int64) error) error {
	const every = 200 * time.Millisecond
	for first := true; ; first = false {
		state, err := lake.Journal.Refresh(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if q.At = state.Cursor; first || q.At > q.After {
			if err := q.Run(context.WithoutCancel(ctx), lake, emit); err != nil {
				return err
			} else if err := caughtUp(q.At); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(every):
			q.After = q.At
		}
	}
}

// Reading returns the extents and columns that the query needs. Its rows must still pass Within.
func (q Query) Reading(ctx context.Context, lake *sink.Lake) (r sink.Reading, err error) {
	state := cmp.Or(q.State, lake.Journal.State())
	t, err := Find(state, q.Table)
	if err != nil {
		return r, err
	}
	if max(q.At, q.After) > state.Cursor {
		return r, config.Errorf("the lake is only at cursor %d", state.Cursor)
	} else if q.At < 0 {
		q.At = state.Cursor
	}
	rows := journal.Range{After: q.After, UpTo: q.At, NewestFirst: q.Limit > 0}
	r = sink.Reading{Table: t.Schema, Span: rows.Span(), MayMatter: func(e *journal.Extent) bool {
		stats := Statistics(t.Schema, e)
		some, _ := q.overlaps(stats)
		return some && (q.Expr == nil || q.Expr.MayOutput(stats)) && (q.Where == nil || q.Where.MayHold(stats))
	}}
	r.Extents = Filter(t.Each(ctx, lake.Store, rows), r.MayMatter)
	r.Columns, err = q.columns(t.Schema)
	return r, err
}

// IsTimed reports whether the query has Since or Until.
func (q Query) IsTimed() bool { return !q.Since.IsZero() || !q.Until.IsZero() }

func (q Query) includes(t time.Time) bool {
	return !t.Before(q.Since) && (q.Until.IsZero() || t.Before(q.Until))
}

func (q Query) timeColumn() string { return cmp.Or(q.Time, table.IngestedAt) }

// overlaps reports whether some, and whether all, of an extent's rows may be within the query's times.
func (q Query) overlaps(stats jq.Statistics) (some, all bool) {
	if !q.IsTimed() {
		return true, true
	}
	b, known := stats(q.timeColumn())
	if !known || b.Least.IsNull() {
		return !known, false
	}
	first, _ := table.ParseTime(b.Least.Str())
	last, _ := table.ParseTime(b.Most.Str())
	return !last.Before(q.Since) && (q.Until.IsZero() || first.Before(q.Until)), q.includes(first) && q.includes(last) && !b.HasNull
}

// TimeAt returns a value of a datetime or date column.
func TimeAt(c *table.Column, row int) time.Time {
	if c.Type.Kind == table.Date {
		return time.Unix(c.Ints[row]*24*60*60, 0).UTC()
	}
	return time.UnixMicro(c.Ints[row]).UTC()
}

// storedTimes returns the first stored value of a type that is within the query's times, and the first that is past them.
func (q Query) storedTimes(t table.Type) (first, end int64) {
	unit := time.Microsecond
	if t.Kind == table.Date {
		unit = 24 * time.Hour
	}
	roundUp := func(at time.Time) int64 { return at.Add(unit-1).Truncate(unit).UnixMicro() / unit.Microseconds() }
	if q.Until.IsZero() {
		return roundUp(q.Since), math.MaxInt64
	}
	return roundUp(q.Since), roundUp(q.Until)
}

// Within returns those of the rows that are within the query's times.
func (q Query) Within(rows *table.Rows) *table.Rows {
	if !q.IsTimed() {
		return rows
	}
	var picked []int32
	times := rows.Column(q.timeColumn())
	first, end := q.storedTimes(times.Type)
	for row, at := range times.Ints {
		if first <= at && at < end && times.Present[row] == 1 {
			picked = append(picked, int32(row))
		}
	}
	if len(picked) == rows.Len() {
		return rows
	}
	some := table.NewRows(rows.Schema)
	some.AppendPicked(rows, picked)
	return some
}

// countRows opens only the files that the query's bounds cut through.
func (q Query) countRows(ctx context.Context, lake *sink.Lake, r sink.Reading, emit func(value.Value) error) error {
	var listed, read int64
	r.Columns, r.Extents = Needed(r.Table.Fields, []string{q.timeColumn()}, false), Filter(r.Extents, func(e *journal.Extent) bool {
		_, all := q.overlaps(Statistics(r.Table, e))
		if all = all && r.Span.Holds(e.Batches()); all {
			listed += e.Rows
		}
		return !all
	})
	if err := lake.Read(ctx, r, func(p sink.Part) error {
		read += int64(q.Within(p.Rows).Len())
		return nil
	}); err != nil {
		return err
	}
	return emit(value.Object([]value.Member{{Key: "count", Value: value.Int(listed + read)}}))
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
	all := schema.Stored().Fields
	keys, whole := q.By, len(q.By) == 0
	if q.Expr != nil {
		keys, whole = q.Expr.Reads()
	} else if q.Summary != nil {
		keys, whole = q.Summary.reads()
	} else if i := slices.IndexFunc(q.By, func(key string) bool { return schema.Index(key) < 0 }); i >= 0 {
		var names []string
		for _, f := range all {
			names = append(names, f.Name)
		}
		return nil, config.Errorf("table %s has no column %q; %s", q.Table, q.By[i], config.Suggest(q.By[i], names))
	}
	if q.Where != nil {
		more, all := q.Where.Reads()
		keys, whole = slices.Concat(keys, more), whole || all
	}
	if q.IsTimed() {
		if at := schema.Index(q.timeColumn()); at < 0 || schema.Fields[at].Type.Kind != table.Datetime && schema.Fields[at].Type.Kind != table.Date {
			return nil, config.Errorf("table %s has no datetime or date column %s", q.Table, q.Time)
		}
		keys = append(slices.Clip(keys), q.timeColumn())
	}
	if q.OwnColumns {
		all = slices.DeleteFunc(all, func(f table.Field) bool {
			return slices.Contains(table.BatchFields, f) && !slices.Contains(keys, f.Name)
		})
	}
	return Needed(all, keys, whole), nil
}

// Explain adds the row and the way out to an error that jq raised on it.
func Explain(err error, row value.Value) error {
	if _, raised := errors.AsType[*jq.RaisedError](err); raised {
		return fmt.Errorf("jq failed on the row %s: %w; use ? or try to pass over such rows", row.Preview(), err)
	}
	return err
}

func (q Query) scan(ctx context.Context, lake *sink.Lake, r sink.Reading, emit func(value.Value) error) error {
	scanner, each := value.Scanner{Arena: new(value.Arena)}, emit
	if q.Machine != nil {
		scanner.Arena = q.Machine.Arena
	}
	if q.Expr != nil {
		program := q.Machine.Compile(q.Expr)
		each = func(row value.Value) error {
			if err := program.Run(row, emit); err != nil {
				return Explain(err, row)
			}
			return nil
		}
	}
	if q.Where != nil {
		condition, next := q.Machine.Compile(q.Where), each
		each = func(row value.Value) error {
			if holds, err := condition.Value(row); err != nil || !holds.Truthy() {
				return Explain(err, row)
			}
			return next(row)
		}
	}
	view := table.NewView(r.Columns, nil, true)
	return lake.Read(ctx, r, func(p sink.Part) error {
		rows := q.Within(p.Rows)
		for n := range rows.Len() {
			scanner.Arena.Reset()
			row, err := view.Object(rows, n, &scanner)
			if scanner.Arena.Used = 0; err == nil {
				err = each(row)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
