package jq

import (
	"slices"

	"streamer/internal/value"
)

type (
	// evaluate is an expression with exactly one output, unless it fails.
	evaluate func(in value.Value) (value.Value, error)
	// step takes one value and carries it through the rest of the program.
	step func(value.Value) error
)

// node is a compiled expression; either one or many is set.
//
// Recursive functions are never compiled, so a node is never entered while it
// runs. It can therefore keep its state in variables that its closures share,
// and be linked to what follows it once, when it is compiled.
type node struct {
	one  evaluate
	many func(next step) step
	// isSelf says that it gives its input, and isEmpty that it gives nothing, so that it need not be called.
	isSelf, isEmpty bool
	// fixed is set if one always gives that value.
	fixed *value.Value
	// key is set if one is .key.
	key *value.Key
}

// known gives the output of a constant, or of a key that is where it last was, with no call. Else it is nil.
func (n *node) known(in value.Value) *value.Value {
	if n.key != nil {
		return n.key.AsBefore(in)
	}
	return n.fixed
}

// into links n to what follows it. It is called once for each node.
func (n node) into(next step) step {
	if n.isSelf {
		return next
	} else if n.one == nil {
		return n.many(next)
	}
	one := n.one
	return func(in value.Value) error {
		v, err := one(in)
		if err != nil {
			return err
		}
		return next(v)
	}
}

var self = node{one: func(in value.Value) (value.Value, error) { return in, nil }, isSelf: true}

func constant(v value.Value) node {
	return node{one: func(value.Value) (value.Value, error) { return v, nil }, fixed: &v}
}

func allSingle(nodes ...node) bool {
	return !slices.ContainsFunc(nodes, func(n node) bool { return n.one == nil })
}

func pipe(left, right node) node {
	if !allSingle(left, right) {
		return node{many: func(next step) step { return left.into(right.into(next)) }}
	}
	if first, second := left.key, right.key; first != nil && second != nil {
		general := pipe(node{one: left.one}, right).one
		return node{one: func(in value.Value) (value.Value, error) {
			if v := first.AsBefore(in); v != nil {
				if v = second.AsBefore(*v); v != nil {
					return *v, nil
				}
			}
			return general(in)
		}}
	}
	one, then := left.one, right.one
	return node{one: func(in value.Value) (value.Value, error) {
		v, err := one(in)
		if err != nil {
			return v, err
		}
		return then(v)
	}}
}

func comma(left, right node) node {
	return node{many: func(next step) step {
		first, second := left.into(next), right.into(next)
		return func(in value.Value) error {
			if err := first(in); err != nil {
				return err
			}
			return second(in)
		}
	}}
}

// assign runs body on the input once for each output of source, which it keeps in slot.
func assign(source node, slot *value.Value, body node) node {
	if allSingle(source, body) {
		return node{one: func(in value.Value) (_ value.Value, err error) {
			if *slot, err = source.one(in); err != nil {
				return in, err
			}
			return body.one(in)
		}}
	}
	return node{many: func(next step) step {
		var input value.Value
		rest := body.into(next)
		each := source.into(func(v value.Value) error {
			*slot = v
			return rest(input)
		})
		return func(in value.Value) error {
			input = in
			return each(in)
		}
	}}
}

// operand is an expression whose outputs go to a slot in turn.
type operand struct {
	node node
	slot *value.Value
}

// product runs body for each combination of the operands' outputs, the first varying slowest.
func product(operands []operand, body evaluate) node {
	if slices.ContainsFunc(operands, func(o operand) bool { return o.node.one == nil }) {
		return assign(operands[0].node, operands[0].slot, product(operands[1:], body))
	}
	if len(operands) == 0 {
		return node{one: body}
	}
	return node{one: func(in value.Value) (_ value.Value, err error) {
		for i := range operands {
			o := &operands[i]
			if v := o.node.known(in); v != nil {
				*o.slot = *v
			} else if *o.slot, err = o.node.one(in); err != nil {
				return in, err
			}
		}
		return body(in)
	}}
}

func branch(condition, then, otherwise node) node {
	if allSingle(condition, then, otherwise) {
		return node{one: func(in value.Value) (value.Value, error) {
			switch v, err := condition.one(in); {
			case err != nil:
				return v, err
			case v.Truthy():
				return then.one(in)
			default:
				return otherwise.one(in)
			}
		}}
	}
	if condition.one != nil {
		return node{many: func(next step) step {
			test, yes, no := condition.one, then.into(next), otherwise.into(next)
			if otherwise.isEmpty {
				no = nil
			}
			return func(in value.Value) error {
				switch v, err := test(in); {
				case err == nil && v.Truthy():
					return yes(in)
				case err == nil && no != nil:
					return no(in)
				default:
					return err
				}
			}
		}}
	}
	verdict := new(value.Value)
	return assign(condition, verdict, branch(node{one: func(value.Value) (value.Value, error) { return *verdict, nil }}, then, otherwise))
}

// alternative is left // right. As in gojq, an error in left is not caught.
func alternative(left, right node) node {
	if allSingle(left, right) {
		return node{one: func(in value.Value) (value.Value, error) {
			if v, err := left.one(in); err != nil || v.Truthy() {
				return v, err
			}
			return right.one(in)
		}}
	}
	return node{many: func(next step) step {
		var found bool
		otherwise := right.into(next)
		first := left.into(func(v value.Value) error {
			if !v.Truthy() {
				return nil
			}
			found = true
			return next(v)
		})
		return func(in value.Value) error {
			found = false
			if err := first(in); err != nil || found {
				return err
			}
			return otherwise(in)
		}
	}}
}

var nothing = node{many: func(step) step { return func(value.Value) error { return nil } }, isEmpty: true}

// try gives handler what body raises, but not what the rest of the program raises on body's outputs.
func (m *Machine) try(body, handler node) node {
	return node{many: func(next step) step {
		var later error
		handle := handler.into(next)
		attempt := body.into(func(v value.Value) error {
			later = next(v)
			return later
		})
		return func(in value.Value) error {
			later = nil
			err := attempt(in)
			raised, ok := err.(*RaisedError) //nolint:errorlint // never wrapped, and this is the hot path
			if !ok || later != nil {
				return err
			}
			caught, err := m.caught(raised)
			if err != nil {
				return err
			}
			return handle(caught)
		}
	}}
}

// stop unwinds a generator that has given what was wanted.
type stop struct{ found value.Value }

func (*stop) Error() string { return "BUG: an early exit escaped" }

func first(body node) node {
	return node{many: func(next step) step {
		done := new(stop)
		search := body.into(func(v value.Value) error {
			done.found = v
			return done
		})
		return func(in value.Value) error {
			if err := search(in); err != error(done) { //nolint:errorlint // compared by identity
				return err
			}
			return next(done.found)
		}
	}}
}

func (m *Machine) collect(body node) node {
	const itemBytes = 16
	var items []value.Value
	gather := body.into(func(v value.Value) error {
		items = append(items, v)
		return m.reserve(len(items) * itemBytes)
	})
	return node{one: func(in value.Value) (value.Value, error) {
		err := gather(in)
		array := m.Arena.Array(items)
		clear(items) // the values' memory must be free to go
		if items = items[:0]; cap(items) > 4096 {
			items = nil
		}
		return array, err
	}}
}

// iterate is .[].
func (m *Machine) iterate() node {
	return node{many: func(next step) step {
		return func(in value.Value) error {
			if in.Kind() < value.KindArray {
				_, err := m.delegate(".[]", in)
				return err
			}
			for _, item := range m.elements(in) {
				if err := m.spend(1); err != nil {
					return err
				}
				if err := next(item); err != nil {
					return err
				}
			}
			return nil
		}
	}}
}

// elements returns an array's items, or an object's values in key order.
func (m *Machine) elements(container value.Value) []value.Value {
	if container.Kind() == value.KindArray {
		return container.Items()
	}
	members := m.Arena.Sorted(container)
	items := m.Arena.Values(len(members))
	for i := range members {
		items[i] = members[i].Value
	}
	return items
}
