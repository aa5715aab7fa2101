package ops

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
	"streamer/policies/jq"
	"streamer/sink"
)

// Work is writes that commit as one entry. Each sees the earlier ones.
type Work struct {
	*Operator
	Draft *sink.Draft
	base  *journal.State
	// fits complete the draft for a state, and conditions may refuse the one that it is to commit on.
	fits, conditions []func(*journal.State) error
	// retired pick the rows of _failures that go.
	retired []matcher
	// rederived are the policies that a replacement has started afresh.
	rederived []journal.Policy
}

// Atomically commits what do stages, calling it again with new Work whenever another writer has overtaken it.
func (o *Operator) Atomically(ctx context.Context, command string, do func(*Work) error) error {
	var w *Work
	err := o.untilCommitted(ctx, func(state *journal.State) error {
		return o.change(ctx, command, state, func(draft *sink.Draft) error {
			w = &Work{Operator: new(*o), Draft: draft, base: state}
			if err := do(w); err != nil {
				return err
			} else if len(draft.Add)+len(draft.Counts.Unstored)+len(w.fits) == 0 {
				return errNoChange
			}
			return w.retireFailures(ctx)
		}, func(_ *sink.Draft, latest *journal.State) error {
			return fitAll(slices.Concat(w.conditions, w.fits), latest)
		})
	})
	// Rows that came in the last moment before a swap are owed.
	for i := 0; err == nil && i < len(w.rederived); i++ {
		for more := true; more && err == nil && o.Lake.Journal.State().Reader(w.rederived[i]).Owed; {
			more, _, err = o.BackfillStep(ctx, w.rederived[i], math.MaxInt64)
		}
	}
	return err
}

func fitAll(fits []func(*journal.State) error, state *journal.State) (err error) {
	for i := 0; i < len(fits) && err == nil; i++ {
		err = fits[i](state)
	}
	return err
}

// Require has the commit call check with the state that it is about to follow. check may add marks to the draft; its error ends the work.
func (w *Work) Require(check func(*journal.State) error) {
	w.conditions = append(w.conditions, func(state *journal.State) error {
		if err := check(state); err != nil {
			return refusal{err}
		}
		return nil
	})
}

// State returns the lake as it was when the work began, with what has been staged since.
func (w *Work) State() (*journal.State, error) {
	if len(w.Draft.Add)+len(w.Draft.Remove)+len(w.fits) == 0 {
		return w.base, nil
	} else if err := fitAll(w.fits, w.base); err != nil {
		return nil, err
	}
	return w.Draft.Preview(w.base)
}

func (w *Work) retireFailures(ctx context.Context) error {
	if len(w.retired) == 0 {
		return nil
	}
	state, err := w.Lake.Published(ctx)
	if err != nil {
		return err
	}
	s := w.newSieve(table.Failures, func() matcher { return either(w.retired) })
	found, err := s.findLive(ctx, state, journal.Everything)
	if err != nil {
		return err
	}
	return s.takeOut(ctx, w.Draft, found, journal.Rewritten)
}

// Retract takes out the rows that were ingested at one moment, after a cursor, into some tables; and all that
// policies have made of them, whether then or in a backfill, a rebuild or a replay. It comes before any write.
func (w *Work) Retract(ctx context.Context, tables []string, ingestedAt time.Time, after int64) error {
	at := value.String(string(table.AppendDatetime(nil, ingestedAt.UnixMicro())))
	m := matcher{
		keys: []string{table.IngestedAt},
		may: func(stats jq.Statistics) bool {
			b, known := stats(table.IngestedAt)
			return !known || jq.Compare(b.Least, at) <= 0 && jq.Compare(at, b.Most) <= 0
		},
		matches: func(p sink.Part, row int) (bool, error) {
			return p.Rows.Column(table.IngestedAt).Ints[row] == ingestedAt.UnixMicro(), nil
		},
	}
	w.retired = append(w.retired, m)
	for _, name := range closure(tables, w.edges(w.base), downward) {
		if name == table.Failures || w.base.Schema(name) == nil {
			continue
		}
		s := w.newSieve(name, func() matcher { return m })
		found, err := s.findLive(ctx, w.base, journal.Span{First: after + 1, Last: math.MaxInt64})
		if err == nil {
			err = cmp.Or(s.takeOut(ctx, w.Draft, found, journal.Replaced), w.outdate(ctx, s, after))
		}
		if err != nil {
			return err
		}
		w.fits = append(w.fits, func(latest *journal.State) error { return w.Draft.RequireNoCopies(latest, name) })
	}
	return nil
}

// outdate keeps rows that match, and are out of the table for now, from being put back.
func (w *Work) outdate(ctx context.Context, s *sieve, after int64) error {
	t := w.base.Tables[s.table]
	for _, r := range t.Removals {
		if !r.IsLoss() && r.Why != journal.Purged || r.Span.Last <= after {
			continue
		} else if rows, err := s.countRemoved(ctx, t, r); err != nil {
			return err
		} else if rows > 0 {
			w.Draft.Revise = append(w.Draft.Revise, journal.Revision{RemovalID: r.RemovalID, Step: journal.Outdate})
		}
	}
	return nil
}

// Write says where some records go.
type Write struct {
	// Source has their table, and how they are read.
	Source *config.Source
	// Replace swaps the table's rows, and what policies derived from them, for the new ones.
	Replace bool
	// Strict refuses the write if any record is in no table, which Replace also does. Force goes on despite that, and as for Rebuild.
	Strict, Force bool
	// NeedsRecords has a replacement refused if there is none.
	NeedsRecords bool
	// Feed gives the records. plan has Source.
	Feed func(ctx context.Context, plan *policies.Plan, to consumer.Receiver) error
}

// Write sends records to a table and through its policies.
func (w *Work) Write(ctx context.Context, write Write) error {
	w.Plan.Adopt(w.base)
	p, err := w.pipeline(write.Source)
	if err != nil {
		return err
	}
	w.Draft.Source = write.Source.Name
	fill := func() error {
		before, records := len(w.Draft.Add), w.Draft.Counts.Records
		err := p.Stage(ctx, w.Draft, func(ctx context.Context, to consumer.Receiver) error { return write.Feed(ctx, p.Plan, to) })
		if err != nil || write.Force || !write.Strict && !write.Replace {
			return err
		}
		count, first, err := failedRecords(ctx, w.Lake, w.Draft.Add[before:])
		if err == nil && count == 0 && write.NeedsRecords && w.Draft.Counts.Records == records {
			err = fmt.Errorf("there are no records, so %s was left as it is; to empty it, run this with --force", write.Source.Table.Name)
		} else if err == nil && count > 0 {
			err = fmt.Errorf("%s would fail, so %s was left as it is; the first is %s\nTo go on with the rest, run this with --force",
				english.Plural(count, "record", ""), write.Source.Table.Name, first)
		}
		return err
	}
	if write.Replace {
		return (&replacement{Work: w, root: write.Source.Table.Name, fill: fill, source: write.Source.Name, force: write.Force}).stage(ctx)
	}
	return fill()
}

var failureColumns = []table.Field{
	{Name: "origin", Type: table.Type{Kind: table.String}}, {Name: "error", Type: table.Type{Kind: table.String}}, {Name: "transactional", Type: table.Type{Kind: table.Bool}},
}

// scanFailures calls each with the place and cause of the new failures in some extents, and whether their records are in no table.
func scanFailures(ctx context.Context, lake *sink.Lake, extents []journal.Extent, each func(text func() string, isLost bool) error) error {
	extents = slices.DeleteFunc(slices.Clone(extents), func(e journal.Extent) bool { return e.Table != table.Failures || e.Span != journal.Span{} })
	reading := sink.Reading{Table: &table.Schema{Name: table.Failures}, Extents: sink.Listed(extents), Span: journal.Span{Last: math.MaxInt64}, Columns: failureColumns}
	return lake.Read(ctx, reading, func(p sink.Part) (err error) {
		for row, columns := 0, p.Rows.Columns; row < p.Rows.Len() && err == nil; row++ {
			err = each(func() string { return columns[0].Bytes(row) + ": " + columns[1].Bytes(row) }, columns[2].Present[row] == 0 || columns[2].Ints[row] == 1)
		}
		return err
	})
}

func failedRecords(ctx context.Context, lake *sink.Lake, extents []journal.Extent) (count int, first string, err error) {
	err = scanFailures(ctx, lake, extents, func(text func() string, isLost bool) error {
		if isLost {
			if count++; count == 1 {
				first = text()
			}
		}
		return nil
	})
	return count, first, err
}

// FirstFailure returns the place and cause of one of a change's new failures, or "".
func FirstFailure(ctx context.Context, lake *sink.Lake, c *journal.Change) (first string) {
	if c.Counts.Failures == 0 {
		return ""
	}
	err := scanFailures(ctx, lake, c.Add, func(text func() string, _ bool) error {
		first = text()
		return io.EOF
	})
	return cmp.Or(first, fmt.Sprint("unreadable: ", err))
}
