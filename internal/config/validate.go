package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"streamer/internal/table"
	"streamer/internal/value"
)

// ListenOff is the value of listen that starts no HTTP server.
const ListenOff = "off"

// minMemory leaves room for the runtime, one fetch and one row group.
const minMemory = 128 * mebibyte

type validator struct {
	config *Config
	errs   []error
}

// require records an error at pos unless ok, and returns ok.
func (v *validator) require(ok bool, pos Pos, format string, args ...any) bool {
	if !ok {
		v.errs = append(v.errs, pos.Errorf(format, args...))
	}
	return ok
}

func (c *Config) validate() error {
	v := &validator{config: c}
	v.require(c.Memory >= minMemory, c.At("memory"), "memory: give at least %s", Size(minMemory))
	v.require(c.Limits.MaxDepth <= value.DeepestNesting, c.Limits.At("max_depth"), "max_depth: give at most %d", value.DeepestNesting)
	const largest = 1 << 30 // a Parquet page's size is 31 bits
	v.require(max(c.Limits.MaxValueSize, c.Limits.MaxRecordSize) <= largest, c.At("limits"), "limits: a size may be at most %s", Size(largest))
	sources, tables := map[string]Pos{}, map[string]Pos{}
	for _, s := range c.Sources {
		v.name("source", s.Name, s.Pos, sources)
		v.source(s)
	}
	v.serving()
	v.enrichment()
	v.retention(c.Failures.Retention)
	for _, t := range c.Tables {
		v.name("table", t.Name, t.Pos, tables)
		v.columns(t)
		v.partitions(t)
		v.policies(t)
		v.upkeep(t)
	}
	v.jobs()
	if len(v.errs) == 0 {
		v.cycles()
	}
	return errors.Join(v.errs...)
}

// Names become folders and journal keys.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

func (v *validator) name(what, name string, pos Pos, taken map[string]Pos) {
	v.require(validName.MatchString(name), pos, "%s name %q: start with a letter or digit, then use only letters, digits, _, - and .", what, name)
	v.unique(what, name, pos, taken)
}

func (v *validator) unique(what, name string, pos Pos, taken map[string]Pos) {
	earlier, repeated := taken[strings.ToLower(name)]
	v.require(!repeated, pos, "%s %s is already defined at %s:%d (case does not tell names apart); rename one", what, name, earlier.File, earlier.Line)
	taken[strings.ToLower(name)] = pos
}

func (v *validator) tableExists(name string, pos Pos) {
	exists := v.config.Table(name) != nil
	if nearest := Nearest(name, v.config.TableNames()); nearest != "" {
		v.require(exists, pos, "no table %q; did you mean %q?", name, nearest)
	} else {
		v.require(exists, pos, "no table %q; name one that is under tables, or add `%s: {}` there", name, name)
	}
}

// IsColumnName reports whether Delta readers take a name.
func IsColumnName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune(",;{}()=", r) })
}

// SuitsColumn reports whether a key that comes from data can name a column as it is.
func SuitsColumn(key string) bool {
	const longest = 128
	return IsColumnName(key) && len(key) <= longest && utf8.ValidString(key) && !strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }) &&
		!strings.EqualFold(key, table.IngestedAt) && !strings.EqualFold(key, table.Batch)
}

func (v *validator) columns(t *Table) {
	taken, rests := map[string]Pos{}, 0
	for _, c := range t.Columns {
		v.unique("column", c.Name, c.Pos, taken)
		v.require(IsColumnName(c.Name), c.Pos,
			"column %q: Delta readers refuse spaces and ,;{}()= in a name; rename it and take the key with from: '.[%q]'", c.Name, c.Name)
		v.require(!strings.EqualFold(c.Name, table.IngestedAt) && !strings.EqualFold(c.Name, table.Batch), c.Pos,
			"every table already has the column %s; choose another name", c.Name)
		kind := c.Type.Kind
		if !v.require(kind != 0, c.Pos, "column %s needs a type, as in `%s: string` (with a space after the colon)", c.Name, c.Name) {
			continue
		}
		isTime := kind == table.Datetime || kind == table.Date
		v.require(isTime || c.Timezone.Location == nil, c.At("timezone"), "timezone is for datetime and date columns; remove it")
		v.require(!c.Round || kind == table.Decimal || kind == table.Timespan, c.At("round"), "round is for decimal and timespan columns; round other numbers with from")
		if c.Format != "" && v.require(isTime, c.At("format"), "format is for datetime and date columns; remove it") {
			err := table.CheckFormat(kind, c.Format)
			v.require(err == nil, c.At("format"), "%v", err)
		}
		v.require(c.DecimalMark == "" || slices.Contains([]table.Kind{table.Int, table.Long, table.Real, table.Decimal}, kind), c.At("decimal_mark"),
			"decimal_mark is for columns of numbers; remove it")
		v.ordinal(t, c)
		if c.Rest {
			rests++
			v.require(kind == table.Dynamic && c.From.Text == "" && rests == 1, c.At("rest"),
				"a table may have one rest column, written {type: dynamic, rest: true}")
		}
	}
}

func (v *validator) ordinal(t *Table, c *Column) {
	takesField := c.From.Text == "" && !c.Rest
	others := slices.DeleteFunc(slices.Clone(t.Columns), func(other *Column) bool { return other == c || other.Ordinal == nil })
	if c.Ordinal == nil {
		v.require(!takesField || len(others) == 0, c.Pos, "column %s needs an ordinal or a from, since others of its table have ordinals", c.Name)
		return
	}
	v.require(takesField, c.At("ordinal"), "a column takes an ordinal, a from or rest, not two of them")
	v.require(!slices.ContainsFunc(others, func(other *Column) bool { return *other.Ordinal == *c.Ordinal }), c.At("ordinal"),
		"two columns have ordinal %d; let one take it, and the other say from: .NAME", *c.Ordinal)
}

func (v *validator) partitions(t *Table) {
	pos := t.At("partition_by")
	if len(t.PartitionBy) > 0 && !v.require(!t.Raw(), pos, "partition_by needs columns; give table %s some, such as day: {type: date, from: $meta.timestamp}", t.Name) {
		return
	}
	names := t.ColumnNames()
	for i, name := range t.PartitionBy {
		at := slices.Index(names, name)
		if v.require(at >= 0, pos, "partition_by: table %s has no column %q; %s", t.Name, name, Suggest(name, names)) {
			v.require(t.Columns[at].Type.CanPartition(), pos, "partition_by: %s is %s, which cannot name a folder; use a column of another type", name, t.Columns[at].Type)
			v.require(!slices.Contains(t.PartitionBy[:i], name), pos, "partition_by lists %s twice; remove one", name)
		}
	}
}

func (v *validator) policies(t *Table) {
	for i, p := range t.Policies {
		if !v.require(p.Source != "" && strings.TrimSpace(p.Query.Text) != "", p.Pos, "a policy needs a source table and a jq query, as in {source: events, query: '.'}") {
			continue
		}
		v.tableExists(p.Source, p.At("source"))
		twin := slices.ContainsFunc(t.Policies[:i], func(q *Policy) bool {
			return q.Source == p.Source && (q.Name == p.Name || q.Name == "" || p.Name == "")
		})
		v.require(!twin, p.Pos, "table %s has several policies on %s; give each its own name", t.Name, p.Source)
	}
	feeds := func(other *Table) bool {
		return slices.ContainsFunc(other.Policies, func(p *Policy) bool { return p.Source == t.Name && p.Runs() })
	}
	v.require(t.Stored() || slices.ContainsFunc(v.config.Tables, feeds), t.At("store"),
		"table %s has store: false and no enabled policy reads it, so its records would be lost; add or enable one, or store the table", t.Name)
}

func (v *validator) cycles() {
	cleared := map[string]bool{}
	var visit func(t *Table, path []string)
	visit = func(t *Table, path []string) {
		if cleared[t.Name] {
			return
		}
		path = append([]string{t.Name}, path...)
		for _, p := range t.Policies {
			if at := slices.Index(path, p.Source); at >= 0 {
				v.require(false, p.At("source"), "policies form a cycle: %s -> %s; remove one of them", p.Source, strings.Join(path[:at+1], " -> "))
			} else {
				visit(v.config.Table(p.Source), path)
			}
		}
		cleared[t.Name] = true
	}
	for _, t := range v.config.Tables {
		visit(t, nil)
	}
}
