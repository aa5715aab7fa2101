package jq

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// compiler turns gojq's syntax tree into nodes.
type compiler struct {
	m    *Machine
	slow []string
	// inlined counts the calls expanded so far.
	inlined int
}

// maxInlined keeps definitions that call each other many times from expanding without bound.
const maxInlined = 2000

func (c *compiler) query(q *gojq.Query, s *scope) node {
	s = s.define(q.FuncDefs)
	if q.Term != nil {
		return c.term(q.Term, s)
	}
	switch q.Op {
	case gojq.OpPipe:
		if len(q.Patterns) > 0 {
			return c.binding(q, s)
		}
		return pipe(c.query(q.Left, s), c.query(q.Right, s))
	case gojq.OpComma:
		return comma(c.query(q.Left, s), c.query(q.Right, s))
	case gojq.OpAlt:
		return alternative(c.query(q.Left, s), c.query(q.Right, s))
	case gojq.OpAnd:
		return branch(c.query(q.Left, s), pipe(c.query(q.Right, s), truthiness), constant(value.Bool(false)))
	case gojq.OpOr:
		return branch(c.query(q.Left, s), constant(value.Bool(true)), pipe(c.query(q.Right, s), truthiness))
	default:
		if operator, ok := operators[q.Op]; ok {
			left, right := c.query(q.Left, s), c.query(q.Right, s)
			return keyComparison(left, q.Op, right, c.m.binary("$a "+q.Op.String()+" $b", left, right, operator))
		}
		return c.update(operated(q.Left, q.Op, q.Right), s)
	}
}

var truthiness = node{one: func(in value.Value) (value.Value, error) { return value.Bool(in.Truthy()), nil }}

func (c *compiler) binding(q *gojq.Query, s *scope) node {
	pattern := q.Patterns[0]
	if pattern.Name != "" {
		inner := s.bind(pattern.Name)
		return assign(c.query(q.Left, s), inner.slot, c.query(q.Right, inner))
	}
	// gojq takes the value apart into an object of the variables, and the body stays here.
	parts, inner := new(gojq.Object), s
	add := func(variable string) {
		if strings.HasPrefix(variable, "$") {
			parts.KeyVals, inner = append(parts.KeyVals, &gojq.ObjectKeyVal{Key: variable}), inner.bind(variable)
		}
	}
	var collectVariables func(p *gojq.Pattern)
	collectVariables = func(p *gojq.Pattern) {
		add(p.Name)
		for _, item := range p.Array {
			collectVariables(item)
		}
		for _, member := range p.Object {
			if add(member.Key); member.Val != nil {
				collectVariables(member.Val)
			}
		}
	}
	collectVariables(pattern)
	source := pipe(c.query(q.Left, s), c.fallback(bound(identity(), pattern, ofTerm(&gojq.Term{Type: gojq.TermTypeObject, Object: parts})), s))
	found := new(value.Value)
	spread := node{one: func(in value.Value) (value.Value, error) {
		for v := inner; v != s; v = v.outer {
			*v.slot = found.Get(v.name[1:])
		}
		return in, nil
	}}
	return assign(source, found, pipe(spread, c.query(q.Right, inner)))
}

func (c *compiler) term(t *gojq.Term, s *scope) node {
	if len(t.SuffixList) > 0 {
		return c.suffixed(t, s)
	}
	switch t.Type {
	case gojq.TermTypeIdentity:
		return self
	case gojq.TermTypeNull:
		return constant(value.Null)
	case gojq.TermTypeTrue, gojq.TermTypeFalse:
		return constant(value.Bool(t.Type == gojq.TermTypeTrue))
	case gojq.TermTypeNumber:
		return constant(literalNumber(t))
	case gojq.TermTypeString:
		return c.text(t.Str, s)
	case gojq.TermTypeIndex:
		return c.index(nil, t.Index, s)
	case gojq.TermTypeQuery:
		return c.query(t.Query, s)
	case gojq.TermTypeFunc:
		return c.call(t.Func, s)
	case gojq.TermTypeObject:
		return c.object(t, s)
	case gojq.TermTypeArray:
		if t.Array.Query == nil {
			return constant(value.Array(nil))
		}
		return c.m.collect(c.query(t.Array.Query, s))
	case gojq.TermTypeIf:
		return c.conditional(t.If, s)
	case gojq.TermTypeReduce:
		return c.reduce(t, s)
	case gojq.TermTypeTry:
		if t.Try.Catch == nil {
			return c.m.try(c.query(t.Try.Body, s), nothing)
		}
		return c.m.try(c.query(t.Try.Body, s), c.query(t.Try.Catch, s))
	case gojq.TermTypeUnary:
		if t.Unary.Op == gojq.OpSub {
			return pipe(c.term(t.Unary.Term, s), c.m.native("-.", negate))
		}
	default:
	}
	return c.fallback(ofTerm(t), s)
}

func literalNumber(t *gojq.Term) value.Value {
	number, _ := ofTerm(t).Run(nil).Next()
	return numberFromGojq(number)
}

// suffixed compiles a term by its last suffix.
func (c *compiler) suffixed(t *gojq.Term, s *scope) node {
	without := func(count int) *gojq.Term {
		shorter := *t
		shorter.SuffixList = t.SuffixList[:len(t.SuffixList)-count]
		return &shorter
	}
	switch last := t.SuffixList[len(t.SuffixList)-1]; {
	case last.Index != nil:
		return c.index(without(1), last.Index, s)
	case last.Iter:
		return pipe(c.term(without(1), s), c.m.iterate())
	case len(t.SuffixList) == 1 || t.SuffixList[len(t.SuffixList)-2].Optional:
		return c.optional(without(1), s)
	default: // as in gojq, the ? of .a.b? covers .b alone
		covered := &gojq.Term{Type: gojq.TermTypeIdentity, SuffixList: without(1).SuffixList[len(t.SuffixList)-2:]}
		return pipe(c.term(without(2), s), c.optional(covered, s))
	}
}

// optional is t?. For .[]? and .key? it tells the wrong type without asking gojq for the error.
func (c *compiler) optional(t *gojq.Term, s *scope) node {
	suffix := &gojq.Suffix{Index: t.Index}
	if t.Type == gojq.TermTypeIdentity && len(t.SuffixList) == 1 {
		suffix = t.SuffixList[0]
	}
	if _, isKey := literalKey(suffix.Index); !isKey && !suffix.Iter {
		return c.m.try(c.term(t, s), nothing)
	}
	fits := node{one: func(in value.Value) (value.Value, error) {
		kind := in.Kind()
		return value.Bool(kind == value.KindObject || suffix.Iter && kind == value.KindArray || !suffix.Iter && kind == value.KindNull), nil
	}}
	return branch(fits, c.term(t, s), nothing)
}

// index compiles base[index]; a nil base is the input.
func (c *compiler) index(base *gojq.Term, index *gojq.Index, s *scope) node {
	m, container := c.m, self
	if base != nil {
		container = c.term(base, s)
	}
	if key, ok := literalKey(index); ok {
		finder := &value.Key{Name: value.Name(key)}
		get := node{key: finder, one: func(in value.Value) (value.Value, error) {
			if v := finder.AsBefore(in); v != nil {
				return *v, nil
			} else if kind := in.Kind(); kind == value.KindObject || kind == value.KindNull {
				return finder.In(in), nil
			}
			return m.delegate(".[$a]", in, value.String(key))
		}}
		if base == nil {
			return get
		}
		return pipe(container, get)
	}
	switch {
	case index.Str != nil:
		return m.binary("$a[$b]", container, c.text(index.Str, s), element)
	case !index.IsSlice:
		return m.binary("$a[$b]", container, c.query(index.Start, s), element)
	}
	bounds := []node{constant(value.Null), constant(value.Null)}
	for i, q := range []*gojq.Query{index.End, index.Start} {
		if q != nil {
			bounds[i] = c.query(q, s)
		}
	}
	return m.native("$a[$c:$b]", slice, container, bounds[0], bounds[1])
}

func (c *compiler) conditional(e *gojq.If, s *scope) node {
	condition, then, otherwise := c.query(e.Cond, s), c.query(e.Then, s), self
	if len(e.Elif) > 0 {
		otherwise = c.conditional(&gojq.If{Cond: e.Elif[0].Cond, Then: e.Elif[0].Then, Elif: e.Elif[1:], Else: e.Else}, s)
	} else if e.Else != nil {
		otherwise = c.query(e.Else, s)
	}
	return branch(condition, then, otherwise)
}

func (c *compiler) text(str *gojq.String, s *scope) node {
	if str.Queries == nil {
		return constant(value.String(str.Str))
	}
	if s.find("tostring/0") != nil {
		return c.fallback(ofTerm(&gojq.Term{Type: gojq.TermTypeString, Str: str}), s)
	}
	parts := make([]value.Value, len(str.Queries))
	var operands []operand
	for i, q := range slices.Backward(str.Queries) {
		operands = append(operands, operand{pipe(c.query(q, s), c.call(&gojq.Func{Name: "tostring"}, s)), &parts[i]})
	}
	return product(operands, func(value.Value) (value.Value, error) { return c.m.concatenate(parts, "") })
}

// memberQueries spells out the shorthands {a} and {$a}. val is nil for {"\(a)"}.
func memberQueries(member *gojq.ObjectKeyVal) (key, val *gojq.Query) {
	str := member.KeyString
	switch {
	case member.KeyQuery != nil:
		return member.KeyQuery, member.Val
	case strings.HasPrefix(member.Key, "$") && member.Val != nil:
		return called(member.Key), member.Val
	case str == nil:
		str = &gojq.String{Str: strings.TrimPrefix(member.Key, "$")}
	}
	key, val = ofTerm(&gojq.Term{Type: gojq.TermTypeString, Str: str}), member.Val
	if strings.HasPrefix(member.Key, "$") {
		val = called(member.Key)
	} else if val == nil && str.Queries == nil {
		val = ofTerm(&gojq.Term{Type: gojq.TermTypeIndex, Index: &gojq.Index{Str: str}})
	}
	return key, val
}

func (c *compiler) object(t *gojq.Term, s *scope) node {
	m, size := c.m, len(t.Object.KeyVals)
	members, keys := make([]value.Member, size), make([]value.Value, size)
	var operands []operand
	var names []string
	for i, member := range t.Object.KeyVals {
		key, val := memberQueries(member)
		if val == nil {
			return c.fallback(ofTerm(t), s)
		}
		if name, ok := literalText(key); ok {
			keys[i], names = value.String(name), append(names, value.Name(name))
		} else {
			operands = append(operands, operand{c.query(key, s), &keys[i]})
		}
		operands = append(operands, operand{c.query(val, s), &members[i].Value})
	}
	if shape := value.NewShape(names); shape != nil && len(names) == size {
		return m.shaped(shape, operands)
	}
	return product(operands, func(value.Value) (value.Value, error) {
		built := m.Arena.Members(size)
		copy(built, members)
		for i, key := range slices.Backward(keys) {
			if key.Kind() != value.KindString {
				return m.delegate("{(.): 0}", key)
			}
			built[i].Key = key.Str()
		}
		return m.merged(nil, built), nil
	})
}

// shaped builds an object with literal keys, from an operand for each.
func (m *Machine) shaped(shape *value.Shape, operands []operand) node {
	if slices.ContainsFunc(operands, func(o operand) bool { return o.node.one == nil }) {
		return product(operands, func(value.Value) (value.Value, error) {
			object, members := m.Arena.Shaped(shape)
			for i := range members {
				members[i].Value = *operands[i].slot
			}
			return object, nil
		})
	}
	return node{one: func(in value.Value) (_ value.Value, err error) {
		object, members := m.Arena.Shaped(shape)
		for i := range members {
			n := &operands[i].node
			if v := n.known(in); v != nil {
				members[i].Value = *v
			} else if members[i].Value, err = n.one(in); err != nil {
				return in, err
			}
		}
		return object, nil
	}}
}
