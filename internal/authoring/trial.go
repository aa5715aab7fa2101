// Package authoring helps to write a config: it runs records through a plan without
// a lake, compares the rows with a test's, proposes columns, and writes a first config.
package authoring

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
)

// Compiler returns a config's plan, with its lookups loaded.
type Compiler func(context.Context, *config.Config) (*policies.Plan, error)

// Input returns a source to try, which the caller may change: a copy of the named one, feeding the named table.
// With only a table it is a plain one. With neither it is the config's only source, or feeds its only underived table.
func Input(c *config.Config, sourceName, tableName string) (*config.Source, error) {
	underived := slices.DeleteFunc(c.TableNames(), func(name string) bool { return len(c.Table(name).Policies) > 0 })
	switch {
	case sourceName != "" || tableName != "":
	case len(c.Sources) == 1:
		sourceName = c.Sources[0].Name
	case len(underived) == 1:
		tableName = underived[0]
	case len(c.Sources) > 1:
		return nil, config.Errorf("name the source that the records come from (%s), or the table that they go to", strings.Join(c.SourceNames(), ", "))
	default:
		return nil, config.Errorf("name the table that the records go to; %s", config.Suggest("", c.TableNames()))
	}
	source := PlainSource()
	if sourceName != "" {
		if c.Source(sourceName) == nil {
			return nil, config.Errorf("the config has no source %q; %s", sourceName, config.Suggest(sourceName, c.SourceNames()))
		}
		*source = *c.Source(sourceName)
	}
	if tableName == "" {
		return source, nil
	}
	source.Table = config.Choice{Name: tableName}
	return source, RequireTable(c, tableName)
}

// PlainSource returns a source that has no settings, and that no config can have.
func PlainSource() *config.Source { return &config.Source{Name: "_trial"} }

// RequireTable refuses a table that the config lacks.
func RequireTable(c *config.Config, name string) error {
	if c.Table(name) == nil {
		return config.Errorf("the config has no table %q; %s", name, config.Suggest(name, c.TableNames()))
	}
	return nil
}

// Plan compiles a config as if source were its only one.
func (compile Compiler) Plan(ctx context.Context, c *config.Config, source *config.Source) (*policies.Plan, error) {
	only := *c
	only.Sources = []*config.Source{source}
	return compile(ctx, &only)
}

// Reached lists the stored tables that a source's records can reach, in the config's order.
func Reached(plan *policies.Plan, source *config.Source) []string {
	reached := slices.Clone(source.Table.Names())
	for _, policy := range plan.Policies(reached...) {
		reached = append(reached, policy.Table)
	}
	c := plan.Config()
	return slices.DeleteFunc(c.TableNames(), func(name string) bool { return !slices.Contains(reached, name) || !c.Table(name).Stored() })
}

// Trial is a consumer.Receiver that runs messages as a pipeline does, and stores nothing.
type Trial struct {
	journal.Counts
	// Rows counts each table's rows.
	Rows map[string]int64
	// Now is the batch's ingestion time.
	Now time.Time
	// Format is that of the last file read, if any.
	Format config.Format

	mu      sync.Mutex
	runner  *policies.Runner
	each    func(*table.Schema, value.Value) error
	scanner value.Scanner
}

// NewTrial returns a Trial that calls each with every row, those of _failures too. each must not keep the row.
func NewTrial(plan *policies.Plan, source *config.Source, each func(*table.Schema, value.Value) error) *Trial {
	return &Trial{Rows: map[string]int64{}, Now: time.Now(), runner: plan.NewRunner(source), each: each, scanner: value.Scanner{Arena: new(value.Arena)}}
}

// Add implements consumer.Receiver. An outage of a registry is not waited out.
func (t *Trial) Add(chunk consumer.Chunk) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Format = chunk.Origin.Format
	batch := policies.Batch{ID: "trial", Time: t.Now, Await: func(try func() error) error { return try() }}
	_, err := t.runner.Run(batch, chunk.Origin, chunk.Messages, t.take)
	return err
}

// Flush implements consumer.Receiver.
func (*Trial) Flush() error { return nil }

func (t *Trial) take(tables []*table.Rows, counts journal.Counts) error {
	t.Counts.Add(counts)
	for _, rows := range tables {
		t.Rows[rows.Schema.Name] += int64(rows.Len())
		for i := range rows.Len() {
			t.scanner.Arena.Reset()
			row, err := rows.Object(i, &t.scanner)
			if err == nil {
				err = t.each(rows.Schema, row)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// DescribeFailure says in a line where a row of _failures arose, and why.
func DescribeFailure(row value.Value) string {
	step := row.Get("stage").Str()
	if policy := row.Get("policy"); !policy.IsNull() {
		step += " " + policy.Str()
	} else if step == "convert" {
		step = "table " + row.Get("target").Str()
	}
	return row.Get("origin").Str() + ": " + step + ": " + row.Get("error").Str()
}
