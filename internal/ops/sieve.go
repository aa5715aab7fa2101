package ops

import (
	"bytes"
	"context"
	"iter"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
	"streamer/sink"
)

// matcher picks rows. It belongs to one goroutine.
type matcher struct {
	// keys has the columns that it reads, unless it reads the whole row.
	keys    []string
	whole   bool
	matches func(p sink.Part, row int) (bool, error)
	// may, if set, reports whether an extent can have a match.
	may func(jq.Statistics) bool
}

// sieve finds a table's rows that match, and rewrites extents without them. It reads each extent once, however often it is asked.
type sieve struct {
	*Operator
	table    string
	matchers []matcher
	// verdicts is by extent id, and nil for one that has no match.
	verdicts map[string]*match
}

// match is an extent with rows that match.
type match struct {
	journal.Extent
	schema *table.Schema
	// marked has a bit for each row, and count is how many are set.
	marked []uint64
	count  int64
	// kept and taken are staged copies of its other rows, and of those.
	kept, taken []journal.Extent
	isSplit     bool
}

func (m *match) has(row int) bool { return m.marked[row/64]&(1<<(row%64)) != 0 }

func (o *Operator) newSieve(name string, newMatcher func() matcher) *sieve {
	s := &sieve{Operator: o, table: name, verdicts: map[string]*match{}}
	for range o.Workers {
		s.matchers = append(s.matchers, newMatcher())
	}
	return s
}

// findLive returns the table's extents that have matches, among those with rows at some cursors.
func (s *sieve) findLive(ctx context.Context, state *journal.State, span journal.Span) ([]*match, error) {
	t := state.Tables[s.table]
	return s.find(ctx, t.Schema, t.Each(ctx, s.Lake.Store, journal.Range{After: span.First - 1, UpTo: span.Last}))
}

func (s *sieve) find(ctx context.Context, schema *table.Schema, extents iter.Seq2[*journal.Extent, error]) (found []*match, _ error) {
	const atOnce = 1024
	var pending []*journal.Extent
	flush := func() error {
		verdicts := make([]*match, len(pending))
		err := s.inParallel(ctx, len(pending), func(ctx context.Context, worker, i int) (err error) {
			if known, isKnown := s.verdicts[pending[i].ID]; isKnown {
				verdicts[i] = known
			} else {
				verdicts[i], err = s.examine(ctx, s.matchers[worker], schema, pending[i])
			}
			return err
		})
		for i := 0; i < len(pending) && err == nil; i++ {
			if s.verdicts[pending[i].ID] = verdicts[i]; verdicts[i] != nil {
				found = append(found, verdicts[i])
			}
		}
		pending = nil
		return err
	}
	for e, err := range extents {
		if pending = append(pending, e); err == nil && len(pending) == atOnce {
			err = flush()
		}
		if err != nil {
			return nil, err
		}
	}
	err := flush()
	return found, err
}

func (s *sieve) examine(ctx context.Context, by matcher, schema *table.Schema, e *journal.Extent) (*match, error) {
	m, at := &match{Extent: *e, schema: schema, marked: make([]uint64, (e.Rows+63)/64)}, 0
	var err error
	defer s.advance(int(e.Rows))
	if by.may == nil || by.may(query.Statistics(schema, e)) {
		err = s.Lake.Read(ctx, m.reading(query.Needed(schema.Stored().Fields, by.keys, by.whole)), func(p sink.Part) error {
			for row := range p.Rows.Len() {
				if matches, err := by.matches(p, row); err != nil {
					return err
				} else if matches {
					m.marked[at/64] |= 1 << (at % 64)
					m.count++
				}
				at++
			}
			return nil
		})
	}
	if m.count == 0 {
		return nil, err
	}
	return m, err
}

func (m *match) reading(columns []table.Field) sink.Reading {
	return sink.Reading{Table: m.schema, Extents: sink.Listed([]journal.Extent{m.Extent}), Span: journal.Everything, Columns: columns}
}

// each calls use with each part of the extent, and which of its rows match and which do not.
func (m *match) each(ctx context.Context, lake *sink.Lake, columns []table.Field, use func(p sink.Part, matching, others []int32) error) error {
	var matching, others []int32
	at := 0
	return lake.Read(ctx, m.reading(columns), func(p sink.Part) error {
		matching, others = matching[:0], others[:0]
		for row := range int32(p.Rows.Len()) {
			if m.has(at) {
				matching = append(matching, row)
			} else {
				others = append(others, row)
			}
			at++
		}
		return use(p, matching, others)
	})
}

// split stages the copies of the extents that have none yet. The matching rows get theirs only if asked.
func (s *sieve) split(ctx context.Context, draft *sink.Draft, found []*match, copyMatching bool) error {
	return s.inParallel(ctx, len(found), func(ctx context.Context, _, i int) (err error) {
		m := found[i]
		if m.isSplit || m.count == m.Rows && !copyMatching {
			return nil
		}
		kept, taken, some := draft.Copy(ctx, s.Budget), draft.Copy(ctx, s.Budget), table.NewRows(m.schema)
		pass := func(to *sink.Copy, p sink.Part, rows []int32) error {
			to.Note(p)
			if len(rows) == p.Rows.Len() {
				return to.Append(p.Rows)
			}
			some.Truncate(0)
			some.AppendPicked(p.Rows, rows)
			return to.Append(some)
		}
		err = m.each(ctx, s.Lake, nil, func(p sink.Part, matching, others []int32) error {
			if err := pass(kept, p, others); err != nil || !copyMatching {
				return err
			}
			return pass(taken, p, matching)
		})
		if m.kept, err = finishLike(ctx, kept, &m.Extent, err); err != nil {
			taken.Discard(context.WithoutCancel(ctx))
			return err
		}
		m.taken, err = finishLike(ctx, taken, &m.Extent, nil)
		m.isSplit = err == nil
		return err
	})
}

// finish ends a copy, discarding it if it or what fed it failed.
func finish(ctx context.Context, c *sink.Copy, failed error) (extents []journal.Extent, err error) {
	if err = failed; err == nil {
		extents, err = c.Finish()
	}
	if err != nil {
		c.Discard(context.WithoutCancel(ctx))
		return nil, err
	}
	return extents, nil
}

// finishLike is finish for a copy of some or all rows of one extent.
func finishLike(ctx context.Context, c *sink.Copy, original *journal.Extent, failed error) ([]journal.Extent, error) {
	extents, err := finish(ctx, c, failed)
	for i := range extents {
		extents[i].Full, extents[i].Order, extents[i].Offsets = original.Full, original.Order, original.Offsets
	}
	return extents, err
}

// takeOut has a draft replace extents by copies that lack their matching rows.
func (s *sieve) takeOut(ctx context.Context, draft *sink.Draft, found []*match, why journal.Reason) error {
	err, removal := s.split(ctx, draft, found, false), s.removal(s.table, why)
	for _, m := range found {
		removal.Take(&m.Extent)
		draft.Add, m.kept, m.isSplit = append(draft.Add, m.kept...), nil, false
	}
	remove(draft, removal)
	return err
}

// predicate returns a matcher for the rows on which jq gives true, or selects the row.
func (o *Operator) predicate(expr *jq.Expr) matcher {
	machine := o.Plan.NewMachine()
	program, scanner := machine.Compile(expr), &value.Scanner{Arena: machine.Arena}
	var input value.Value
	var holds bool
	var view *table.View
	var viewed *table.Schema
	judge := func(output value.Value) error {
		if output.Truthy() && output.Kind() != value.KindBool && output != input && !sameJSON(output, input) {
			return config.Errorf("the jq must give true or false, as in '.id == 7', or be a select(...), and it gave %s", output.Kind())
		}
		holds = holds || output.Truthy()
		return nil
	}
	m := matcher{may: expr.MayHold, matches: func(p sink.Part, row int) (_ bool, err error) {
		machine.Arena.Reset()
		if p.Rows.Schema != viewed {
			view, viewed = table.NewView(p.Rows.Schema.Fields, nil, true), p.Rows.Schema
		}
		if input, err = view.Object(p.Rows, row, scanner); err != nil {
			return false, err
		}
		machine.Arena.Used, holds = 0, false
		if err := program.Run(input, judge); err != nil {
			return false, query.Explain(err, input)
		}
		return holds, nil
	}}
	m.keys, m.whole = expr.Filters()
	return m
}

func sameJSON(a, b value.Value) bool {
	encoder := value.Encoder{Sorted: true, Inexact: value.AsText}
	first, _ := encoder.Append(nil, a)
	second, _ := encoder.Append(nil, b)
	return bytes.Equal(first, second)
}
