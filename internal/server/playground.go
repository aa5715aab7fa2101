package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
)

// experiment is a policy to try.
type experiment struct {
	Source string `json:"source"`
	// Table is empty to see the outputs as they are.
	Table string `json:"table"`
	Query string `json:"query"`
}

type outcome struct {
	// Available counts the recent rows that were found, and Tried those that there was time for.
	Available   int              `json:"available"`
	Tried       int              `json:"tried"`
	Rows        int64            `json:"rows"`
	Input       shownRows        `json:"input"`
	Output      shownRows        `json:"output"`
	Failures    failures         `json:"failures"`
	UnknownKeys map[string]int64 `json:"unknown_keys,omitempty"`
}

const (
	playRows   = 100
	playWithin = 2 * time.Second
)

// playground has a turn of its own, so that slow jq holds up no other view. The body is read first, so that a slow sender does not hold it.
func (s *Server) playground() func(*call) (*outcome, error) {
	turn := semaphore.NewWeighted(1)
	return func(c *call) (*outcome, error) {
		var e experiment
		if err := decode(c, &e); err != nil {
			return nil, err
		}
		return inTurn(turn, func(ctx context.Context, c *call) (*outcome, error) { return s.try(ctx, c, e) })(c)
	}
}

func (s *Server) try(ctx context.Context, c *call, e experiment) (*outcome, error) {
	state, result := c.lake.Journal.State(), new(outcome)
	policy := journal.Policy{Table: cmp.Or(e.Table, authoring.AnyOutput), Source: e.Source}
	sandbox, err := authoring.NewSandbox(c.plan, state, policy, e.Query, result.take)
	if err != nil {
		return nil, err
	}
	rows, err := s.recent(ctx, c, state, e.Source, sandbox.Columns)
	if err != nil {
		return nil, err
	}
	result.Available = rows.Len()
	for deadline := time.Now().Add(playWithin); result.Tried < rows.Len() && time.Now().Before(deadline) && ctx.Err() == nil; result.Tried++ {
		if err := sandbox.Run(rows, result.Tried); err != nil {
			return nil, err
		}
	}
	result.Rows, result.Failures.Total, result.UnknownKeys = sandbox.Rows[policy.Table], sandbox.Failures, sandbox.UnknownKeys[policy.Table]
	result.Failures.sort()
	return result, eachRow(rows, func(row value.Value) { result.Input.add(asPolicySees(rows.Schema, row)) })
}

func (o *outcome) take(schema *table.Schema, row value.Value) error {
	if schema.Name == table.Failures {
		o.Failures.add(row)
	} else {
		o.Output.add(asPolicySees(schema, row))
	}
	return nil
}

func asPolicySees(schema *table.Schema, row value.Value) value.Value {
	if schema.Raw {
		return row.Get(table.RecordColumn)
	}
	return value.Object(slices.DeleteFunc(slices.Clone(row.Members()), func(m value.Member) bool { return m.Key == table.IngestedAt || m.Key == table.Batch }))
}

// recent returns a table's newest rows. One that is not stored gets them from a sample of the first source that feeds it.
func (s *Server) recent(ctx context.Context, c *call, state *journal.State, name string, columns []table.Field) (*table.Rows, error) {
	if c.config.Table(name).Stored() {
		t, err := query.Find(state, name)
		if err != nil {
			return nil, err
		}
		return query.Newest(ctx, c.lake, t, columns, playRows)
	}
	for _, source := range c.config.Sources {
		if slices.Contains(c.plan.Reach(source.Table.Names()...), name) {
			return s.Sample.Unstored(ctx, c.plan, source, name, columns, playRows)
		}
	}
	return nil, config.Errorf("table %s is not stored and no source feeds it, so it has no recent rows; use `streamer try` with a file", name)
}
