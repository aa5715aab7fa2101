package batcher

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"streamer/policies"
)

// workers bounds the chunks that are being run at once, by number and by size.
type workers struct {
	// idle has a runner for each worker, or nil for one that has not been needed yet.
	idle       chan *policies.Runner
	memory     *semaphore.Weighted
	memorySize int64
	// fit is how many messages like the last ones a runner can take without stopping to hand over its rows.
	fit atomic.Int64
	// used says that a job has started since the last call of rest.
	used atomic.Bool
}

func newWorkers(p *Pipeline) *workers {
	const memoryEach, firstFit = 32 << 20, 64
	// One more than the cores, because a worker waits for its turn to hand over its rows.
	count := max(min(runtime.GOMAXPROCS(0)+1, int(p.Memory/memoryEach)), 2)
	w := &workers{idle: make(chan *policies.Runner, count), memorySize: p.Memory / 8}
	w.memory = semaphore.NewWeighted(w.memorySize)
	w.fit.Store(firstFit)
	for range count {
		w.idle <- nil
	}
	return w
}

// observe notes the size of the rows that some messages gave.
func (w *workers) observe(messages, size int) {
	w.fit.Store(max(int64(messages)*(policies.OutputAbove/4*3)/int64(max(size, 1)), 1))
}

// forget lets go of the idle runners, and so of the lookups of their plan.
func (w *workers) forget() {
	for range len(w.idle) {
		select {
		case <-w.idle:
			w.idle <- nil
		default:
		}
	}
}

// rest forgets the runners, and so their buffers, if none has had a job since it was last called.
func (w *workers) rest() {
	if !w.used.Swap(false) {
		w.forget()
	}
}

// start runs job on a free worker, waiting for one.
func (w *workers) start(ctx context.Context, b *batch, inputBytes int64, job func(*policies.Runner)) error {
	const swelling = 8 // from bytes to their index and rows
	const tooLargeToKeep = 4 << 20
	weight := min(inputBytes*swelling, w.memorySize)
	if w.memory.Acquire(ctx, weight) != nil {
		return context.Cause(ctx)
	}
	runner := <-w.idle
	w.used.Store(true)
	go func() {
		if runner == nil || runner.Plan() != b.plan {
			runner = b.plan.NewRunner(b.input)
		}
		if job(runner); inputBytes > tooLargeToKeep {
			runner = nil // whose values still view the input
		}
		if inputBytes > max(w.memorySize/4, tooLargeToKeep) { // one of many sources has a share that usual chunks pass
			runtime.GC() // or the next such record's copies would outrun the collector
		}
		w.memory.Release(weight)
		w.idle <- runner
	}()
	return nil
}
