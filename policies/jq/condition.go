package jq

import (
	"math"
	"slices"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// Bounds is what is known of one key's values in some objects.
type Bounds struct {
	// Least and Most bound the values other than null. Both are null if there are none.
	Least, Most value.Value
	HasNull     bool
}

// Statistics gives the bounds of a key, if they are known.
type Statistics func(key string) (Bounds, bool)

// MayOutput reports whether the expression may give anything for an object within the statistics.
// It understands a leading select that compares keys with literals.
func (e *Expr) MayOutput(stats Statistics) bool { return e.mayOutput(e.query, stats) }

// MayHold is MayOutput for outputs other than false and null.
func (e *Expr) MayHold(stats Statistics) bool { return mayBeTrue(e.query, stats) && e.MayOutput(stats) }

// Filters is Reads for an expression of which it only matters whether it passes its input on, or gives true.
func (e *Expr) Filters() (keys []string, whole bool) {
	n := flow(e.query, e.scope)
	return n.keys, n.whole
}

func (e *Expr) mayOutput(q *gojq.Query, stats Statistics) bool {
	if condition := e.selected(q); condition != nil {
		return mayBeTrue(condition, stats)
	} else if q = ungrouped(q); q.Op != gojq.OpPipe || len(q.Patterns) > 0 || len(q.FuncDefs) > 0 {
		return true
	}
	return e.mayOutput(q.Left, stats) && (e.selected(q.Left) == nil || e.mayOutput(q.Right, stats))
}

// selected returns c if q is select(c).
func (e *Expr) selected(q *gojq.Query) *gojq.Query {
	const name = "select/1"
	if q = ungrouped(q); q.Term == nil || q.Term.Func == nil || len(q.FuncDefs)+len(q.Term.SuffixList) > 0 ||
		signature(q.Term.Func.Name, len(q.Term.Func.Args)) != name || e.scope.find(name) != Builtins().scope.find(name) {
		return nil
	}
	return q.Term.Func.Args[0]
}

func ungrouped(q *gojq.Query) *gojq.Query {
	for q.Term != nil && q.Term.Type == gojq.TermTypeQuery && len(q.FuncDefs)+len(q.Term.SuffixList) == 0 {
		q = q.Term.Query
	}
	return q
}

var mirrored = map[gojq.Operator]gojq.Operator{
	gojq.OpEq: gojq.OpEq, gojq.OpNe: gojq.OpNe, gojq.OpLt: gojq.OpGt, gojq.OpLe: gojq.OpGe, gojq.OpGt: gojq.OpLt, gojq.OpGe: gojq.OpLe,
}

func mayBeTrue(q *gojq.Query, stats Statistics) bool {
	q = ungrouped(q)
	switch opposite, compares := mirrored[q.Op]; {
	case len(q.FuncDefs) > 0:
		return true
	case q.Op == gojq.OpAnd:
		return mayBeTrue(q.Left, stats) && mayBeTrue(q.Right, stats)
	case q.Op == gojq.OpOr:
		return mayBeTrue(q.Left, stats) || mayBeTrue(q.Right, stats)
	case compares:
		return mayCompare(q.Left, q.Op, q.Right, stats) && mayCompare(q.Right, opposite, q.Left, stats)
	default:
		return true
	}
}

func mayCompare(key *gojq.Query, op gojq.Operator, other *gojq.Query, stats Statistics) bool {
	path, _ := literalPath(ungrouped(key))
	if len(path) != 1 || !isScalarLiteral(ungrouped(other)) {
		return true
	}
	bounds, known := stats(path[0])
	evaluated, _ := other.Run(nil).Next()
	literal, _ := (&Machine{Arena: new(value.Arena), Limits: Limits{ValueBytes: math.MaxInt}}).fromGojq(evaluated, 1) // it is a scalar
	within := func(least, most value.Value) bool {
		low, high := Compare(least, literal), Compare(most, literal)
		return map[gojq.Operator]bool{
			gojq.OpEq: low <= 0 && high >= 0, gojq.OpNe: low != 0 || high != 0, gojq.OpLt: low < 0, gojq.OpLe: low <= 0, gojq.OpGt: high > 0, gojq.OpGe: high >= 0,
		}[op]
	}
	return !known || bounds.HasNull && within(value.Null, value.Null) || !bounds.Least.IsNull() && within(bounds.Least, bounds.Most)
}

// Compare orders two values as jq does.
func Compare(a, b value.Value) int {
	if order, isUsual := compare(a, b); isUsual {
		return order
	}
	out := exporter{budget: math.MaxInt}
	return gojq.Compare(out.whole(a, value.DeepestNesting), out.whole(b, value.DeepestNesting))
}

func isScalarLiteral(q *gojq.Query) bool {
	if _, isText := literalText(q); isText || q.Term == nil || len(q.FuncDefs)+len(q.Term.SuffixList) > 0 {
		return isText
	}
	switch t := q.Term; t.Type {
	case gojq.TermTypeUnary:
		return t.Unary.Term.Type == gojq.TermTypeNumber && len(t.Unary.Term.SuffixList) == 0
	default:
		return slices.Contains([]gojq.TermType{gojq.TermTypeNumber, gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse}, t.Type)
	}
}
