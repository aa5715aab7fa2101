package batcher

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"streamer/consumer"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/sink"
)

// batcher is the consumer.Receiver for one Read. Once a batch fails, every later
// one is dropped, since it would leave a gap; the next Read starts from the journal.
type batcher struct {
	*Pipeline
	work context.Context //nolint:containedctx // the Receiver's calls take none
	// failed ends with the first failure, and reading also when the pipeline is told to stop.
	failed, reading context.Context //nolint:containedctx // as above
	fail            context.CancelCauseFunc
	release         func()
	committed       atomic.Bool
	// into, if set, takes every batch in place of a commit.
	into *sink.Draft

	// guard has room for one token, whose holder owns the fields below. It is held
	// while waiting for room, which holds the source back.
	guard chan struct{}
	open  *batch
	// last is the batch that was sealed last.
	last *batch
	// sealed has a token for each batch that is sealed and not yet done.
	sealed chan struct{}
}

// maxSealed lets reading go on while earlier batches wait for a slow store. Only one of them holds rows in memory.
const maxSealed = 4

func newBatcher(stop, work context.Context, p *Pipeline) *batcher {
	b := &batcher{Pipeline: p, work: work, guard: make(chan struct{}, 1), sealed: make(chan struct{}, maxSealed)}
	b.failed, b.fail = context.WithCancelCause(work)
	reading, interrupt := context.WithCancelCause(stop)
	stopWatching := context.AfterFunc(b.failed, func() { interrupt(context.Cause(b.failed)) })
	b.reading, b.release = reading, func() {
		stopWatching()
		interrupt(nil)
	}
	return b
}

func (b *batcher) lock()   { b.guard <- struct{}{} }
func (b *batcher) unlock() { <-b.guard }

// finish waits for every batch to commit or be dropped, and returns why the Read ended.
func (b *batcher) finish(readErr error) error {
	err := cmp.Or(b.Flush(), readErr)
	b.fail(context.Canceled)
	b.release()
	return err
}

// Add implements consumer.Receiver.
func (b *batcher) Add(chunk consumer.Chunk) error {
	b.lock()
	defer b.unlock()
	var head *batch // that took the chunk's previous part
	for b.failed.Err() == nil {
		if b.sealIfFull(); b.open == nil {
			b.open = b.newBatch()
		}
		if head != nil && head != b.open { // workers keep their order only within a batch
			chunk.Done = nil
		}
		if chunk.Rows != nil {
			b.dispatch(chunk, int64(chunk.Rows.Size()))
			break
		}
		count, size := b.open.room(b.Batching, chunk.Messages[:min(int64(len(chunk.Messages)), b.workers.fit.Load())])
		if count == len(chunk.Messages) {
			b.dispatch(chunk, size)
			break
		}
		part, tail := chunk.Split(count)
		b.dispatch(part, size)
		head, chunk = b.open, tail
	}
	b.sealIfFull()
	return context.Cause(b.failed)
}

func (b *batcher) sealIfFull() {
	if b.open != nil {
		if reason := b.open.fullBy(b.Batching); reason != "" {
			b.seal(reason)
		}
	}
}

func (b *batcher) newBatch() *batch {
	created := newBatch(b.failed, b.Pipeline, b.into)
	created.Await = func(try func() error) error { return b.retry(b.reading, faultRegistry, try) }
	if age := time.Duration(b.Batching.MaxAge); age > 0 {
		created.timer = time.AfterFunc(age, func() { b.sealIfOpen(created, "age") })
	}
	return created
}

// sealIfOpen seals a batch, or given nil whichever is open.
func (b *batcher) sealIfOpen(target *batch, reason string) {
	b.lock()
	defer b.unlock()
	if b.open != nil && (b.open == target || target == nil) {
		b.seal(reason)
	}
}

// dispatch runs a chunk on a worker. Workers run at once, and hand over their rows in the order of dispatch.
func (b *batcher) dispatch(chunk consumer.Chunk, size int64) {
	open := b.open
	open.note(chunk, size)
	if len(chunk.Messages) == 0 && chunk.Rows == nil {
		return
	}
	b.Meter.Took(size)
	previous, turn := open.turn, make(chan struct{})
	err := b.workers.start(b.failed, open, size, func(runner *policies.Runner) {
		defer close(turn)
		err := b.run(runner, open, chunk, func(tables []*table.Rows, counts journal.Counts) error {
			if <-previous; chunk.Counted != nil {
				chunk.Counted(counts)
			}
			b.Meter.Ran(tables, counts, runner.Usage())
			if err := open.append(tables, counts); err != nil {
				return stagingError{err}
			}
			return nil
		})
		if err != nil {
			b.fail(err)
			<-previous // or the batch could be sealed under an earlier worker
			return
		} else if reason := open.fullBy(b.Batching); reason != "" {
			go b.sealIfOpen(open, reason) // Add may hold the lock, waiting for this worker
		}
		if chunk.Done != nil {
			chunk.Done()
		}
	})
	if err == nil {
		open.turn = turn
	}
}

func (b *batcher) run(runner *policies.Runner, open *batch, chunk consumer.Chunk, output policies.Output) error {
	if chunk.Rows != nil {
		_, err := runner.RunRows(open.Batch, policies.Stored{Rows: chunk.Rows, Policy: chunk.Policy, Whole: chunk.Whole}, output)
		return err
	}
	size, err := runner.Run(open.Batch, chunk.Origin, chunk.Messages, output)
	b.workers.observe(len(chunk.Messages), size)
	return err
}

// seal ends the open batch, and commits it in the background.
func (b *batcher) seal(reason string) {
	sealed, previous := b.open, b.last
	b.open, b.last = nil, sealed
	if sealed.timer != nil {
		sealed.timer.Stop()
	}
	if previous != nil {
		<-previous.emptied
	}
	b.sealed <- struct{}{}
	before := previous.handOver()
	go func() {
		b.commit(sealed, before, reason)
		<-b.sealed
	}()
}

// Flush implements consumer.Receiver.
func (b *batcher) Flush() error {
	b.lock()
	if b.open != nil {
		b.seal("flush")
	}
	last := b.last.handOver()
	b.unlock()
	<-last.done
	return context.Cause(b.failed)
}
