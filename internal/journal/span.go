package journal

import (
	"fmt"
	"math"
)

// Span is the cursors, or offsets, from First to Last inclusive.
type Span struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Everything holds every cursor.
var Everything = Span{1, math.MaxInt64}

// Overlaps reports whether the spans share a cursor.
func (s Span) Overlaps(other Span) bool {
	return max(s.First, other.First) <= min(s.Last, other.Last)
}

// Holds reports whether other lies within s.
func (s Span) Holds(other Span) bool { return s.First <= other.First && other.Last <= s.Last }

// Join returns the least span that holds both. The zero Span is none.
func (s Span) Join(other Span) Span {
	if s == (Span{}) {
		return other
	}
	return Span{min(s.First, other.First), max(s.Last, other.Last)}
}

func (s Span) String() string {
	if s.First == s.Last {
		return fmt.Sprint(s.First)
	}
	return fmt.Sprintf("%d-%d", s.First, s.Last)
}

// without returns ascending spans less the cursors of gap.
func without(spans []Span, gap Span) (rest []Span) {
	for _, s := range spans {
		if s.First < gap.First {
			rest = append(rest, Span{s.First, min(s.Last, gap.First-1)})
		}
		if s.Last > gap.Last {
			rest = append(rest, Span{max(s.First, gap.Last+1), s.Last})
		}
	}
	return rest
}
