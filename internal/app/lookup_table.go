package app

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
	"streamer/policies/lookup"
)

// fromTable adds the rows that came since the last snapshot. It starts afresh if rows have left, or columns have come.
func (j lookupLoad) fromTable(ctx context.Context) (loaded, error) {
	state, err := j.lake.Journal.Refresh(ctx)
	if err != nil {
		return j.last, err
	}
	t, err := query.Find(state, j.settings.Table)
	if err != nil && j.config.Table(j.settings.Table) != nil {
		return loaded{snapshot: lookup.Empty(j.settings)}, nil
	} else if err != nil {
		return loaded{}, err
	}
	q := query.Query{Table: j.settings.Table, At: state.Cursor}
	builder := lookup.NewBuilder(j.settings, j.room)
	if last := j.last; last.cursor > 0 && max(t.Revised, t.SchemaCursor) <= last.cursor {
		if t.Cursor <= last.cursor {
			return last, nil
		}
		q.After, builder = last.cursor, last.snapshot.Extend(j.room)
	}
	if err := errors.Join(j.checkColumns(t.Schema), j.project(&q, t.Schema)); err != nil {
		return loaded{}, err
	}
	if err := j.addRows(ctx, q, t.Schema, builder); err != nil {
		return loaded{}, err
	}
	snapshot, err := builder.Finish()
	return loaded{snapshot: snapshot, cursor: state.Cursor}, err
}

// checkColumns is for a table that only the lake has. One in the config may be about to gain a column.
func (j lookupLoad) checkColumns(schema *table.Schema) error {
	if schema.Raw || j.config.Table(schema.Name) != nil {
		return nil
	}
	var names []string
	for _, field := range schema.Fields {
		names = append(names, field.Name)
	}
	for _, name := range j.settings.Columns() {
		if !slices.Contains(names, name) {
			return config.Errorf("table %s has no column %q; %s", schema.Name, name, config.Suggest(name, names))
		}
	}
	return nil
}

// project has the query read only the columns that are kept.
func (j lookupLoad) project(q *query.Query, schema *table.Schema) error {
	columns := j.settings.Columns()
	if schema.Raw {
		columns = []string{table.RecordColumn}
	} else if len(j.settings.Fields) == 0 {
		return nil
	}
	var keys []string
	for _, name := range append(columns, table.IngestedAt) {
		if quoted, _ := json.Marshal(name); !slices.Contains(keys, string(quoted)) {
			keys = append(keys, string(quoted))
		}
	}
	plan, err := policies.Compile(&config.Config{Limits: j.config.Limits})
	if err != nil {
		return err
	}
	q.Machine = plan.NewMachine()
	q.Expr, err = plan.Parse(config.JQ{Text: "{" + strings.Join(keys, ",") + "}"}, false)
	return err
}

// addRows leaves out rows that can match nothing, since one stored row must not stop the lookup for good.
func (j lookupLoad) addRows(ctx context.Context, q query.Query, schema *table.Schema, builder *lookup.Builder) error {
	named, unusable := j.settings.Columns(), 0
	var members []value.Member
	var cause error
	err := q.Run(ctx, j.lake, func(row value.Value) error {
		ingestedAt, _ := table.ParseTime(row.Get(table.IngestedAt).Str())
		record := row.Get(table.RecordColumn)
		if !schema.Raw {
			members = slices.DeleteFunc(append(members[:0], row.Members()...), func(m value.Member) bool {
				return (m.Key == table.IngestedAt || m.Key == table.Batch) && !slices.Contains(named, m.Key)
			})
			record = value.Object(members)
		}
		if err := builder.Add(record, ingestedAt.UnixMicro()); errors.Is(err, lookup.ErrTooLarge) {
			return err
		} else if err != nil {
			unusable, cause = unusable+1, err
		}
		return nil
	})
	if unusable > 0 {
		j.app.Log.Warn("left rows out of a lookup", zap.String("lookup", j.settings.Name), zap.Int("rows", unusable), zap.Error(cause))
	}
	return err
}
