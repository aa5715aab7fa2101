package app

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// releaseMemoryWhenIdle hands a burst's memory back to the system. Go would keep it for minutes, as nothing prompts a collection.
func releaseMemoryWhenIdle(ctx context.Context) {
	const period, quiet, worthReleasing = 10 * time.Second, 1 << 20, 16 << 20
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var previous, released uint64
	for sleep(ctx, period) {
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-previous < quiet && allocated-released > worthReleasing {
			runtime.GC() // a sync.Pool outlives one collection
			debug.FreeOSMemory()
			released = allocated
		}
		previous = allocated
	}
}
