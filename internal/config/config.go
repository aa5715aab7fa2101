// Package config loads config.yaml and refuses a bad one with the place, the cause and the likely fix.
package config

import (
	"cmp"
	"slices"
	"time"

	"streamer/internal/table"
)

// Config is a config file with its includes merged in and its defaults filled.
type Config struct {
	Place
	Lake         string    `yaml:"lake"`
	Listen       string    `yaml:"listen"`
	Memory       Size      `yaml:"memory"`
	Batching     Batching  `yaml:"batching"`
	Limits       Limits    `yaml:"limits"`
	Failures     Failures  `yaml:"failures"`
	NamedSecrets []*Secret `yaml:"secrets,named"`
	Tokens       []*Token  `yaml:"tokens,named"`
	Include      []string  `yaml:"include"`
	Sources      []*Source `yaml:"sources,named"`
	Lookups      []*Lookup `yaml:"lookups,named"`
	Functions    []JQ      `yaml:"functions"`
	Tables       []*Table  `yaml:"tables,named"`
	// JournalRetention is how long journal entries and Delta commits are kept.
	JournalRetention Duration `yaml:"journal_retention"`
	MaxFailureRate   *Rate    `yaml:"max_failure_rate"`

	// path is the file that was loaded.
	path string
}

// Batching says when a batch is cut: at the first bound reached. Zero is no bound.
type Batching struct {
	MaxSize    Size     `yaml:"max_size"`
	MaxRecords Count    `yaml:"max_records"`
	MaxAge     Duration `yaml:"max_age"`
}

// Limits bounds what one record may cost.
type Limits struct {
	Place
	MaxRecordSize Size     `yaml:"max_record_size"`
	MaxDepth      Count    `yaml:"max_depth"`
	MaxValueSize  Size     `yaml:"max_value_size"`
	MaxOutputs    Count    `yaml:"max_outputs"`
	MaxSteps      Count    `yaml:"max_steps"`
	MaxTime       Duration `yaml:"max_time"`
	MaxColumns    Count    `yaml:"max_columns"`
}

// Failures configures the _failures table.
type Failures struct {
	Payload   string     `yaml:"payload" oneof:"keep omit"`
	Retention *Retention `yaml:"retention"`
}

// Source is a stream that feeds a table.
type Source struct {
	Place
	Name string
	// For Event Hubs, loading works Kafka out.
	Kafka     *Kafka     `yaml:"kafka"`
	EventHubs *EventHubs `yaml:"event_hubs"`
	Files     *Files     `yaml:"files"`
	// Format is empty for files that are known by their names.
	Format Choice `yaml:"format"`
	Reading
	Key            Key      `yaml:"key"`
	Records        JQ       `yaml:"records"`
	Table          Choice   `yaml:"table"`
	Tombstones     string   `yaml:"tombstones" oneof:"skip keep"`
	OnDataLoss     string   `yaml:"on_data_loss" oneof:"stop continue"`
	Batching       Batching `yaml:"batching"`
	MaxFailureRate *Rate    `yaml:"max_failure_rate"`
}

// Table is a table of the lake. Without columns it is raw.
type Table struct {
	Place
	Name        string
	Columns     []*Column `yaml:"columns,named"`
	PartitionBy []string  `yaml:"partition_by"`
	Store       *bool     `yaml:"store"`
	Policies    []*Policy `yaml:"policies"`
	Evolve      bool      `yaml:"evolve"`
	Upkeep
}

// Column is a column of a typed table. A bare type name stands for {type: NAME}.
type Column struct {
	Place
	Name        string
	Type        table.Type `yaml:"type,short"`
	From        JQ         `yaml:"from"`
	Required    bool       `yaml:"required"`
	Rest        bool       `yaml:"rest"`
	Round       bool       `yaml:"round"`
	Format      string     `yaml:"format"`
	Ordinal     *Position  `yaml:"ordinal"`
	DecimalMark string     `yaml:"decimal_mark" oneof:". ,"`
	Timezone    Zone       `yaml:"timezone"`
}

// Policy derives rows of its table from each new row of Source.
type Policy struct {
	Place
	Name          string `yaml:"name"`
	Source        string `yaml:"source"`
	Query         JQ     `yaml:"query"`
	Transactional bool   `yaml:"transactional"`
	// Propagate passes an ingest's tags and creation time on.
	Propagate bool  `yaml:"propagate"`
	Enabled   *bool `yaml:"enabled"`
	Backfill  bool  `yaml:"backfill"`
}

// Heap is the part of Memory that the program may allocate: the rest is its own pages, and slack for the collector.
func (c *Config) Heap() int64 {
	const program = 60 * mebibyte
	return (int64(c.Memory) - program) / 8 * 7
}

// Table returns the named table, or nil.
func (c *Config) Table(name string) *Table {
	if i := slices.IndexFunc(c.Tables, func(t *Table) bool { return t.Name == name }); i >= 0 {
		return c.Tables[i]
	}
	return nil
}

// Source returns the named source, or nil.
func (c *Config) Source(name string) *Source {
	if i := slices.IndexFunc(c.Sources, func(s *Source) bool { return s.Name == name }); i >= 0 {
		return c.Sources[i]
	}
	return nil
}

// TableNames lists the tables in the order of the file.
func (c *Config) TableNames() (names []string) {
	for _, t := range c.Tables {
		names = append(names, t.Name)
	}
	return names
}

// Stored reports whether the table's rows are written to the lake.
func (t *Table) Stored() bool { return t.Store == nil || *t.Store }

// Raw reports whether the table holds whole records.
func (t *Table) Raw() bool { return len(t.Columns) == 0 }

// Runs reports whether the policy is enabled.
func (p *Policy) Runs() bool { return p.Enabled == nil || *p.Enabled }

const mebibyte = 1 << 20

func (c *Config) fillDefaults() {
	c.Lake = cmp.Or(c.Lake, "./lake")
	c.Memory = cmp.Or(c.Memory, 512*mebibyte)
	c.Batching.fill(Batching{MaxSize: 256 * mebibyte, MaxAge: Duration(30 * time.Second)})
	limits := &c.Limits
	limits.MaxRecordSize = cmp.Or(limits.MaxRecordSize, 32*mebibyte)
	limits.MaxDepth = cmp.Or(limits.MaxDepth, 256)
	limits.MaxValueSize = cmp.Or(limits.MaxValueSize, 64*mebibyte)
	limits.MaxOutputs = cmp.Or(limits.MaxOutputs, 1_000_000)
	limits.MaxSteps = cmp.Or(limits.MaxSteps, 20_000_000)
	limits.MaxTime = cmp.Or(limits.MaxTime, Duration(10*time.Second))
	limits.MaxColumns = cmp.Or(limits.MaxColumns, 500)
	c.JournalRetention = cmp.Or(c.JournalRetention, Duration(30*day))
	for _, s := range c.Sources {
		s.MaxFailureRate = cmp.Or(s.MaxFailureRate, c.MaxFailureRate)
		if len(s.Table.Names()) == 0 && s.Table.From.Text == "" {
			s.Table.Name = s.Name
		}
		if s.Files != nil {
			s.Files.Settle, s.Files.Every = cmp.Or(s.Files.Settle, Duration(5*time.Second)), cmp.Or(s.Files.Every, Duration(5*time.Second))
		}
		s.Batching.fill(c.Batching)
	}
}

func (b *Batching) fill(from Batching) {
	b.MaxSize, b.MaxRecords, b.MaxAge = cmp.Or(b.MaxSize, from.MaxSize), cmp.Or(b.MaxRecords, from.MaxRecords), cmp.Or(b.MaxAge, from.MaxAge)
}
