package jq

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"streamer/internal/value"
)

var natives = map[string]native{
	"not/0":            total(func(in value.Value) value.Value { return value.Bool(!in.Truthy()) }),
	"type/0":           total(func(in value.Value) value.Value { return value.String(in.Kind().String()) }),
	"length/0":         length,
	"has/1":            has,
	"keys/0":           keys,
	"to_entries/0":     toEntries,
	"from_entries/0":   fromEntries,
	"add/0":            sum,
	"join/1":           join,
	"split/1":          split,
	"tostring/0":       toString,
	"tojson/0":         toJSON,
	"fromjson/0":       fromJSON,
	"tonumber/0":       toNumber,
	"ascii_downcase/0": shiftLetters('A', 'a'),
	"ascii_upcase/0":   shiftLetters('a', 'A'),
	"trim/0":           trim,
	"startswith/1":     onTexts(strings.HasPrefix, value.Bool),
	"endswith/1":       onTexts(strings.HasSuffix, value.Bool),
	"contains/1":       onTexts(strings.Contains, value.Bool),
	"ltrimstr/1":       onTexts(strings.TrimPrefix, value.String),
	"rtrimstr/1":       onTexts(strings.TrimSuffix, value.String),
	"sort/0":           ordered((*ordering).sorted),
	"_sort_by/1":       ordered((*ordering).sorted),
	"unique/0":         ordered((*ordering).unique),
	"_unique_by/1":     ordered((*ordering).unique),
	"_group_by/1":      ordered((*ordering).grouped),
	"min/0":            extreme(true),
	"_min_by/1":        extreme(true),
	"max/0":            extreme(false),
	"_max_by/1":        extreme(false),
	"reverse/0":        reverse,
	"gmtime/0":         gmtime,
	"mktime/0":         mktime,
	"strftime/1":       strftime,
	"strptime/1":       strptime,
	"floor/0":          onFloat(math.Floor),
	"ceil/0":           onFloat(math.Ceil),
	"round/0":          onFloat(math.Round),
	"fabs/0":           onFloat(math.Abs),
	"sqrt/0":           onFloat(math.Sqrt),
}

func total(f func(value.Value) value.Value) native {
	return func(_ *Machine, in value.Value, _ []value.Value) (value.Value, bool) { return f(in), true }
}

func onFloat(f func(float64) float64) native {
	return func(_ *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
		n := in.Number()
		return value.Float(f(n.Float)), isMachineNumber(n)
	}
}

func onTexts[T any](f func(text, other string) T, wrap func(T) value.Value) native {
	return func(_ *Machine, in value.Value, args []value.Value) (value.Value, bool) {
		return wrap(f(in.Str(), args[0].Str())), isText(in) && isText(args[0])
	}
}

func isText(v value.Value) bool { return v.Kind() == value.KindString }

func length(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	switch in.Kind() {
	case value.KindString:
		return value.Int(int64(utf8.RuneCountInString(in.Str()))), true
	case value.KindObject:
		return value.Int(int64(len(m.Arena.Sorted(in)))), true
	default:
		return value.Int(int64(len(in.Items()))), in.IsNull() || in.Kind() == value.KindArray
	}
}

func has(_ *Machine, in value.Value, args []value.Value) (value.Value, bool) {
	_, found := in.Lookup(args[0].Str())
	return value.Bool(found), in.Kind() == value.KindObject && isText(args[0])
}

func (m *Machine) mapMembers(object value.Value, f func(value.Member) value.Value) (value.Value, bool) {
	members := m.Arena.Sorted(object)
	items := m.Arena.Values(len(members))
	for i, member := range members {
		items[i] = f(member)
	}
	return value.Array(items), object.Kind() == value.KindObject
}

func keys(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	return m.mapMembers(in, func(member value.Member) value.Value { return value.String(member.Key) })
}

func toEntries(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	return m.mapMembers(in, func(member value.Member) value.Value {
		entry := m.Arena.Members(2)
		entry[0], entry[1] = value.Member{Key: "key", Value: value.String(member.Key)}, value.Member{Key: "value", Value: member.Value}
		return value.Object(entry)
	})
}

func fromEntries(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	members := m.Arena.Members(len(in.Items()))
	for i, entry := range in.Items() {
		key := entry.Get("key")
		val, ok := entry.Lookup("value")
		if !ok || !isText(key) {
			return value.Null, false
		}
		members[i] = value.Member{Key: key.Str(), Value: val}
	}
	return m.merged(nil, members), in.Kind() == value.KindArray
}

func sum(m *Machine, in value.Value, _ []value.Value) (total value.Value, ok bool) {
	if items := in.Items(); len(items) > 0 && !slices.ContainsFunc(items, func(v value.Value) bool { return !isText(v) }) {
		joined, err := m.concatenate(items, "")
		return joined, err == nil
	}
	ok = in.Kind() == value.KindArray
	for _, item := range in.Items() {
		if item.IsNull() {
			continue
		}
		if item.Kind() != value.KindNumber { // adding others one by one would copy them over and over
			return total, false
		}
		if total, ok = add(m, total, item); !ok {
			break
		}
	}
	return total, ok
}

func reverse(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	reversed := m.Arena.Array(in.Items())
	slices.Reverse(reversed.Items())
	return reversed, in.Kind() == value.KindArray
}

func join(m *Machine, in value.Value, args []value.Value) (value.Value, bool) {
	isContainer := func(v value.Value) bool { return v.Kind() >= value.KindArray }
	if in.Kind() != value.KindArray || !isText(args[0]) || slices.ContainsFunc(in.Items(), isContainer) {
		return value.Null, false
	}
	parts := m.Arena.Values(len(in.Items()))
	for i, item := range in.Items() {
		if parts[i] = item; !item.IsNull() {
			parts[i], _ = toString(m, item, nil)
		}
	}
	joined, err := m.concatenate(parts, args[0].Str())
	return joined, err == nil
}

func split(m *Machine, in value.Value, args []value.Value) (value.Value, bool) {
	const itemBytes = 16
	text, separator := in.Str(), args[0].Str()
	if text == "" || separator == "" {
		return value.Null, false
	}
	count := strings.Count(text, separator) + 1
	if m.reserve(count*itemBytes) != nil {
		return value.Null, false
	}
	items := m.Arena.Values(count)
	for i := range items {
		var part string
		part, text, _ = strings.Cut(text, separator)
		items[i] = value.String(part)
	}
	return value.Array(items), true
}

func toString(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	if isText(in) {
		return in, true
	}
	return toJSON(m, in, nil)
}

func toJSON(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	text, err := value.Encoder{Sorted: true, Inexact: value.AsJQ, Limit: m.Limits.ValueBytes}.Append(m.scratch[:0], in)
	if cap(text) < 1<<20 {
		m.scratch = text
	}
	if err != nil {
		return value.Null, false
	}
	return value.String(m.Arena.Text(text)), true
}

func fromJSON(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	m.scanner.Arena, m.scanner.MaxIndexBytes = m.Arena, m.Limits.ValueBytes
	v, err := m.scanner.Parse(in.Str())
	return v, err == nil
}

func toNumber(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	if in.Kind() == value.KindNumber {
		return in, true
	}
	v, ok := fromJSON(m, in, nil)
	if !ok || v.Kind() != value.KindNumber || strings.TrimSpace(in.Str()) != in.Str() {
		return value.Null, false
	}
	return computed(v)
}

func trim(_ *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
	return value.String(strings.TrimSpace(in.Str())), isText(in)
}

func shiftLetters(from, to byte) native {
	return func(m *Machine, in value.Value, _ []value.Value) (value.Value, bool) {
		text := m.Arena.Bytes(len(in.Str()))
		copy(text, in.Str())
		for i, c := range text {
			if c-from < 26 {
				text[i] = c - from + to
			}
		}
		return value.String(value.View(text)), isText(in)
	}
}
