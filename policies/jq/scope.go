package jq

import (
	"fmt"
	"maps"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// scope is one binding and, through outer, all that are visible from it.
type scope struct {
	outer *scope
	name  string // a signature

	// Exactly one of these is set.
	slot     *value.Value
	def      *gojq.FuncDef
	argument *gojq.Query

	// caller is where argument was written.
	caller    *scope
	recursive bool
}

func (s *scope) define(defs []*gojq.FuncDef) *scope {
	for _, def := range defs {
		s = &scope{outer: s, name: signature(def.Name, len(def.Args)), def: def, recursive: isRecursive(def)}
	}
	return s
}

func (s *scope) bind(variable string) *scope {
	return &scope{outer: s, name: variable, slot: new(value.Value)}
}

func (s *scope) find(name string) *scope {
	for s != nil && s.name != name {
		s = s.outer
	}
	return s
}

// detached is a query that needs no scope: only values for its variables.
type detached struct {
	query     *gojq.Query
	variables []detachedVariable
	// arguments holds those of inlined calls, as definitions that nothing can shadow.
	arguments []*gojq.FuncDef
}

type detachedVariable struct {
	name string
	slot *value.Value
	need need
}

func detach(q *gojq.Query, s *scope) *detached {
	d := new(detached)
	d.query = grouped(d.enclose(q, s))
	d.query.FuncDefs = d.arguments
	return d
}

// enclose wraps q in the bindings that it reaches.
func (d *detached) enclose(q *gojq.Query, s *scope) *gojq.Query {
	for wanted := mentioned(q); s != nil; s = s.outer {
		if !wanted[s.name] {
			continue
		}
		delete(wanted, s.name)
		switch {
		case s.slot != nil:
			name := fmt.Sprintf("$_outer%d", len(d.variables))
			d.variables = append(d.variables, detachedVariable{name, s.slot, variableNeed(q, s.name)})
			q = bound(called(name), &gojq.Pattern{Name: s.name}, q)
		case s.def != nil:
			maps.Copy(wanted, mentioned(s.def.Body))
			q = defined(s.def, q)
		default:
			body := d.enclose(s.argument, s.caller)
			name := fmt.Sprintf("_argument%d", len(d.arguments))
			d.arguments = append(d.arguments, &gojq.FuncDef{Name: name, Body: body})
			q = defined(&gojq.FuncDef{Name: s.name[:len(s.name)-len("/0")], Body: called(name)}, q)
		}
	}
	return q
}
