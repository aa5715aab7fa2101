package jq

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/value"
)

// grokField is a key of grok's result: an object of further fields, or the first of some captures that took part.
type grokField struct {
	key      string
	fields   []*grokField
	captures []int
}

// grokFields nests names at their dots. Where a is a name too, a.b stays one key.
func grokFields(captures []grokCapture) []*grokField {
	root := new(grokField)
	for i, capture := range captures {
		field, rest := root, capture.name
		for {
			key, after, nests := strings.Cut(rest, ".")
			outer := strings.TrimSuffix(capture.name, "."+after)
			if !nests || slices.ContainsFunc(captures, func(other grokCapture) bool { return other.name == outer }) {
				break
			}
			field, rest = field.child(key), after
		}
		field = field.child(rest)
		field.captures = append(field.captures, i)
	}
	return root.fields
}

func (f *grokField) child(key string) *grokField {
	if i := slices.IndexFunc(f.fields, func(child *grokField) bool { return child.key == key }); i >= 0 {
		return f.fields[i]
	}
	f.fields = append(f.fields, &grokField{key: key})
	return f.fields[len(f.fields)-1]
}

func (m *Machine) grokPatterns(known *memo[*grokPatterns], args []value.Value, compile func() (*grokPatterns, error)) (*grokPatterns, error) {
	key, err := m.argumentsKey(args)
	if err != nil {
		return nil, err
	}
	return known.get(key, func(string) (*grokPatterns, error) { return compile() })
}

func grok(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	patterns, err := m.grokPatterns(&m.prepared.groks, args, func() (*grokPatterns, error) { return compileGrok("grok", args) })
	if err != nil {
		return value.Null, err
	} else if !isText(in) {
		return value.Null, needText("grok", in)
	}
	for _, pattern := range *patterns {
		if spans := pattern.find(in.Str()); spans != nil {
			return m.grokObject(pattern, pattern.fields, in.Str(), spans[2:])
		} else if err := m.spendOn(in.Str()); err != nil {
			return value.Null, err
		}
	}
	return value.Null, cannotApply("grok", in, "it does not match the pattern")
}

func (m *Machine) grokObject(pattern *grokPattern, fields []*grokField, text string, spans []int) (_ value.Value, err error) {
	members := m.Arena.Members(len(fields))
	for i, field := range fields {
		members[i] = value.Member{Key: field.key}
		if took := slices.IndexFunc(field.captures, func(capture int) bool { return spans[2*capture] >= 0 }); took >= 0 {
			capture := field.captures[took]
			members[i].Value, err = pattern.captures[capture].convert(text[spans[2*capture]:spans[2*capture+1]])
		} else if field.fields != nil {
			members[i].Value, err = m.grokObject(pattern, field.fields, text, spans)
		}
		if err != nil {
			return value.Null, err
		}
	}
	return value.Distinct(members), nil
}

func (c grokCapture) convert(text string) (v value.Value, err error) {
	switch c.kind {
	case "int", "long":
		var i int64
		i, err = strconv.ParseInt(text, 10, 64)
		v = value.Int(i)
	case "float", "double":
		var f float64
		f, err = strconv.ParseFloat(text, 64)
		v = value.Float(f)
	case "bool", "boolean":
		var b bool
		b, err = strconv.ParseBool(text)
		v = value.Bool(b)
	default:
		return value.String(text), nil
	}
	if text == "" {
		return value.Null, nil
	} else if err != nil {
		return v, fmt.Errorf("grok cannot read %s, which is %s, as %s", c.name, value.String(text).Preview(), c.kind)
	}
	return v, nil
}
