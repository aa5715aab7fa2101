package journal

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sort"

	"streamer/internal/store"
	"streamer/internal/table"
)

// Table is a table at one cursor. A copy stays valid as the state moves on.
//
// Only its recent extents are in memory, so a writer's start-up, memory and commits do not grow with the lake.
type Table struct {
	Schema *table.Schema `json:"schema"`
	// Dropped says that it is only kept for the sake of its removals and its Delta log.
	Dropped bool `json:"dropped,omitempty"`
	// Cursor is the last entry that changed the table, and SchemaCursor the last that changed its schema.
	Cursor       int64 `json:"cursor"`
	SchemaCursor int64 `json:"schema_cursor"`
	// Revised is the last entry that took rows out of the table, or put old ones back. Compaction does neither.
	Revised int64 `json:"revised,omitempty"`
	// Revoked is the last that took out rows which must not be copied any more: a purge, a drop or a replacement.
	Revoked int64 `json:"revoked,omitempty"`
	// Copied is the last that gave it rows made from stored ones.
	Copied int64 `json:"copied,omitempty"`

	Extents int64 `json:"extents"`
	Rows    int64 `json:"rows"`
	Bytes   int64 `json:"bytes"`

	// Removals are in cursor order, and immutable.
	Removals []*Removal `json:"removals,omitempty"`
	// Manifests has the extents as of a snapshot. Recent has those added since and gone those removed, in cursor order.
	Manifests []Manifest `json:"manifests,omitempty"`
	Recent    []Extent   `json:"-"`
	gone      []goneExtent
}

type goneExtent struct {
	id string
	// place is the cursor of its newest rows, and cursor the entry that removed it.
	place, cursor int64
}

// SchemaOf returns the schema that a removal's extents were written under.
func (t Table) SchemaOf(r *Removal) *table.Schema { return cmp.Or(r.Schema, t.Schema) }

// Range picks the rows committed after one cursor, up to and including another.
type Range struct {
	After, UpTo int64
	NewestFirst bool
}

// Span returns the range's cursors.
func (r Range) Span() Span { return Span{r.After + 1, r.UpTo} }

// All is the range of a table's rows.
func (t Table) All() Range { return Range{UpTo: t.Cursor} }

// Each yields the extents that may have rows in a range, in the order of their newest rows. It ends after an error.
func (t Table) Each(ctx context.Context, s store.Store, r Range) iter.Seq2[*Extent, error] {
	return t.each(ctx, s, 0, r.NewestFirst,
		func(m Manifest) bool { return m.UpTo > r.After && m.First <= r.UpTo },
		func(e *Extent) bool { return e.Batches().Overlaps(r.Span()) })
}

// Added yields the table's extents that entries after a cursor added.
func (t Table) Added(ctx context.Context, s store.Store, after int64) iter.Seq2[*Extent, error] {
	return t.each(ctx, s, after, false,
		func(m Manifest) bool { return cmp.Or(m.AsOf, m.UpTo) > after },
		func(e *Extent) bool { return e.Cursor > after })
}

// each merges the manifests with what has been added and removed since them, and since a cursor.
func (t Table) each(ctx context.Context, s store.Store, after int64, reverse bool, opens func(Manifest) bool, wants func(*Extent) bool) iter.Seq2[*Extent, error] {
	return func(yield func(*Extent, error) bool) {
		t := t.since(after)
		gone, parts := t.goneIDs(), t.parts()
		if reverse {
			slices.Reverse(parts)
		}
		for _, p := range parts {
			extents, err := p.read(ctx, s, t.Schema, opens)
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range extents {
				if reverse {
					i = len(extents) - 1 - i
				}
				if e := &extents[i]; !gone[e.ID] && wants(e) && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// since returns t with only the recent changes that came after a cursor.
func (t Table) since(cursor int64) Table {
	t.Recent = t.Recent[sort.Search(len(t.Recent), func(i int) bool { return t.Recent[i].Cursor > cursor }):]
	t.gone = t.gone[sort.Search(len(t.gone), func(i int) bool { return t.gone[i].cursor > cursor }):]
	return t
}

func (t Table) goneIDs() map[string]bool {
	ids := make(map[string]bool, len(t.gone))
	for _, g := range t.gone {
		ids[g.id] = true
	}
	return ids
}

// part is a manifest and the recent extents that belong in it. The last part has no manifest.
type part struct {
	Manifest
	recent []Extent
}

func (t Table) partAt(place int64) int {
	return sort.Search(len(t.Manifests), func(i int) bool { return t.Manifests[i].UpTo >= place })
}

func (t Table) parts() []part {
	parts := make([]part, len(t.Manifests)+1)
	for i, m := range t.Manifests {
		parts[i].Manifest = m
	}
	for i := range t.Recent {
		p := &parts[t.partAt(t.Recent[i].Batches().Last)]
		p.recent = append(p.recent, t.Recent[i])
	}
	return parts
}

// read returns the part's extents in order, removed ones included.
func (p part) read(ctx context.Context, s store.Store, schema *table.Schema, opens func(Manifest) bool) (extents []Extent, err error) {
	if p.UpTo > 0 && opens(p.Manifest) {
		extents, err = readManifest(ctx, s, p.key(schema.Name))
	}
	if len(p.recent) > 0 {
		extents = append(extents, p.recent...)
		slices.SortStableFunc(extents, byPlace)
	}
	return extents, err
}
