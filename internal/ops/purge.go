package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/policies/jq"
	"streamer/sink"
)

// PurgeTarget picks rows of a table: by jq, or in _failures by text that they contain.
type PurgeTarget struct {
	Table    string
	Expr     *jq.Expr
	Contains []string
}

// Purge is one that is being prepared. Nothing that picks its rows is ever stored.
type Purge struct {
	*Operator
	sieves []*sieve
}

// PurgeCount is what a purge found in one table.
type PurgeCount struct {
	Table string
	// Rows are in Extents of the table. RemovedRows are in files that have left it and are not yet deleted.
	Rows, Extents, RemovedRows int64
	// Unrestorable counts the rows of expired and dropped extents that go with those.
	Unrestorable int64

	live      []*match
	condemned []*journal.Removal
}

// NewPurge prepares a purge. Targets in one table are joined by "or".
func (o *Operator) NewPurge(targets []PurgeTarget) *Purge {
	p := &Purge{Operator: o}
	for _, target := range targets {
		if slices.ContainsFunc(p.sieves, func(s *sieve) bool { return s.table == target.Table }) {
			continue
		}
		p.sieves = append(p.sieves, o.newSieve(target.Table, func() matcher {
			var all []matcher
			for _, t := range targets {
				if t.Table == target.Table && t.Expr != nil {
					all = append(all, o.predicate(t.Expr))
				} else if t.Table == target.Table {
					all = append(all, o.containing(t.Contains))
				}
			}
			return either(all)
		}))
	}
	return p
}

func either(all []matcher) matcher {
	joined := matcher{
		may: func(stats jq.Statistics) bool {
			return slices.ContainsFunc(all, func(m matcher) bool { return m.may == nil || m.may(stats) })
		},
		matches: func(p sink.Part, row int) (found bool, err error) {
			for i := 0; i < len(all) && !found && err == nil; i++ {
				found, err = all[i].matches(p, row)
			}
			return found, err
		},
	}
	for _, m := range all {
		joined.keys, joined.whole = append(joined.keys, m.keys...), joined.whole || m.whole
	}
	return joined
}

// Preview counts the rows that match now.
func (p *Purge) Preview(ctx context.Context) (counts []PurgeCount, err error) {
	var rows int64
	for _, s := range p.sieves {
		t := p.Lake.Journal.State().Tables[s.table]
		for rows += t.Rows; len(t.Removals) > 0; t.Removals = t.Removals[1:] {
			rows += t.Removals[0].Rows
		}
	}
	p.begin("searching", rows)
	err = p.untilCommitted(ctx, func(state *journal.State) (err error) {
		counts, err = p.survey(ctx, state)
		return err
	})
	return counts, err
}

func (p *Purge) survey(ctx context.Context, state *journal.State) (counts []PurgeCount, err error) {
	for _, s := range p.sieves {
		t, count := state.Tables[s.table], PurgeCount{Table: s.table}
		if t.Schema == nil {
			_, err := query.Find(state, s.table)
			return nil, err
		} else if count.live, err = s.findLive(ctx, state, journal.Everything); err != nil {
			return nil, err
		}
		for _, m := range count.live {
			count.Rows, count.Extents = count.Rows+m.count, count.Extents+1
		}
		for _, r := range t.Removals {
			extents, err := r.Read(ctx, p.Lake.Store)
			if err != nil {
				return nil, err
			}
			found, err := s.find(ctx, t.SchemaOf(r), sink.Listed(extents))
			if err != nil {
				return nil, err
			}
			for _, m := range found {
				count.RemovedRows += m.count
			}
			if len(found) > 0 {
				count.condemned = append(count.condemned, r)
			}
			if len(found) > 0 && r.IsLoss() {
				count.Unrestorable += r.Rows
			}
		}
		counts = append(counts, count)
	}
	return counts, nil
}

// Commit takes the rows out of every reader's sight, in one entry, and has them erased after a while.
func (p *Purge) Commit(ctx context.Context, eraseAfter time.Duration) (record PurgeRecord, err error) {
	record = PurgeRecord{ID: strings.ToLower(rand.Text()[:8]), Stage: PurgePending}
	var draft *sink.Draft
	release := func() {}
	defer func() { release() }()
	mayHaveCommitted := false
	// The draft outlives a lost race, so that each try only has to look at what is new.
	err = p.untilCommitted(ctx, func(state *journal.State) (err error) {
		if mayHaveCommitted = state.Marks[record.key()] != ""; mayHaveCommitted {
			return nil
		}
		if draft == nil || state.Marks[journal.AbandonedKey(draft.Token)] != "" {
			release()
			p.unstage(ctx, nil)
			draft = p.Lake.Draft("purge")
			release = draft.Lease(ctx)
		}
		if err := p.stage(ctx, draft, state, &record, eraseAfter); err != nil {
			return err
		}
		err = p.commit(ctx, draft, p.fit)
		mayHaveCommitted = !errors.Is(err, journal.ErrVoid)
		return err
	})
	if mayHaveCommitted {
		p.unstage(ctx, draft.Add)
	} else {
		p.unstage(ctx, nil)
	}
	return record, err
}

// unstage deletes the copies made so far, except for some.
func (p *Purge) unstage(ctx context.Context, except []journal.Extent) {
	used := map[string]bool{}
	for i := range except {
		used[except[i].ID] = true
	}
	for _, s := range p.sieves {
		for _, m := range s.verdicts {
			if m != nil {
				p.Lake.Unstage(context.WithoutCancel(ctx), slices.DeleteFunc(slices.Concat(m.kept, m.taken), func(e journal.Extent) bool { return used[e.ID] }))
				m.kept, m.taken, m.isSplit = nil, nil, false
			}
		}
	}
}

func (p *Purge) stage(ctx context.Context, draft *sink.Draft, state *journal.State, record *PurgeRecord, eraseAfter time.Duration) error {
	counts, err := p.survey(ctx, state)
	for round := 0; round < 2 && err == nil; round++ { // the second takes the rows that came during the first
		for i := 0; i < len(counts) && err == nil; i++ {
			err = p.sieves[i].split(ctx, draft, counts[i].live, true)
		}
		if round == 0 && err == nil {
			if state, err = p.Lake.Published(ctx); err == nil {
				counts, err = p.survey(ctx, state)
			}
		}
	}
	if err != nil {
		return err
	}
	draft.Change = journal.Change{Token: draft.Token, Command: draft.Command, ReadAt: state.Cursor, Note: "purge " + record.ID}
	record.Time, record.Rows = time.Now().UTC(), map[string]int64{}
	record.EraseAt = record.Time.Add(eraseAfter)
	for _, count := range counts {
		original := journal.Removal{RemovalID: journal.RemovalID{Table: count.Table, Why: journal.Rewritten}, Time: record.Time, Until: record.Time, Purges: []string{record.ID}}
		taken := original
		taken.Why, record.Rows[count.Table] = journal.Purged, count.Rows
		for _, m := range count.live {
			original.Take(&m.Extent)
			for i := range m.taken {
				taken.Take(&m.taken[i])
			}
			draft.Add = append(append(draft.Add, m.kept...), m.taken...)
		}
		remove(draft, original, taken)
		for _, r := range count.condemned {
			draft.Revise = append(draft.Revise, journal.Revision{RemovalID: r.RemovalID, Step: journal.Condemn, Purge: record.ID})
		}
	}
	draft.Marks = []journal.Mark{{Key: record.key(), To: record.String()}}
	return nil
}

func (p *Purge) fit(draft *sink.Draft, state *journal.State) (err error) {
	for _, s := range p.sieves {
		err = cmp.Or(err, draft.RequireNoCopies(state, s.table))
	}
	return err
}
