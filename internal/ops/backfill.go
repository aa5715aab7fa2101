package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/sink"
)

// backfillSource is what _failures calls the source of rows that a policy was run on afterwards.
const backfillSource = "_backfill"

// Gap is rows of a policy's source that it cannot be run on.
type Gap struct {
	Policy journal.Policy
	journal.Loss
}

func (g Gap) String() string {
	verb := "were " + string(g.Why)
	if g.Why == journal.Expired {
		verb = "have expired"
	}
	return fmt.Sprintf("rows that %s got at cursors %s, ingested up to %s, %s", g.Policy.Source, g.Span, g.Newest.UTC().Format(time.RFC3339), verb)
}

func gapsIn(state *journal.State, policy journal.Policy, span journal.Span) (gaps []Gap) {
	for _, loss := range state.Losses(policy.Source) {
		if loss.Overlaps(span) {
			loss.Span = journal.Span{First: max(loss.First, span.First), Last: min(loss.Last, span.Last)}
			gaps = append(gaps, Gap{policy, loss})
		}
	}
	return gaps
}

// Backfill runs a table's policies on the stored rows that they have not seen, up to those committed by now.
func (o *Operator) Backfill(ctx context.Context, name string) (gaps []Gap, err error) {
	inputs := o.Plan.PoliciesInto(name)
	if len(inputs) == 0 {
		return nil, config.Errorf("table %s has no enabled policy, so there is nothing to backfill it with", name)
	}
	for _, policy := range inputs {
		state := o.Lake.Journal.State()
		rows, err := o.Behind(ctx, state, policy)
		if err != nil {
			return gaps, err
		}
		o.begin(policy.String(), rows)
		for more := true; more; {
			var found []Gap
			if more, found, err = o.BackfillStep(ctx, policy, state.Cursor); err != nil {
				return gaps, err
			}
			gaps = append(gaps, found...)
		}
	}
	return gaps, nil
}

// Behind returns about how many stored rows a policy has not seen.
func (o *Operator) Behind(ctx context.Context, state *journal.State, policy journal.Policy) (rows int64, _ error) {
	unseen, t := state.Reader(policy).Unseen, state.Tables[policy.Source]
	if len(unseen) == 0 {
		return 0, nil
	}
	for e, err := range t.Each(ctx, o.Lake.Store, journal.Range{After: unseen[0].First - 1, UpTo: unseen[len(unseen)-1].Last}) {
		if err != nil {
			return 0, err
		} else if slices.ContainsFunc(unseen, e.Batches().Overlaps) {
			rows += e.Rows
		}
	}
	return rows, nil
}

// BackfillStep commits a policy's run on some of the oldest rows that it has not seen, and reports whether there were any up to a cursor.
func (o *Operator) BackfillStep(ctx context.Context, policy journal.Policy, upTo int64) (found bool, gaps []Gap, err error) {
	err = o.untilCommitted(ctx, func(state *journal.State) error {
		reader := state.Reader(policy)
		if found, gaps = len(reader.Unseen) > 0 && reader.Unseen[0].First <= upTo, nil; !found {
			return nil
		} else if reader.Stale {
			return config.Errorf("table %s was started afresh while policy %s was not running, so a backfill would repeat rows; run `streamer rebuild %s`",
				policy.Source, policy, policy.Table)
		} else if err := cmp.Or(o.Plan.MissesMeta(policy), o.checkNotRenamed(state, reader)); err != nil {
			return err
		}
		spans, err := o.nextStep(ctx, state.Tables[policy.Source], reader.Unseen)
		if err != nil {
			return err
		}
		o.Plan.Adopt(state)
		return o.change(ctx, "backfill", state, func(draft *sink.Draft) error {
			var notes []string
			for _, span := range spans {
				draft.Covers, gaps = append(draft.Covers, journal.Cover{Policy: policy, Span: span}), append(gaps, gapsIn(state, policy, span)...)
			}
			for _, gap := range gaps {
				notes = append(notes, gap.String())
			}
			draft.Reads, draft.Note = []string{policy.Source, policy.Table}, strings.Join(notes, "; ")
			_, err := o.derive(ctx, draft, state, policy, spans...)
			return err
		}, nil)
	})
	return found && err == nil, gaps, err
}

// checkNotRenamed refuses a policy that may have seen its unseen rows under another name.
func (o *Operator) checkNotRenamed(state *journal.State, reader journal.Reader) error {
	for _, old := range state.Inputs(reader.Table) {
		inConfig := slices.ContainsFunc(o.Plan.Config().Table(old.Table).Policies, func(p *config.Policy) bool { return p.Source == old.Source && p.Name == old.Name })
		if old.Source == reader.Source && !inConfig && slices.ContainsFunc(reader.Unseen, func(span journal.Span) bool { return !old.Misses(span) }) {
			return config.Errorf("table %s has rows from policy %s, which the config no longer has; if %s is its new name, a backfill would repeat them. "+
				"Run `streamer rebuild %[1]s`, or, if they are two policies, keep the old one with enabled: false", old.Table, old.Policy, reader.Policy)
		}
	}
	return nil
}

// nextStep picks the first unseen entries that add up to a batch, or to the extents that hold them.
func (o *Operator) nextStep(ctx context.Context, t journal.Table, unseen []journal.Span) (spans []journal.Span, _ error) {
	const compression, mostExtents = 4, 2000
	bounds := o.Plan.Config().Batching
	var size, rows, count int64
	isFull := func() bool {
		return size*compression >= int64(bounds.MaxSize) || bounds.MaxRecords > 0 && rows >= int64(bounds.MaxRecords) || count >= mostExtents
	}
	end := unseen[len(unseen)-1].Last
	for e, err := range t.Each(ctx, o.Lake.Store, journal.Range{After: unseen[0].First - 1, UpTo: end}) {
		if err != nil {
			return nil, err
		} else if slices.ContainsFunc(unseen, e.Batches().Overlaps) {
			size, rows, count = size+e.Bytes, rows+e.Rows, count+1
		}
		if isFull() {
			end = min(end, e.Batches().Last)
			break
		}
	}
	// An extent that has rows on both sides of the end would be read twice.
	for e, err := range t.Each(ctx, o.Lake.Store, journal.Range{After: end - 1, UpTo: end}) {
		if err != nil {
			return nil, err
		}
		end = max(end, e.Batches().Last)
	}
	for _, span := range unseen {
		if span.First <= end {
			spans = append(spans, journal.Span{First: span.First, Last: min(span.Last, end)})
		}
	}
	return spans, nil
}

// derive stages what a policy, and those that follow from it, make of its source's rows at some cursors. It counts those rows.
func (o *Operator) derive(ctx context.Context, draft *sink.Draft, state *journal.State, policy journal.Policy, spans ...journal.Span) (rows int64, _ error) {
	p, err := o.pipeline(&config.Source{Name: backfillSource, Table: config.Choice{Name: policy.Table}})
	t := state.Tables[policy.Source]
	if err != nil || t.Schema == nil {
		return 0, err
	}
	var inherited label
	err = p.Stage(ctx, draft, func(ctx context.Context, to consumer.Receiver) error {
		each := func(part sink.Part) (err error) {
			if next := labelOf(part.Extent); o.Plan.Policy(policy).Propagate && !next.equal(inherited) {
				if err := to.Flush(); err != nil {
					return err
				} else if p.Label, err = o.Plan.Labeller(policy.Table, next.tags, next.created); err != nil {
					return err
				}
				inherited = next
			}
			rows += int64(part.Rows.Len())
			o.advance(part.Rows.Len())
			return to.Add(consumer.Chunk{Rows: part.Rows, Policy: policy, Whole: part.Whole})
		}
		for _, span := range spans {
			extents := t.Each(ctx, o.Lake.Store, journal.Range{After: span.First - 1, UpTo: span.Last})
			reading := sink.Reading{Table: t.Schema, Extents: extents, Span: span, Columns: o.Plan.Columns(policy.Source), Narrow: o.Plan.Narrow(policy), Keep: true}
			if err := o.Lake.Read(ctx, reading, each); err != nil {
				return err
			}
		}
		return nil
	})
	return rows, err
}

// label is what an ingest gave an extent: tags, and a creation time of its own.
type label struct {
	tags    []string
	created time.Time
}

func labelOf(e *journal.Extent) label {
	if first, last := e.Ingested(); e.Created.Before(first) || e.Created.After(last) {
		return label{e.Tags, e.Created}
	}
	return label{tags: e.Tags}
}

func (l label) equal(other label) bool {
	return slices.Equal(l.tags, other.tags) && l.created.Equal(other.created)
}
