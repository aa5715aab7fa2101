package ops

import (
	"context"
	"regexp"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/policies/jq"
	"streamer/sink"
)

// Append says how to fill a table from another's rows.
type Append struct {
	// Source is what _failures calls their source.
	Source, Target string
	// From picks the rows, and may summarize them. It has no Expr; Query, which may be empty, makes the records.
	From  query.Query
	Query config.JQ
	// These are as in Write.
	Replace, Strict, Force bool
}

var batchField = regexp.MustCompile(`\b(` + table.IngestedAt + `|` + table.Batch + `)\b`)

// Append sends a query's results to a table and through its policies.
func (w *Work) Append(ctx context.Context, a Append) (err error) {
	var expr *jq.Expr
	if a.Query.Text != "" {
		if expr, err = w.Plan.Parse(a.Query, false); err != nil {
			return err
		}
	}
	if a.From.State, err = w.State(); err != nil {
		return err
	}
	// The batch's columns are left out of the rows unless they are asked for.
	a.From.OwnColumns = expr == nil || !expr.Mentions(batchField)
	feed := w.feedResults
	if a.From.Summary == nil && a.From.Where == nil {
		feed, a.From.Expr = w.feedRows, expr
	}
	w.Draft.Reads = append(w.Draft.Reads, a.From.Table)
	w.begin(a.From.Table, a.From.State.Tables[a.From.Table].Rows)
	return w.Write(ctx, Write{
		Source:  &config.Source{Name: a.Source, Table: config.Choice{Name: a.Target}, Records: a.Query},
		Replace: a.Replace, Strict: a.Strict, Force: a.Force,
		Feed: func(ctx context.Context, _ *policies.Plan, to consumer.Receiver) error { return feed(ctx, a.From, to) },
	})
}

// feedRows leaves all the work on each row to the pipeline's workers. The query's Expr only skips extents and columns.
func (w *Work) feedRows(ctx context.Context, from query.Query, to consumer.Receiver) error {
	reading, err := from.Reading(ctx, w.Lake)
	if err != nil {
		return err
	}
	// The other columns of a raw table and of _failures give $meta, and Within would number the rows anew.
	if from.Expr != nil && !reading.Table.Raw && from.Table != table.Failures && !from.IsTimed() {
		if _, whole := from.Expr.Reads(); !whole {
			reading.Narrow = reading.Columns
		}
	}
	reading.Columns, reading.Keep = reading.Table.Stored().Fields, true // a failure's payload is the whole row
	schema := &table.Schema{Name: from.Table, Fields: reading.Columns, Raw: reading.Table.Raw}
	if from.OwnColumns {
		schema.Fields = reading.Table.OwnFields()
	}
	records := func(whole *table.Rows) *table.Rows {
		return &table.Rows{Schema: schema, Columns: whole.Columns[:len(schema.Fields)]}
	}
	return w.Lake.Read(ctx, reading, func(part sink.Part) error {
		if w.advance(part.Rows.Len()); part.Whole == nil {
			return to.Add(consumer.Chunk{Rows: records(from.Within(part.Rows))})
		}
		return to.Add(consumer.Chunk{Rows: part.Rows, Whole: func(row int) (whole *table.Rows, at int, err error) {
			if whole, at, err = part.Whole(row); err == nil {
				whole = records(whole)
			}
			return whole, at, err
		}})
	})
}

func (w *Work) feedResults(ctx context.Context, from query.Query, to consumer.Receiver) error {
	results := consumer.NewValues(to, "table "+from.Table)
	if err := from.Run(ctx, w.Lake, results.Add); err != nil {
		return err
	}
	return results.Flush()
}
