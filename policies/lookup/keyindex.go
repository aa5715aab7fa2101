package lookup

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// keyIndex is a hash table with open addressing. Each key has a slot, and a list of its rows, best first.
type keyIndex struct {
	// slots has a length that is a power of two, and is at most three quarters used.
	slots []slot
	used  int
	// links are in the order of their rows.
	links []link
}

// linkNumber counts links from 1; zero is none.
type linkNumber uint32

type slot struct {
	hash  uint32
	first linkNumber
}

type link struct {
	key, row address
	next     linkNumber
}

// noRow is in a link that has left its list.
const noRow address = math.MaxUint32

func (x *keyIndex) link(n linkNumber) *link { return &x.links[n-1] }

// probe yields the slots with a hash, and last the free one that ends their run.
func (x *keyIndex) probe(hash uint32) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		for i := int(hash); len(x.slots) > 0; i++ {
			at := &x.slots[i&(len(x.slots)-1)]
			if isFree := at.first == 0; (isFree || at.hash == hash) && !yield(at) || isFree {
				return
			}
		}
	}
}

// reserve makes room for one more key.
func (x *keyIndex) reserve() {
	const fewestSlots = 16
	if x.used < len(x.slots)/4*3 {
		return
	}
	old := x.slots
	x.slots = make([]slot, max(2*len(old), fewestSlots))
	for _, moved := range old {
		if moved.first == 0 {
			continue
		}
		for at := range x.probe(moved.hash) {
			if at.first == 0 {
				*at = moved
			}
		}
	}
}

// liveRows yields each row that some key still leads to, in the order of their adding.
func (x *keyIndex) liveRows() iter.Seq[address] {
	return func(yield func(address) bool) {
		last := noRow
		for _, l := range x.links {
			if l.row == noRow || l.row == last {
				continue
			}
			if last = l.row; !yield(last) {
				return
			}
		}
	}
}

// comparePreference puts the better row first: a file's earlier one, or a table's later one.
func (s *Snapshot) comparePreference(a, b address) int {
	if s.settings.Table == "" {
		return cmp.Compare(a, b)
	}
	return cmp.Or(cmp.Compare(s.rows.time(b), s.rows.time(a)), cmp.Compare(b, a))
}

// slotFor returns the key's own slot, or the free one that it would take.
func (s *Snapshot) slotFor(k key) (found *slot) {
	s.keys.reserve()
	for found = range s.keys.probe(k.hash()) {
		if found.first != 0 && k.isIn(s.rows.from(s.keys.link(found.first).key)) {
			break
		}
	}
	return found
}

// insert puts a row in its place in a key's list, and drops what is then past max_matches.
func (s *Snapshot) insert(at *slot, added link) {
	s.keys.links = append(s.keys.links, added)
	number, place, length := linkNumber(len(s.keys.links)), &at.first, 0
	for ; *place != 0 && s.comparePreference(s.keys.link(*place).row, added.row) < 0; length++ {
		place = &s.keys.link(*place).next
	}
	s.keys.link(number).next, *place = *place, number
	for ; *place != 0 && length < int(s.settings.MaxMatches); length++ {
		place = &s.keys.link(*place).next
	}
	if *place != 0 {
		dropped := s.keys.link(*place)
		s.replaced += int64(s.rows.length(dropped.row)) + sizeOf[link]()
		dropped.row, *place = noRow, 0
	}
}

// appendMatches appends the key's rows, best first.
func (s *Snapshot) appendMatches(rows []address, k key) []address {
	lists := 0
	for at := range s.keys.probe(k.hash()) {
		if at.first == 0 || !k.matches(s.rows.from(s.keys.link(at.first).key)) {
			continue
		}
		lists++
		for n := at.first; n != 0; n = s.keys.link(n).next {
			rows = append(rows, s.keys.link(n).row)
		}
	}
	if lists > 1 { // as for 1, with the texts "1" and "1.0"
		slices.SortFunc(rows, s.comparePreference)
	}
	return rows
}
