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
	Lake string `yaml:"lake" help:"A folder, or an s3://, gs://, azblob:// or abfss:// address (./lake)"`
	Serving
	Memory       Size       `yaml:"memory" help:"Bound on peak resident memory (512MiB)"`
	Batching     Batching   `yaml:"batching" help:"When a batch is cut: at the first bound reached"`
	Limits       Limits     `yaml:"limits" help:"What one record may cost"`
	Failures     Failures   `yaml:"failures" help:"What the _failures table keeps"`
	NamedSecrets []*Secret  `yaml:"secrets,named" help:"Keys that builtins such as hmac use by name"`
	Include      []string   `yaml:"include" help:"Further config files, such as tables/*.yaml"`
	Sources      []*Source  `yaml:"sources,named" help:"Topics, hubs and folders to read, by name"`
	Lookups      []*Lookup  `yaml:"lookups,named" help:"Reference data for lookup(NAME; KEY), by name"`
	Functions    []JQ       `yaml:"functions" help:"jq definitions that every expression may call"`
	Tables       []*Table   `yaml:"tables,named" help:"The lake's tables, by name"`
	Triggers     []*Trigger `yaml:"triggers,named" help:"Triggers that several jobs share, by name"`
	Jobs         []*Job     `yaml:"jobs,named" help:"Steps that run by hand, on a schedule, for each window or for each file, by name"`

	JournalRetention Duration `yaml:"journal_retention" help:"How long journal entries and Delta commits are kept (30d)"`
	MaxFailureRate   *Rate    `yaml:"max_failure_rate" help:"The share of failures at which a source stops, such as 5%"`

	// path is the file that was loaded.
	path string
}

// Batching says when a batch is cut: at the first bound reached. Zero is no bound.
type Batching struct {
	MaxSize    Size     `yaml:"max_size" help:"Uncompressed bytes of messages (256MiB)"`
	MaxRecords Count    `yaml:"max_records" help:"Number of records (no bound)"`
	MaxAge     Duration `yaml:"max_age" help:"Time since the batch's first message (30s)"`
}

// Limits bounds what one record may cost.
type Limits struct {
	Place
	MaxRecordSize Size     `yaml:"max_record_size" help:"A message, also once decompressed (32MiB)"`
	MaxDepth      Count    `yaml:"max_depth" help:"Nesting, in any format (256)"`
	MaxValueSize  Size     `yaml:"max_value_size" help:"All that policies build for one record (64MiB)"`
	MaxOutputs    Count    `yaml:"max_outputs" help:"Outputs of one policy for one row (1000000)"`
	MaxSteps      Count    `yaml:"max_steps" help:"Steps of one run of a policy (20000000)"`
	MaxTime       Duration `yaml:"max_time" help:"Time for one run of a policy (10s)"`
	MaxColumns    Count    `yaml:"max_columns" help:"Columns that evolve may grow a table to (500)"`
}

// Failures configures the _failures table.
type Failures struct {
	Payload string `yaml:"payload" oneof:"keep omit" help:"omit stores no record data (keep)"`
	Upkeep
}

// Source is a stream that feeds a table.
type Source struct {
	Place
	Name string
	// For Event Hubs, loading works Kafka out.
	Kafka     *Kafka     `yaml:"kafka" help:"Read Kafka topics"`
	EventHubs *EventHubs `yaml:"event_hubs" help:"Read an Azure event hub"`
	Files     *Files     `yaml:"files" help:"Watch a folder or a bucket's prefix"`
	// Format is empty for files that are known by their names.
	Format Choice `yaml:"format" schema:"format" help:"How messages or files are written (json, or what a schema or a file's name implies)"`
	Reading
	Key            Key      `yaml:"key" help:"How a message's key is decoded (text)"`
	Records        JQ       `yaml:"records" help:"jq that turns each value of a message into records, such as .records[]"`
	Table          Choice   `yaml:"table" help:"The table that gets the records (the source's name)"`
	Tombstones     string   `yaml:"tombstones" oneof:"skip keep" help:"keep makes a tombstone the record null (skip)"`
	OnDataLoss     string   `yaml:"on_data_loss" oneof:"stop continue" help:"What to do when offsets were deleted before they were read (stop)"`
	Batching       Batching `yaml:"batching" help:"Overrides single bounds of the top level's batching"`
	MaxFailureRate *Rate    `yaml:"max_failure_rate" help:"Overrides the top level's max_failure_rate"`
}

// Table is a table of the lake. Without columns it is raw.
type Table struct {
	Place
	Name        string
	Columns     []*Column `yaml:"columns,named" help:"Columns by name, in stored order. Without any, the table keeps whole records"`
	PartitionBy []string  `yaml:"partition_by" help:"Columns that name Hive folders and Delta partitions"`
	Store       *bool     `yaml:"store" help:"false feeds the table's policies and writes nothing (true)"`
	Policies    []*Policy `yaml:"policies" help:"jq that derives this table's rows from another's"`
	Evolve      bool      `yaml:"evolve" help:"Add a column for each new key, up to limits.max_columns"`
	Upkeep
}

// Column is a column of a typed table. A bare type name stands for {type: NAME}.
type Column struct {
	Place
	Name        string
	Type        table.Type `yaml:"type,short" schema:"required" help:"The column's type. Quote decimal(p,s) inside {...}"`
	From        JQ         `yaml:"from" help:"jq that gives the value (the key of the column's own name)"`
	Required    bool       `yaml:"required" help:"Null is a failure"`
	Rest        bool       `yaml:"rest" help:"On one dynamic column: keep the keys that no column took"`
	Round       bool       `yaml:"round" help:"Round a decimal or timespan half to even instead of failing"`
	Format      string     `yaml:"format" help:"For times: unix_s, unix_ms, unix_us, unix_ns, unix_days or a strptime pattern"`
	Ordinal     *Position  `yaml:"ordinal" help:"The CSV field that gives the value, from 0"`
	DecimalMark string     `yaml:"decimal_mark" oneof:". ," help:"The decimal mark of numbers that come as text"`
	Timezone    Zone       `yaml:"timezone" help:"The IANA zone of times that name none (UTC)"`
}

// Policy derives rows of its table from each new row of Source.
type Policy struct {
	Place
	Name          string `yaml:"name" help:"Tells apart policies between the same two tables"`
	Source        string `yaml:"source" schema:"required" help:"The table on whose new rows it runs"`
	Query         JQ     `yaml:"query" schema:"required" help:"jq; each output becomes a row"`
	Transactional bool   `yaml:"transactional" help:"If it fails, the record lands in no table at all"`
	Propagate     bool   `yaml:"propagate" help:"Pass an ingest's tags and creation time on"`
	Enabled       *bool  `yaml:"enabled" help:"false pauses the policy (true)"`
	Backfill      bool   `yaml:"backfill" help:"Also apply it to the stored rows that it has not seen"`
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

// SourceNames lists the sources in the order of the file.
func (c *Config) SourceNames() (names []string) {
	for _, s := range c.Sources {
		names = append(names, s.Name)
	}
	return names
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

// ColumnNames lists the columns in stored order.
func (t *Table) ColumnNames() (names []string) {
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	return names
}

// Rest returns the column that keeps the keys that no other took, or nil.
func (t *Table) Rest() *Column {
	if i := slices.IndexFunc(t.Columns, func(c *Column) bool { return c.Rest }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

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
			s.Files.fillDefaults()
		}
		s.Batching.fill(c.Batching)
	}
}

func (f *Files) fillDefaults() {
	f.Settle, f.Every = cmp.Or(f.Settle, Duration(5*time.Second)), cmp.Or(f.Every, Duration(5*time.Second))
}

func (b *Batching) fill(from Batching) {
	b.MaxSize, b.MaxRecords, b.MaxAge = cmp.Or(b.MaxSize, from.MaxSize), cmp.Or(b.MaxRecords, from.MaxRecords), cmp.Or(b.MaxAge, from.MaxAge)
}
