package jq

import (
	"slices"

	"github.com/itchyny/gojq"
)

// need is how much of an object an expression can tell apart: some keys, or the whole.
// gojq is given no more than that.
type need struct {
	keys  []string
	whole bool
	// passed says that the object itself may be among the outputs, so that what follows decides.
	passed bool
}

var needWhole = need{whole: true}

func (n need) and(other need) need {
	return need{keys: slices.Concat(n.keys, other.keys), whole: n.whole || other.whole, passed: n.passed || other.passed}
}

// used is the need of an expression whose outputs are looked at in unknown ways.
func (n need) used() need { return need{keys: n.keys, whole: n.whole || n.passed} }

// passInputOn lists builtins that do nothing with their input but give it to their first so many arguments.
var passInputOn = map[string]int{
	"range/1": 1, "range/2": 2, "range/3": 3, "limit/2": 2, "first/1": 1, "last/1": 1, "isempty/1": 1, "add/1": 1,
	"pow/2": 2, "fmin/2": 2, "fmax/2": 2, "IN/2": 2, "error/1": 1, "lookup/2": 2, "select/1": 1,
	"empty/0": 0, "now/0": 0, "nan/0": 0, "infinite/0": 0,
}

func inputNeed(q *gojq.Query, s *scope) need { return flow(q, s).used() }

// flow follows the input through filters such as select, and into variables.
func flow(q *gojq.Query, s *scope) need {
	if q == nil {
		return need{}
	}
	s = s.define(q.FuncDefs)
	_, isUpdate := updateOperators[q.Op]
	switch {
	case q.Term != nil:
		return termNeed(q.Term, s)
	case isUpdate, q.Op == gojq.OpAssign, q.Op == gojq.OpModify:
		return needWhole
	case q.Op == gojq.OpComma:
		return flow(q.Left, s).and(flow(q.Right, s))
	case q.Op != gojq.OpPipe:
		return needOfAll(s, q.Left, q.Right)
	}
	left := flow(q.Left, s)
	switch passed := left.passed; {
	case len(q.Patterns) == 0 && !passed:
		return left
	case len(q.Patterns) == 0:
		left.passed = false
		return left.and(flow(q.Right, s))
	case passed && len(q.Patterns) == 1 && q.Patterns[0].Name != "":
		left.passed = false
		left = left.and(variableNeed(q.Right, q.Patterns[0].Name))
	}
	return left.used().and(flow(q.Right, s))
}

func needOfAll(s *scope, queries ...*gojq.Query) (n need) {
	for _, q := range queries {
		n = n.and(inputNeed(q, s))
	}
	return n
}

func termNeed(t *gojq.Term, s *scope) need {
	n := bareTermNeed(t, s)
	if len(t.SuffixList) > 0 {
		n = n.used()
	}
	for _, suffix := range t.SuffixList {
		if index := suffix.Index; index != nil {
			n = n.and(needOfAll(s, index.Start, index.End)).and(stringNeed(index.Str, s))
		}
	}
	return n
}

func stringNeed(str *gojq.String, s *scope) need {
	if str == nil {
		return need{}
	}
	return needOfAll(s, str.Queries...)
}

func bareTermNeed(t *gojq.Term, s *scope) (n need) {
	switch t.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return need{}
	case gojq.TermTypeIdentity:
		return need{passed: true}
	case gojq.TermTypeIndex:
		key, ok := literalKey(t.Index)
		return need{keys: []string{key}, whole: !ok}
	case gojq.TermTypeString, gojq.TermTypeFormat:
		return stringNeed(t.Str, s).and(need{whole: t.Str == nil})
	case gojq.TermTypeQuery:
		return flow(t.Query, s)
	case gojq.TermTypeArray:
		return inputNeed(t.Array.Query, s)
	case gojq.TermTypeUnary:
		return termNeed(t.Unary.Term, s).used()
	case gojq.TermTypeTry:
		return inputNeed(t.Try.Body, s)
	case gojq.TermTypeReduce:
		return needOfAll(s, t.Reduce.Query, t.Reduce.Start)
	case gojq.TermTypeForeach:
		return needOfAll(s, t.Foreach.Query, t.Foreach.Start)
	case gojq.TermTypeIf:
		for _, branch := range t.If.Elif {
			n = n.and(needOfAll(s, branch.Cond, branch.Then))
		}
		return n.and(needOfAll(s, t.If.Cond, t.If.Then, t.If.Else)).and(need{whole: t.If.Else == nil})
	case gojq.TermTypeObject:
		for _, member := range t.Object.KeyVals {
			key, val := memberQueries(member)
			n = n.and(needOfAll(s, key, val)).and(need{whole: val == nil})
		}
		return n
	case gojq.TermTypeFunc:
		name := signature(t.Func.Name, len(t.Func.Args))
		count, passes := passInputOn[name]
		if name[0] == '$' || passes && s.find(name) == Builtins().scope.find(name) {
			return needOfAll(s, t.Func.Args[:count]...).and(need{passed: name == "select/1"})
		}
		return needWhole
	default:
		return needWhole
	}
}

// variableNeed finds whether q uses a variable only as $variable.key.
func variableNeed(q *gojq.Query, variable string) (n need) {
	visit(q, func(t *gojq.Term) {
		if t.Type != gojq.TermTypeFunc || t.Func.Name != variable {
			return
		}
		key, ok := "", false
		if len(t.SuffixList) > 0 {
			key, ok = literalKey(t.SuffixList[0].Index)
		}
		n = n.and(need{keys: []string{key}, whole: !ok})
	})
	visit(q, func(member *gojq.ObjectKeyVal) { n.whole = n.whole || member.Key == variable })
	return n
}
