package journal

import (
	"errors"
	"fmt"
	"maps"
	"slices"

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
	// Counts is by source.
	Counts map[string]Counts `json:"counts"`
}

// NewState returns the state of an empty lake.
func NewState() *State {
	return &State{Format: FormatVersion, Marks: map[string]string{}, Tables: map[string]Table{}, Counts: map[string]Counts{}}
}

// Check says why a change cannot be the next entry.
func (s *State) Check(c *Change) error {
	if s.Marks[AbandonedKey(c.Token)] != "" {
		return fmt.Errorf("%w: its staged files were taken for abandoned", ErrVoid)
	}
	for _, m := range c.Marks {
		if at := s.Marks[m.Key]; at != m.From {
			return fmt.Errorf("%w: %s is at %q, not %q", ErrVoid, m.Key, at, m.From)
		}
	}
	for _, schema := range c.Schemas {
		if _, err := s.Tables[schema.Name].Schema.Grow(schema); err != nil {
			return fmt.Errorf("%w: %w", ErrVoid, err)
		}
	}
	for _, e := range c.Add {
		if s.Tables[e.Table].Schema == nil && !slices.ContainsFunc(c.Schemas, func(s *table.Schema) bool { return s.Name == e.Table }) {
			return fmt.Errorf("%w: there is no table %s", ErrVoid, e.Table)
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
	for _, schema := range e.Schemas {
		t := s.Tables[schema.Name]
		if grown, _ := t.Schema.Grow(schema); grown != t.Schema {
			t.Schema, t.Cursor, t.SchemaCursor = grown, s.Cursor, s.Cursor
			s.Tables[schema.Name] = t
		}
	}
	for _, extent := range e.Add {
		t := s.Tables[extent.Table]
		extent.Cursor = s.Cursor
		t.Recent, t.Cursor = append(t.Recent, extent), s.Cursor
		t.Extents, t.Rows, t.Bytes = t.Extents+1, t.Rows+extent.Rows, t.Bytes+extent.Bytes
		s.Tables[extent.Table] = t
	}
	if e.Source != "" {
		var total Counts // a new one, since copies of the state share the old
		total.Add(s.Counts[e.Source])
		total.Add(e.Counts)
		s.Counts[e.Source] = total
	}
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
	c.Marks, c.Tables, c.Counts = maps.Clone(s.Marks), maps.Clone(s.Tables), maps.Clone(s.Counts)
	return &c
}
