package authoring

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
)

// Inference says what to propose columns for.
type Inference struct {
	Config  *config.Config
	Compile Compiler
	Source  *config.Source
	// For names the table whose policies' outputs are looked at. Empty means the source's records.
	For string
	// Read feeds a receiver the sample.
	Read func(*policies.Plan, *config.Source, consumer.Receiver) error
}

// Profile is what a sample holds. Its size depends on the number of keys, not of records.
type Profile struct {
	// Records counts what was looked at, and Failures what could not be.
	Records, Failures int64
	FirstFailure      string

	// format is empty where jq made the records.
	format  config.Format
	objects int64
	fields  []*field
	byKey   map[string]*field
	// overflowed says that there were more keys than maxColumns.
	overflowed bool
	// whole has the records that are no objects, and positions the fields of CSV that has no header.
	whole     field
	positions []*field
	// derived says that the records are a policy's outputs.
	derived bool
}

// maxColumns stops keys that come from data. The rest column keeps the others.
const maxColumns = 500

// Run profiles the sample. A raw table stands in for the one to describe, and so takes whatever the production code gives it.
func (in Inference) Run(ctx context.Context) (*Profile, error) {
	c, source, name := in.standIn()
	plan, err := in.Compile.Plan(ctx, c, source)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(Reached(plan, source), name) {
		return nil, config.Errorf("no enabled policy leads from %s to %s; name the source or table that feeds it", strings.Join(source.Table.Names(), ", "), name)
	}
	p := &Profile{byKey: map[string]*field{}, derived: !slices.Contains(source.Table.Names(), name)}
	asRead := !p.derived && source.Records.Text == ""
	if asRead {
		p.format, _ = config.ParseFormat(source.Format.Name)
	}
	var trial *Trial
	trial = NewTrial(plan, source, func(schema *table.Schema, row value.Value) error {
		if schema.Name == name {
			if asRead {
				p.format = cmp.Or(trial.Format, p.format)
			}
			p.add(row.Get(table.RecordColumn))
		} else if schema.Name == table.Failures && p.FirstFailure == "" {
			p.FirstFailure = DescribeFailure(row)
		}
		return nil
	})
	err = in.Read(plan, source, trial)
	p.Failures = trial.Failures
	return p, err
}

func (in Inference) standIn() (_ *config.Config, _ *config.Source, name string) {
	c, source := *in.Config, *in.Source
	if in.For == "" {
		source.Table.Name, source.Table.From, source.Table.Allow = "records", config.JQ{}, nil
		c.Tables = []*config.Table{{Name: source.Table.Name}}
		return &c, &source, source.Table.Name
	}
	c.Tables = nil
	for _, t := range in.Config.Tables {
		kept := new(*t)
		if t.Name == in.For {
			kept = &config.Table{Place: t.Place, Name: t.Name}
		}
		kept.Policies = slices.DeleteFunc(slices.Clone(t.Policies), func(p *config.Policy) bool { return p.Source == in.For })
		c.Tables = append(c.Tables, kept)
	}
	return &c, &source, in.For
}

func (p *Profile) add(record value.Value) {
	switch p.Records++; {
	case record.Kind() == value.KindObject:
		p.objects++
		for _, member := range record.Members() {
			if f := p.field(member.Key); f != nil {
				f.add(member.Value)
			}
		}
	case p.isCSV():
		for i, item := range record.Items() {
			if i == len(p.positions) {
				p.positions = append(p.positions, new(field))
			}
			p.positions[i].add(item)
		}
	default:
		p.whole.add(record)
	}
}

func (p *Profile) isCSV() bool { return config.Separators[p.format] != 0 }

func (p *Profile) field(key string) *field {
	f := p.byKey[key]
	if f == nil && len(p.fields) == maxColumns {
		p.overflowed = true
	} else if f == nil {
		f = &field{key: strings.Clone(key)}
		p.fields, p.byKey[f.key] = append(p.fields, f), f
	}
	return f
}

// IsEnvelope reports whether the records look like Azure's {"records": [...]}.
func (p *Profile) IsEnvelope() bool {
	return len(p.fields) == 1 && p.fields[0].key == "records" && int64(p.fields[0].arrays) == p.Records
}

// Columns proposes columns that take every record of the sample, and lose nothing of it.
func (p *Profile) Columns() (columns []Column) {
	names := newNames(p.fields)
	if p.objects == 0 && len(p.positions) == 0 && (p.Records > 0 || p.isCSV() || p.format == config.Text || p.format == config.Raw) {
		return p.wholeColumns(names)
	}
	for i, f := range p.positions {
		name := "column_" + strconv.Itoa(i)
		columns = names.append(columns, name, f.propose(true), "."+name)
	}
	for _, f := range p.fields {
		column, name, path := f.propose(p.isCSV()), f.key, keyPath(f.key)
		if !names.canTake(f.key) {
			name, column.From = names.unused(f.key), path
		}
		columns = names.append(columns, name, column, path)
	}
	if p.Records > p.objects && len(p.positions) == 0 {
		for i := range columns {
			if columns[i].From != "" {
				columns[i].From += "?" // a key of anything but an object is an error
			}
		}
		columns = append(columns, Column{Name: names.unused("value"), Type: "dynamic", From: `select(type != "object")`, Note: "the records that are no objects"})
	}
	rest := Column{Name: names.unused("rest"), Type: "dynamic", Rest: true, Note: "keeps the keys that no column takes"}
	if p.overflowed {
		rest.Note = fmt.Sprintf("keeps the keys past the first %d, and any new ones", maxColumns)
	} else if len(p.positions) > 0 || p.derived && len(columns) > 0 {
		return columns
	}
	return append(columns, rest)
}

func (p *Profile) wholeColumns(names *names) []Column {
	column, name := p.whole.propose(false), "value"
	switch p.format {
	case config.Text:
		column, name = Column{Type: "string"}, "line"
	case config.Raw:
		column = Column{Type: "binary"}
	default:
	}
	column.From = "."
	return names.append(nil, name, column, ".")
}
