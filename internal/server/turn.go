package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

// patience is how long a request waits for its turn, and then for its answer.
const patience = 10 * time.Second

// inTurn runs heavy requests one at a time, and rests after each for as long as it took, so that ingestion keeps the machine.
// Work that cannot be interrupted, such as a read of a hung disk or one match of a regular expression, keeps the turn but not its caller.
func inTurn[T any](turn *semaphore.Weighted, answer func(context.Context, *call) (T, error)) func(*call) (T, error) {
	return func(c *call) (none T, _ error) {
		if c.lake == nil {
			return none, errNotOpen
		}
		waiting, stopWaiting := context.WithTimeout(c.Context(), patience)
		defer stopWaiting()
		if turn.Acquire(waiting, 1) != nil {
			return none, refuse(http.StatusTooManyRequests, "an earlier request is still being worked on; send this one again later")
		}
		ctx, cancel := context.WithTimeoutCause(c.Context(), patience, fmt.Errorf("no answer in %s", patience))
		defer cancel()
		var result T
		done, started := make(chan error, 1), time.Now()
		go func() {
			defer func() {
				if fault := recover(); fault != nil { // a look at the page must never end ingestion
					done <- refuse(http.StatusInternalServerError, "BUG: %v", fault)
				}
				time.AfterFunc(min(time.Since(started), patience), func() { turn.Release(1) })
			}()
			var err error
			result, err = answer(ctx, c)
			done <- err
		}()
		select {
		case err := <-done:
			return result, err
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
	}
}
