package journal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"streamer/internal/store"
	"streamer/internal/table"
)

// Reason is why extents left a table.
type Reason string

// The reasons.
const (
	Compacted Reason = "compacted"
	// Rewritten extents live on without some of their rows.
	Rewritten Reason = "rewritten"
	// Purged extents hold just the rows that a purge took. They never were in the table.
	Purged   Reason = "purged"
	Expired  Reason = "expired"
	Dropped  Reason = "dropped"
	Replaced Reason = "replaced"
	// NeverStored is no reason for a removal, only for a Loss.
	NeverStored Reason = "never stored"
)

// RemovalID names a Removal. Within a Change, Cursor is zero.
type RemovalID struct {
	Table  string `json:"table"`
	Cursor int64  `json:"cursor,omitempty"`
	Why    Reason `json:"why"`
}

// Removal is extents that left a table in one entry. The state has it until their files may be deleted.
type Removal struct {
	RemovalID
	Time time.Time `json:"time"`
	// Stay, if set, is until when the files stay in the table's folder. Until is when they may be deleted.
	Stay  time.Time `json:"stay,omitzero"`
	Until time.Time `json:"until"`
	// Purges are those that found rows in the extents, and will erase them.
	Purges []string `json:"purges,omitempty"`

	Count int64 `json:"count"`
	Rows  int64 `json:"rows"`
	// Span holds the cursors of the rows, and Newest is the latest of their ingestion times.
	Span   Span      `json:"span"`
	Newest time.Time `json:"newest,omitzero"`
	// Created is the latest of the extents' creation times.
	Created time.Time `json:"created,omitzero"`
	// Extents is nil once a snapshot has moved them to a manifest. They have no statistics.
	Extents []Extent `json:"extents,omitempty"`

	// Left is the entry from which on the files belong in the trash, or zero. It is set in a State.
	Left int64 `json:"left,omitempty"`
	// Restored says that copies of the extents are back in the table. It is set in a State.
	Restored bool `json:"restored,omitempty"`
	// Outdated says that some of the rows have been made again, so that they must not come back. It is set in a State.
	Outdated bool `json:"outdated,omitempty"`
	// Schema is the table's at the time, if it has been replaced since. It is set in a State.
	Schema *table.Schema `json:"schema,omitempty"`
}

// IsLoss reports whether the rows expired or were dropped, and so are missed by whatever is derived now. They can be restored.
func (r *Removal) IsLoss() bool { return (r.Why == Expired || r.Why == Dropped) && !r.Restored }

// Take adds an extent to the removal.
func (r *Removal) Take(e *Extent) {
	taken := *e
	taken.Stats, taken.Offsets = nil, nil
	r.Extents, r.Count, r.Rows, r.Span = append(r.Extents, taken), r.Count+1, r.Rows+e.Rows, r.Span.Join(e.Batches())
	_, last := e.Ingested()
	r.Newest, r.Created = later(r.Newest, last), later(r.Created, e.Created)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (r *Removal) loss() Loss { return Loss{r.Span, r.Why, r.Newest, r.Created} }

func (r *Removal) key() string {
	return fmt.Sprintf("%s/%s/%s-%020d.json", manifestFolder, r.Table, r.Why, r.Cursor)
}

// Read returns the removal's extents.
func (r *Removal) Read(ctx context.Context, s store.Store) ([]Extent, error) {
	if r.Extents != nil || r.Count == 0 {
		return r.Extents, nil
	}
	return readManifest(ctx, s, r.key())
}

// Step is what becomes of a removal.
type Step string

// The steps.
const (
	// Hide sends its files to the trash.
	Hide Step = "hide"
	// Condemn hides it and gives it to a purge; Spare takes that purge off again.
	Condemn Step = "condemn"
	Spare   Step = "spare"
	// Forget lets its files be deleted.
	Forget Step = "forget"
	// Outdate keeps it from being restored.
	Outdate Step = "outdate"
	// Restore goes with copies of its extents, and also spares it.
	Restore Step = "restore"
)

// Revision takes a removal a step further.
type Revision struct {
	RemovalID
	Step  Step   `json:"step"`
	Purge string `json:"purge,omitempty"`
}

// Removal returns the removal with an id, or nil if it is forgotten.
func (s *State) Removal(id RemovalID) *Removal {
	removals := s.Tables[id.Table].Removals
	if i := slices.IndexFunc(removals, func(r *Removal) bool { return r.RemovalID == id }); i >= 0 {
		return removals[i]
	}
	return nil
}

func (s *State) checkRevision(r Revision) error {
	switch removal := s.Removal(r.RemovalID); {
	case removal == nil, (removal.Restored || removal.Outdated) && r.Step == Restore:
		return fmt.Errorf("%w: the extents that entry %d removed from %s are gone", ErrVoid, r.Cursor, r.Table)
	case r.Step == Restore && slices.ContainsFunc(removal.Purges, func(purge string) bool { return purge != r.Purge }):
		return fmt.Errorf("%w: a purge has found rows in the extents that entry %d removed from %s", ErrVoid, r.Cursor, r.Table)
	default:
		return nil
	}
}

func (s *State) remove(r Removal) {
	t := s.Tables[r.Table]
	r.Cursor, r.Extents = s.Cursor, slices.Clone(r.Extents)
	for i := range r.Extents {
		e := &r.Extents[i]
		e.Cursor = cmp.Or(e.Cursor, s.Cursor)
		t.gone = append(t.gone, goneExtent{e.ID, e.Batches().Last, s.Cursor})
		t.Extents, t.Rows, t.Bytes = t.Extents-1, t.Rows-e.Rows, t.Bytes-e.Bytes
	}
	if r.Stay.IsZero() {
		r.Left = s.Cursor
	}
	if r.Why != Compacted {
		t.Revised = s.Cursor
	}
	if r.Why == Purged || r.Why == Dropped || r.Why == Replaced {
		t.Revoked = s.Cursor
	}
	t.Removals, t.Cursor = append(slices.Clip(t.Removals), &r), s.Cursor
	s.Tables[r.Table] = t
}

func (s *State) revise(revision Revision) {
	t, old := s.Tables[revision.Table], s.Removal(revision.RemovalID)
	at, r := slices.Index(t.Removals, old), *old
	t.Removals = slices.Clone(t.Removals)
	t.Removals[at] = &r
	switch revision.Step {
	case Hide:
		r.Left = cmp.Or(r.Left, s.Cursor)
	case Condemn:
		r.Left, r.Purges, t.Revoked = cmp.Or(r.Left, s.Cursor), append(slices.Clip(r.Purges), revision.Purge), s.Cursor
	case Spare:
		r.Purges = slices.DeleteFunc(slices.Clone(r.Purges), func(purge string) bool { return purge == revision.Purge })
	case Outdate:
		r.Outdated = true
	case Restore:
		r.Restored, r.Purges, r.Until, t.Revised = true, nil, r.Stay, s.Cursor
	case Forget:
		if t.Removals = slices.Delete(t.Removals, at, at+1); r.IsLoss() && r.Cursor > s.Lineage[r.Table].Reset {
			s.lose(r.Table, r.loss())
		}
	}
	s.Tables[revision.Table] = t
}

// checkLive requires that the extents which a change removes are still in their tables.
func (s *State) checkLive(ctx context.Context, from store.Store, c *Change) error {
	for _, r := range c.Remove {
		t, wanted := s.Tables[r.Table], map[string]bool{}
		if t.Cursor <= c.ReadAt {
			continue
		}
		for i := range r.Extents {
			if r.Extents[i].Cursor > 0 { // else the change also adds it
				wanted[r.Extents[i].ID] = true
			}
		}
		for e, err := range t.Each(ctx, from, Range{After: r.Span.First - 1, UpTo: r.Span.Last}) {
			if err != nil {
				return err
			}
			delete(wanted, e.ID)
		}
		if len(wanted) > 0 {
			return fmt.Errorf("%w: another writer has removed %d of its extents of %s", ErrVoid, len(wanted), r.Table)
		}
	}
	return nil
}
