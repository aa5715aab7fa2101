// Package sink turns rows into extents, and takes them through the lake's
// commit: stage, commit, publish. It also reads them back.
package sink

import (
	"context"
	"errors"
	"strings"
	"sync"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/sink/delta"
	"streamer/sink/extent"
)

// Lake is a store and its journal. It is safe for concurrent use, beside any number of other processes.
type Lake struct {
	Store   store.Store
	Journal *journal.Journal
	log     *zap.Logger

	encoders extent.Encoders
	// spare has, by table name, a *sync.Pool of row buffers that have grown to a row group's size.
	spare sync.Map
	// publishers has a *publisher by table name.
	publishers sync.Map
}

// Open reads a lake's state. It writes nothing, so the lake need not exist.
func Open(ctx context.Context, s store.Store, log *zap.Logger) (*Lake, error) {
	j, err := journal.Open(ctx, s)
	if err != nil {
		return nil, err
	}
	return &Lake{Store: s, Journal: j, log: log, encoders: extent.NewEncoders()}, nil
}

// NewSchemas returns those of the schemas that would add a table or a column. It refuses any other change.
func NewSchemas(state *journal.State, schemas []*table.Schema) (added []*table.Schema, err error) {
	for _, schema := range schemas {
		for name := range state.Tables {
			if name != schema.Name && strings.EqualFold(name, schema.Name) {
				return nil, config.Errorf("the lake has a table %s, and case does not tell names apart; spell %s that way, or rename it", name, schema.Name)
			}
		}
		stored := state.Schema(schema.Name)
		grown, err := stored.Grow(schema)
		if err != nil {
			return nil, config.Errorf("%v", err)
		}
		if grown != stored {
			added = append(added, schema)
		}
	}
	return added, nil
}

// Update commits the change that propose makes of the latest state, proposing
// again if it is overtaken. A nil change commits nothing.
func (l *Lake) Update(ctx context.Context, propose func(*journal.State) (*journal.Change, error)) (*journal.State, error) {
	for {
		state, err := l.Journal.Refresh(ctx)
		if err != nil {
			return nil, err
		}
		change, err := propose(state)
		if err != nil || change == nil {
			return state, err
		}
		change.Token = journal.NewToken()
		if state, err = l.Journal.Commit(ctx, change); !errors.Is(err, journal.ErrVoid) && !errors.Is(err, journal.ErrUncertain) {
			return state, err
		}
	}
}

// Define makes the lake, its tables and their new columns, as far as they do not exist.
func (l *Lake) Define(ctx context.Context, command string, schemas []*table.Schema) (*journal.State, error) {
	return l.Update(ctx, func(state *journal.State) (*journal.Change, error) {
		added, err := NewSchemas(state, schemas)
		if len(added) == 0 {
			return nil, err
		}
		return &journal.Change{Command: command, Schemas: added}, nil
	})
}

func stagedKey(e *journal.Extent) string { return store.Scratch + "/" + e.ID + stagedSuffix }

// stagedSuffix keeps a search for *.parquet from finding files that may never commit.
const stagedSuffix = ".staged"

// PublishedKey returns where an extent is once it is published.
func PublishedKey(schema *table.Schema, e *journal.Extent) string {
	return schema.Name + "/" + delta.DataPath(schema, e)
}
