package jq

import (
	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// update compiles =, |= and op= on a path of literal keys.
func (c *compiler) update(q *gojq.Query, s *scope) node {
	m := c.m
	path, ok := literalPath(q.Left)
	switch {
	case !ok:
		return c.fallback(q, s)
	case q.Op == gojq.OpAssign:
		return m.native(q.Left.String()+" = $a", func(m *Machine, in value.Value, args []value.Value) (value.Value, bool) {
			_, ok := atPath(in, path)
			return m.withPath(in, path, args[0]), ok
		}, c.query(q.Right, s))
	case q.Op != gojq.OpModify:
		return c.query(asModification(q), s)
	}
	slowBefore := len(c.slow)
	change := c.query(q.Right, s)
	if change.one == nil {
		c.slow = c.slow[:slowBefore]
		return c.fallback(q, s)
	}
	spelled := q.Left.String() + " |= ."
	return node{one: func(in value.Value) (value.Value, error) {
		old, ok := atPath(in, path)
		if !ok {
			return m.delegate(spelled, in) // for its error
		}
		changed, err := change.one(old)
		if err != nil {
			return in, err
		}
		return m.withPath(in, path, changed), m.reserve(0)
	}}
}

// atPath follows keys through objects and nulls, and fails on anything else.
func atPath(v value.Value, path []string) (value.Value, bool) {
	for _, key := range path {
		if v.Kind() != value.KindObject && !v.IsNull() {
			return v, false
		}
		v = v.Get(key)
	}
	return v, true
}

func (m *Machine) withPath(object value.Value, path []string, v value.Value) value.Value {
	if len(path) == 0 {
		return v
	}
	return m.merged(object.Members(), []value.Member{{Key: path[0], Value: m.withPath(object.Get(path[0]), path[1:], v)}})
}

// deletion compiles del(.a, .b.c).
func (c *compiler) deletion(f *gojq.Func) (node, bool) {
	var paths [][]string
	for rest := f.Args[0]; rest != nil; {
		item := rest
		if rest = nil; item.Op == gojq.OpComma && len(item.FuncDefs) == 0 {
			rest, item = item.Left, item.Right
		}
		path, ok := literalPath(item)
		if !ok {
			return node{}, false
		}
		paths = append(paths, path)
	}
	return c.m.native(f.String(), func(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
		result := in
		for _, path := range paths {
			// A path must be valid in the input, even inside a key that another path removes.
			if _, ok := atPath(in, path); !ok {
				return in, false
			}
			result = m.withoutPath(result, path)
		}
		return result, true
	}), true
}

func (m *Machine) withoutPath(object value.Value, path []string) value.Value {
	inner, found := object.Lookup(path[0])
	if !found {
		return object
	}
	if len(path) > 1 {
		return m.withPath(object, path[:1], m.withoutPath(inner, path[1:]))
	}
	kept := m.Arena.Members(len(object.Members()))[:0]
	for _, member := range object.Members() {
		if member.Key != path[0] {
			kept = append(kept, member)
		}
	}
	return value.Object(kept)
}
