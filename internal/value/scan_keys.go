package value

import (
	"slices"
	"strings"
	"unique"
)

// place is a point in the records, named by the keys that lead to it.
type place struct {
	// first is the key that was last seen here.
	first *knownKey
	// shape is that of the objects that end here.
	shape Shape
}

// knownKey is a key that a scanner has seen at some place in its records, which mostly have the same keys in the same order.
type knownKey struct {
	// spelled is all that is written between the previous value, or the brace, and this key's.
	spelled string
	// tail is spelled from tailAt on, within tailMask: its last eight bytes, or all of a shorter one.
	tail, tailMask uint64
	tailAt         int
	// spaces is 1 if spelled may have white space outside the key.
	spaces int
	name   string
	// next follows its value, and inner is within that. other was seen in its own place.
	next, inner place
	other       *knownKey
	handle      unique.Handle[string]
}

const (
	// learnAfter spares a scanner that is used for only a few objects.
	learnAfter      = 64
	mostKnownKeys   = 1024
	mostInOnePlace  = 4
	longestKnownKey = 128
)

// isAt reports whether the key is spelled at src[i]. It may miss a short one at the very end.
func (k *knownKey) isAt(src string, i int) bool {
	for at := 0; i+k.tailAt+8 <= len(src); at += 8 {
		if at >= k.tailAt {
			return wholeWord(src, i+k.tailAt)&k.tailMask == k.tail
		} else if wholeWord(src, i+at) != wholeWord(k.spelled, at) {
			break
		}
	}
	return false
}

// recall finds the key that is spelled at src[i] among those seen in a place, and puts it first there.
func (p *place) recall(src string, i int) (found *knownKey, tried int) {
	for link := &p.first; *link != nil; link, tried = &(*link).other, tried+1 {
		if k := *link; strings.HasPrefix(src[i:], k.spelled) {
			if link != &p.first {
				*link, k.other, p.first = k.other, p.first, k
			}
			return k, tried
		}
	}
	return nil, tried
}

// learn adds a key to a place. It may give nil, and does for one that an earlier member has; so an object whose keys are all known has each once.
func (s *Scanner) learn(at *place, name, spelled string, spaced bool, earlier []Member) *knownKey {
	if s.unlearned++; s.unlearned < learnAfter || s.knownKeys == mostKnownKeys || len(spelled) > longestKnownKey ||
		slices.ContainsFunc(earlier, func(m Member) bool { return m.Key == name }) {
		return nil
	}
	k := &knownKey{spelled: strings.Clone(spelled), handle: unique.Make(name), other: at.first}
	k.tailAt = max(len(spelled)-8, 0)
	k.tail, k.tailMask = word(spelled, k.tailAt), ^uint64(0)>>(8*max(8-len(spelled), 0))
	if spaced {
		k.spaces = 1
	}
	k.name, at.first = k.handle.Value(), k
	s.knownKeys++
	return k
}
