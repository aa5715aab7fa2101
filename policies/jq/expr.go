// Package jq runs jq over indexed values. It compiles the common part of the
// language to closures, and hands any other sub-expression, any unusual
// operand and every error to gojq, which defines the semantics.
package jq

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"streamer/internal/value"

	"github.com/itchyny/gojq"
)

// MetaVariable is the one variable that an expression may be given.
const MetaVariable = "$meta"

// prelude holds the builtins that differ from gojq's, and those that are compiled from their definition.
const prelude = `
def now: _now;
def fromdateiso8601: _fromdate;
def fromdate: _fromdate;
def select(condition): if condition then . else empty end;
def map(each): [.[] | each];
def with_entries(each): to_entries | map(each) | from_entries;
def first: .[0];
def last: .[-1];
def any(items; condition): first((items | select(condition) | true), false);
def any(condition): any(.[]; condition);
def all(items; condition): any(items; condition | not) | not;
def all(condition): all(.[]; condition);
def any: any(.);
def all: all(.);
def IN(items): any(items == .; .);
def add(items): [items] | add;
def abs: if . < 0 then -. else . end;
def sort_by(key): _sort_by(map([key]));
def group_by(key): _group_by(map([key]));
def unique_by(key): _unique_by(map([key]));
def min_by(key): _min_by(map([key]));
def max_by(key): _max_by(map([key]));
def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def todate: todateiso8601;
def values: select(. != null);
def strings: select(type == "string");
def numbers: select(type == "number");
def arrays: select(type == "array");
def objects: select(type == "object");
`

// SourceError is a fault in jq text, at a byte offset.
type SourceError struct {
	Offset  int
	Message string
	// Unknown is the function or variable that is not defined, if that is the fault.
	Unknown string
}

func (e *SourceError) Error() string { return e.Message }

// Library is the definitions that expressions may call. It is immutable.
type Library struct{ scope *scope }

// Builtins returns the library with no user's definitions.
var Builtins = sync.OnceValue(func() Library {
	return Library{(*scope)(nil).define(mustParse(prelude).FuncDefs)}
})

// Define returns the library with the definitions in text added.
func (l Library) Define(text string) (Library, *Expr, *SourceError) {
	query, err := parse(text)
	if err != nil {
		return l, nil, err
	}
	if query.Term != nil || query.Op != 0 {
		return l, nil, &SourceError{Offset: strings.LastIndexByte(text, ';') + 1, Message: "only definitions belong here, each written `def name: ...;`"}
	}
	query.Term = &gojq.Term{Type: gojq.TermTypeIdentity}
	all, err := l.check(text, query, true)
	return Library{l.scope.define(query.FuncDefs)}, all, err
}

// Bind returns the library with a variable that never changes.
func (l Library) Bind(variable string, v value.Value) Library {
	bound := l.scope.bind(variable)
	*bound.slot = v
	return Library{bound}
}

// Expr is a valid expression. It is immutable; each Machine compiles it for itself.
type Expr struct {
	query *gojq.Query
	scope *scope
	// whole is the query with every definition that it reaches.
	whole *gojq.Query
}

// Parse checks text. withMeta says whether it may use $meta.
func (l Library) Parse(text string, withMeta bool) (*Expr, *SourceError) {
	query, err := parse(text)
	if err != nil {
		return nil, err
	}
	return l.check(text, query, withMeta)
}

func parse(text string) (*gojq.Query, *SourceError) {
	query, err := gojq.Parse(text)
	if parseErr, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, &SourceError{Offset: parseErr.Offset - len(parseErr.Token), Message: err.Error() + syntaxHint(text, parseErr.Token)}
	}
	if err != nil || len(query.Imports) > 0 {
		return nil, &SourceError{Message: "modules cannot be imported; put definitions under functions"}
	}
	return query, nil
}

func syntaxHint(text, token string) string {
	count := func(word string) int { return len(regexp.MustCompile(`\b`+word+`\b`).FindAllString(text, -1)) }
	switch {
	case token == "'", strings.ContainsAny(text, "“”‘’"):
		return `; jq strings take straight double quotes`
	case token == "&", token == "|" && strings.Contains(text, "||"), token == "!":
		return "; jq writes `and`, `or` and `| not`"
	case count("if") > count("end"):
		return "; each `if` needs `then` and `end`"
	case token == "":
		return "; something is left open: a bracket, a quote, or a definition without its `;`"
	case strings.ContainsAny(token, ")]}|,") && len(token) == 1:
		return "; a value is missing before it, or it has no partner"
	default:
		return "; an operator, a comma or a `|` may be missing before it"
	}
}

var undefined = regexp.MustCompile(`^(?:function|variable) not defined: ([$\w:]+)`)

func (l Library) check(text string, query *gojq.Query, withMeta bool) (*Expr, *SourceError) {
	detached := detach(query, l.scope)
	e := &Expr{query: query, scope: l.scope, whole: detached.query}
	var variables []string
	for _, bound := range detached.variables {
		variables = append(variables, bound.name)
	}
	if withMeta {
		variables = append(variables, MetaVariable)
	}
	_, err := gojq.Compile(e.whole, append(new(Machine).hostFunctions(), gojq.WithVariables(variables))...)
	if err == nil {
		return e, nil
	}
	fault := &SourceError{Message: err.Error()}
	if m := undefined.FindStringSubmatch(fault.Message); m != nil {
		fault.Unknown = m[1]
		if at := regexp.MustCompile(`(?:^|[^.\w])(` + regexp.QuoteMeta(m[1]) + `)\b`).FindStringSubmatchIndex(text); at != nil {
			fault.Offset = at[2]
		}
	}
	return nil, fault
}

// Functions lists what can be called, each as name/arity.
func (l Library) Functions() []string {
	names := extensionSignatures()
	for s := l.scope; s != nil; s = s.outer {
		names = append(names, s.name)
	}
	all, _ := mustParse(`builtins | join(" ")`).Run(nil).Next()
	return append(names, strings.Fields(fmt.Sprint(all))...)
}

// Lookups lists the lookups that the expression names with a literal.
func (e *Expr) Lookups() []string {
	names, _ := e.lookups()
	return names
}

// MayRead reports whether the expression names a lookup, or works out some lookup's name as it runs.
func (e *Expr) MayRead(lookup string) bool {
	names, computed := e.lookups()
	return computed || slices.Contains(names, lookup)
}

func (e *Expr) lookups() (names []string, computed bool) {
	visit(e.whole, func(call *gojq.Func) {
		function := signature(call.Name, len(call.Args))
		if function != "lookup/2" && function != "geoip/1" {
			return
		}
		if name, ok := literalText(call.Args[0]); ok && !e.defines(function) {
			names = append(names, name)
		} else {
			computed = true
		}
	})
	return names, computed
}

// defines reports whether a definition that the expression reaches has this signature.
func (e *Expr) defines(name string) (found bool) {
	visit(e.whole, func(def *gojq.FuncDef) { found = found || signature(def.Name, len(def.Args)) == name })
	return found
}

// MetaKeys lists the keys that the expression takes straight from $meta, unless it binds that name itself.
func (e *Expr) MetaKeys() []string {
	rebound := false
	visit(e.whole, func(p *gojq.Pattern) { rebound = rebound || p.Name == MetaVariable })
	visit(e.whole, func(p *gojq.PatternObject) { rebound = rebound || p.Key == MetaVariable })
	visit(e.whole, func(def *gojq.FuncDef) { rebound = rebound || slices.Contains(def.Args, MetaVariable) })
	if rebound {
		return nil
	}
	return slices.DeleteFunc(variableNeed(e.whole, MetaVariable).keys, func(key string) bool { return key == "" })
}

// BadRegexp returns the first literal regular expression that Go's syntax refuses, with the reason.
func (e *Expr) BadRegexp() (pattern string, err error) {
	visit(e.whole, func(call *gojq.Func) {
		switch call.Name {
		case "test", "match", "capture", "scan", "splits", "sub", "gsub":
			if len(call.Args) == 0 || err != nil {
				return
			}
			if text, ok := literalText(call.Args[0]); ok {
				pattern = text
				_, err = regexp.Compile(text)
			}
		}
	})
	return pattern, err
}

// Mentions reports whether the expression, or a definition that it calls, has a match for word.
func (e *Expr) Mentions(word *regexp.Regexp) bool { return word.MatchString(e.whole.String()) }

// Reads returns the keys of its input that the expression reads. whole says that it may read more.
func (e *Expr) Reads() (keys []string, whole bool) {
	n := inputNeed(e.query, e.scope)
	return n.keys, n.whole
}

// IsKey reports whether the expression is just .key.
func (e *Expr) IsKey() bool {
	path, _ := literalPath(e.query)
	return len(path) == 1
}
