package consumer

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/format"
)

// spare keeps slices to be used again. The descriptions of a message are larger than many messages, so making them anew would
// be most of the collector's work.
type spare[T any] struct {
	// bySize has slices whose capacity is two to the power of the index.
	bySize [bits.UintSize]sync.Pool
}

// get returns an empty slice with room for n.
func (s *spare[T]) get(n int) []T {
	power := bits.Len(uint(max(n, 1) - 1))
	if kept, ok := s.bySize[power].Get().(*[]T); ok {
		return *kept
	}
	return make([]T, 0, 1<<power)
}

// put takes back a slice that get gave, once it points to nothing.
func (s *spare[T]) put(used []T) {
	if used = used[:0]; cap(used) > 0 {
		s.bySize[bits.Len(uint(cap(used)-1))].Put(&used)
	}
}

var spareMessages spare[format.Message]

// spareRecords implements kgo.PoolRecords.
type spareRecords struct{ spare[kgo.Record] }

func (s *spareRecords) GetRecords(n int) []kgo.Record   { return s.get(n) }
func (s *spareRecords) PutRecords(records []kgo.Record) { s.put(records) }
