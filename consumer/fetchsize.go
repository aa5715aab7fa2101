package consumer

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchSizer keeps a fetch within a budget of memory. Kafka's own limit counts
// compressed bytes, so it is steered by how much recent fetches have swollen.
type fetchSizer struct {
	// target is the memory for one broker's response once it is decoded, and bytes the limit that gives it.
	target int64
	bytes  int32

	onWire, inMemory atomic.Int64
}

const smallestFetch = 16 << 10

func newFetchSizer(memory int64, brokers int) *fetchSizer {
	const largestTarget, firstGuessOfSwelling = 16 << 20, 64
	s := &fetchSizer{target: min(memory/32/int64(max(brokers, 1)), largestTarget)}
	s.bytes = int32(max(s.target/firstGuessOfSwelling, smallestFetch))
	return s
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (s *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	const recordBytes = 200 // the client's description of one
	s.onWire.Add(int64(batch.CompressedBytes))
	s.inMemory.Add(int64(batch.UncompressedBytes + recordBytes*batch.NumRecords))
}

// adjust shrinks the limit at once and grows it by steps.
func (s *fetchSizer) adjust(client *kgo.Client) {
	if inMemory := s.inMemory.Swap(0); inMemory > 0 {
		s.bytes = int32(max(min(s.target*s.onWire.Swap(0)/inMemory, 4*int64(s.bytes), s.target), smallestFetch))
		client.UpdateFetchMaxBytes(s.bytes, s.bytes)
	}
}
