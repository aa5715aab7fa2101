package jq

import (
	"regexp"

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
	spelled := f.String()
	if f.Name == "test" {
		return c.m.native(spelled, func(_ *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
			return value.Bool(re.MatchString(in.Str())), isText(in)
		}), true
	}
	// Here no match gives null, and then no output.
	captured := c.m.native("["+spelled+"][0]", func(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
		return m.captures(re, in.Str()), isText(in)
	})
	return pipe(captured, branch(self, self, nothing)), true
}

func (m *Machine) captures(re *regexp.Regexp, text string) value.Value {
	spans := re.FindStringSubmatchIndex(text)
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
