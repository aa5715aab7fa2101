// Package lookup holds snapshots of reference data, and finds a key's records in them.
package lookup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"streamer/internal/config"
	"streamer/internal/value"
)

// Snapshot is a lookup's data at one moment. It is immutable, and safe for concurrent use.
//
// Its rows and indexes are a few large blocks without pointers, which the collector need not scan.
type Snapshot struct {
	settings *config.Lookup
	rows     store
	keys     keyIndex
	ranges   rangeIndex
	// replaced is the bytes of rows that later ones have displaced.
	replaced int64
	database *database
}

// Empty returns a snapshot in which nothing matches.
func Empty(settings *config.Lookup) *Snapshot { return &Snapshot{settings: settings} }

// Size is the memory that the snapshot holds.
func (s *Snapshot) Size() int64 {
	if s.database != nil {
		return int64(cap(s.database.content))
	}
	return s.rows.size + bytesOf(s.keys.slots) + bytesOf(s.keys.links) + bytesOf(s.ranges.spans)
}

func bytesOf[T any](items []T) int64 { return int64(cap(items)) * sizeOf[T]() }

func sizeOf[T any]() int64 { return int64(unsafe.Sizeof(*new(T))) }

func (s *Snapshot) isEmpty() bool { return s.database == nil && len(s.rows.blocks) == 0 }

// Equal reports whether two snapshots of one lookup were built from the same records.
func (s *Snapshot) Equal(other *Snapshot) bool {
	if s.database != nil && other.database != nil {
		return bytes.Equal(s.database.content, other.database.content)
	}
	return s.database == other.database && slices.EqualFunc(s.rows.blocks, other.rows.blocks, bytes.Equal) &&
		slices.EqualFunc(s.rows.shapes, other.rows.shapes, slices.Equal)
}

// Finder searches snapshots for one goroutine. What it gives is valid until its arena is reset.
type Finder struct {
	scanner value.Scanner
	// found has the matches so far, best first; candidates has those of one key.
	found, candidates []address
}

// NewFinder returns a Finder that builds values in arena.
func NewFinder(arena *value.Arena) *Finder { return &Finder{scanner: value.Scanner{Arena: arena}} }

// Find gives the key's best record or null; with max_matches above 1, an array. Each element of an array is a key.
func (f *Finder) Find(s *Snapshot, key value.Value) (value.Value, error) {
	if s.settings.IsMMDB() {
		return s.database.record(key, &f.scanner)
	}
	most := int(s.settings.MaxMatches)
	f.found = f.found[:0]
	for _, key := range elements(&key) {
		if err := f.search(s, key, most); err != nil {
			return value.Null, err
		}
		for _, row := range f.candidates {
			if len(f.found) < most && !slices.Contains(f.found, row) {
				f.found = append(f.found, row)
			}
		}
		if len(f.found) == most {
			break
		}
	}
	records := f.scanner.Arena.Values(len(f.found))
	for i, row := range f.found {
		records[i] = s.rows.record(row, &f.scanner)
	}
	switch {
	case most > 1:
		return value.Array(records), nil
	case len(records) > 0:
		return records[0], nil
	default:
		return value.Null, nil
	}
}

// search sets candidates to one key's rows, best first.
func (f *Finder) search(s *Snapshot, v value.Value, most int) (err error) {
	f.candidates = f.candidates[:0]
	switch {
	case v.Kind() >= value.KindArray:
		return fmt.Errorf("a lookup's key cannot be an %s", v.Kind())
	case v.IsNull():
	case s.settings.Match != "":
		f.candidates = s.appendMatches(f.candidates, keyOf(v, f.scanner.Arena))
	default:
		if f.candidates, err = s.ranges.appendAround(f.candidates, v, most); err != nil {
			return fmt.Errorf("lookup %s: the key %s %w", s.settings.Name, v.Preview(), err)
		}
	}
	return nil
}

// elements returns an array's items, or any other value alone.
func elements(v *value.Value) []value.Value {
	if v.Kind() == value.KindArray {
		return v.Items()
	}
	return unsafe.Slice(v, 1)
}

// ErrTooLarge says that a lookup needs more than the room that it was given.
var ErrTooLarge = errors.New("the lookup does not fit in memory")
