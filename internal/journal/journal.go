package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"streamer/internal/store"
)

// Folder holds the entries.
const Folder = "_streamer/journal"

// EntryKey returns the key of the entry at a cursor.
func EntryKey(cursor int64) string { return cursorKey(Folder, cursor) }

// NewToken returns a Change's token. Tokens sort by the time when they were made.
func NewToken() string { return uuid.Must(uuid.NewV7()).String() }

// TimeOf returns when a token was made.
func TimeOf(token string) time.Time {
	id, _ := uuid.Parse(token)
	return time.Unix(id.Time().UnixTime())
}

// Journal follows a lake's journal and adds to it. It is safe for concurrent use.
type Journal struct {
	store store.Store

	// turn is held while reading or writing entries, and guards the fields below it.
	turn *semaphore.Weighted
	// attempts has the token of each change that may have been put, and its cursor once that is seen.
	attempts map[string]int64
	// checked is the cursor up to which the entries are known not to have come after their numbers were pruned.
	checked int64
	// rebased is when the state was last moved onto the newest snapshot.
	rebased time.Time
	// settled is the cursor up to which entries are known to be durable.
	settled int64
	// othersWait says that the queue was not empty when last seen.
	othersWait bool
	// served has the tokens that have committed since this writer took its ticket.
	served map[string]bool

	// state belongs to the holder of turn. shown is a copy of it as last checked.
	state *State
	shown atomic.Pointer[State]

	// snapshotting is held by the one goroutine that saves a snapshot.
	snapshotting sync.Mutex
	// snapshotEvery differs between writers, so that they do not all save one at once.
	snapshotEvery int64
}

// Open reads the lake's present state. It writes nothing.
func Open(ctx context.Context, s store.Store) (*Journal, error) {
	state, err := readNewest(ctx, s)
	if err != nil {
		return nil, err
	}
	j := &Journal{store: s, turn: semaphore.NewWeighted(1), attempts: map[string]int64{}, state: state, checked: state.Cursor, rebased: time.Now()}
	j.snapshotEvery = snapshotEntries + rand.Int64N(snapshotEntries/2)
	return j, j.catchUp(ctx, readAheadFirst)
}

// uncertain stands for the cursor of an attempt that may have been pruned.
const uncertain = -1

func errMissing(cursor int64) error {
	return fmt.Errorf("%w: %s is missing, though later entries exist; restore it from a backup", ErrUnreadable, EntryKey(cursor))
}

// State returns the state as last read. It must not be changed.
func (j *Journal) State() *State { return j.shown.Load() }

func (j *Journal) show() {
	if shown := j.shown.Load(); shown == nil || shown.Cursor != j.state.Cursor || shown.base != j.state.base || shown.Floor != j.state.Floor {
		j.shown.Store(j.state.clone())
	}
}

// Refresh reads what other writers have added. The state that it returns is durable, and so may be acted on.
func (j *Journal) Refresh(ctx context.Context) (*State, error) {
	if err := j.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer j.turn.Release(1)
	if err := j.catchUp(ctx, 1); err != nil {
		return nil, err
	}
	return j.State(), j.settle(ctx)
}

func (j *Journal) settle(ctx context.Context) error {
	if j.settled < j.state.Cursor {
		if err := j.store.Settle(ctx, Folder); err != nil {
			return err
		}
		j.settled = j.state.Cursor
	}
	return nil
}

// Commit makes c the next entry, and returns the state just after it or later.
//
// After ErrVoid the change is not in the journal and never will be. After ErrUncertain the journal
// cannot tell. After any other error it may be; calling Commit again with the same change finds out,
// and never commits it twice.
func (j *Journal) Commit(ctx context.Context, c *Change) (*State, error) {
	return j.CommitFitted(ctx, c, func(*State) error { return nil })
}

// CommitFitted is Commit that first calls fit with each state that c is tried on. fit may change c, or refuse it,
// and must decide by the state alone. It must not use the journal.
func (j *Journal) CommitFitted(ctx context.Context, c *Change, fit func(*State) error) (*State, error) {
	if err := j.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer j.turn.Release(1)
	if _, retried := j.attempts[c.Token]; retried || j.checked < j.state.Cursor {
		if err := j.catchUp(ctx, 1); err != nil {
			return nil, err
		}
	}
	var place *ticket
	for losses := 0; j.attempts[c.Token] == 0; losses++ {
		if place == nil && (j.othersWait || losses == lossesBeforeQueue) {
			place = j.takeTicket(ctx, c)
			defer place.giveUp(ctx)
		}
		if place != nil {
			if err := place.await(ctx); err != nil {
				return nil, err
			} else if j.attempts[c.Token] != 0 {
				break
			}
		}
		// An earlier put of c cannot land late and outlive this verdict: it was
		// checked against the same state, or its number is now taken.
		err := j.judge(ctx, c, fit)
		if base := j.state.base; errors.Is(err, ErrStale) && j.catchUp(ctx, 1) == nil && j.state.base != base {
			continue
		}
		if errors.Is(err, ErrVoid) {
			delete(j.attempts, c.Token)
		} else if err == nil {
			j.lookAtQueue(ctx, place, func() { err = j.attempt(ctx, c) })
		}
		if err != nil {
			return nil, err
		}
	}
	if err := j.settle(ctx); err != nil {
		return nil, err
	}
	cursor := j.attempts[c.Token]
	if delete(j.attempts, c.Token); cursor == uncertain {
		return nil, ErrUncertain
	}
	return j.State(), nil
}

func (j *Journal) judge(ctx context.Context, c *Change, fit func(*State) error) error {
	if err := fit(j.State()); err != nil {
		return err
	} else if err := j.state.Check(c); err != nil {
		return err
	}
	return j.state.checkLive(ctx, j.store, c)
}

// attempt tries for the next number. It returns nil once it knows who got that number.
func (j *Journal) attempt(ctx context.Context, c *Change) error {
	entry := &Entry{Format: FormatVersion, Time: time.Now().UTC(), Change: *c}
	data, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	if err := j.settle(ctx); err != nil { // or a loss of power could keep this entry and not another writer's before it
		return err
	}
	cursor := j.state.Cursor + 1
	j.attempts[c.Token] = 0
	putErr := j.store.PutIfAbsent(ctx, EntryKey(cursor), append(data, '\n'))
	if putErr == nil {
		j.apply(entry)
		j.settled = cursor
		if trusted, err := j.checkFloor(ctx); trusted || err != nil {
			return err
		}
		_ = j.store.Delete(ctx, EntryKey(cursor)) // it is below the floor; else a sweep does
	}
	if err := j.catchUp(ctx, readAheadFirst); err != nil || j.state.Cursor >= cursor {
		return err
	}
	return fmt.Errorf("writing journal entry %d: %w", cursor, putErr)
}

func (j *Journal) apply(e *Entry) {
	if j.state.Apply(e); j.served != nil {
		j.served[e.Token] = true
	}
	if _, ours := j.attempts[e.Token]; ours {
		j.attempts[e.Token] = j.state.Cursor
	}
}

// catchUp reads to the journal's end, the first so many entries at once.
func (j *Journal) catchUp(ctx context.Context, window int) error {
	for {
		readErr := j.readOn(ctx, window, math.MaxInt64)
		if trusted, err := j.checkFloor(ctx); trusted || err != nil {
			return cmp.Or(err, readErr)
		}
	}
}

// Entries are read several at a time, or a writer could never catch up with a busy lake on a slow store.
const (
	readAheadFirst = 4
	readAheadMost  = 64
)

func (j *Journal) readOn(ctx context.Context, window int, upTo int64) error {
	for seen := int64(0); ; window = min(4*window, readAheadMost) {
		start := j.state.Cursor + 1
		entries, errs := readEntries(ctx, j.store, start, window)
		existed := seen // before these reads began
		for i, e := range entries {
			if e != nil {
				seen = max(seen, start+int64(i))
			}
		}
		for i, e := range entries {
			cursor, missing := start+int64(i), errors.Is(errs[i], store.ErrNotFound)
			switch {
			case cursor > upTo, missing && cursor > seen:
				return nil
			case missing && cursor < existed:
				return errMissing(cursor)
			case errs[i] != nil && !missing:
				return errs[i]
			}
			if missing { // it may have been written between the two reads
				break
			}
			if err := j.state.Check(&e.Change); err != nil {
				return fmt.Errorf("%w: %s does not follow from the entries before it (%s); restore the journal from a backup", ErrUnreadable, EntryKey(cursor), err.Error())
			}
			j.apply(e)
		}
	}
}

func readEntries(ctx context.Context, s store.Store, start int64, count int) ([]*Entry, []error) {
	entries, errs := make([]*Entry, count), make([]error, count)
	var reads sync.WaitGroup
	for i := range count {
		reads.Go(func() { entries[i], errs[i] = ReadEntry(ctx, s, start+int64(i)) })
	}
	reads.Wait()
	return entries, errs
}

// Entries yields those in a range. It ends after an error.
func Entries(ctx context.Context, s store.Store, r Range) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for r.After < r.UpTo {
			start, count := r.After+1, min(r.UpTo-r.After, readAheadMost)
			if r.NewestFirst {
				start, r.UpTo = r.UpTo-count+1, r.UpTo-count
			} else {
				r.After += count
			}
			entries, errs := readEntries(ctx, s, start, int(count))
			for i := range entries {
				if r.NewestFirst {
					i = len(entries) - 1 - i
				}
				if !yield(entries[i], errs[i]) || errs[i] != nil {
					return
				}
			}
		}
	}
}

// ReadEntry reads the entry at a cursor.
func ReadEntry(ctx context.Context, s store.Store, cursor int64) (*Entry, error) {
	data, err := s.Get(ctx, EntryKey(cursor))
	if err != nil {
		return nil, fmt.Errorf("reading journal entry %d: %w", cursor, err)
	}
	entry := &Entry{Cursor: cursor}
	if err := decode(EntryKey(cursor), data, entry); err != nil {
		return nil, err
	}
	return entry, nil
}
