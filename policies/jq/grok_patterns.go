package jq

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/elastic/go-grok/patterns"

	"streamer/internal/config"
	"streamer/internal/value"
)

// grokLibrary is go-grok's patterns. Its parser is not used: it gives no spans, and cannot tell no match from an empty one.
var grokLibrary = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for _, set := range []map[string]string{
		patterns.Default, patterns.AWS, patterns.Bind9, patterns.Bro, patterns.Exim, patterns.Firewalls, patterns.HAProxy,
		patterns.Httpd, patterns.Java, patterns.Junos, patterns.Maven, patterns.MCollective, patterns.MongoDB,
		patterns.PostgreSQL, patterns.Rails, patterns.Redis, patterns.Ruby, patterns.Squid, patterns.Syslog,
		{
			"EMAILLOCALPART": `[\pL\pN_][\pL\pN_.%+'-]*`, // the library's misses a@ and 1st@, which redact would leave
			"URIPATH":        `/[^\s?"]*`,                // the library's misses / and a closing slash
			"CREDITCARD":     `\b\d(?:[ -]?\d){12,18}\b`,
		},
	} {
		maps.Copy(all, set)
	}
	return all
})

// grokPatterns is the patterns of one call, in order.
type grokPatterns []*grokPattern

type grokPattern struct {
	*matcher
	// captures has what each group of the regular expression is for, from group 1 on.
	captures []grokCapture
	fields   []*grokField
}

// grokCapture is %{PATTERN:name:kind}.
type grokCapture struct{ name, kind string }

var grokKinds = []string{"string", "int", "long", "float", "double", "bool", "boolean"}

// compileGrok takes a call's arguments: a pattern or several, and perhaps an object of definitions.
func compileGrok(function string, args []value.Value) (*grokPatterns, error) {
	texts, ok := oneOrMore(args)
	if !ok {
		return nil, fmt.Errorf("%s takes a pattern, or an array of patterns", function)
	}
	definitions := value.Object(nil)
	if len(args) > 1 {
		definitions = args[1]
	}
	if definitions.Kind() != value.KindObject || slices.ContainsFunc(definitions.Members(), func(m value.Member) bool { return !isText(m.Value) }) {
		return nil, fmt.Errorf("the second argument of %s is an object of patterns by name", function)
	}
	var compiled grokPatterns
	for _, text := range texts {
		pattern, err := (&grokExpander{definitions: definitions}).compile(text.Str())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", function, err)
		}
		compiled = append(compiled, pattern)
	}
	return &compiled, nil
}

// grokExpander turns a pattern into a regular expression.
type grokExpander struct {
	definitions value.Value
	expanded    strings.Builder
	// captures has those written with %{}; the groups are named by their place here.
	captures []grokCapture
}

const grokGroupPrefix = "_grok"

var grokReference = regexp.MustCompile(`%\{(\w+)(?::([^:{}]+))?(?::([^{}]+))?\}`)

func (x *grokExpander) compile(pattern string) (*grokPattern, error) {
	if err := x.expand(pattern, nil); err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(x.expanded.String(), syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("%s: %s; patterns use Go's syntax, which has no look-around or backreferences", fault.Code, value.String(fault.Expr).Preview())
	}
	re, err := regexp.Compile(withoutUnnamedGroups(tree).String())
	if err != nil {
		return nil, err
	}
	compiled := &grokPattern{matcher: newMatcher(re)}
	for _, name := range re.SubexpNames()[1:] {
		capture := grokCapture{name: name}
		if number, err := strconv.Atoi(strings.TrimPrefix(name, grokGroupPrefix)); err == nil && strings.HasPrefix(name, grokGroupPrefix) && number < len(x.captures) {
			capture = x.captures[number]
		}
		compiled.captures = append(compiled.captures, capture)
	}
	compiled.fields = grokFields(compiled.captures)
	return compiled, nil
}

// expand writes out a pattern. within has the names being expanded.
func (x *grokExpander) expand(pattern string, within []string) error {
	const longest = 256 << 10
	for {
		at := grokReference.FindStringSubmatchIndex(pattern)
		if x.expanded.Len()+len(pattern) > longest {
			return fmt.Errorf("the pattern is over %s once it is written out; split it", config.Size(longest))
		} else if at == nil {
			x.expanded.WriteString(pattern)
			return nil
		}
		x.expanded.WriteString(pattern[:at[0]])
		parts := grokReference.FindStringSubmatch(pattern[at[0]:at[1]])
		if err := x.expandReference(parts[1], grokCapture{strings.Clone(parts[2]), strings.Clone(parts[3])}, within); err != nil {
			return err
		}
		pattern = pattern[at[1]:]
	}
}

func (x *grokExpander) expandReference(name string, capture grokCapture, within []string) error {
	definition, known := grokLibrary()[name]
	if own, ok := x.definitions.Lookup(name); ok {
		definition, known = own.Str(), true
	}
	switch {
	case !known:
		return x.unknown(name)
	case slices.Contains(within, name):
		return fmt.Errorf("the pattern %q is defined by itself", name)
	case capture.kind != "" && !slices.Contains(grokKinds, capture.kind) && len(within) == 0:
		return fmt.Errorf("no type %q; %s", capture.kind, config.Suggest(capture.kind, grokKinds))
	case capture.name == "":
		x.expanded.WriteString("(?:")
	default:
		fmt.Fprintf(&x.expanded, "(?P<%s%d>", grokGroupPrefix, len(x.captures))
		x.captures = append(x.captures, capture)
	}
	defer x.expanded.WriteString(")")
	return x.expand(definition, append(within, name))
}

func (x *grokExpander) unknown(name string) error {
	names := slices.Sorted(maps.Keys(grokLibrary()))
	for _, own := range x.definitions.Members() {
		names = append(names, own.Key)
	}
	if nearest := config.Nearest(name, names); nearest != "" {
		return fmt.Errorf("no pattern %q; did you mean %q?", name, nearest)
	}
	return fmt.Errorf(`no pattern %q; define it in a second argument, as in {%s: "[a-z]+"}`, name, name)
}

// withoutUnnamedGroups spares each match the spans that nothing reads.
func withoutUnnamedGroups(re *syntax.Regexp) *syntax.Regexp {
	for i, sub := range re.Sub {
		re.Sub[i] = withoutUnnamedGroups(sub)
	}
	if re.Op == syntax.OpCapture && re.Name == "" {
		return re.Sub[0]
	}
	return re
}
