package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/policies"
	"streamer/sink"
)

const (
	partitions = 2
	// recordsEach is the length of each partition. Record n of partition p has the id p*recordsEach + n.
	recordsEach = 12
)

const configText = `
sources: {log: {files: unused, table: all}}
tables:
  all: {columns: {id: long}}
  by_half:
    columns: {id: long, half: int}
    partition_by: [half]
    policies: [{source: all, query: 'if .id % 5 == 0 then error else {id, half: (.id % 2)} end'}]
`

type fault int

const (
	faultPause fault = iota
	faultRefuse
	faultLoseReply
	faultCrashBefore
	faultCrashAfter
	faultPowerLoss
	faultKinds
)

// sabotage breaks the protocol on purpose. Each field may be nil.
type sabotage struct {
	fileSystem func(store.FileSystem) store.FileSystem
	store      func(store.Store) store.Store
	chunk      func(consumer.Chunk, *journal.State) consumer.Chunk
	sweep      func(context.Context, *sink.Lake)
}

// world is one schedule: a disk, the writers on it, and what they have acknowledged.
type world struct {
	dice *dice
	plan *policies.Plan
	// olderPlan, if set, is what half of the writers run.
	olderPlan *policies.Plan
	// invariant must hold after any loss of power.
	invariant  func(store.Store, [partitions]int) error
	sabotage   sabotage
	background sync.WaitGroup
	// A call meets a fault once in rarity times, until the budget is spent.
	rarity int

	// power is held for writing while the disk is swapped for what a loss of power left of it.
	power    sync.RWMutex
	disk     *disk
	powered  context.Context //nolint:containedctx // ends the processes on this disk
	cutPower context.CancelFunc

	mu           sync.Mutex
	budget       int
	faults       [faultKinds]int
	acknowledged [partitions]int
	violations   []error
}

func (w *world) nextFault() fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.budget == 0 || w.dice.below(w.rarity) != 0 {
		return faultKinds
	}
	kind := fault(w.dice.below(int(faultKinds)))
	w.budget--
	w.faults[kind]++
	return kind
}

func (w *world) violate(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.violations = append(w.violations, err)
}

func (w *world) losePower() {
	w.power.Lock()
	defer w.power.Unlock()
	w.cutPower()
	w.disk = w.disk.losePower(func() bool { return w.dice.below(3) == 0 })
	w.powered, w.cutPower = context.WithCancel(context.Background())
	w.mu.Lock()
	acknowledged := w.acknowledged
	w.mu.Unlock()
	if err := w.invariant(store.NewDisk(w.disk), acknowledged); err != nil {
		w.violate(fmt.Errorf("after a loss of power: %w", err))
	}
}

func newWorld(seed uint64, plan *policies.Plan, faults int) *world {
	w := &world{dice: &dice{random: rand.New(rand.NewPCG(seed, 0))}, plan: plan, disk: newDisk(), budget: faults, invariant: checkDurable}
	w.rarity = 20 << w.dice.below(4)
	w.powered, w.cutPower = context.WithCancel(context.Background())
	return w
}

// runWriter starts a process again and again until it has seen the end of the input.
func (w *world) runWriter() { w.untilDone("a writer", w.write) }

// untilDone starts a process again and again until it succeeds.
func (w *world) untilDone(what string, process func(context.Context, *sink.Lake) error) {
	const mostRestarts = 30
	var err error
	for range mostRestarts {
		if err = w.runProcess(process); err == nil {
			return
		} else if errors.Is(err, journal.ErrUnreadable) {
			break
		}
		time.Sleep(w.dice.duration(time.Second))
	}
	w.violate(fmt.Errorf("%s never finished: %w", what, err))
}

func (w *world) runProcess(process func(context.Context, *sink.Lake) error) error {
	w.power.RLock()
	var files store.FileSystem = w.disk
	alive, crash := context.WithCancel(w.powered)
	w.power.RUnlock()
	if w.sabotage.fileSystem != nil {
		files = w.sabotage.fileSystem(files)
	}
	var s store.Store = unreliable{store.NewDisk(&faulty{files, w, alive, crash}), store.NewDisk(files), w}
	if w.sabotage.store != nil {
		s = w.sabotage.store(s)
	}
	defer crash()

	lake, err := sink.Open(alive, s, zap.NewNop())
	if err != nil {
		return err
	}
	if _, err := lake.Define(alive, "run", w.plan.Schemas()); err != nil {
		return err
	}
	return errors.Join(process(alive, lake), alive.Err())
}

const memory = 64 << 20

func newRetrier() batcher.Retrier {
	return batcher.Retrier{Health: &batcher.Health{Log: zap.NewNop()}, Patience: 90 * time.Second}
}

func (w *world) write(alive context.Context, lake *sink.Lake) error {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	alive, end := context.WithCancel(alive)
	defer end()
	plan := w.plan
	if w.olderPlan != nil && w.dice.below(2) == 0 {
		plan = w.olderPlan
	}
	sweeper.Go(func() { // so eager that it takes live writers' files
		select {
		case <-alive.Done():
		case <-time.After(w.dice.duration(time.Second)):
			if w.sabotage.sweep != nil {
				w.sabotage.sweep(alive, lake)
			}
			_, _ = lake.Sweep(alive, time.Now())
		}
	})
	batching := config.Batching{MaxRecords: config.Count(2 + w.dice.below(8)), MaxAge: config.Duration(20 * time.Millisecond)}
	return (&batcher.Pipeline{
		Source: &source{w, lake, alive}, Input: plan.Config().Sources[0], Batching: batching, Plan: plan, Lake: lake,
		Budget: sink.NewBudget(memory), Memory: memory, Command: "run", Log: zap.NewNop(),
		Retrier: newRetrier(),
	}).Run(alive, alive)
}

// source reads every partition in every writer, as if each believed that it owned them all.
type source struct {
	world *world
	lake  *sink.Lake
	alive context.Context //nolint:containedctx // a dead process acknowledges nothing
}

func positionKey(partition int) string { return "log/" + strconv.Itoa(partition) }

func positions(state *journal.State) (at [partitions]int) {
	for p := range at {
		at[p], _ = strconv.Atoi(state.Marks[positionKey(p)])
	}
	return at
}

func (s *source) Read(ctx context.Context, to consumer.Receiver) error {
	state, err := s.lake.Journal.Refresh(ctx)
	if err != nil {
		return err
	}
	dice, at, first := s.world.dice, positions(state), s.world.dice.below(partitions)
	for i := range partitions {
		p := (first + i) % partitions
		progress := journal.Mark{Key: positionKey(p), To: state.Marks[positionKey(p)]}
		for at[p] < recordsEach {
			chunk := consumer.Chunk{Origin: format.Origin{Topic: "log", Partition: int32(p)}}
			for end := min(at[p]+1+dice.below(5), recordsEach); at[p] < end; at[p]++ {
				chunk.Messages = append(chunk.Messages, format.Message{Value: fmt.Appendf(nil, `{"id":%d}`, p*recordsEach+at[p]), Offset: int64(at[p])})
			}
			progress.From, progress.To = progress.To, strconv.Itoa(at[p])
			if chunk.Progress = progress; s.world.sabotage.chunk != nil {
				_ = to.Flush() // so that the marks which it makes up continue each other; Add reports a failure
				chunk = s.world.sabotage.chunk(chunk, s.lake.Journal.State())
			}
			if err := to.Add(chunk); err != nil {
				return err
			}
			time.Sleep(dice.duration(30 * time.Millisecond))
		}
	}
	return to.Flush()
}

func (s *source) Committed(_ context.Context, state *journal.State) {
	s.world.power.RLock()
	defer s.world.power.RUnlock()
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	for p, at := range positions(state) {
		if s.alive.Err() == nil {
			s.world.acknowledged[p] = max(s.world.acknowledged[p], at)
		}
	}
}
