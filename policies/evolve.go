package policies

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
)

// growth has, by name, the tables that have gained columns beyond the config's. It is immutable.
type growth map[string]*tablePlan

// grownTables is the one part of a plan that changes. Its copies share it.
type grownTables struct {
	atomic.Pointer[growth]
	changing sync.Mutex
}

func (g *growth) of(t *tablePlan) *tablePlan {
	if g != nil && (*g)[t.Name] != nil {
		return (*g)[t.Name]
	}
	return t
}

// grow gives a table the first fields of each name. It reports the table's present ones to propose.
func (p *Plan) grow(declared *tablePlan, propose func(present []table.Field) []table.Field) {
	p.grown.changing.Lock()
	defer p.grown.changing.Unlock()
	old := p.grown.Load()
	present := old.of(declared).schema.Fields[len(declared.Columns):]
	t, settings, schema := *declared, *declared.Table, *declared.schema
	t.Table, t.schema = &settings, &schema
	for _, f := range propose(slices.Clone(present)) {
		if !t.hasColumn(f.Name) {
			t.Columns, t.from = append(slices.Clip(t.Columns), &config.Column{Name: f.Name, Type: f.Type}), append(slices.Clip(t.from), nil)
			schema.Fields = append(slices.Clip(schema.Fields), f)
		}
	}
	if slices.Equal(present, schema.Fields[len(declared.Columns):]) {
		return
	}
	t.stamped = stamped(t.schema)
	next := growth{t.Name: &t}
	if old != nil {
		next = maps.Clone(*old)
		next[t.Name] = &t
	}
	p.grown.Store(&next)
}

func (t *tablePlan) hasColumn(name string) bool {
	return slices.ContainsFunc(t.schema.Fields, func(f table.Field) bool { return strings.EqualFold(f.Name, name) })
}

// Adopt gives the tables that evolve the columns that the lake has for them, and the lake's types.
func (p *Plan) Adopt(state *journal.State, except ...string) {
	for name, t := range p.tables {
		if stored := state.Schema(name); t.Evolve && stored != nil && !slices.Contains(except, name) {
			p.grow(t, func(present []table.Field) []table.Field { return append(stored.OwnFields(), present...) })
		}
	}
}

// noteNewKeys works out the columns that a record's unread keys call for.
func (t *target) noteNewKeys(members []value.Member, shape *shape) {
	for _, at := range shape.evolving {
		kind := kindFor(members[at].Value)
		if kind == 0 {
			continue
		}
		i := slices.IndexFunc(t.wanted, func(f table.Field) bool { return strings.EqualFold(f.Name, shape.keys[at]) })
		if i >= 0 {
			t.wanted[i].Type.Kind = widest(t.wanted[i].Type.Kind, kind)
		} else if len(t.Columns)+len(t.wanted) < t.maxColumns {
			t.wanted = append(t.wanted, table.Field{Name: shape.keys[at], Type: table.Type{Kind: kind}})
		}
	}
}

// kindFor returns the type for a column whose first value is v. A null says nothing.
func kindFor(v value.Value) table.Kind {
	switch class := v.Number().Class; {
	case v.IsNull():
		return 0
	case v.Kind() == value.KindBool:
		return table.Bool
	case v.Kind() == value.KindString:
		return table.String
	case class == value.ClassInt:
		return table.Long
	case class == value.ClassFloat:
		return table.Real
	default:
		return table.Dynamic
	}
}

func widest(a, b table.Kind) table.Kind {
	if a == b {
		return a
	} else if min(a, b) == table.Long && max(a, b) == table.Real {
		return table.Real
	}
	return table.Dynamic
}

func (r *Runner) wantsColumns() bool {
	return r.evolves && !r.scouting && slices.ContainsFunc(r.targets, func(t *target) bool { return len(t.wanted) > 0 })
}

func discard([]*table.Rows, journal.Counts) error { return nil }

// evolve adds the columns that the present record wants. The rest of the chunk is run first, to see more values of each.
func (r *Runner) evolve() error {
	if err := r.flush(); err != nil {
		return err
	}
	scout := r.plan.NewRunner(r.input.Source)
	scout.scouting = true
	if _, err := r.runRest(scout); err != nil {
		return err
	}
	for _, t := range slices.Concat(scout.targets, r.targets) {
		if len(t.wanted) > 0 {
			r.plan.grow(r.plan.tables[t.Name], func(present []table.Field) []table.Field {
				return append(present, t.wanted[:min(max(t.maxColumns-t.declared-len(present), 0), len(t.wanted))]...)
			})
		}
	}
	r.build()
	return nil
}
