// Package policies turns records into the rows of every table: it converts
// them, runs the update policies, and makes a _failures row of what does not fit.
package policies

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// Plan is the table graph for one config and one snapshot of its lookups. It is immutable, but for the columns that evolve adds.
type Plan struct {
	config  *config.Config
	library jq.Library
	tables  map[string]*tablePlan
	lookups Lookups
	// inputs is by the source's name.
	inputs map[string]*input
	grown  *grownTables
}

type tablePlan struct {
	*config.Table
	schema *table.Schema
	// stamped is schema with _ingested_at.
	stamped *table.Schema
	// declared counts the columns that are the config's. Any others have evolved.
	declared int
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

func (p *policyPlan) id() journal.Policy {
	return journal.Policy{Table: p.target.Name, Source: p.Source, Name: p.Name}
}

var rawFields = slices.Concat([]table.Field{{Name: table.RecordColumn, Type: table.Type{Kind: table.Dynamic}}}, metaColumns)

// Compile checks the config's jq. The plan has no lookups' data until WithLookups gives it. Its errors are of type *config.Error, possibly joined.
func Compile(c *config.Config) (*Plan, error) {
	p := &Plan{config: c, library: jq.Builtins(), tables: map[string]*tablePlan{}, inputs: map[string]*input{}, grown: new(grownTables)}
	var errs []error
	for _, definitions := range c.Functions {
		library, all, fault := p.library.Define(definitions.Text)
		if _, err := p.checked(definitions, all, fault); err != nil {
			return nil, errors.Join(append(errs, err)...)
		}
		p.library = library
	}
	parse := p.parser(&errs)
	for _, s := range c.Sources {
		in, err := p.newInput(s, parse)
		p.inputs[s.Name], errs = in, append(errs, err)
	}
	for _, t := range c.Tables {
		planned := &tablePlan{Table: t, schema: &table.Schema{Name: t.Name, PartitionBy: t.PartitionBy, Raw: t.Raw()}}
		for _, column := range t.Columns {
			planned.schema.Fields = append(planned.schema.Fields, table.Field{Name: value.Name(column.Name), Type: column.Type})
			planned.from = append(planned.from, parse(column.From, true))
		}
		if t.Raw() {
			planned.schema.Fields = rawFields
		}
		planned.stamped, planned.declared, p.tables[t.Name] = stamped(planned.schema), len(t.Columns), planned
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

// parser returns a Parse that gives nil for no text, and collects its errors.
func (p *Plan) parser(errs *[]error) func(config.JQ, bool) *jq.Expr {
	return func(q config.JQ, withMeta bool) *jq.Expr {
		if q.Text == "" {
			return nil
		}
		expr, err := p.Parse(q, withMeta)
		*errs = append(*errs, err)
		return expr
	}
}

// WithSource returns a plan that also has a source which is not the config's, in place of any of that name.
func (p *Plan) WithSource(s *config.Source) (*Plan, error) {
	var errs []error
	in, err := p.newInput(s, p.parser(&errs))
	with := *p
	with.inputs = maps.Clone(p.inputs)
	with.inputs[s.Name] = in
	return &with, errors.Join(append(errs, err)...)
}

// Source returns the plan's source of a name, or nil.
func (p *Plan) Source(name string) *config.Source {
	if in := p.inputs[name]; in != nil {
		return in.Source
	}
	return nil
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
			policies = append(policies, policy.id())
		}
	}
	return policies
}

// Reach lists some tables and their descendants.
func (p *Plan) Reach(names ...string) (reached []string) {
	for _, t := range p.reach(names...) {
		reached = append(reached, t.Name)
	}
	return reached
}

func (p *Plan) policy(id journal.Policy) *policyPlan {
	if source := p.tables[id.Source]; source != nil {
		if i := slices.IndexFunc(source.readers, func(policy *policyPlan) bool { return policy.id() == id }); i >= 0 {
			return source.readers[i]
		}
	}
	return nil
}

// Policy returns an enabled policy's settings, or nil.
func (p *Plan) Policy(id journal.Policy) *config.Policy {
	if policy := p.policy(id); policy != nil {
		return policy.Policy
	}
	return nil
}

// PoliciesInto lists a table's enabled policies.
func (p *Plan) PoliciesInto(name string) (policies []journal.Policy) {
	for _, policy := range p.tables[name].Policies {
		if policy.Runs() {
			policies = append(policies, journal.Policy{Table: name, Source: policy.Source, Name: policy.Name})
		}
	}
	return policies
}

// Labeller returns what gives tags and a creation time to a table's extents, and to those that policies pass them on to.
func (p *Plan) Labeller(name string, tags []string, created time.Time) (func(*journal.Extent), error) {
	if len(tags) == 0 && created.IsZero() {
		return func(*journal.Extent) {}, nil
	}
	inherits, err := p.inheritors(name)
	return func(e *journal.Extent) {
		if inherits[e.Table] {
			e.Tags, e.Created = tags, cmp.Or(created, e.Created)
		}
	}, err
}

func (p *Plan) inheritors(name string) (map[string]bool, error) {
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
