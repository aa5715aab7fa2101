// Package policies turns records into the rows of every table: it converts
// them, runs the update policies, and makes a _failures row of what does not fit.
package policies

import (
	"errors"
	"slices"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/policies/jq"
)

// Plan is the table graph for one config and one snapshot of its lookups. It is immutable.
type Plan struct {
	config  *config.Config
	library jq.Library
	tables  map[string]*tablePlan
	lookups Lookups
	inputs  map[*config.Source]*input
}

type tablePlan struct {
	*config.Table
	schema *table.Schema
	// from has an expression for each column that has one.
	from []*jq.Expr
	// readers are the policies that run on its rows.
	readers []*policyPlan
}

type policyPlan struct {
	*config.Policy
	target *tablePlan
	query  *jq.Expr
}

var rawFields = slices.Concat([]table.Field{{Name: table.RecordColumn, Type: table.Type{Kind: table.Dynamic}}}, format.MetaFields)

// Compile checks the config's jq. The plan has no lookups' data until WithLookups gives it. Its errors are of type *config.Error, possibly joined.
func Compile(c *config.Config) (*Plan, error) {
	p := &Plan{config: c, library: jq.Builtins(), tables: map[string]*tablePlan{}, inputs: map[*config.Source]*input{}}
	var errs []error
	for _, definitions := range c.Functions {
		library, all, fault := p.library.Define(definitions.Text)
		if _, err := p.checked(definitions, all, fault); err != nil {
			return nil, errors.Join(append(errs, err)...)
		}
		p.library = library
	}
	parse := func(q config.JQ, withMeta bool) *jq.Expr {
		if q.Text == "" {
			return nil
		}
		expr, err := p.Parse(q, withMeta)
		errs = append(errs, err)
		return expr
	}
	for _, s := range c.Sources {
		in, err := p.newInput(s, parse)
		p.inputs[s], errs = in, append(errs, err)
	}
	for _, t := range c.Tables {
		planned := &tablePlan{Table: t, schema: &table.Schema{Name: t.Name, PartitionBy: t.PartitionBy, Raw: t.Raw()}}
		for _, column := range t.Columns {
			planned.schema.Fields = append(planned.schema.Fields, table.Field{Name: column.Name, Type: column.Type})
			planned.from = append(planned.from, parse(column.From, true))
		}
		if t.Raw() {
			planned.schema.Fields = rawFields
		}
		p.tables[t.Name] = planned
	}
	for _, t := range c.Tables {
		for _, policy := range t.Policies {
			source := p.tables[policy.Source]
			if query := parse(policy.Query, source.Raw()); policy.Runs() {
				source.readers = append(source.readers, &policyPlan{policy, p.tables[t.Name], query})
			}
		}
	}
	return p, errors.Join(errs...)
}

// Config returns the config that the plan was made from.
func (p *Plan) Config() *config.Config { return p.config }

// Schemas returns the stored form of every table that is written, _failures last.
func (p *Plan) Schemas() (schemas []*table.Schema) {
	for _, t := range p.config.Tables {
		if t.Stored() {
			schemas = append(schemas, p.tables[t.Name].schema.Stored())
		}
	}
	return append(schemas, failureSchema.Stored())
}

// reach lists some tables and those that their rows can reach, each once.
func (p *Plan) reach(names ...string) (reached []*tablePlan) {
	for _, name := range names {
		if !slices.Contains(reached, p.tables[name]) {
			reached = append(reached, p.tables[name])
		}
	}
	for i := 0; i < len(reached); i++ {
		for _, policy := range reached[i].readers {
			if !slices.Contains(reached, policy.target) {
				reached = append(reached, policy.target)
			}
		}
	}
	return reached
}

// Policies returns the policies that records sent to some tables can pass through.
func (p *Plan) Policies(names ...string) (policies []journal.Policy) {
	for _, t := range p.reach(names...) {
		for _, policy := range t.readers {
			policies = append(policies, journal.Policy{Table: policy.target.Name, Source: t.Name, Name: policy.Name})
		}
	}
	return policies
}

// Inheritors returns the tables whose extents take the tags and creation time of an ingest into the named one.
func (p *Plan) Inheritors(name string) (map[string]bool, error) {
	inherits := map[string]bool{name: true}
	for changed := true; changed; {
		changed = false
		for _, t := range p.reach(name) {
			for _, policy := range t.readers {
				if inherits[t.Name] && policy.Propagate && !inherits[policy.target.Name] {
					inherits[policy.target.Name], changed = true, true
				}
			}
		}
	}
	for _, t := range p.reach(name) {
		for _, policy := range t.readers {
			if inherits[policy.target.Name] && (!inherits[t.Name] || !policy.Propagate) {
				return nil, policy.Errorf("this policy's rows would share extents of %s with rows that take the ingest's tags; "+
					"set propagate: true on every policy that leads there, or on none", policy.target.Name)
			}
		}
	}
	return inherits, nil
}
