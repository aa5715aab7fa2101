package simulation

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"streamer/internal/journal"
	"streamer/internal/store"
)

// distant is a store whose answers take a round trip, give or take a fifth.
type distant struct {
	store.Store
	roundTrip time.Duration
	dice      *dice
}

func (d distant) travel() { time.Sleep(d.roundTrip*2/5 + d.dice.duration(d.roundTrip/5)) }

func (d distant) Get(ctx context.Context, key string) ([]byte, error) {
	d.travel()
	defer d.travel()
	return d.Store.Get(ctx, key)
}

func (d distant) List(ctx context.Context, folder string) ([]store.Info, error) {
	d.travel()
	defer d.travel()
	return d.Store.List(ctx, folder)
}

func (d distant) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	d.travel()
	defer d.travel()
	return d.Store.PutIfAbsent(ctx, key, data)
}

func (d distant) Put(ctx context.Context, key string, data []byte) error {
	d.travel()
	defer d.travel()
	return d.Store.Put(ctx, key, data)
}

func (d distant) Delete(ctx context.Context, key string) error {
	d.travel()
	defer d.travel()
	return d.Store.Delete(ctx, key)
}

// contend has 50 writers commit for three minutes. The first is twice as far away as the others, and one more dies in the queue.
func contend(t *testing.T, pause time.Duration) (perSecond float64, fewest int, longest time.Duration) {
	t.Helper()
	const writers, duration = 50, 3 * time.Minute
	commits, waits := make([]int, writers), make([]time.Duration, writers)
	synctest.Test(t, func(t *testing.T) {
		files, dice, end := store.NewDisk(newDisk()), &dice{random: rand.New(rand.NewPCG(1, 1))}, time.Now().Add(duration)
		var all sync.WaitGroup
		for i := range writers {
			all.Go(func() {
				s := distant{files, 100 * time.Millisecond, dice}
				if i == 0 {
					s.roundTrip *= 2
				}
				j, err := journal.Open(t.Context(), s)
				mark := journal.Mark{Key: strconv.Itoa(i)}
				for time.Sleep(dice.duration(pause + 1)); err == nil && time.Now().Before(end); time.Sleep(pause) {
					started := time.Now()
					mark.From, mark.To = mark.To, strconv.Itoa(commits[i])
					if _, err = j.Commit(t.Context(), &journal.Change{Token: journal.NewToken(), Marks: []journal.Mark{mark}}); time.Now().Before(end) {
						commits[i]++
					}
					waits[i] = max(waits[i], time.Since(started))
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		time.Sleep(duration / 2)
		if err := files.Put(t.Context(), "_streamer/queue/"+journal.NewToken()+"_dead", nil); err != nil {
			t.Error(err)
		}
		all.Wait()
	})
	for _, count := range commits {
		perSecond += float64(count) / duration.Seconds()
	}
	return perSecond, slices.Min(commits), slices.Max(waits)
}

func TestFiftyWritersAllKeepCommitting(t *testing.T) {
	for _, c := range []struct {
		pause, longest time.Duration
		perSecond      float64
		fewest         int
	}{
		{pause: 0, longest: 30 * time.Second, perSecond: 2.5, fewest: 8},
		{pause: 30 * time.Second, longest: 10 * time.Second, perSecond: 1.4, fewest: 5},
	} {
		perSecond, fewest, longest := contend(t, c.pause)
		t.Logf("pausing %s: %.1f entries a second, at least %d for each writer, longest wait %s", c.pause, perSecond, fewest, longest.Round(100*time.Millisecond))
		if perSecond < c.perSecond || fewest < c.fewest || longest > c.longest {
			t.Errorf("want %+v", c)
		}
	}
}
