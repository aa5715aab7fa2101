package journal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"golang.org/x/sync/errgroup"

	"streamer/internal/store"
)

const manifestFolder = "_streamer/manifests"

// Manifest names a file of the extents whose newest rows came after one cursor, up to and including another.
type Manifest struct {
	After int64 `json:"after"`
	UpTo  int64 `json:"up_to"`
	// First is the cursor of their oldest rows, and AsOf that of the snapshot which wrote the file.
	First int64 `json:"first,omitempty"`
	AsOf  int64 `json:"as_of,omitempty"`
}

type manifest struct {
	Format  int      `json:"format"`
	Extents []Extent `json:"extents"`
}

// key ends, as a removal's does, in the cursor that the file is as of.
func (m Manifest) key(table string) string {
	key := fmt.Sprintf("%s/%s/%020d-%020d", manifestFolder, table, m.After+1, m.UpTo)
	if m.AsOf > 0 {
		key += fmt.Sprintf("-%020d", m.AsOf)
	}
	return key + ".json"
}

// ErrStale says that a state is too old to be read from, since files that it names are deleted. A later one can be.
var ErrStale = errors.New("the lake changed while it was being read")

func readManifest(ctx context.Context, s store.Store, key string) ([]Extent, error) {
	var content manifest
	data, err := s.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w, or %s is lost; if trying again does not help, delete %s, and it is made again from the journal", ErrStale, key, snapshotFolder)
	} else if err == nil {
		err = decode(key, data, &content)
	}
	return content.Extents, err
}

// manifestWriter moves one state's recent changes into manifests.
type manifestWriter struct {
	store store.Store
	asOf  int64
	puts  errgroup.Group
}

// flush returns t with no recent changes. It rewrites only the manifests that those touch, so a manifest
// that one snapshot replaces is in no later one.
func (w *manifestWriter) flush(ctx context.Context, t Table) (Table, error) {
	gone, parts, touched := t.goneIDs(), t.parts(), map[int]bool{}
	for _, g := range t.gone {
		touched[t.partAt(g.place)] = true
	}
	var manifests []Manifest
	var pending []Extent
	for i, p := range parts {
		if p.UpTo > 0 && !touched[i] && len(p.recent) == 0 {
			manifests, pending = append(append(manifests, w.write(ctx, t, pending)...), p.Manifest), nil
			continue
		}
		extents, err := p.read(ctx, w.store, t.Schema, func(Manifest) bool { return true })
		if err != nil {
			return t, err
		}
		if pending = append(pending, slices.DeleteFunc(extents, func(e Extent) bool { return gone[e.ID] })...); len(pending) >= manifestExtents || p.UpTo == 0 {
			manifests, pending = append(manifests, w.write(ctx, t, pending)...), nil
		}
	}
	t.Manifests, t.Recent, t.gone, t.Removals = manifests, nil, nil, slices.Clone(t.Removals)
	for i, r := range t.Removals {
		if r.Extents != nil {
			w.puts.Go(func() error { return put(ctx, w.store, r.key(), manifest{FormatVersion, r.Extents}) })
			t.Removals[i] = r.saved()
		}
	}
	return t, nil
}

const manifestExtents = 2000

func (w *manifestWriter) write(ctx context.Context, t Table, extents []Extent) (manifests []Manifest) {
	for len(extents) > 0 {
		m := Manifest{After: extents[0].Batches().Last - 1, UpTo: extents[min(manifestExtents, len(extents))-1].Batches().Last, First: math.MaxInt64, AsOf: w.asOf}
		count := sort.Search(len(extents), func(i int) bool { return extents[i].Batches().Last > m.UpTo })
		content := manifest{FormatVersion, extents[:count]}
		for i := range content.Extents {
			m.First = min(m.First, extents[i].Batches().First)
		}
		w.puts.Go(func() error { return put(ctx, w.store, m.key(t.Schema.Name), content) })
		manifests, extents = append(manifests, m), extents[count:]
	}
	return manifests
}

func (r *Removal) saved() *Removal {
	saved := *r
	saved.Extents = nil
	return &saved
}

// manifestKeys returns the files that a snapshot needs.
func (s *State) manifestKeys() map[string]bool {
	keys := map[string]bool{}
	for name, t := range s.Tables {
		for _, m := range t.Manifests {
			keys[m.key(name)] = true
		}
		for _, r := range t.Removals {
			keys[r.key()] = true
		}
	}
	return keys
}
