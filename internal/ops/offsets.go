package ops

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"streamer/consumer"
	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/sink"
)

// Offsets finds what the batches of extents read. It remembers entries, since the extents of many partitions share each.
type Offsets struct {
	Lake *sink.Lake

	mu    sync.Mutex
	known map[int64]map[string]journal.Span
	spans int
}

// Of returns the offsets of some extents by TOPIC/PARTITION, as far as the journal still says.
func (o *Offsets) Of(ctx context.Context, extents ...journal.Extent) (map[string]journal.Span, error) {
	const atOnce = 16
	all, asked := map[string]journal.Span{}, map[int64]bool{}
	note := func(read map[string]journal.Span) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for partition, span := range read {
			if known, isKnown := all[partition]; isKnown {
				span = journal.Span{First: min(known.First, span.First), Last: max(known.Last, span.Last)}
			}
			all[partition] = span
		}
	}
	var reads errgroup.Group
	reads.SetLimit(atOnce)
	for i := range extents {
		e := &extents[i]
		if note(e.Offsets); e.Offsets != nil || e.Batches().First < e.Batches().Last || asked[e.Batches().Last] {
			continue
		}
		asked[e.Batches().Last] = true
		reads.Go(func() error {
			read, err := o.at(ctx, e.Batches().Last)
			note(read)
			return err
		})
	}
	return all, reads.Wait()
}

func (o *Offsets) at(ctx context.Context, cursor int64) (map[string]journal.Span, error) {
	const mostSpans = 200_000
	o.mu.Lock()
	read, isKnown := o.known[cursor]
	if o.mu.Unlock(); isKnown {
		return read, nil
	}
	if entry, err := journal.ReadEntry(ctx, o.Lake.Store, cursor); err == nil {
		read = consumer.OffsetsRead(&entry.Change)
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.spans += len(read) + 1; o.known == nil || o.spans > mostSpans {
		o.known, o.spans = map[int64]map[string]journal.Span{}, 0
	}
	o.known[cursor] = read
	return read, nil
}
