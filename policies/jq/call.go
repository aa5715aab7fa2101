package jq

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

func (c *compiler) call(f *gojq.Func, s *scope) node {
	name := signature(f.Name, len(f.Args))
	switch found := s.find(name); {
	case found == nil:
		if n, ok := c.builtin(f, s); ok {
			return n
		}
	case found.slot != nil:
		return node{one: func(value.Value) (value.Value, error) { return *found.slot, nil }}
	case !found.recursive && c.inlined < maxInlined:
		c.inlined++
		if found.argument != nil {
			return c.query(found.argument, found.caller)
		}
		return c.inline(found, f.Args, s)
	}
	return c.fallback(called(f.Name, f.Args...), s)
}

// inline compiles a definition's body at the place of a call.
func (c *compiler) inline(callee *scope, args []*gojq.Query, caller *scope) node {
	inner := callee.outer
	var values []operand
	for i, parameter := range callee.def.Args {
		inner = &scope{outer: inner, name: signature(strings.TrimPrefix(parameter, "$"), 0), argument: args[i], caller: caller}
		if parameter[0] == '$' {
			inner = inner.bind(parameter)
			values = append(values, operand{c.query(args[i], caller), inner.slot})
		}
	}
	body := c.query(callee.def.Body, inner)
	for _, v := range slices.Backward(values) {
		body = assign(v.node, v.slot, body)
	}
	return body
}

func (c *compiler) builtin(f *gojq.Func, s *scope) (node, bool) {
	m, name := c.m, signature(f.Name, len(f.Args))
	switch name {
	case MetaVariable:
		return node{one: func(value.Value) (value.Value, error) { return m.Meta(), nil }}, true
	case "empty/0":
		return nothing, true
	case "first/1":
		return first(c.query(f.Args[0], s)), true
	case "del/1":
		return c.deletion(f)
	case "test/1", "test/2", "capture/1", "capture/2":
		return c.matching(f)
	case "sub/2", "gsub/2":
		return c.replacing(f)
	}
	implementation, isNative := natives[name]
	extension := findExtension(f)
	if !isNative && extension == nil {
		return node{}, false
	}
	var args []node
	for _, arg := range f.Args {
		args = append(args, c.query(arg, s))
	}
	if extension != nil {
		return m.extended(extension, args), true
	}
	spelled := f.Name
	if len(args) > 0 {
		spelled += "(" + strings.Join(delegateVariables[:len(args)], "; ") + ")"
	}
	return m.native(spelled, implementation, args...), true
}

// native is the usual case of a builtin. For any other it returns false, and gojq decides.
type native func(m *Machine, in value.Value, args []value.Value) (value.Value, bool)

// native compiles a call whose meaning is the jq text spelled, with $a, $b and $c for its arguments.
func (m *Machine) native(spelled string, usual native, args ...node) node {
	operands, values := argumentOperands(args)
	usesInput := spelled[0] != '$'
	return product(operands, func(in value.Value) (value.Value, error) {
		// Go's string functions and gojq's can differ on text that is not UTF-8.
		if !m.Arena.Tainted {
			if v, ok := usual(m, in, values); ok {
				return v, m.reserve(0)
			}
		}
		if !usesInput {
			in = value.Null
		}
		return m.delegate(spelled, in, values...)
	})
}

// argumentOperands returns operands that fill values. As in gojq, the last argument varies slowest.
func argumentOperands(args []node) (operands []operand, values []value.Value) {
	values = make([]value.Value, len(args))
	for i, arg := range slices.Backward(args) {
		operands = append(operands, operand{arg, &values[i]})
	}
	return operands, values
}

// operator is the usual case of a binary operator.
type operator func(m *Machine, a, b value.Value) (value.Value, bool)

func (m *Machine) binary(spelled string, left, right node, usual operator) node {
	if !allSingle(left, right) {
		return m.native(spelled, func(m *Machine, _ value.Value, args []value.Value) (value.Value, bool) {
			return usual(m, args[0], args[1])
		}, left, right)
	}
	return node{one: func(in value.Value) (b value.Value, err error) {
		if v := right.known(in); v != nil {
			b = *v
		} else if b, err = right.one(in); err != nil {
			return b, err
		}
		var a value.Value
		if v := left.known(in); v != nil {
			a = *v
		} else if a, err = left.one(in); err != nil {
			return a, err
		}
		if v, ok := usual(m, a, b); ok {
			return v, nil
		}
		return m.delegate(spelled, value.Null, a, b)
	}}
}
