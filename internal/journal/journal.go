package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"streamer/internal/store"
)

// Folder holds the entries.
const Folder = "_streamer/journal"

// EntryKey returns the key of the entry at a cursor.
func EntryKey(cursor int64) string { return fmt.Sprintf("%s/%020d.json", Folder, cursor) }

// NewToken returns a Change's token. Tokens sort by the time when they were made.
func NewToken() string { return uuid.Must(uuid.NewV7()).String() }

// Journal follows a lake's journal and adds to it. It is safe for concurrent use.
type Journal struct {
	store store.Store

	// turn is held while reading or writing entries, and guards the fields below it.
	turn *semaphore.Weighted
	// attempts has the token of each change that may have been put, and its cursor once that is seen.
	attempts map[string]int64
	// settled is the cursor up to which entries are known to be durable.
	settled int64
	// othersWait says that the queue was not empty when last seen.
	othersWait bool
	// served has the tokens that have committed since this writer took its ticket.
	served map[string]bool

	mu    sync.RWMutex
	state *State
	// snapshotAt is the cursor up to which the state's extents are in manifests.
	snapshotAt int64

	// snapshotting is held by the one goroutine that saves a snapshot.
	snapshotting sync.Mutex
	// snapshotEvery differs between writers, so that they do not all save one at once.
	snapshotEvery int64
}

// Open reads the lake's present state. It writes nothing.
func Open(ctx context.Context, s store.Store) (*Journal, error) {
	state, err := readSnapshot(ctx, s)
	if err != nil {
		return nil, err
	}
	j := &Journal{store: s, turn: semaphore.NewWeighted(1), attempts: map[string]int64{}, state: state, snapshotAt: state.Cursor}
	j.snapshotEvery = snapshotEntries + rand.Int64N(snapshotEntries/2)
	return j, j.catchUp(ctx, readAheadFirst, math.MaxInt64)
}

// Replay returns the state at a cursor from the entries alone, using no snapshot. Its tables list no extents.
func Replay(ctx context.Context, s store.Store, cursor int64) (*State, error) {
	const atOnce = 16 * readAheadMost
	j := &Journal{store: s, state: NewState()}
	for j.state.Cursor < cursor {
		upTo := min(j.state.Cursor+atOnce, cursor)
		if err := j.catchUp(ctx, readAheadMost, upTo); err != nil {
			return nil, err
		} else if j.state.Cursor < upTo {
			return nil, errMissing(j.state.Cursor + 1)
		}
		for name, t := range j.state.Tables {
			t.Recent = nil
			j.state.Tables[name] = t
		}
	}
	return j.state, nil
}

func errMissing(cursor int64) error {
	return fmt.Errorf("%w: %s is missing, though later entries exist; restore it from a backup", ErrUnreadable, EntryKey(cursor))
}

// State returns a copy of the state as last read.
func (j *Journal) State() *State {
	j.mu.RLock()
	defer j.mu.RUnlock()
	return j.state.clone()
}

// Refresh reads what other writers have added. The state that it returns is durable, and so may be acted on.
func (j *Journal) Refresh(ctx context.Context) (*State, error) {
	if err := j.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer j.turn.Release(1)
	if err := j.catchUp(ctx, 1, math.MaxInt64); err != nil {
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
// After ErrVoid the change is not in the journal and never will be. After any
// other error it may be; calling Commit again with the same change finds out,
// and never commits it twice.
func (j *Journal) Commit(ctx context.Context, c *Change) (*State, error) {
	if err := j.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer j.turn.Release(1)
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
		err := j.state.Check(c)
		if err != nil {
			delete(j.attempts, c.Token)
			return nil, err
		}
		if j.lookAtQueue(ctx, place, func() { err = j.attempt(ctx, c) }); err != nil {
			return nil, err
		}
	}
	if err := j.settle(ctx); err != nil {
		return nil, err
	}
	delete(j.attempts, c.Token)
	return j.State(), nil
}

// attempt tries for the next number. It returns nil once it knows who got that number.
func (j *Journal) attempt(ctx context.Context, c *Change) error {
	entry := &Entry{Format: FormatVersion, Time: time.Now().UTC(), Change: *c}
	data, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	cursor := j.state.Cursor + 1
	j.attempts[c.Token] = 0
	putErr := j.store.PutIfAbsent(ctx, EntryKey(cursor), append(data, '\n'))
	if putErr == nil {
		j.apply(entry)
		j.settled = cursor
		return nil
	}
	if err := j.catchUp(ctx, readAheadFirst, math.MaxInt64); err != nil || j.state.Cursor >= cursor {
		return err
	}
	return fmt.Errorf("writing journal entry %d: %w", cursor, putErr)
}

func (j *Journal) apply(e *Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.state.Apply(e); j.served != nil {
		j.served[e.Token] = true
	}
	if _, ours := j.attempts[e.Token]; ours {
		j.attempts[e.Token] = j.state.Cursor
	}
}

// Entries are read several at a time, or a writer could never catch up with a busy lake on a slow store.
const (
	readAheadFirst = 4
	readAheadMost  = 64
)

func (j *Journal) catchUp(ctx context.Context, window int, upTo int64) error {
	for seen := int64(0); ; window = min(4*window, readAheadMost) {
		start := j.state.Cursor + 1
		entries, errs := make([]*Entry, window), make([]error, window)
		var reads sync.WaitGroup
		for i := range window {
			reads.Go(func() { entries[i], errs[i] = ReadEntry(ctx, j.store, start+int64(i)) })
		}
		reads.Wait()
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

// ReadEntry reads the entry at a cursor.
func ReadEntry(ctx context.Context, s store.Store, cursor int64) (*Entry, error) {
	data, err := s.Get(ctx, EntryKey(cursor))
	if err != nil {
		return nil, fmt.Errorf("reading journal entry %d: %w", cursor, err)
	}
	entry := new(Entry)
	if err := decode(EntryKey(cursor), data, entry); err != nil {
		return nil, err
	}
	return entry, nil
}
