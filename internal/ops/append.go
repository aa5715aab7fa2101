package ops

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize/english"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/sink"
)

// AppendSource is what _failures calls the source of rows that a query gave.
const AppendSource = "_append"

// Append says how to fill a table from another's rows.
type Append struct {
	Target string
	// From picks the rows. Its Expr is left to Query, which may be empty.
	From  query.Query
	Query config.JQ
	// Replace swaps the target's rows, and what policies derived from them, for the new ones. Force is as for Rebuild.
	Replace, Force bool
}

var batchField = regexp.MustCompile(`\b(` + table.IngestedAt + `|` + table.Batch + `)\b`)

// Append sends a query's results to a table and through its policies, in one commit.
func (o *Operator) Append(ctx context.Context, a Append) (err error) {
	if a.Query.Text != "" {
		if a.From.Expr, err = o.Plan.Parse(a.Query, false); err != nil {
			return err
		}
	}
	p, err := o.pipeline(&config.Source{Name: AppendSource, Table: config.Choice{Name: a.Target}, Records: a.Query})
	if err != nil {
		return err
	}
	fill := func(ctx context.Context, draft *sink.Draft, state *journal.State) error {
		reading, err := a.From.Reading(ctx, o.Lake, state)
		if err != nil {
			return err
		}
		// A failure's payload is the whole row. The batch's columns are left out unless they are asked for.
		all := reading.Table.Stored().Fields
		shown := len(all) - len(table.BatchFields)
		if reading.Columns, reading.Keep = all, true; a.From.Expr != nil && a.From.Expr.Mentions(batchField) {
			shown = len(all)
		}
		schema := &table.Schema{Name: a.From.Table, Fields: all[:shown], Raw: reading.Table.Raw}
		draft.Reads = append(draft.Reads, a.From.Table)
		o.begin(a.From.Table, state.Tables[a.From.Table].Rows)
		err = p.Stage(ctx, draft, func(ctx context.Context, to consumer.Receiver) error {
			return o.Lake.Read(ctx, reading, func(part sink.Part) error {
				o.advance(part.Rows.Len())
				return to.Add(consumer.Chunk{Rows: &table.Rows{Schema: schema, Columns: a.From.Within(part.Rows).Columns[:shown]}})
			})
		})
		if err == nil && a.Replace && !a.Force && draft.Counts.Failures > 0 {
			return fmt.Errorf("%s would fail, so %s was left as it is; the first: %s\nGive --force to replace it with the rest",
				english.Plural(int(draft.Counts.Failures), "row", ""), a.Target, FirstFailure(ctx, o.Lake, &draft.Change))
		}
		return err
	}
	if a.Replace {
		return (&replacement{Operator: o, command: "append", root: a.Target, fill: fill, force: a.Force}).run(ctx)
	}
	return o.untilCommitted(ctx, func(state *journal.State) error {
		o.Plan.Adopt(state)
		return o.change(ctx, "append", state, func(draft *sink.Draft) error {
			if err := fill(ctx, draft, state); err != nil || len(draft.Add)+len(draft.Counts.Unstored) > 0 {
				return err
			}
			return errNoChange
		}, nil)
	})
}

// FirstFailure returns the place and cause of one of a change's new failures, or "".
func FirstFailure(ctx context.Context, lake *sink.Lake, c *journal.Change) (text string) {
	i := slices.IndexFunc(c.Add, func(e journal.Extent) bool { return e.Table == table.Failures && e.Span == journal.Span{} })
	if i < 0 {
		return ""
	}
	words := table.Type{Kind: table.String}
	err := lake.Scan(ctx, &table.Schema{Name: table.Failures}, &c.Add[i], []table.Field{{Name: "origin", Type: words}, {Name: "error", Type: words}}, func(rows *table.Rows) error {
		text = rows.Columns[0].Bytes(0) + ": " + rows.Columns[1].Bytes(0)
		return io.EOF
	})
	return cmp.Or(text, fmt.Sprint("unreadable: ", err))
}
