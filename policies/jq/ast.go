package jq

import (
	"reflect"
	"strconv"

	"github.com/itchyny/gojq"
)

func mustParse(text string) *gojq.Query {
	query, err := gojq.Parse(text)
	if err != nil {
		panic("BUG: built-in jq does not parse: " + err.Error())
	}
	return query
}

// signature is how a scope names a function, or a variable.
func signature(name string, arity int) string {
	if name[0] == '$' {
		return name
	}
	return name + "/" + strconv.Itoa(arity)
}

// visit calls f on every node of type T in the tree, children first.
func visit[T any](tree *gojq.Query, f func(*T)) { walk(reflect.ValueOf(tree), f) }

func walk[T any](v reflect.Value, f func(*T)) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return
		}
		for i := range v.Elem().NumField() {
			walk(v.Elem().Field(i), f)
		}
		if node, ok := reflect.TypeAssert[*T](v); ok {
			f(node)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i), f)
		}
	default:
	}
}

// clone copies a tree, so that the copy can be rewritten.
func clone(tree *gojq.Query) *gojq.Query {
	detachChildren(reflect.ValueOf(&tree).Elem())
	return tree
}

func detachChildren(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		node := reflect.New(v.Type().Elem())
		node.Elem().Set(v.Elem())
		v.Set(node)
		for i := range node.Elem().NumField() {
			detachChildren(node.Elem().Field(i))
		}
	case v.Kind() == reflect.Slice && v.Len() > 0:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			detachChildren(v.Index(i))
		}
	}
}

// mentioned returns the signatures of the functions and variables that a tree refers to, bound inside it or not.
func mentioned(tree *gojq.Query) map[string]bool {
	names := map[string]bool{}
	visit(tree, func(t *gojq.Term) {
		switch t.Type {
		case gojq.TermTypeFunc:
			names[signature(t.Func.Name, len(t.Func.Args))] = true
		case gojq.TermTypeRecurse: // gojq looks these up as if they had been written
			names["recurse/0"] = true
		case gojq.TermTypeFormat:
			names["tostring/0"], names["tojson/0"], names["format/1"] = true, true, true
		default:
		}
	})
	visit(tree, func(s *gojq.String) {
		if s.Queries != nil {
			names["tostring/0"] = true
		}
	})
	visit(tree, func(member *gojq.ObjectKeyVal) {
		if member.Key != "" && member.Key[0] == '$' {
			names[member.Key] = true
		}
	})
	return names
}

func isRecursive(def *gojq.FuncDef) bool {
	return mentioned(def.Body)[signature(def.Name, len(def.Args))]
}

func ofTerm(t *gojq.Term) *gojq.Query { return &gojq.Query{Term: t} }

func identity() *gojq.Query { return ofTerm(&gojq.Term{Type: gojq.TermTypeIdentity}) }

func grouped(q *gojq.Query) *gojq.Query {
	return ofTerm(&gojq.Term{Type: gojq.TermTypeQuery, Query: q})
}

func called(name string, args ...*gojq.Query) *gojq.Query {
	return ofTerm(&gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: args}})
}

func operated(left *gojq.Query, op gojq.Operator, right *gojq.Query) *gojq.Query {
	return &gojq.Query{Left: left, Op: op, Right: right}
}

func piped(left, right *gojq.Query) *gojq.Query { return operated(grouped(left), gojq.OpPipe, right) }

func bound(source *gojq.Query, pattern *gojq.Pattern, body *gojq.Query) *gojq.Query {
	q := piped(source, body)
	q.Patterns = []*gojq.Pattern{pattern}
	return q
}

func defined(def *gojq.FuncDef, body *gojq.Query) *gojq.Query {
	q := grouped(body)
	q.FuncDefs = []*gojq.FuncDef{def}
	return q
}

var updateOperators = map[gojq.Operator]gojq.Operator{
	gojq.OpUpdateAdd: gojq.OpAdd, gojq.OpUpdateSub: gojq.OpSub, gojq.OpUpdateMul: gojq.OpMul,
	gojq.OpUpdateDiv: gojq.OpDiv, gojq.OpUpdateMod: gojq.OpMod, gojq.OpUpdateAlt: gojq.OpAlt,
}

// asModification spells `path op= operand` with |=.
func asModification(q *gojq.Query) *gojq.Query {
	const operand = "$%operand" // no user can write this name
	update := operated(identity(), updateOperators[q.Op], called(operand))
	return bound(q.Right, &gojq.Pattern{Name: operand}, operated(q.Left, gojq.OpModify, update))
}

// literalText returns the string that q spells out.
func literalText(q *gojq.Query) (string, bool) {
	if q == nil || q.Term == nil || q.Term.Type != gojq.TermTypeString || len(q.Term.SuffixList) > 0 || q.Term.Str.Queries != nil {
		return "", false
	}
	return q.Term.Str.Str, true
}

// literalKey returns k for .k, ."k" and .["k"].
func literalKey(index *gojq.Index) (string, bool) {
	switch {
	case index == nil || index.IsSlice:
		return "", false
	case index.Name != "":
		return index.Name, true
	case index.Str != nil:
		return index.Str.Str, index.Str.Queries == nil
	default:
		return literalText(index.Start)
	}
}

// literalPath returns the keys of a path such as .a.b.
func literalPath(q *gojq.Query) (path []string, ok bool) {
	if q.Term == nil || len(q.FuncDefs) > 0 || q.Term.Type != gojq.TermTypeIndex {
		return nil, false
	}
	for _, suffix := range append([]*gojq.Suffix{{Index: q.Term.Index}}, q.Term.SuffixList...) {
		key, ok := literalKey(suffix.Index)
		if !ok {
			return nil, false
		}
		path = append(path, key)
	}
	return path, true
}

// retriesPatterns reports whether a tree has ?//, which in gojq also catches what the rest of the program raises.
func retriesPatterns(tree *gojq.Query) (found bool) {
	visit(tree, func(q *gojq.Query) { found = found || len(q.Patterns) > 1 })
	visit(tree, func(r *gojq.Reduce) { found = found || len(r.Patterns) > 1 })
	visit(tree, func(f *gojq.Foreach) { found = found || len(f.Patterns) > 1 })
	return found
}
