package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
)

// Draft is a change whose extents are being staged, by one Staging or by many. It ends in Commit or Discard.
type Draft struct {
	journal.Change
	// IngestedAt, if set, is the ingestion time of all its batches.
	IngestedAt time.Time

	lake *Lake
	// files counts the extents named so far.
	files atomic.Int64
	// schemas has what the new rows need of their tables.
	schemas []*table.Schema
}

// Draft starts a change.
func (l *Lake) Draft(command string) *Draft {
	return &Draft{Change: journal.Change{Token: journal.NewToken(), Command: command}, lake: l}
}

func (d *Draft) newID() string { return fmt.Sprintf("%s-%d", d.Token, d.files.Add(1)-1) }

// tokenOf returns the token of the draft that a staged file belongs to.
func tokenOf(key string) string {
	name := path.Base(key)
	return name[:max(strings.LastIndexByte(name, '-'), 0)]
}

// Lease keeps sweeps off the draft's files, however long it takes, until release is called.
func (d *Draft) Lease(ctx context.Context) (release func()) {
	const renewEvery = 10 * time.Minute
	leased, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	key := store.Scratch + "/" + d.Token + "-lease"
	renewer.Go(func() {
		for ticker, made := time.NewTicker(renewEvery), false; ; made = true {
			select {
			case <-ticker.C:
				_ = d.lake.Store.Put(leased, key, nil) // without it the draft may be void, which is safe
			case <-leased.Done():
				if made {
					_ = d.lake.Store.Delete(ctx, key)
				}
				return
			}
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// Take adds a finished staging's extents, and has the commit make the tables and columns that they need.
func (d *Draft) Take(s *Staging, extents []journal.Extent) {
	d.Add = append(d.Add, extents...)
	for _, schema := range s.schemas {
		if !slices.Contains(d.schemas, schema) {
			d.schemas = append(d.schemas, schema)
		}
	}
}

// Put stages some rows at once.
func (d *Draft) Put(ctx context.Context, budget *Budget, rows *table.Rows) error {
	s := d.Stage(ctx, budget, cmp.Or(d.IngestedAt, time.Now().UTC().Truncate(time.Millisecond)))
	appendErr := s.Append(rows)
	s.Seal()
	extents, err := s.Finish()
	if err = cmp.Or(appendErr, err); err != nil {
		s.Discard(ctx)
		return err
	}
	d.Take(s, extents)
	return nil
}

func (d *Draft) fitSchemas(state *journal.State) error {
	d.Schemas = nil
	current := map[string]*table.Schema{}
	for _, r := range d.Resets {
		current[r.Table] = r.Schema
	}
	for _, schema := range d.schemas {
		stored := cmp.Or(current[schema.Name], state.Schema(schema.Name))
		grown, err := stored.Grow(schema.Stored())
		if err != nil {
			return fmt.Errorf("%w: %w", journal.ErrVoid, err)
		} else if current[schema.Name] = grown; grown != stored {
			d.Schemas = append(d.Schemas, schema.Stored())
		}
	}
	return nil
}

// Preview returns the state that the draft so far would give.
func (d *Draft) Preview(state *journal.State) (*journal.State, error) {
	if err := d.fitSchemas(state); err != nil {
		return nil, err
	}
	return state.With(&d.Change), nil
}

// RequireNoCopies refuses a state in which stored rows have been copied into a table since the draft searched it.
func (d *Draft) RequireNoCopies(state *journal.State, name string) error {
	if at := state.Tables[name].Copied; at > d.ReadAt {
		return fmt.Errorf("%w: entry %d copied rows into table %s", journal.ErrVoid, at, name)
	}
	return nil
}

// Need has the commit make a table, or add its columns, if it must.
func (d *Draft) Need(schema *table.Schema) { d.schemas = append(d.schemas, schema) }

// Commit is the journal's CommitFitted, whose ErrUncertain is also ErrVoid. fit may be nil.
func (d *Draft) Commit(ctx context.Context, fit func(*journal.State) error) (*journal.State, error) {
	state, err := d.lake.Journal.CommitFitted(ctx, &d.Change, func(state *journal.State) error {
		if fit != nil {
			if err := fit(state); err != nil {
				return err
			}
		}
		return d.fitSchemas(state)
	})
	if errors.Is(err, journal.ErrUncertain) {
		return d.judgeByFiles(ctx)
	}
	return state, err
}

// judgeByFiles finds out whether a change whose entry may have been pruned did commit. Only published entries
// are pruned, so its files have left staging if it did; otherwise only a sweep takes them, and says so first.
func (d *Draft) judgeByFiles(ctx context.Context) (*journal.State, error) {
	void := fmt.Errorf("%w: %w", journal.ErrVoid, journal.ErrUncertain)
	if len(d.Add) == 0 {
		return nil, void // its writer looks at the state again, and finds it done if it is
	}
	if err := store.Exists(ctx, d.lake.Store, stagedKey(&d.Add[0])); err == nil {
		return nil, void
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	state, err := d.lake.Journal.Refresh(ctx)
	if err == nil && state.Marks[journal.AbandonedKey(d.Token)] != "" {
		return nil, void
	}
	return state, err
}

// Discard deletes the files of the extents taken. It must not be called if the change may have committed.
func (d *Draft) Discard(ctx context.Context) { d.lake.Unstage(ctx, d.Add) }

// Unstage deletes staged extents that no change will add. What it cannot delete, a sweep does.
func (l *Lake) Unstage(ctx context.Context, extents []journal.Extent) {
	keys := make([]string, len(extents))
	for i := range extents {
		keys[i] = stagedKey(&extents[i])
	}
	_ = store.DeleteAll(ctx, l.Store, keys)
}
