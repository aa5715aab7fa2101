package batcher

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/sink"
)

// batch is the messages that will share a journal entry.
type batch struct {
	policies.Batch
	plan  *policies.Plan
	input *config.Source
	// draft is the batch's own, unless the pipeline is staging into one.
	draft *sink.Draft
	timer *time.Timer
	steps

	// These belong to whoever holds the batcher's lock, until the batch is sealed.
	marks  []journal.Mark
	markAt map[string]int
	// turn is closed once the last chunk dispatched has handed over its rows.
	turn chan struct{}

	// These belong to the worker whose turn it is.
	staging *sink.Staging
	counts  journal.Counts

	// records counts each message as one until it is found to hold more.
	records, bytes atomic.Int64
	crowded        atomic.Bool
}

// steps are closed as a batch passes them, whether it succeeds or is dropped.
type steps struct{ emptied, decided, done chan struct{} }

var passed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// newBatch starts a batch on the pipeline's present plan. draft may be nil.
func newBatch(ctx context.Context, p *Pipeline, draft *sink.Draft) *batch {
	b := &batch{
		plan: p.plan(), draft: draft,
		steps: steps{make(chan struct{}), make(chan struct{}), make(chan struct{})},
		turn:  passed, markAt: map[string]int{},
	}
	if draft == nil {
		b.draft = p.Lake.Draft(p.Command)
		b.draft.Source = p.Input.Name
		b.plan.Adopt(p.Lake.Journal.State())
	}
	now := time.Now().UTC().Truncate(2 * time.Microsecond) // the odd ones are for jobs' runs
	b.Batch, b.input = policies.Batch{ID: b.draft.Token, Time: cmp.Or(b.draft.IngestedAt, now)}, b.plan.Source(p.Input.Name)
	b.staging = b.draft.Stage(ctx, p.Budget, b.Time)
	return b
}

// handOver returns what the next batch waits on, without keeping this one in memory. b may be nil.
func (b *batch) handOver() steps {
	if b == nil {
		return steps{passed, passed, passed}
	}
	return b.steps
}

// fullBy names the bound that the batch has reached, if any.
func (b *batch) fullBy(bounds config.Batching) string {
	switch {
	case bounds.MaxRecords > 0 && b.records.Load() >= int64(bounds.MaxRecords):
		return "records"
	case bounds.MaxSize > 0 && b.bytes.Load() >= int64(bounds.MaxSize):
		return "size"
	case b.crowded.Load():
		return "memory"
	default:
		return ""
	}
}

// room returns how many of the messages the batch takes, at least one if there are any, and their size.
func (b *batch) room(bounds config.Batching, messages []format.Message) (count int, size int64) {
	if bounds.MaxRecords > 0 {
		messages = messages[:min(int64(len(messages)), max(int64(bounds.MaxRecords)-b.records.Load(), 1))]
	}
	for left := int64(bounds.MaxSize) - b.bytes.Load(); count < len(messages) && (count == 0 || bounds.MaxSize == 0 || size < left); count++ {
		size += int64(messages[count].Size())
	}
	return count, size
}

// note counts a chunk in, and joins its marks to the batch's.
func (b *batch) note(chunk consumer.Chunk, size int64) {
	b.records.Add(int64(len(chunk.Messages)))
	b.bytes.Add(size)
	for _, mark := range append([]journal.Mark{chunk.Progress}, chunk.Also...) {
		if i, seen := b.markAt[mark.Key]; seen && b.marks[i].To == mark.From {
			b.marks[i].To = mark.To
		} else if mark.Key != "" {
			// A mark that does not continue the last one stays apart, and so makes the change void.
			b.markAt[mark.Key], b.marks = len(b.marks), append(b.marks, mark)
		}
	}
}

func (b *batch) append(tables []*table.Rows, counts journal.Counts) error {
	for _, rows := range tables {
		if err := b.staging.Append(rows); err != nil {
			return err
		}
	}
	b.counts.Add(counts)
	b.records.Add(max(counts.Records-counts.Messages, 0))
	b.crowded.Store(b.staging.Crowded())
	return nil
}
