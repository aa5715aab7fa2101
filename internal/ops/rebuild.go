package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/sink"
)

// replacement swaps the rows of a table and its descendants at one commit.
type replacement struct {
	*Work
	root string
	// fill, if set, stages the root's new rows in place of its policies.
	fill  func() error
	force bool

	tables []string
	// inputs are the policies that feed the tables from outside them.
	inputs []journal.Policy
}

// Rebuild derives a table and its descendants afresh. Unless forced, it refuses where that would lose rows.
func (o *Operator) Rebuild(ctx context.Context, name string, force bool) error {
	if len(o.Plan.PoliciesInto(name)) == 0 {
		return config.Errorf("table %s has no enabled policy, so nothing could derive it again; rebuild a table that it feeds, or use `streamer drop`", name)
	}
	return o.Atomically(ctx, "rebuild", func(w *Work) error {
		w.Plan.Adopt(w.base, w.Plan.Reach(name)...)
		return (&replacement{Work: w, root: name, force: force}).stage(ctx)
	})
}

func (r *replacement) isDerived(name string) bool { return name != r.root || r.fill == nil }

func (r *replacement) stage(ctx context.Context) error {
	r.tables = r.Plan.Reach(r.root)
	for _, name := range r.tables {
		for _, policy := range r.Plan.PoliciesInto(name) {
			if r.isDerived(name) && !slices.Contains(r.tables, policy.Source) {
				r.inputs = append(r.inputs, policy)
			}
		}
	}
	if err := r.check(ctx, r.base); err != nil {
		return err
	}
	r.Draft.Note, r.Draft.Reads = cmp.Or(r.Draft.Note, "replaces "+strings.Join(r.tables, ", ")), append(r.Draft.Reads, r.tables...)
	if r.fill != nil {
		if err := r.fill(); err != nil {
			return err
		}
	}
	r.fits, r.rederived = append(r.fits, func(latest *journal.State) error { return r.fit(ctx, latest) }), append(r.rederived, r.inputs...)
	// A transactional failure stays, since its record is in no table.
	r.retired = append(r.retired, matcher{keys: []string{"transactional", "target", "policy", "input_table"}, matches: func(p sink.Part, row int) (bool, error) {
		policy, alone := failedPolicy(p.Rows, row)
		return alone && slices.Contains(r.tables, policy.Table), nil
	}})
	return r.deriveInputs(ctx, r.Draft, r.base)
}

func (r *replacement) refuse(losses []string) error {
	if len(losses) == 0 || r.force {
		return nil
	}
	return config.Errorf("%s would lose rows, so nothing was changed:\n  %s\nGive --force to go on without them", r.Draft.Command, strings.Join(losses, "\n  "))
}

func directRows(name string, span journal.Span) string {
	return fmt.Sprintf("rows were written to %s directly, not by a policy, at cursors %s", name, span)
}

// check looks for rows that the tables have and could not be given again.
func (r *replacement) check(ctx context.Context, state *journal.State) error {
	var losses []string
	var oldest time.Time
	for _, name := range r.tables {
		t, direct := state.Tables[name], state.Lineage[name].Direct
		hasDirect := direct != journal.Span{} && !r.Plan.Config().Table(name).Stored()
		for e, err := range t.Each(ctx, r.Lake.Store, t.All()) {
			if err != nil {
				return err
			}
			if first, _ := e.Ingested(); oldest.IsZero() || first.Before(oldest) {
				oldest = first
			}
			hasDirect = hasDirect || e.Batches().Overlaps(direct)
		}
		if hasDirect && r.isDerived(name) {
			losses = append(losses, directRows(name, direct))
		}
	}
	for _, policy := range r.inputs {
		if err := r.Plan.MissesMeta(policy); err != nil {
			return err
		}
		for _, gap := range gapsIn(state, policy, journal.Everything) {
			wasSeen := !slices.ContainsFunc(state.Reader(policy).Unseen, func(unseen journal.Span) bool { return unseen.Holds(gap.Span) })
			if wasSeen && !oldest.IsZero() && !oldest.After(gap.Newest) { // a derived row has its input's ingestion time
				losses = append(losses, gap.String())
			}
		}
	}
	return r.refuse(slices.Compact(losses))
}

func (r *replacement) deriveInputs(ctx context.Context, draft *sink.Draft, state *journal.State) (err error) {
	const mostRounds = 5
	var total int64
	for _, policy := range r.inputs {
		total, draft.Reads = total+state.Tables[policy.Source].Rows, append(draft.Reads, policy.Source)
	}
	r.begin(r.root, total)
	// Each round takes the rows that were committed during the one before.
	covered := journal.Span{First: 1}
	for round, found := 0, true; found && round < mostRounds && len(r.inputs) > 0; round++ {
		found = false
		for _, policy := range r.inputs {
			rows, err := r.derive(ctx, draft, state, policy, journal.Span{First: covered.Last + 1, Last: state.Cursor})
			if found = found || rows > 0; err != nil {
				return err
			}
		}
		covered.Last = state.Cursor
		if state, err = r.Lake.Published(ctx); err != nil {
			return err
		}
	}
	for _, policy := range r.inputs {
		draft.Covers = append(draft.Covers, journal.Cover{Policy: policy, Span: covered})
	}
	return nil
}

// fit removes whatever the tables hold at the moment of the commit.
func (r *replacement) fit(ctx context.Context, state *journal.State) error {
	draft := r.Draft
	draft.Resets = slices.DeleteFunc(draft.Resets, func(old journal.Reset) bool { return slices.Contains(r.tables, old.Table) })
	draft.Remove = slices.DeleteFunc(draft.Remove, func(old journal.Removal) bool { return slices.Contains(r.tables, old.Table) })
	draft.Add = slices.DeleteFunc(draft.Add, func(e journal.Extent) bool { return slices.Contains(r.tables, e.Table) && e.Span != journal.Span{} }) // what Retract kept
	var losses []string
	for _, name := range r.tables {
		if direct := state.Lineage[name].Direct; direct.Last > draft.ReadAt && r.isDerived(name) {
			losses = append(losses, directRows(name, direct))
		}
		reset := journal.Reset{Table: name, Derived: r.isDerived(name)}
		if i := slices.IndexFunc(r.Plan.Schemas(), func(s *table.Schema) bool { return s.Name == name }); i >= 0 && r.fill == nil {
			reset.Schema = r.Plan.Schemas()[i]
		}
		if draft.Resets = append(draft.Resets, reset); state.Schema(name) == nil {
			continue
		}
		all, err := r.removeWhere(ctx, state.Tables[name], journal.Replaced, every)
		if err != nil {
			return err
		}
		remove(draft, all)
	}
	return r.refuse(losses)
}
