package journal

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"streamer/internal/store"
)

// A race for the next number always goes to the writer nearest the store. So one
// that keeps losing takes a ticket, and while there are tickets all writers go in
// their order. This is only manners: put-if-absent alone keeps the journal right,
// so errors here are ignored and a ticket whose holder does nothing is thrown away.
const (
	queueFolder = "_streamer/queue"
	// lossesBeforeQueue allows for the first try, which fails whenever another writer has committed since.
	lossesBeforeQueue = 3
)

// ticket is one change's place in the queue. Its key is a token, which sorts by time, and the change's token.
type ticket struct {
	j   *Journal
	key string
}

func (j *Journal) takeTicket(ctx context.Context, c *Change) *ticket {
	t := &ticket{j, queueFolder + "/" + NewToken() + "_" + c.Token}
	j.served = map[string]bool{}
	_ = j.store.Put(ctx, t.key, nil)
	return t
}

func (t *ticket) giveUp(ctx context.Context) {
	t.j.served = nil
	_ = t.j.store.Delete(ctx, t.key)
}

// lookAtQueue lists the tickets while doing something else, and notes whether there are any but our own.
func (j *Journal) lookAtQueue(ctx context.Context, own *ticket, meanwhile func()) []store.Info {
	var tickets []store.Info
	var listing sync.WaitGroup
	listing.Go(func() { tickets, _ = j.store.List(ctx, queueFolder) })
	meanwhile()
	listing.Wait()
	tickets = slices.DeleteFunc(tickets, func(f store.Info) bool {
		_, token, _ := strings.Cut(path.Base(f.Key), "_")
		return own != nil && f.Key == own.key || j.served[token] || token == ""
	})
	j.othersWait = len(tickets) > 0
	return tickets
}

// await returns, caught up, once no earlier ticket is waiting.
func (t *ticket) await(ctx context.Context) (err error) {
	var front string
	var frontSince time.Time
	for {
		started := time.Now()
		tickets := t.j.lookAtQueue(ctx, t, func() { err = t.j.catchUp(ctx, readAheadFirst) })
		var ahead []string
		for _, other := range tickets {
			if other.Key < t.key {
				ahead = append(ahead, other.Key)
			}
		}
		if err != nil || len(ahead) == 0 {
			return err
		}
		roundTrip := max(time.Since(started), time.Millisecond)
		if first := slices.Min(ahead); first != front {
			front, frontSince = first, started
		} else if time.Since(frontSince) > max(20*roundTrip, time.Second) {
			_, token, _ := strings.Cut(path.Base(front), "_")
			t.j.served[token] = true
			_ = t.j.store.Delete(ctx, front)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(time.Duration(len(ahead)-1)*roundTrip/2, time.Second)):
		}
	}
}
