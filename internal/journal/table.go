package journal

import (
	"context"
	"errors"
	"fmt"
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
	// Cursor is the last entry that changed the table, and SchemaCursor the last that changed its schema.
	Cursor       int64 `json:"cursor"`
	SchemaCursor int64 `json:"schema_cursor"`
	// Revised is the last entry that took rows out of the table, or put old ones back. Compaction does neither.
	Revised int64 `json:"revised,omitempty"`

	Extents int64 `json:"extents"`
	Rows    int64 `json:"rows"`
	Bytes   int64 `json:"bytes"`

	// Manifests, then Recent, have the extents in cursor order.
	Manifests []Manifest `json:"manifests,omitempty"`
	Recent    []Extent   `json:"-"`
}

// Manifest names a file of the extents that a table gained after one cursor, up to and including another.
type Manifest struct {
	After int64 `json:"after"`
	UpTo  int64 `json:"up_to"`
}

type manifest struct {
	Format  int      `json:"format"`
	Extents []Extent `json:"extents"`
}

func (m Manifest) key(table string) string {
	return fmt.Sprintf("_streamer/manifests/%s/%020d-%020d.json", table, m.After+1, m.UpTo)
}

func between(extents []Extent, after, upTo int64) []Extent {
	past := func(cursor int64) int {
		return sort.Search(len(extents), func(i int) bool { return extents[i].Cursor > cursor })
	}
	return extents[past(min(after, upTo)):past(upTo)]
}

// Range picks the extents added after one cursor, up to and including another.
type Range struct {
	After, UpTo int64
	NewestFirst bool
}

// All is the range of a table's extents.
func (t Table) All() Range { return Range{UpTo: t.Cursor} }

// Each yields the extents in a range. It ends after an error.
func (t Table) Each(ctx context.Context, s store.Store, r Range) iter.Seq2[*Extent, error] {
	return func(yield func(*Extent, error) bool) {
		first := sort.Search(len(t.Manifests), func(i int) bool { return t.Manifests[i].UpTo > r.After })
		parts := append(slices.Clone(t.Manifests[first:]), Manifest{}) // the last stands for Recent
		if r.NewestFirst {
			slices.Reverse(parts)
		}
		for _, m := range parts {
			if m.After >= r.UpTo {
				continue
			}
			extents, err := t.read(ctx, s, m)
			if err != nil {
				yield(nil, err)
				return
			}
			extents = between(extents, r.After, r.UpTo)
			for i := range extents {
				if r.NewestFirst {
					i = len(extents) - 1 - i
				}
				if !yield(&extents[i], nil) {
					return
				}
			}
		}
	}
}

func (t Table) read(ctx context.Context, s store.Store, m Manifest) ([]Extent, error) {
	if m == (Manifest{}) {
		return t.Recent, nil
	}
	var content manifest
	data, err := s.Get(ctx, m.key(t.Schema.Name))
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w: %s is missing; delete %s, and it is made again from the journal", ErrUnreadable, m.key(t.Schema.Name), snapshotFolder)
	} else if err == nil {
		err = decode(m.key(t.Schema.Name), data, &content)
	}
	return content.Extents, err
}
