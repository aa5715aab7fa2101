package jq

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// Outline is what an expression's text shows of its input and outputs. Where in doubt it says less.
type Outline struct {
	// Reads has keys that it takes from its input, and has not put there itself.
	Reads []string
	// Writes has keys that it spells out in an output.
	Writes []string
	// Complete says that no output has other keys.
	Complete bool
}

// Outline follows the input through the expression and the definitions that it calls.
func (e *Expr) Outline() Outline {
	t := &tracer{variables: map[*scope]shape{}}
	out := t.query(e.query, shape{input: true}, e.scope)
	return Outline{Reads: t.reads, Writes: out.keys, Complete: !out.input && !out.unknown}
}

// shape stands for all the values that a sub-expression may give. The zero shape is no value, or null.
type shape struct {
	// keys were spelled out.
	keys []string
	// input says that a value may have the input's keys, and unknown that it may be anything.
	input, unknown bool
}

var anything = shape{unknown: true}

func (s shape) or(other shape) shape {
	keys := slices.Clone(s.keys)
	for _, key := range other.keys {
		if !slices.Contains(s.keys, key) {
			keys = append(keys, key)
		}
	}
	return shape{keys, s.input || other.input, s.unknown || other.unknown}
}

type tracer struct {
	reads     []string
	variables map[*scope]shape
	inlined   int
}

func (t *tracer) read(from shape, key string) {
	if from.input && !from.unknown && !slices.Contains(from.keys, key) && !slices.Contains(t.reads, key) {
		t.reads = append(t.reads, key)
	}
}

// each traces queries whose values go where they cannot be followed.
func (t *tracer) each(in shape, s *scope, queries ...*gojq.Query) shape {
	for _, q := range queries {
		if q != nil {
			t.query(q, in, s)
		}
	}
	return anything
}

func (t *tracer) query(q *gojq.Query, in shape, s *scope) shape {
	s = s.define(q.FuncDefs)
	_, isUpdate := updateOperators[q.Op]
	switch {
	case q.Term != nil:
		return t.term(q.Term, in, s)
	case q.Op == gojq.OpPipe && len(q.Patterns) > 0:
		return t.query(q.Right, in, t.bind(q.Patterns, t.query(q.Left, in, s), s))
	case q.Op == gojq.OpPipe:
		return t.query(q.Right, t.query(q.Left, in, s), s)
	case q.Op == gojq.OpComma, q.Op == gojq.OpAlt, q.Op == gojq.OpAdd:
		return t.query(q.Left, in, s).or(t.query(q.Right, in, s))
	case isUpdate, q.Op == gojq.OpAssign, q.Op == gojq.OpModify:
		return t.update(q, in, s)
	default:
		return t.each(in, s, q.Left, q.Right)
	}
}

func (t *tracer) update(q *gojq.Query, in shape, s *scope) shape {
	path, isLiteral := literalPath(q.Left)
	if q.Op == gojq.OpModify { // which deletes the key if it gives nothing
		t.each(anything, s, q.Right)
		return without(in, q.Left).or(anything)
	}
	if t.each(in, s, q.Right); !isLiteral {
		return anything
	}
	return in.or(shape{keys: path[:1]})
}

// bind returns the scope with the patterns' variables.
func (t *tracer) bind(patterns []*gojq.Pattern, from shape, s *scope) *scope {
	if len(patterns) > 1 {
		from = anything
	}
	for _, p := range patterns {
		if p.Name != "" {
			s = s.bind(p.Name)
			t.variables[s] = from
		}
		s = t.bind(p.Array, anything, s)
		for _, member := range p.Object {
			if member.Key != "" {
				t.read(from, strings.TrimPrefix(member.Key, "$"))
			}
			if strings.HasPrefix(member.Key, "$") {
				s = t.bind([]*gojq.Pattern{{Name: member.Key}}, anything, s)
			}
			if member.Val != nil {
				s = t.bind([]*gojq.Pattern{member.Val}, anything, s)
			}
		}
	}
	return s
}

func (t *tracer) term(term *gojq.Term, in shape, s *scope) shape {
	out := t.bareTerm(term, in, s)
	for _, suffix := range term.SuffixList {
		if suffix.Index != nil {
			out = t.index(suffix.Index, out, in, s)
		} else if suffix.Iter {
			out = anything
		}
	}
	return out
}

func (t *tracer) index(index *gojq.Index, container, in shape, s *scope) shape {
	if key, ok := literalKey(index); ok {
		t.read(container, key)
	}
	t.text(index.Str, in, s)
	return t.each(in, s, index.Start, index.End)
}

func (t *tracer) text(str *gojq.String, in shape, s *scope) shape {
	if str == nil {
		return anything
	}
	return t.each(in, s, str.Queries...)
}

func (t *tracer) bareTerm(term *gojq.Term, in shape, s *scope) shape {
	switch term.Type {
	case gojq.TermTypeNull:
		return shape{}
	case gojq.TermTypeIdentity:
		return in
	case gojq.TermTypeIndex:
		return t.index(term.Index, in, in, s)
	case gojq.TermTypeString, gojq.TermTypeFormat:
		return t.text(term.Str, in, s)
	case gojq.TermTypeQuery:
		return t.query(term.Query, in, s)
	case gojq.TermTypeLabel:
		return t.query(term.Label.Body, in, s)
	case gojq.TermTypeArray:
		return t.each(in, s, term.Array.Query)
	case gojq.TermTypeUnary:
		return t.each(in, s, ofTerm(term.Unary.Term))
	case gojq.TermTypeObject:
		return t.object(term.Object, in, s)
	case gojq.TermTypeIf:
		return t.conditional(term.If, in, s)
	case gojq.TermTypeTry:
		out := t.query(term.Try.Body, in, s)
		if term.Try.Catch != nil {
			out = out.or(t.query(term.Try.Catch, anything, s))
		}
		return out
	case gojq.TermTypeReduce:
		loop := term.Reduce
		t.each(in, s, loop.Query, loop.Start)
		return t.each(anything, t.bind(loop.Patterns, anything, s), loop.Update)
	case gojq.TermTypeForeach:
		loop := term.Foreach
		t.each(in, s, loop.Query, loop.Start)
		return t.each(anything, t.bind(loop.Patterns, anything, s), loop.Update, loop.Extract)
	case gojq.TermTypeFunc:
		return t.call(term.Func, in, s)
	default:
		return anything
	}
}

func (t *tracer) object(object *gojq.Object, in shape, s *scope) (out shape) {
	for _, member := range object.KeyVals {
		key, val := memberQueries(member)
		t.each(in, s, key, val)
		if name, ok := literalText(key); !ok {
			out.unknown = true
		} else if !slices.Contains(out.keys, name) {
			out.keys = append(out.keys, name)
		}
	}
	return out
}

func (t *tracer) conditional(e *gojq.If, in shape, s *scope) shape {
	t.each(in, s, e.Cond)
	out := t.query(e.Then, in, s)
	for _, branch := range e.Elif {
		t.each(in, s, branch.Cond)
		out = out.or(t.query(branch.Then, in, s))
	}
	if e.Else == nil {
		return out.or(in)
	}
	return out.or(t.query(e.Else, in, s))
}

func (t *tracer) call(f *gojq.Func, in shape, s *scope) shape {
	found := s.find(signature(f.Name, len(f.Args)))
	switch {
	case found == nil:
		return t.builtin(f, in, s)
	case found.slot != nil:
		return t.variables[found]
	case found.recursive || t.inlined >= maxInlined:
		return anything
	}
	if t.inlined++; found.argument != nil {
		return t.query(found.argument, in, found.caller)
	}
	inner := found.outer
	for i, parameter := range found.def.Args {
		inner = &scope{outer: inner, name: signature(strings.TrimPrefix(parameter, "$"), 0), argument: f.Args[i], caller: s}
		if parameter[0] == '$' {
			inner = t.bind([]*gojq.Pattern{{Name: parameter}}, t.query(f.Args[i], in, s), inner)
		}
	}
	return t.query(found.def.Body, in, inner)
}

func (t *tracer) builtin(f *gojq.Func, in shape, s *scope) shape {
	switch name := signature(f.Name, len(f.Args)); name {
	case "empty/0", "error/0", "error/1":
		t.each(in, s, f.Args...)
		return shape{}
	case "first/1", "last/1", "limit/2":
		last := len(f.Args) - 1
		t.each(in, s, f.Args[:last]...)
		return t.query(f.Args[last], in, s)
	case "del/1":
		return without(in, f.Args[0])
	default:
		t.each(in, s, f.Args[:passInputOn[name]]...)
		return t.each(anything, s, f.Args[passInputOn[name]:]...)
	}
}

func without(in shape, paths *gojq.Query) shape {
	if paths.Op == gojq.OpComma {
		return without(without(in, paths.Left), paths.Right)
	}
	path, isLiteral := literalPath(paths)
	if !isLiteral {
		return anything
	}
	in.keys = slices.DeleteFunc(slices.Clone(in.keys), func(key string) bool { return len(path) == 1 && key == path[0] })
	return in
}
