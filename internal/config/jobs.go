package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamer/internal/table"
	"streamer/internal/value"
)

// Job is steps that a trigger starts.
type Job struct {
	Place
	Name        string
	Description string   `yaml:"description" help:"What it is for"`
	Enabled     *bool    `yaml:"enabled" help:"false pauses its trigger (true)"`
	Trigger     Trigger  `yaml:"trigger" help:"When it runs (only by hand)"`
	Params      []*Param `yaml:"params,named" help:"Its $params, each with a default. One without must be given"`
	Timeout     Duration `yaml:"timeout" help:"How long a run may take (12h)"`
	Steps       []*Step  `yaml:"steps" schema:"required" help:"What it does, in order"`
}

// Param is one of a job's $params.
type Param struct {
	Place
	Name    string
	Default *string `yaml:"default,short" help:"Its value, unless a run is given another: text, a number or a boolean"`
	// Kind is the default's, and isSecret says that it came from the environment.
	Kind     value.Kind
	isSecret bool
}

// Value reads a text as the param's kind.
func (p *Param) Value(text string) (value.Value, error) {
	if p.Kind != value.KindNumber && p.Kind != value.KindBool {
		return value.String(text), nil
	} else if parsed, err := (&value.Scanner{Arena: new(value.Arena)}).Parse(text); err == nil && parsed.Kind() == p.Kind {
		return parsed, nil
	}
	return value.Null, Errorf("param %s takes a %s, as its default is one; for text, put the default in quotes", p.Name, p.Kind)
}

// Param returns the named param. One that is not declared is text.
func (j *Job) Param(name string) *Param {
	if i := slices.IndexFunc(j.Params, func(p *Param) bool { return p.Name == name }); i >= 0 {
		return j.Params[i]
	}
	return &Param{Name: name}
}

func (c *Config) paramSecrets() (secrets []string) {
	for _, job := range c.Jobs {
		for _, param := range job.Params {
			if param.isSecret && param.Default != nil {
				secrets = append(secrets, *param.Default)
			}
		}
	}
	return secrets
}

// ParamNames lists the declared params.
func (j *Job) ParamNames() (names []string) {
	for _, param := range j.Params {
		names = append(names, param.Name)
	}
	return names
}

// Step is one of its fields.
type Step struct {
	Place
	Ingest  *IngestStep `yaml:"ingest" help:"Send a file, a URL or a SQL query's rows to a table"`
	Append  *AppendStep `yaml:"append" help:"Fill a table from another"`
	Export  *ExportStep `yaml:"export" help:"Copy rows to files or a database"`
	Refresh string      `yaml:"refresh" help:"A lookup to read again, in every instance"`
	Compact string      `yaml:"compact" help:"A table to compact"`
}

// IngestStep reads one of File, URL and SQL; with none, the file of a storage trigger.
type IngestStep struct {
	Place
	To       string `yaml:"to" schema:"required" help:"The table"`
	Replace  bool   `yaml:"replace" help:"Swap the table's rows for these"`
	File     string `yaml:"file" help:"A path or a pattern (a storage trigger's file)"`
	URL      string `yaml:"url" help:"An http(s) or object-store address"`
	Database string `yaml:"database" help:"The address of PostgreSQL, MySQL, SQL Server or SQLite"`
	SQL      string `yaml:"sql" help:"A query, in which $window.start and the like become parameters"`
	Format   string `yaml:"format" help:"How the file is written (what its name implies, else json)"`
	Reading
	Records JQ `yaml:"records" help:"jq that turns each value into records"`
}

// Selection is the rows that a step reads.
type Selection struct {
	From  string `yaml:"from" schema:"required" help:"The table to read"`
	Time  string `yaml:"time" help:"A datetime or date column: only rows within $window are read"`
	Where JQ     `yaml:"where" help:"A jq condition on each row"`
	Query JQ     `yaml:"query" help:"jq that makes the results of each row, or of each of summarize's"`
}

// AppendStep fills a table from another.
type AppendStep struct {
	Place
	Selection
	Summarize *Summarize `yaml:"summarize" help:"Group the rows"`
	To        string     `yaml:"to" schema:"required" help:"The table to fill"`
	Replace   bool       `yaml:"replace" help:"Swap all of that table's rows for these"`
}

// Summarize groups rows.
type Summarize struct {
	Place
	By         []string     `yaml:"by" help:"The columns whose values make a group"`
	Values     []*Aggregate `yaml:"values,named" help:"What to work out for each group, by name"`
	Latest     []string     `yaml:"latest" help:"Give each group's row that is greatest in these columns"`
	DistinctBy []string     `yaml:"distinct_by" help:"First drop each row that repeats an earlier one in these columns"`
}

// Aggregate is one value of a group.
type Aggregate struct {
	Place
	Name string
	Of   JQ `yaml:"of,short" help:"count, or one of count, dcount, sum, min, max and avg with a column or jq in brackets"`

	// Function and Argument are worked out when loading. Argument is none for a bare count.
	Function string
	Argument JQ
}

// ExportStep copies rows out of the lake.
type ExportStep struct {
	Place
	Selection
	To         string    `yaml:"to" schema:"required" help:"A folder, a bucket or a database"`
	Replace    bool      `yaml:"replace" help:"Replace the files of this prefix; or the SQL table's rows, with time only the window's"`
	Continuous string    `yaml:"continuous" help:"Give only the rows that the export of this name has not yet given"`
	Columns    []*Column `yaml:"columns,named" help:"Types for keys of the results, in Parquet and SQL"`
	Format     string    `yaml:"format" oneof:"csv tsv json parquet" help:"The files' format (csv)"`
	Compress   string    `yaml:"compress" oneof:"gzip zstd" help:"Compress text files"`
	Headers    string    `yaml:"headers" oneof:"all first none" help:"Which CSV files get a header (all)"`
	Prefix     string    `yaml:"prefix" help:"The start of the files' names (the table's name)"`
	SizeLimit  Size      `yaml:"size_limit" help:"The largest size of a file before compression (100MiB)"`
	Verbatim   bool      `yaml:"verbatim" help:"Put no ' before CSV text that a spreadsheet would run"`
	Into       string    `yaml:"into" help:"The database's table (the table's name)"`
	Create     bool      `yaml:"create" help:"Make that table, or the columns that it lacks"`
}

// Job returns the named job, or nil.
func (c *Config) Job(name string) *Job {
	if i := slices.Index(c.JobNames(), name); i >= 0 {
		return c.Jobs[i]
	}
	return nil
}

// JobNames lists the jobs in the order of the file.
func (c *Config) JobNames() (names []string) {
	for _, job := range c.Jobs {
		names = append(names, job.Name)
	}
	return names
}

// Runs reports whether the job's trigger is enabled.
func (j *Job) Runs() bool { return j.Enabled == nil || *j.Enabled }

// Kind returns the step's key.
func (s *Step) Kind() string { return slices.Min(slices.Collect(maps.Keys(s.keys))) }

// Reads returns the rows that the step reads, or nil.
func (s *Step) Reads() *Selection {
	if s.Append != nil {
		return &s.Append.Selection
	} else if s.Export != nil {
		return &s.Export.Selection
	}
	return nil
}

// Writes returns the table that the step fills, or "", and whether it replaces its rows.
func (s *Step) Writes() (table string, replaces bool) {
	if s.Append != nil {
		return s.Append.To, s.Append.Replace
	} else if s.Ingest != nil {
		return s.Ingest.To, s.Ingest.Replace
	}
	return "", false
}

// Resolve returns where a path of the config is.
func (c *Config) Resolve(path string) string { return resolve(filepath.Dir(c.path), path) }

// jobPaths lists the settings that name files and are no templates.
func (c *Config) jobPaths() (paths []*string) {
	for _, job := range c.Jobs {
		if t := job.Trigger; t.Storage != nil && t.Use == "" {
			paths = append(paths, &t.Storage.URL)
		}
		for _, step := range job.Steps {
			if step.Ingest != nil {
				paths = append(paths, &step.Ingest.Schema)
			}
		}
	}
	for _, t := range c.Triggers {
		if t.Storage != nil {
			paths = append(paths, &t.Storage.URL)
		}
	}
	return paths
}

func (v *validator) jobs() {
	shared, jobs := map[string]Pos{}, map[string]Pos{}
	names := []string{Manual}
	for _, t := range v.config.Triggers {
		v.name("trigger", t.Name, t.Pos, shared)
		v.require(t.Use == "" && t.Name != Manual, t.Pos, "a trigger under triggers needs a schedule, window or storage, and another name than manual")
		v.trigger(t)
		names = append(names, t.Name)
	}
	for _, job := range v.config.Jobs {
		v.name("job", job.Name, job.Pos, jobs)
		v.trigger(&job.Trigger)
		if use := job.Trigger.Use; use != "" && v.require(slices.Contains(names, use), job.At("trigger"), "no trigger %q; %s", use, Suggest(use, names)) && use != Manual {
			job.Trigger = *v.config.Triggers[slices.Index(names, use)-1]
			job.Trigger.Use = use
		}
		job.Timeout = cmp.Or(job.Timeout, Duration(12*time.Hour))
		v.require(len(job.Steps) > 0, job.Pos, "job %s needs steps", job.Name)
		for _, param := range job.Params {
			v.require(param.Default != nil || job.Trigger.Kind() == Manual, param.Pos, "param %s needs a default, since a trigger gives none", param.Name)
		}
		for _, step := range job.Steps {
			if v.require(len(step.keys) == 1, step.Pos, "a step is one of ingest, append, export, refresh and compact; indent its settings under that, and start the next with a dash") {
				v.step(job, step)
			}
		}
	}
}

func (v *validator) step(job *Job, s *Step) {
	if to, _ := s.Writes(); (s.Ingest != nil || s.Append != nil) && v.require(to != "", s.Pos, "%s needs a table to fill, as to: TABLE", s.Kind()) {
		v.tableExists(to, s.Pos)
	}
	switch {
	case s.Ingest != nil:
		v.ingestStep(job, s.Ingest)
	case s.Append != nil:
		if v.selection(job, s.Append.Place, &s.Append.Selection); s.Append.Summarize != nil {
			v.summarize(s.Append.From, s.Append.Summarize)
			v.summaryFits(s.Append)
		}
		v.require(job.Trigger.Window == nil || !s.Append.Replace || s.Append.Time == "", s.Append.At("replace"),
			"replace would have each window wipe out the others; remove it, since running a window again replaces just that window's rows")
		v.withinWindow(job, s.Append.Place, s.Append.Selection, s.Append.Replace)
	case s.Export != nil:
		v.selection(job, s.Export.Place, &s.Export.Selection)
		v.withinWindow(job, s.Export.Place, s.Export.Selection, s.Export.Replace || s.Export.Continuous != "")
		v.require(s.Export.To != "", s.Pos, "export needs a place, as to: FOLDER")
		v.require(s.Export.Continuous == "" || s.Export.Time == "", s.Export.At("time"), "a continuous export gives every row once, whatever its time; remove one of the two")
	case s.Refresh != "":
		v.require(slices.Contains(v.config.LookupNames(), s.Refresh), s.Pos, "no lookup %q; %s", s.Refresh, Suggest(s.Refresh, v.config.LookupNames()))
	case v.require(s.Compact != "", s.Pos, "%s needs its settings", s.Kind()) && s.Compact != table.Failures:
		v.tableExists(s.Compact, s.Pos)
	}
}

// withinWindow keeps a forgotten time from putting a whole table into each window.
func (v *validator) withinWindow(job *Job, place Place, s Selection, wantsAll bool) {
	v.require(job.Trigger.Window == nil || wantsAll || s.Time != "" || strings.Contains(s.Where.Text, "$window") || strings.TrimSpace(s.Where.Text) == "true", place.Pos,
		"every window would get all rows of %s; name their time column as time: COLUMN, or say that this is meant with where: true", s.From)
}

// summaryFits requires that a column or the query takes each of a summary's values.
func (v *validator) summaryFits(s *AppendStep) {
	t := v.config.Table(s.To)
	for _, a := range s.Summarize.Values {
		takes := func(c *Column) bool {
			return c.Rest || strings.EqualFold(c.Name, a.Name) || strings.Contains(c.From.Text, a.Name)
		}
		reshapes := strings.Contains(s.Query.Text, a.Name) || strings.Contains(s.Query.Text, "_entries")
		if t != nil && !reshapes && !slices.ContainsFunc(t.Columns, takes) {
			v.column(s.To, a.Name, a.Pos)
		}
	}
}

func (v *validator) ingestStep(job *Job, s *IngestStep) {
	given := slices.DeleteFunc([]string{s.File, s.URL, s.SQL}, func(way string) bool { return way == "" })
	v.require(len(given) == 1 || len(given) == 0 && job.Trigger.Storage != nil, s.Pos, "ingest needs one of file, url and sql")
	v.require((s.SQL == "") == (s.Database == ""), s.Pos, "sql and database go together")
	if s.Format != "" {
		_, err := ParseFormat(s.Format)
		v.require(err == nil, s.At("format"), "%v", err)
	}
}

// column requires a column, as far as the config lists the table's. It returns nil for one that it does not.
func (v *validator) column(name, column string, pos Pos) (found *Column) {
	t := v.config.Table(name)
	if t == nil || t.Evolve || t.Raw() || column == table.IngestedAt || column == table.Batch {
		return nil
	}
	var names []string
	for _, c := range t.Columns {
		if names = append(names, c.Name); c.Name == column {
			found = c
		}
	}
	v.require(found != nil, pos, "table %s has no column %q; %s", name, column, Suggest(column, names))
	return found
}

func (v *validator) selection(job *Job, place Place, s *Selection) {
	if v.require(s.From != "", place.Pos, "the step needs a table to read, as from: TABLE") && s.From != table.Failures && s.From != table.JobRuns {
		v.tableExists(s.From, place.At("from"))
	}
	if t := v.config.Table(s.From); t != nil {
		v.require(t.Stored(), place.At("from"), "table %s has store: false, so it keeps no rows to read", s.From)
	}
	if s.Time == "" {
		return
	}
	if v.require(job.Trigger.Schedule == nil, place.At("time"), "a schedule neither waits for rows nor runs again for late ones, so time would miss some; use a window trigger, or a continuous export") {
		v.require(job.Trigger.Window != nil, place.At("time"), "time picks the rows within $window, which only a window gives; use where")
	}
	if c := v.column(s.From, s.Time, place.At("time")); c != nil {
		v.require(c.Type.Kind == table.Datetime || c.Type.Kind == table.Date, place.At("time"), "time needs a datetime or date column, and %s is %s", c.Name, c.Type)
	}
}

var (
	aggregateSyntax = regexp.MustCompile(`(?s)^\s*(\w+)\s*(?:\((.*)\))?\s*$`)
	bareColumn      = regexp.MustCompile(`^[\pL_][\pL\pN_-]*$`)
)

func (v *validator) summarize(from string, s *Summarize) {
	functions := []string{"count", "dcount", "sum", "min", "max", "avg"}
	v.require(len(s.By)+len(s.Values)+len(s.Latest)+len(s.DistinctBy) > 0, s.Pos, "summarize needs by, values, latest or distinct_by")
	for _, column := range slices.Concat(s.By, s.Latest, s.DistinctBy) {
		v.column(from, column, s.Pos)
	}
	for _, a := range s.Values {
		m := aggregateSyntax.FindStringSubmatch(a.Of.Text)
		if !v.require(m != nil, a.Pos, "%s: write count, or a function of a column such as sum(total)", a.Name) {
			continue
		}
		a.Function, a.Argument = strings.ToLower(m[1]), JQ{strings.TrimSpace(m[2]), a.Of.Pos}
		if a.Function == "count_distinct" || a.Function == "distinct_count" {
			a.Function = "dcount"
		}
		if a.Argument.Text == "*" {
			a.Argument.Text = ""
		} else if column := a.Argument.Text; bareColumn.MatchString(column) {
			if c := v.column(from, column, a.Pos); c != nil && (a.Function == "sum" || a.Function == "avg") {
				v.require(c.Type.Kind != table.String, a.Pos, "%s needs numbers, and %s is text; for numbers in text, write %[1]s(.%[2]s | tonumber)", a.Function, column)
			}
			a.Argument.Text = ".[" + value.String(column).String() + "]"
		}
		if v.require(slices.Contains(functions, a.Function), a.Pos, "unknown function %q; %s", a.Function, Suggest(a.Function, functions)) {
			v.require(a.Argument.Text != "" || a.Function == "count", a.Pos, "%s needs a column, as in %[1]s(total)", a.Function)
		}
		v.require(!slices.Contains(s.By, a.Name), a.Pos, "%s is already a key of by; give the value another name", a.Name)
	}
}
