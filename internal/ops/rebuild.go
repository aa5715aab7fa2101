package ops

import (
	"context"
	"fmt"
	"math"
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
	*Operator
	command string
	root    string
	// fill, if set, stages the root's new rows in place of its policies.
	fill  func(context.Context, *sink.Draft, *journal.State) error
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
	return (&replacement{Operator: o, command: "rebuild", root: name, force: force}).run(ctx)
}

func (r *replacement) isDerived(name string) bool { return name != r.root || r.fill == nil }

func (r *replacement) run(ctx context.Context) error {
	r.tables = r.Plan.Reach(r.root)
	for _, name := range r.tables {
		for _, policy := range r.Plan.PoliciesInto(name) {
			if r.isDerived(name) && !slices.Contains(r.tables, policy.Source) {
				r.inputs = append(r.inputs, policy)
			}
		}
	}
	err := r.untilCommitted(ctx, func(state *journal.State) error {
		if err := r.check(ctx, state); err != nil {
			return err
		}
		if r.Plan.Adopt(state, r.tables...); r.fill != nil {
			r.Plan.Adopt(state)
		}
		return r.change(ctx, r.command, state, func(draft *sink.Draft) error { return r.stage(ctx, draft, state) },
			func(draft *sink.Draft, latest *journal.State) error { return r.fit(ctx, draft, latest) })
	})
	// Rows that came in the last moment are owed.
	for _, policy := range r.inputs {
		for more := true; more && err == nil && r.Lake.Journal.State().Reader(policy).Owed; {
			more, _, err = r.BackfillStep(ctx, policy, math.MaxInt64)
		}
	}
	return err
}

func (r *replacement) refuse(losses []string) error {
	if len(losses) == 0 || r.force {
		return nil
	}
	return config.Errorf("%s would lose rows, so nothing was changed:\n  %s\nGive --force to go on without them", r.command, strings.Join(losses, "\n  "))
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

func (r *replacement) stage(ctx context.Context, draft *sink.Draft, state *journal.State) (err error) {
	const mostRounds = 5
	draft.Note, draft.Reads = "replaces "+strings.Join(r.tables, ", "), slices.Clone(r.tables)
	if r.fill != nil {
		if err := r.fill(ctx, draft, state); err != nil {
			return err
		}
	}
	var total int64
	for _, policy := range r.inputs {
		total, draft.Reads = total+state.Tables[policy.Source].Rows, append(draft.Reads, policy.Source)
	}
	r.begin(r.root, total)
	// Each round takes the rows that were committed during the one before.
	covered := journal.Span{First: 1}
	for round, found := 0, true; found && round < mostRounds; round++ {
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
	return r.retireFailures(ctx, draft, state)
}

// retireFailures takes out those of policies into the tables. A transactional one stays, since its record is in no table.
func (r *replacement) retireFailures(ctx context.Context, draft *sink.Draft, state *journal.State) error {
	s := r.newSieve(table.Failures, func() matcher {
		return matcher{keys: []string{"stage", "transactional", "target", "policy", "input_table"}, matches: func(p sink.Part, row int) (bool, error) {
			policy, alone := failedPolicy(p.Rows, row)
			return alone && slices.Contains(r.tables, policy.Table), nil
		}}
	})
	found, err := s.findLive(ctx, state, journal.Everything)
	if err != nil {
		return err
	}
	return s.takeOut(ctx, draft, found)
}

// fit removes whatever the tables hold at the moment of the commit.
func (r *replacement) fit(ctx context.Context, draft *sink.Draft, state *journal.State) error {
	draft.Resets, draft.Remove = nil, slices.DeleteFunc(draft.Remove, func(old journal.Removal) bool { return old.Why == journal.Replaced })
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
