package jq

import (
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// gojq has no bound on memory, and one of its instructions can take gigabytes.
// So a query is rewritten to have its values measured wherever they can grow
// faster than the count of steps: around a loop, into an array, by repeating a
// string, by taking one apart, and by assigning past the end of an array.
var guardDefinitions = sync.OnceValue(func() []*gojq.FuncDef {
	return mustParse(`
		def _collect(items): _collected as $before | [items | _keep] | _release($before);
		def _times(left; right): right as $right | left as $left | _repeat($left; $right) | $left * $right;
		def _first(items): first(items);
		def _set_path($path; $new): _reach($path) | setpath($path; $new);
	`).FuncDefs
})

// guarded returns a copy of q with the guards in it.
func guarded(q *gojq.Query) *gojq.Query {
	q = clone(q)
	measured := func(q *gojq.Query, guard string) *gojq.Query { return piped(q, called(guard)) }
	visit(q, func(q *gojq.Query) {
		if _, isUpdate := updateOperators[q.Op]; isUpdate || q.Op == gojq.OpAssign || q.Op == gojq.OpModify {
			visit(q.Left, func(index *gojq.Index) {
				if _, isKey := literalKey(index); !isKey && !index.IsSlice && index.Start != nil && !isSmallLiteral(index.Start) {
					index.Start = measured(index.Start, "_reach")
				}
			})
		}
		if q.Op == gojq.OpUpdateMul {
			*q = gojq.Query{FuncDefs: q.FuncDefs, Term: grouped(asModification(q)).Term}
		}
	})
	visit(q, func(q *gojq.Query) {
		if q.Op == gojq.OpMul {
			*q = gojq.Query{FuncDefs: q.FuncDefs, Term: called("_times", q.Left, q.Right).Term}
		}
	})
	visit(q, func(def *gojq.FuncDef) {
		if isRecursive(def) {
			def.Body = piped(called("_again"), def.Body)
		}
	})
	ownSetpath := false
	visit(q, func(def *gojq.FuncDef) { ownSetpath = ownSetpath || def.Name == "setpath" })
	visit(q, func(t *gojq.Term) {
		switch {
		case t.Reduce != nil:
			t.Reduce.Update = measured(t.Reduce.Update, "_fit")
		case t.Foreach != nil:
			t.Foreach.Update = measured(t.Foreach.Update, "_fit")
		case t.Array != nil && t.Array.Query != nil:
			t.Type, t.Func, t.Array = gojq.TermTypeFunc, &gojq.Func{Name: "_collect", Args: []*gojq.Query{t.Array.Query}}, nil
		case t.Func == nil || len(t.Func.Args) == 0:
		case t.Func.Name == "setpath" && !ownSetpath:
			t.Func.Name = "_set_path"
		case t.Func.Name == "recurse":
			t.Func.Args[0] = measured(t.Func.Args[0], "_again")
		case slices.Contains([]string{"while", "until", "repeat"}, t.Func.Name):
			last := len(t.Func.Args) - 1
			t.Func.Args[last] = measured(t.Func.Args[last], "_again")
		}
	})
	visit(q, func(t *gojq.Term) {
		if t.Func == nil {
			return
		}
		name, pattern := signature(t.Func.Name, len(t.Func.Args)), called("empty")
		if _, swells := swelling[name]; swells {
			if len(t.Func.Args) > 0 {
				pattern = ofTerm(&gojq.Term{Type: gojq.TermTypeTry, Try: &gojq.Try{Body: called("_first", t.Func.Args[0])}})
			}
			args := ofTerm(&gojq.Term{Type: gojq.TermTypeArray, Array: &gojq.Array{Query: pattern}})
			check := called("_swell", ofTerm(&gojq.Term{Type: gojq.TermTypeString, Str: &gojq.String{Str: name}}), args)
			t.Type, t.Query, t.Func = gojq.TermTypeQuery, piped(check, ofTerm(&gojq.Term{Type: gojq.TermTypeFunc, Func: t.Func})), nil
		}
	})
	q = grouped(q)
	q.FuncDefs = guardDefinitions()
	return q
}

// isSmallLiteral picks out indexes to leave as they are: gojq treats a literal path differently.
func isSmallLiteral(q *gojq.Query) bool {
	index, err := strconv.Atoi(q.String())
	return err == nil && index < 100_000
}

// stepsPerRecursion makes the limit on steps also a limit on gojq's stacks.
const stepsPerRecursion = 100

// guard is what one run has measured.
type guard struct {
	used      bool
	collected int // bytes in the arrays being built
	repeated  int // bytes of repeated strings
	// known spares a loop from measuring the same large container each time around.
	known map[containerID]extent
	// walked is the bytes measured since known was empty, which bounds what known keeps alive.
	walked int
}

type containerID struct {
	start  unsafe.Pointer
	length int
}

// extent is a value's size with shared parts counted each time, as they would be when written.
type extent struct{ bytes, depth, values int }

func (m *Machine) guardFunctions() []gojq.CompilerOption {
	g := &m.guard
	// check passes its input on unchanged if bytes is within the limit.
	check := func(name string, arity int, bytes func(in any, args []any) int) gojq.CompilerOption {
		return gojq.WithFunction(name, arity, arity, func(in any, args []any) any {
			if g.used = true; bytes(in, args) > m.Limits.ValueBytes && m.exceeded == nil {
				m.exceeded = value.ErrTooLarge
			}
			return in
		})
	}
	reach := func(in any, args []any) int {
		path, _ := slices.Concat(args, []any{[]any{in}})[0].([]any)
		furthest := 0
		for _, key := range path {
			index, _ := gojq.ToInt(key)
			furthest = max(furthest, min(index, m.Limits.ValueBytes))
		}
		return furthest * gojqValueBytes
	}
	return []gojq.CompilerOption{
		check("_fit", 0, func(in any, _ []any) int { return m.measure(in) }),
		check("_again", 0, func(in any, _ []any) int {
			m.steps += stepsPerRecursion
			return m.measure(in)
		}),
		gojq.WithFunction("_collected", 0, 0, func(any, []any) any { return g.collected }),
		check("_keep", 0, func(in any, _ []any) int {
			g.collected += m.measure(in)
			return g.collected
		}),
		check("_release", 1, func(_ any, args []any) int {
			g.collected, _ = args[0].(int)
			return 0
		}),
		check("_repeat", 2, func(_ any, args []any) int {
			for i, arg := range args {
				text, _ := arg.(string)
				if times, _ := gojq.ToFloat64(args[1-i]); times > 0 {
					g.repeated += len(text) * int(min(times, float64(m.Limits.ValueBytes+1)))
				}
			}
			return g.repeated
		}),
		check("_swell", 2, func(in any, args []any) int {
			const tooShortToMatter = 8 << 10
			text, _ := in.(string)
			name, _ := args[0].(string)
			if len(text) < tooShortToMatter {
				return 0
			}
			var pattern string
			if patterns, _ := args[1].([]any); len(patterns) > 0 {
				pattern, _ = patterns[0].(string)
			}
			bytes, steps := swelling[name](text, pattern)
			_ = m.spend(steps) // which sets m.exceeded
			return bytes
		}),
		check("_reach", 0, reach),
		check("_reach", 1, reach),
	}
}

func (m *Machine) measure(v any) int {
	if m.guard.walked > m.Limits.ValueBytes {
		m.guard.known, m.guard.walked = nil, 0
	}
	size := m.guard.extent(v, m.Limits.ValueBytes)
	if size.depth > value.DeepestNesting {
		m.exceeded = value.ErrTooDeep
	}
	return size.bytes
}

// extent stops early once it is past limit.
func (g *guard) extent(v any, limit int) extent {
	const worthRemembering = 64
	size := extent{bytes: gojqValueBytes, values: 1}
	var id containerID
	switch v := v.(type) {
	case string:
		size.bytes += len(v)
	case *big.Int:
		size.bytes += v.BitLen() * 32 // weighted, since arithmetic on it is worse than linear
	case []any:
		id = containerID{unsafe.Pointer(unsafe.SliceData(v)), len(v)}
	case map[string]any:
		id = containerID{reflect.ValueOf(v).UnsafePointer(), len(v)}
	}
	if g.walked += size.bytes; id.length == 0 {
		return size
	}
	if known, ok := g.known[id]; ok {
		return known
	}
	include := func(child any, overhead int) {
		if size.bytes <= limit {
			inner := g.extent(child, limit)
			size = extent{size.bytes + overhead + inner.bytes, max(size.depth, inner.depth+1), min(size.values+inner.values, worthRemembering)}
		}
	}
	items, _ := v.([]any)
	for _, item := range items {
		include(item, 0)
	}
	members, _ := v.(map[string]any)
	for key, item := range members {
		include(item, gojqMemberBytes+len(key))
	}
	if size.values >= worthRemembering {
		if g.known == nil {
			g.known = map[containerID]extent{}
		}
		g.known[id] = size
	}
	return size
}
