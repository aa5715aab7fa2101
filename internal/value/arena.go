package value

import (
	"slices"
	"strings"
	"unsafe"
)

// Arena hands out memory for values and takes it all back at once, so that a
// record costs no allocation. The zero Arena is ready to use.
type Arena struct {
	// Used counts the bytes handed out. Callers add to it what they keep elsewhere.
	Used int
	// Tainted says that a string made since Reset may not be UTF-8. Only gojq makes such strings.
	Tainted bool

	bytes   slab[byte]
	values  slab[Value]
	members slab[Member]
}

// Reset invalidates every value made from a.
func (a *Arena) Reset() {
	a.Used, a.Tainted = 0, false
	a.bytes.used, a.values.used, a.members.used = 0, 0, 0
}

// Release is Reset, and also lets go of the input that stale values still point to.
func (a *Arena) Release() {
	a.Reset()
	clear(a.values.buf)
	clear(a.members.buf)
}

// Bytes returns n bytes with arbitrary content.
func (a *Arena) Bytes(n int) []byte { return a.bytes.take(n, &a.Used) }

// Values returns n values with arbitrary content.
func (a *Arena) Values(n int) []Value { return a.values.take(n, &a.Used) }

// Members returns n members with arbitrary content.
func (a *Arena) Members(n int) []Member { return a.members.take(n, &a.Used) }

// Text returns a copy of b.
func (a *Arena) Text(b []byte) string {
	dst := a.Bytes(len(b))
	copy(dst, b)
	return View(dst)
}

// Array returns an array of a copy of items.
func (a *Arena) Array(items []Value) Value {
	dst := a.Values(len(items))
	copy(dst, items)
	return Array(dst)
}

// Copy returns a value that borrows nothing from v.
func (a *Arena) Copy(v Value) Value {
	text := func(s string) string { return View(append(a.Bytes(len(s))[:0], s...)) }
	switch digits, isDigits := v.AsDigits(); {
	case isDigits:
		return Digits(text(digits))
	case v.Kind() == KindString:
		return String(text(v.Str()))
	case v.Kind() == KindArray:
		items := a.Values(len(v.Items()))
		for i, item := range v.Items() {
			items[i] = a.Copy(item)
		}
		return Array(items)
	case v.Kind() == KindObject:
		members := a.Members(len(v.Members()))
		for i, m := range v.Members() {
			members[i] = Member{text(m.Key), a.Copy(m.Value)}
		}
		return Object(members)
	default:
		return v
	}
}

// Sorted returns an object's members as jq sees them: in key order, each key once.
func (a *Arena) Sorted(object Value) []Member {
	members := a.Members(len(object.Members()))
	copy(members, object.Members())
	return sortMembers(members)
}

// CompareKeys orders members by key.
func CompareKeys(x, y Member) int { return strings.Compare(x.Key, y.Key) }

func sortMembers(members []Member) []Member {
	slices.SortStableFunc(members, CompareKeys)
	kept := members[:0]
	for i, m := range members {
		if i+1 == len(members) || members[i+1].Key != m.Key {
			kept = append(kept, m)
		}
	}
	return kept
}

// maxSlabBytes bounds what an arena keeps between records; larger needs go to the collector.
const maxSlabBytes = 256 << 10

type slab[T any] struct {
	buf  []T
	used int
}

func (s *slab[T]) take(n int, total *int) []T {
	size := int(unsafe.Sizeof(*new(T)))
	*total += n * size
	if n > len(s.buf)-s.used {
		if n*size > maxSlabBytes/2 {
			return make([]T, n)
		}
		s.buf, s.used = make([]T, min(2*max(len(s.buf), n, 32), maxSlabBytes/size)), 0
	}
	s.used += n
	return s.buf[s.used-n : s.used : s.used]
}
