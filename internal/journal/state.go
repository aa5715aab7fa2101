package journal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"streamer/internal/table"
)

// ErrVoid says that a change was overtaken and can never commit. Its writer resumes from the journal.
var ErrVoid = errors.New("the change is void")

// State is what the entries up to Cursor add up to.
type State struct {
	Format int   `json:"format"`
	Cursor int64 `json:"cursor"`
	// LakeID is the token of the first entry.
	LakeID string            `json:"lake_id"`
	Marks  map[string]string `json:"marks"`
	Tables map[string]Table  `json:"tables"`
	// Lineage is by table, and Counts by source.
	Lineage map[string]Lineage `json:"lineage"`
	Counts  map[string]Counts  `json:"counts"`
	// Superseded has, in a snapshot, when each manifest of its predecessors fell out of use.
	Superseded map[string]time.Time `json:"superseded,omitempty"`
	// Floor is the cursor up to which entries have been pruned, as last seen.
	Floor int64 `json:"-"`

	// base is the cursor of the snapshot whose manifests the tables name.
	base int64
}

// NewState returns the state of an empty lake.
func NewState() *State {
	return &State{Format: FormatVersion, Marks: map[string]string{}, Tables: map[string]Table{}, Lineage: map[string]Lineage{}, Counts: map[string]Counts{}}
}

// Schema returns a table's schema, or nil if there is no such table or it was dropped.
func (s *State) Schema(name string) *table.Schema {
	if t := s.Tables[name]; !t.Dropped {
		return t.Schema
	}
	return nil
}

// TableNames lists, in order, the tables that were not dropped.
func (s *State) TableNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Tables)), func(name string) bool { return s.Tables[name].Dropped })
}

// Check says why a change cannot be the next entry.
func (s *State) Check(c *Change) (err error) {
	if s.Marks[AbandonedKey(c.Token)] != "" {
		return fmt.Errorf("%w: its staged files were taken for abandoned", ErrVoid)
	}
	for _, m := range c.Marks {
		if at := s.Marks[m.Key]; at != m.From {
			return fmt.Errorf("%w: %s is at %q, not %q", ErrVoid, m.Key, at, m.From)
		}
	}
	for _, name := range c.Reads {
		if at := max(s.Tables[name].Revoked, s.Lineage[name].Reset); at > c.ReadAt {
			return fmt.Errorf("%w: entry %d took rows out of table %s", ErrVoid, at, name)
		}
	}
	for _, revision := range c.Revise {
		err = cmp.Or(err, s.checkRevision(revision))
	}
	for _, cover := range c.Covers {
		err = cmp.Or(err, s.checkCover(c, cover))
	}
	return cmp.Or(err, s.checkSchemas(c))
}

func (s *State) checkSchemas(c *Change) error {
	schemas := map[string]*table.Schema{}
	for _, r := range c.Resets {
		schemas[r.Table] = r.Schema
	}
	for _, schema := range c.Schemas {
		grown, err := cmp.Or(schemas[schema.Name], s.Schema(schema.Name)).Grow(schema)
		if schemas[schema.Name] = grown; err != nil {
			return fmt.Errorf("%w: %w", ErrVoid, err)
		}
	}
	for i := range c.Add {
		if name := c.Add[i].Table; cmp.Or(schemas[name], s.Schema(name)) == nil {
			return fmt.Errorf("%w: there is no table %s", ErrVoid, name)
		}
	}
	return nil
}

// Apply moves the state past the next entry, which must have passed Check.
func (s *State) Apply(e *Entry) {
	if s.Cursor++; s.Cursor == 1 {
		s.LakeID = e.Token
	}
	for _, m := range e.Marks {
		if s.Marks[m.Key] = m.To; m.To == "" {
			delete(s.Marks, m.Key)
		}
	}
	for _, removal := range e.Remove {
		s.remove(removal)
	}
	s.reset(e.Resets)
	for _, schema := range e.Schemas {
		s.define(schema, slices.ContainsFunc(e.Revise, func(r Revision) bool { return r.Step == Restore }))
	}
	for _, extent := range e.Add {
		t := s.Tables[extent.Table]
		if extent.Cursor = s.Cursor; e.ReadAt > 0 {
			t.Copied = s.Cursor
		}
		t.Recent, t.Cursor = append(t.Recent, extent), s.Cursor
		t.Extents, t.Rows, t.Bytes = t.Extents+1, t.Rows+extent.Rows, t.Bytes+extent.Bytes
		s.Tables[extent.Table] = t
	}
	for _, revision := range e.Revise {
		s.revise(revision)
	}
	for _, cover := range e.Covers {
		s.cover(&e.Change, cover)
	}
	s.feed(e)
	for _, name := range slices.Concat(e.Drop, e.Scrub) {
		t := s.Tables[name]
		t.Cursor, t.Dropped = s.Cursor, t.Dropped || slices.Contains(e.Drop, name)
		s.Tables[name] = t
		s.forgetUnknownKeys(name)
	}
	if e.Source != "" {
		s.Counts[e.Source] = sum(s.Counts[e.Source], e.Counts)
	}
}

// With returns the state that a change would give if it were committed next.
func (s *State) With(c *Change) *State {
	next := s.clone()
	for name, t := range next.Tables { // or they would grow into the journal's own
		t.Recent, t.gone = slices.Clip(t.Recent), slices.Clip(t.gone)
		next.Tables[name] = t
	}
	next.Apply(&Entry{Time: time.Now(), Change: *c})
	return next
}

// sum returns counts that share nothing with its arguments, which copies of the state may hold.
func sum(all ...Counts) (total Counts) {
	for _, counts := range all {
		total.Add(counts)
	}
	total.Direct, total.Unstored = nil, nil
	return total
}

func (s *State) forgetUnknownKeys(name string) {
	for source, counts := range s.Counts {
		counts = sum(counts)
		delete(counts.UnknownKeys, name)
		s.Counts[source] = counts
	}
}

func (s *State) define(schema *table.Schema, restoring bool) {
	t := s.Tables[schema.Name]
	if t.Dropped {
		if s.replaceSchema(schema); !restoring {
			s.recreate(schema.Name)
		}
	} else if grown, _ := t.Schema.Grow(schema); grown != t.Schema {
		t.Schema, t.Cursor, t.SchemaCursor = grown, s.Cursor, s.Cursor
		s.Tables[schema.Name] = t
	}
}

func (s *State) replaceSchema(schema *table.Schema) {
	t := s.Tables[schema.Name]
	t.Removals = slices.Clone(t.Removals)
	for i, r := range t.Removals {
		kept := *r
		kept.Schema, t.Removals[i] = t.SchemaOf(r), &kept
	}
	t.Schema, t.Dropped, t.Cursor, t.SchemaCursor, t.Revised = schema, false, s.Cursor, s.Cursor, s.Cursor
	s.Tables[schema.Name] = t
}

// Equal reports whether two states agree in their marks, schemas and totals.
func (s *State) Equal(other *State) bool {
	return s.Cursor == other.Cursor && s.LakeID == other.LakeID && maps.Equal(s.Marks, other.Marks) &&
		maps.EqualFunc(s.Tables, other.Tables, func(a, b Table) bool {
			return slices.Equal(a.Schema.Fields, b.Schema.Fields) && a.Extents == b.Extents && a.Rows == b.Rows && a.Bytes == b.Bytes
		})
}

func (s *State) clone() *State {
	c := *s
	c.Marks, c.Tables, c.Lineage, c.Counts = maps.Clone(s.Marks), maps.Clone(s.Tables), maps.Clone(s.Lineage), maps.Clone(s.Counts)
	return &c
}
