package batcher

import (
	"time"

	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/policies"
)

// Meter is told what a pipeline does. It must be quick, safe for concurrent use, and keep none of its arguments.
type Meter interface {
	// Took is told of the bytes of messages as they enter a batch.
	Took(bytes int64)
	// Ran is told of rows as the policies make them, whether or not they come to be committed.
	Ran(tables []*table.Rows, counts journal.Counts, usage map[journal.Policy]policies.Usage)
	// Committed is told of a batch once it is in the journal, with the bytes of its messages and the reason it was sealed.
	Committed(change *journal.Change, bytes int64, reason string)
	// Published is told how long after it was sealed a batch could be read.
	Published(took time.Duration)
	// Voided is told of a batch that another writer overtook.
	Voided()
}

// SealReasons lists why a batch may be sealed.
var SealReasons = []string{"size", "age", "records", "memory", "flush", "reload"}

type noMeter struct{}

func (noMeter) Took(int64)                                                           {}
func (noMeter) Ran([]*table.Rows, journal.Counts, map[journal.Policy]policies.Usage) {}
func (noMeter) Committed(*journal.Change, int64, string)                             {}
func (noMeter) Published(time.Duration)                                              {}
func (noMeter) Voided()                                                              {}
