package sink

import (
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Budget bounds the memory of a process's stagings. Each source has up to two: one filling, one being finished.
type Budget struct {
	// group bounds the rows in one row group.
	group int
	// open bounds the rows in all buffers, except that each source may always fill its share.
	open     int
	share    atomic.Int64
	buffered atomic.Int64
	// encoding bounds the rows that have left the buffers and are not yet written.
	encoding     *semaphore.Weighted
	encodingSize int
}

// NewBudget takes about half of memory, and leaves the rest for input and the collector.
func NewBudget(memory int64) *Budget {
	const largestGroup = 128 << 20
	b := &Budget{group: int(min(memory/20, largestGroup)), open: int(memory / 5), encodingSize: int(memory / 8)}
	b.encoding = semaphore.NewWeighted(int64(b.encodingSize))
	b.Share(1)
	return b
}

// Share divides the budget between so many sources.
func (b *Budget) Share(sources int) { b.share.Store(int64(b.open / max(sources, 1))) }

// exceeded reports whether a staging with these buffers, and this much beside them, must shrink.
func (b *Budget) exceeded(buffers, overhead int) bool {
	return buffers+overhead > int(b.share.Load()) && int(b.buffered.Load())+overhead > b.open
}
