package journal

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"streamer/internal/table"
)

// Policy is the identity of an update policy.
type Policy struct {
	Table  string `json:"table"`
	Source string `json:"source"`
	Name   string `json:"name,omitempty"`
}

func (p Policy) String() string { return cmp.Or(p.Name, p.Source+" -> "+p.Table) }

// Lineage is where a table's rows came from and which policies have seen them, whether or not the table is stored.
type Lineage struct {
	// Fed is the last entry that gave it new rows.
	Fed int64 `json:"fed,omitempty"`
	// Direct holds the entries in which rows came other than through a policy.
	Direct Span `json:"direct,omitzero"`
	// Reset is the last entry that started it afresh.
	Reset int64  `json:"reset,omitempty"`
	Lost  []Loss `json:"lost,omitempty"`
	// Readers has the policies that have run on it. Any other has seen nothing.
	Readers []Reader `json:"readers,omitempty"`
}

// Loss says that some or all rows of these entries are not in a table, and when the newest was ingested and created.
type Loss struct {
	Span
	Why     Reason    `json:"why"`
	Newest  time.Time `json:"newest"`
	Created time.Time `json:"created"`
}

// Reader is how far a policy is behind its source.
type Reader struct {
	Policy
	// Unseen has, in order, the entries whose rows it has not run on.
	Unseen []Span `json:"unseen,omitempty"`
	// Owed says that a rebuild left those, so any daemon catches them up.
	Owed bool `json:"owed,omitempty"`
	// Stale says that its source was started afresh without it, so catching up would repeat rows.
	Stale bool `json:"stale,omitempty"`
}

// Cover says that a policy has now run on the rows of earlier entries.
type Cover struct {
	Policy
	Span Span `json:"span"`
}

// Reset starts a table afresh. Its entry also removes all of the table's extents.
type Reset struct {
	Table string `json:"table"`
	// Schema, if set, takes the place of the table's.
	Schema *table.Schema `json:"schema,omitempty"`
	// Derived says that the policies into it have seen nothing, but for the entry's covers.
	Derived bool `json:"derived,omitempty"`
}

// Reader returns how far a policy is behind.
func (s *State) Reader(p Policy) Reader {
	l := s.Lineage[p.Source]
	if i := l.index(p); i >= 0 {
		return l.Readers[i]
	} else if l.Fed > 0 {
		return Reader{Policy: p, Unseen: []Span{{1, l.Fed}}}
	}
	return Reader{Policy: p}
}

func (l Lineage) index(p Policy) int {
	return slices.IndexFunc(l.Readers, func(r Reader) bool { return r.Policy == p })
}

// Losses returns what a table has lost, including what could still be restored.
func (s *State) Losses(name string) []Loss {
	losses := slices.Clone(s.Lineage[name].Lost)
	for _, r := range s.Tables[name].Removals {
		if r.IsLoss() && r.Count > 0 && r.Cursor > s.Lineage[name].Reset {
			losses = addLoss(losses, r.loss())
		}
	}
	return losses
}

// addLoss keeps the list short, by taking in entries that lost nothing.
func addLoss(losses []Loss, loss Loss) []Loss {
	const most = 32
	for i := len(losses) - 1; i >= 0; i-- {
		if old := losses[i]; old.Why == loss.Why && (loss.Why == Expired || old.Overlaps(loss.Span) || len(losses) >= most) {
			losses = slices.Clone(losses)
			losses[i] = Loss{old.Join(loss.Span), loss.Why, later(old.Newest, loss.Newest), later(old.Created, loss.Created)}
			return losses
		}
	}
	return append(slices.Clip(losses), loss)
}

func (s *State) lose(name string, loss Loss) {
	l := s.Lineage[name]
	l.Lost = addLoss(l.Lost, loss)
	s.Lineage[name] = l
}

func (s *State) setReader(r Reader) {
	l := s.Lineage[r.Source]
	if i := l.index(r.Policy); i >= 0 {
		l.Readers = slices.Clone(l.Readers)
		l.Readers[i] = r
	} else {
		l.Readers = append(slices.Clip(l.Readers), r)
	}
	s.Lineage[r.Source] = l
}

// restartInputs has the policies into a table see everything again, and reports whether there were any.
func (s *State) restartInputs(name string) (found bool) {
	for source, l := range s.Lineage {
		kept := slices.DeleteFunc(slices.Clone(l.Readers), func(r Reader) bool { return r.Table == name })
		l.Readers, found = kept, found || len(kept) < len(l.Readers)
		s.Lineage[source] = l
	}
	return found
}

func (s *State) reset(resets []Reset) {
	for _, r := range resets {
		if r.Derived {
			s.restartInputs(r.Table)
		}
	}
	for _, r := range resets {
		readers := slices.Clone(s.Lineage[r.Table].Readers)
		for i := range readers {
			readers[i] = Reader{Policy: readers[i].Policy, Stale: true}
		}
		s.Lineage[r.Table] = Lineage{Reset: s.Cursor, Readers: readers}
		if r.Schema != nil {
			s.replaceSchema(r.Schema)
		}
	}
}

// recreate lets a table that was dropped be backfilled, unless that would repeat rows in the tables that it feeds.
func (s *State) recreate(name string) {
	if len(s.Lineage[name].Readers) == 0 && s.restartInputs(name) {
		s.Lineage[name] = Lineage{Reset: s.Cursor}
	}
}

func (s *State) checkCover(c *Change, cover Cover) error {
	r := s.Reader(cover.Policy)
	if !c.resets(cover.Table) && (r.Stale || !slices.ContainsFunc(r.Unseen, func(unseen Span) bool { return unseen.Holds(cover.Span) })) {
		return fmt.Errorf("%w: another writer has run policy %s on entries %s", ErrVoid, cover.Policy, cover.Span)
	}
	return nil
}

func (s *State) cover(c *Change, cover Cover) {
	r := s.Reader(cover.Policy)
	r.Unseen = without(r.Unseen, cover.Span)
	r.Owed = len(r.Unseen) > 0 && (r.Owed || c.resets(cover.Table))
	s.setReader(r)
}

// feed notes an entry's new rows, and the policies that did not see them.
func (s *State) feed(e *Entry) {
	fed := map[string]bool{}
	for i := range e.Add {
		if e.Add[i].Span == (Span{}) {
			fed[e.Add[i].Table] = true
		}
	}
	now := Span{s.Cursor, s.Cursor}
	for _, name := range e.Counts.Unstored {
		span, l := now, s.Lineage[name]
		if fed[name] = true; len(l.Lost) > 0 && l.Lost[len(l.Lost)-1].Last == l.Fed {
			span.First = l.Fed
		}
		s.lose(name, Loss{span, NeverStored, e.Time, e.Time})
	}
	for _, p := range e.Policies {
		if fed[p.Source] && s.Lineage[p.Source].index(p) < 0 {
			s.setReader(s.Reader(p))
		}
	}
	for name := range fed {
		for _, r := range s.Lineage[name].Readers {
			if last := len(r.Unseen) - 1; slices.Contains(e.Policies, r.Policy) {
				continue
			} else if last >= 0 && r.Unseen[last].Last == s.Lineage[name].Fed {
				r.Unseen = append(slices.Clip(r.Unseen[:last]), r.Unseen[last].Join(now))
			} else {
				r.Unseen = append(slices.Clip(r.Unseen), now)
			}
			s.setReader(r)
		}
		l := s.Lineage[name]
		if l.Fed = s.Cursor; slices.Contains(e.Counts.Direct, name) {
			l.Direct = l.Direct.Join(now)
		}
		s.Lineage[name] = l
	}
}
