package jq

import (
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// matching compiles test and capture with a literal pattern, and no flag but "i".
func (c *compiler) matching(f *gojq.Func) (node, bool) {
	pattern, ok := literalText(f.Args[0])
	if len(f.Args) == 2 {
		flags, _ := literalText(f.Args[1])
		pattern, ok = "(?i)"+pattern, ok && flags == "i"
	}
	re, err := regexp.Compile(pattern)
	if !ok || err != nil {
		return node{}, false
	}
	spelled, matcher := f.String(), newMatcher(re)
	if f.Name == "test" {
		return c.m.native(spelled, func(_ *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
			return value.Bool(matcher.find(in.Str()) != nil), isText(in)
		}), true
	}
	// Here no match gives null, and then no output.
	captured := c.m.native("["+spelled+"][0]", func(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
		return m.captures(matcher, in.Str()), isText(in)
	})
	return pipe(captured, branch(self, self, nothing)), true
}

// replacing compiles sub and gsub with a literal pattern and replacement.
func (c *compiler) replacing(f *gojq.Func) (node, bool) {
	pattern, isLiteral := literalText(f.Args[0])
	replacement, isText := literalText(f.Args[1])
	re, err := regexp.Compile(pattern)
	if !isLiteral || !isText || err != nil {
		return node{}, false
	}
	if tree, _ := syntax.Parse(pattern, syntax.Perl); !consumes(tree) { // gojq finds more empty matches than Go does
		return node{}, false
	}
	most := 1
	if f.Name == "gsub" {
		most = -1
	}
	return c.m.native(f.String(), func(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
		text, from := in.Str(), 0
		if in.Kind() != value.KindString {
			return in, false
		}
		matches := re.FindAllStringIndex(text, most)
		parts := m.Arena.Values(len(matches) + 1)
		for i, match := range matches {
			parts[i], from = value.String(text[from:match[0]]), match[1]
		}
		parts[len(matches)] = value.String(text[from:])
		replaced, err := m.concatenate(parts, replacement)
		return replaced, err == nil
	}), true
}

// consumes reports whether every match of a pattern takes at least one character.
func consumes(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpCapture, syntax.OpPlus, syntax.OpConcat:
		return slices.ContainsFunc(re.Sub, consumes)
	case syntax.OpRepeat:
		return re.Min > 0 && consumes(re.Sub[0])
	case syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !consumes(sub) })
	default:
		return false
	}
}

func (m *Machine) captures(re *matcher, text string) value.Value {
	spans := re.find(text)
	if spans == nil {
		return value.Null
	}
	members := m.Arena.Members(re.NumSubexp())[:0]
	for i, name := range re.SubexpNames() {
		switch start, end := spans[2*i], spans[2*i+1]; {
		case name == "":
		case start < 0:
			members = append(members, value.Member{Key: name})
		default:
			members = append(members, value.Member{Key: name, Value: value.String(text[start:end])})
		}
	}
	return m.merged(nil, members)
}
