package authoring

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
)

// AnyOutput is the raw table that takes a sandbox's outputs when no other is named. No config can have it.
const AnyOutput = "_output"

// Sandbox runs one policy that is not trusted on rows of its source. No other policy runs,
// the limits are far below a config's, and each secret is a random stand-in.
type Sandbox struct {
	*Trial
	policy journal.Policy
	// Columns are those that the input rows must have.
	Columns []table.Field
}

// NewSandbox compiles query as a policy between two tables of a running plan, whose lookups it shares. each is as for NewTrial.
func NewSandbox(running *policies.Plan, state *journal.State, policy journal.Policy, query string, each func(*table.Schema, value.Value) error) (*Sandbox, error) {
	c, input := withoutPolicies(running.Config()), PlainSource()
	c.Tables, c.Jobs = append(c.Tables, &config.Table{Name: AnyOutput}), nil
	if err := cmp.Or(RequireTable(running.Config(), policy.Source), RequireTable(c, policy.Table)); err != nil {
		return nil, err
	} else if policy.Source == policy.Table {
		return nil, config.Errorf("a policy cannot read the table that it fills; choose another")
	} else if query == "" {
		return nil, config.Errorf("the query is empty; . passes each row on as it is")
	}
	c.Table(policy.Table).Policies = []*config.Policy{{Name: policy.Name, Source: policy.Source, Query: config.JQ{Text: query, Pos: config.Pos{File: "query", Line: 1}}}}
	c.Table(policy.Table).Store, input.Table.Name = nil, policy.Source
	c.Sources, c.NamedSecrets, c.Failures.Payload = []*config.Source{input}, nil, "keep"
	for _, secret := range running.Config().NamedSecrets {
		c.NamedSecrets = append(c.NamedSecrets, &config.Secret{Name: secret.Name, Value: rand.Text()})
	}
	limits := &c.Limits
	limits.MaxValueSize, limits.MaxOutputs = min(limits.MaxValueSize, 4<<20), min(limits.MaxOutputs, 1000)
	limits.MaxSteps, limits.MaxTime = min(limits.MaxSteps, 500_000), min(limits.MaxTime, config.Duration(250*time.Millisecond))
	plan, err := policies.Compile(c)
	if err != nil {
		return nil, err
	}
	plan.Adopt(state)
	return &Sandbox{NewTrial(plan.WithLookups(running.Lookups()), input, each), policy, plan.Columns(policy.Source)}, nil
}

func withoutPolicies(c *config.Config) *config.Config {
	bare := *c
	bare.Tables = nil
	for _, t := range c.Tables {
		copied := *t
		copied.Policies, bare.Tables = nil, append(bare.Tables, &copied)
	}
	return &bare
}

// Run runs the policy on one of the rows.
func (s *Sandbox) Run(rows *table.Rows, row int) error {
	one := table.NewRows(rows.Schema)
	one.AppendRange(rows, row, row+1)
	_, err := s.runner.RunRows(policies.Batch{ID: "trial", Time: s.Now}, policies.Stored{Rows: one, Policy: s.policy}, s.take)
	return err
}

// Sampler feeds a receiver with recent messages of one of a plan's sources.
type Sampler func(context.Context, *policies.Plan, *config.Source, consumer.Receiver) error

// Unstored returns at most limit of the rows that a sample of a source gives a table that has store: false, with the given columns.
func (sample Sampler) Unstored(ctx context.Context, running *policies.Plan, source *config.Source, name string, columns []table.Field, limit int) (*table.Rows, error) {
	const mostBytes = 8 << 20
	c := withoutPolicies(running.Config())
	for i, t := range running.Config().Tables {
		c.Tables[i].Policies, c.Tables[i].Store = t.Policies, new(t.Name == name)
	}
	plan, err := policies.Compile(c)
	if err != nil {
		return nil, err
	}
	plan = plan.WithLookups(running.Lookups())
	kept, now := table.NewRows(&table.Schema{Name: name, Fields: columns, Raw: c.Table(name).Raw()}), time.Now()
	runner := plan.NewRunner(source)
	keep := func(tables []*table.Rows, _ journal.Counts) error {
		for row := 0; row < tables[0].Len() && kept.Len() < limit && kept.Size() < mostBytes; row++ {
			appendStored(kept, tables[0], row, now)
		}
		return context.Cause(ctx)
	}
	return kept, sample(ctx, plan, source, &diverted{Trial{Now: now, runner: runner}, keep})
}

// diverted is a Trial whose rows go to an output, as they are.
type diverted struct {
	Trial
	output policies.Output
}

func (d *diverted) Add(chunk consumer.Chunk) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	batch := policies.Batch{ID: "trial", Time: d.Now, Await: func(try func() error) error { return try() }}
	_, err := d.runner.Run(batch, chunk.Origin, chunk.Messages, d.output)
	return err
}

// appendStored appends a new row as the lake would hold it.
func appendStored(to, from *table.Rows, row int, now time.Time) {
	for i, field := range to.Schema.Fields {
		column := &to.Columns[i]
		switch at := from.Schema.Index(field.Name); {
		case field.Name == table.IngestedAt:
			column.AppendInt(now.UnixMicro())
		case field.Name == table.Batch:
			column.AppendBytes("trial")
		case at < 0 || from.Columns[at].Type != field.Type || from.Columns[at].Present[row] == 0:
			column.AppendNull()
		case field.Type.InBytes():
			column.AppendBytes(from.Columns[at].Bytes(row))
		default:
			column.AppendInt(from.Columns[at].Ints[row])
		}
	}
}
