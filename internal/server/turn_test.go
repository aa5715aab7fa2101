package server

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"streamer/sink"
)

func TestHeavyRequestsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn, started := semaphore.NewWeighted(1), time.Now()
		ask := func(work func(), words string, at time.Duration) {
			t.Helper()
			_, err := inTurn(turn, func(context.Context, *call) (int, error) {
				work()
				return 0, errNotOpen
			})(&call{Request: new(http.Request), lake: new(sink.Lake)})
			if !strings.Contains(err.Error(), words) || time.Since(started) != at {
				t.Errorf("got %v at %s, want %q at %s", err, time.Since(started), words, at)
			}
		}
		ask(func() { time.Sleep(time.Second) }, "not open", time.Second)
		ask(func() { panic("oops") }, "oops", 2*time.Second)
		ask(func() { time.Sleep(time.Minute) }, "no answer", 2*time.Second+patience)
		ask(func() {}, "earlier request", 2*time.Second+2*patience)
		time.Sleep(time.Minute)
	})
}
