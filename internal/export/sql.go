package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

// SQL is the settings for a database. Each may be zero.
type SQL struct {
	// Table is NAME or SCHEMA.NAME. The default is the name of the query's table.
	Table string
	// Create makes the table, or the columns that it lacks.
	Create bool
}

// sqlRun is an export into one table of a database.
type sqlRun struct {
	*Export
	lake   *sink.Lake
	db     *database.DB
	target database.Table
}

// ToSQL runs an export that has passed Check, in one transaction.
func (e *Export) ToSQL(ctx context.Context, lake *sink.Lake, db *database.DB) (Result, error) {
	r := &sqlRun{Export: e, lake: lake, db: db, target: database.Table{Name: e.Query.Table}}
	if e.SQL.Table != "" {
		r.target = database.ParseTable(e.SQL.Table)
	}
	result, err := untilCommitted(func() (Result, error) { return r.attempt(ctx) })
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", db.Name, err)
	}
	result.Database, result.Table = db.Name, r.target.String()
	return result, nil
}

func (r *sqlRun) attempt(ctx context.Context) (result Result, err error) {
	if r.Once != "" {
		return r.attemptOnce(ctx)
	}
	after, mark := r.Query.After, (*bookmark)(nil)
	if r.Continuous != "" {
		if mark, err = r.readBookmark(ctx); err != nil {
			return result, err
		} else if mark.exists {
			after = mark.cursor
		}
	}
	// The journal is read after the bookmark, so that it is not behind the run that wrote that.
	state, err := r.lake.Journal.Refresh(ctx)
	if err != nil {
		return result, err
	}
	s, err := r.selection(r.lake, state, after)
	if err != nil {
		return result, err
	} else if mark != nil && mark.exists && s.isEmpty() {
		return Result{After: after, Cursor: after}, r.note(ctx, after)
	}
	load, err := r.prepare(ctx, s)
	if err != nil {
		return result, err
	}
	result = Result{After: after, Cursor: max(s.At, after)}
	if mark != nil { // the journal knows of the export before any row leaves
		if err := r.note(ctx, after); err != nil {
			return result, err
		} else if err := mark.create(ctx, after); err != nil {
			return result, err
		}
	}
	if result.Rows, err = r.commit(ctx, load, mark, result.Cursor); err == nil && mark != nil {
		err = r.note(ctx, result.Cursor)
	}
	return result, err
}

// attemptOnce keeps a bookmark of its own, which goes from 0 to 1 with the rows.
func (r *sqlRun) attemptOnce(ctx context.Context) (result Result, _ error) {
	mark, err := r.readBookmark(ctx)
	if err != nil || mark.cursor > 0 {
		return result, err
	}
	s, err := r.selection(r.lake, r.lake.Journal.State(), r.Query.After)
	if err != nil {
		return result, err
	}
	load, err := r.prepare(ctx, s)
	if err == nil {
		err = mark.create(ctx, 0)
	}
	if result.Cursor = s.At; err == nil {
		result.Rows, err = r.commit(ctx, load, mark, 1)
	}
	return result, err
}

// deletion returns the statement that makes room for a Replace.
func (r *sqlRun) deletion(ctx context.Context) (statement string, arguments []any, _ error) {
	if statement = "DELETE FROM " + r.db.QuoteTable(r.target); r.Query.Time == "" {
		return statement, nil, nil
	}
	columns, err := r.db.Columns(ctx, r.target)
	column, exists := columns.Find(r.Query.Time)
	if err != nil || len(columns) == 0 {
		return "", nil, err
	} else if !exists {
		return "", nil, config.Errorf("table %s has no column %s, by which a window's rows are replaced; keep it in the results", r.target, r.Query.Time)
	}
	for _, bound := range []time.Time{r.Query.Since, r.Query.Until} {
		text := string(table.AppendDatetime(nil, bound.UnixMicro()))
		if schema := cmp.Or(r.Query.State, r.lake.Journal.State()).Schema(r.Query.Table); schema.Fields[schema.Index(r.Query.Time)].Type.Kind == table.Date {
			arguments = append(arguments, bound.Add(24*time.Hour-time.Microsecond).Format(time.DateOnly)) // the first day that starts then or later
		} else {
			arguments = append(arguments, r.db.Argument(text, true))
		}
	}
	name := r.db.Quote(column.Name)
	return fmt.Sprintf("%s WHERE %s >= %s AND %[2]s < %[4]s", statement, name, r.db.Parameter(1), r.db.Parameter(2)), arguments, nil
}

// note lets the journal follow the bookmark, for purge to tell where rows have gone.
func (r *sqlRun) note(ctx context.Context, cursor int64) error {
	return moveMark(ctx, r.lake, r.markKey(), func(at string) (string, error) {
		if parsePosition(at).kind == kindFiles {
			return "", r.errElsewhere()
		}
		return position{cursor: max(cursor, parsePosition(at).cursor), kind: kindSQL}.String(), nil
	})
}

func (r *sqlRun) commit(ctx context.Context, l *load, mark *bookmark, cursor int64) (rows int64, err error) {
	var deletion string
	var bounds []any
	if r.Replace && l.tableExists {
		if deletion, bounds, err = r.deletion(ctx); err != nil {
			return 0, err
		}
	}
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	if mark != nil {
		err = mark.move(ctx, tx, cursor)
	} else if deletion != "" {
		_, err = tx.ExecContext(ctx, deletion, bounds...)
	}
	if err == nil && len(l.bindings) > 0 {
		rows, err = l.insert(ctx, r.db.NewInserter(tx, r.target, l.bindings))
	}
	if err != nil {
		return 0, fmt.Errorf("no row was added to table %s: %w", r.target, err)
	}
	if err := tx.Commit(); err != nil {
		return 0, fmt.Errorf("committing, which may or may not have taken effect: %w", err)
	}
	return rows, nil
}

// load is the way of a selection's results into a table.
type load struct {
	*selection
	*spreader
	tableExists bool
	bindings    []*database.Binding
	// sources has the field that each binding takes.
	sources []int
}

func (r *sqlRun) prepare(ctx context.Context, s *selection) (*load, error) {
	fields, err := s.fields(ctx)
	if err != nil {
		return nil, err
	}
	columns, err := r.columns(ctx, fields)
	if err != nil {
		return nil, err
	}
	l := &load{selection: s, spreader: newSpreader(fields), tableExists: len(columns) > 0}
	for i, f := range fields {
		column, exists := columns.Find(f.Name)
		if !exists && isOptional(f, fields) {
			continue
		} else if !exists {
			return nil, config.Errorf("table %s has no column %q; add it, give --create to have it added, or leave it out with jq", r.target, f.Name)
		}
		binding, err := r.db.Bind(column, f.Type)
		if err != nil {
			return nil, err
		}
		l.bindings, l.sources = append(l.bindings, binding), append(l.sources, i)
	}
	return l, r.db.RequireTransactions(ctx, r.target)
}

// isOptional says that a table need not have the lake's own columns, unless there are no others.
func isOptional(f table.Field, all []table.Field) bool {
	isOwn := func(f table.Field) bool { return !slices.Contains(table.BatchFields, f) }
	return !isOwn(f) && slices.ContainsFunc(all, isOwn)
}

func (r *sqlRun) columns(ctx context.Context, fields []table.Field) (database.Columns, error) {
	columns, err := r.db.Columns(ctx, r.target)
	switch {
	case err != nil:
		return nil, err
	case !r.SQL.Create && len(columns) == 0:
		return nil, config.Errorf("there is no table %s; give --create to make it, or name another with --into", r.target)
	case !r.SQL.Create:
		return columns, nil
	case len(columns) > 0:
		fields = slices.DeleteFunc(slices.Clone(fields), func(f table.Field) bool { return isOptional(f, fields) })
	}
	return r.db.Define(ctx, r.target, fields, "")
}

func (l *load) insert(ctx context.Context, into *database.Inserter) (rows int64, err error) {
	err = l.each(ctx, func(result value.Value) error {
		cells, err := l.spread(result)
		for i := 0; i < len(l.bindings) && err == nil; i++ {
			b, v := l.bindings[i], cells[l.sources[i]]
			parameter, misfit := b.Parameter(v)
			if misfit != nil {
				return fmt.Errorf("column %s is %s, and the value %s %w", b.Name, b.Type, v.Preview(), misfit)
			}
			err = into.Add(ctx, parameter)
		}
		rows++
		return err
	})
	if err != nil {
		return 0, err
	}
	return rows, into.Flush(ctx)
}
