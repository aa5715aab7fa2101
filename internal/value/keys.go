package value

import (
	"slices"
	"sync"
	"unique"
	"unsafe"
)

// names keeps the handles of Name alive, and so their text canonical.
var names sync.Map

// Name returns the one copy of a key that a config or a program names. Scanners give that copy too, so SameKey need not read it.
func Name(text string) string {
	handle := unique.Make(text)
	names.LoadOrStore(handle, nil)
	return handle.Value()
}

// SameKey is ==, with no call for two uses of one Name.
func SameKey(a, b string) bool {
	return len(a) == len(b) && (unsafe.StringData(a) == unsafe.StringData(b) || a == b)
}

// knownKey is a key that a scanner has seen at some place in its records, which mostly have the same keys in the same order.
type knownKey struct {
	// spelled is the key as written, with its closing quote and colon. head is the first two words of that, within mask.
	spelled    string
	head, mask [2]uint64
	name       string
	handle     unique.Handle[string]
	// next and inner are the keys last seen after it, and first within its value. other was seen in its own place.
	next, inner, other *knownKey
}

const (
	// learnAfter spares a scanner that is used for only a few objects.
	learnAfter      = 64
	mostKnownKeys   = 1024
	mostInOnePlace  = 4
	longestKnownKey = 64
)

// isAt reports whether the key is spelled at src[i].
func (k *knownKey) isAt(src string, i int) bool {
	if i+16 > len(src) || len(k.spelled) > 16 {
		return i+len(k.spelled) <= len(src) && src[i:i+len(k.spelled)] == k.spelled
	}
	return (word(src, i)^k.head[0])&k.mask[0]|(word(src, i+8)^k.head[1])&k.mask[1] == 0
}

// learn finds or adds the key that has just been scanned among those seen in a place, and puts it first there. It may give nil,
// and does for one that an earlier member has; so an object whose keys are all known has each once.
func (s *Scanner) learn(place **knownKey, name, spelled string, earlier []Member) *knownKey {
	tried := 0
	for link := place; *link != nil; link, tried = &(*link).other, tried+1 {
		if k := *link; k.spelled == spelled {
			if link != place {
				*link, k.other, *place = k.other, *place, k
			}
			return k
		}
	}
	if s.unlearned++; s.unlearned < learnAfter || tried == mostInOnePlace || s.knownKeys == mostKnownKeys || len(spelled) > longestKnownKey ||
		slices.ContainsFunc(earlier, func(m Member) bool { return m.Key == name }) {
		return nil
	}
	k := &knownKey{spelled: string([]byte(spelled)), handle: unique.Make(name), other: *place}
	for i := range min(len(spelled), 16) {
		k.head[i/8] |= uint64(spelled[i]) << (i % 8 * 8)
		k.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	k.name, *place = k.handle.Value(), k
	s.knownKeys++
	return k
}
