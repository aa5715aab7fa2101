package jq

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"streamer/internal/value"
)

// Estimates of what gojq's values take, beside their text.
const (
	gojqValueBytes  = 32
	gojqMemberBytes = 32
)

// exporter converts values for gojq, up to a budget.
type exporter struct {
	budget int
	err    error
}

func (m *Machine) exporter() exporter { return exporter{budget: m.Limits.ValueBytes} }

func (e *exporter) part(v value.Value, n need) any {
	if n.whole || v.Kind() != value.KindObject && len(n.keys) > 0 {
		return e.whole(v, value.DeepestNesting)
	}
	if len(n.keys) == 0 {
		return nil
	}
	object := make(map[string]any, len(n.keys))
	for _, key := range n.keys {
		if _, done := object[key]; !done {
			object[key] = e.whole(v.Get(key), value.DeepestNesting)
		}
	}
	return object
}

// whole copies text, because gojq keeps some of it (regular expressions) after the record is gone.
func (e *exporter) whole(v value.Value, depthLeft int) any {
	if e.budget -= gojqValueBytes + len(v.Str()); e.budget < 0 {
		e.err = value.ErrTooLarge
	} else if depthLeft < 0 {
		e.err = value.ErrTooDeep
	}
	if e.err != nil {
		return nil
	}
	switch v.Kind() {
	case value.KindBool:
		return v.Truthy()
	case value.KindString:
		return strings.Clone(v.Str())
	case value.KindNumber:
		if i, ok := v.AsInt(); ok {
			return int(i)
		} else if f, ok := v.AsFloat(); ok {
			return f
		}
		digits, _ := v.AsDigits()
		return json.Number(digits)
	case value.KindArray:
		items := make([]any, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = e.whole(item, depthLeft-1)
		}
		return items
	case value.KindObject:
		object := make(map[string]any, len(v.Members()))
		for _, member := range v.Members() {
			e.budget -= gojqMemberBytes + len(member.Key)
			object[strings.Clone(member.Key)] = e.whole(member.Value, depthLeft-1)
		}
		return object
	default:
		return nil
	}
}

func (m *Machine) fromGojq(v any, depthLeft int) (_ value.Value, err error) {
	if depthLeft < 0 {
		return value.Null, m.exceed(value.ErrTooDeep)
	}
	switch v := v.(type) {
	case nil:
		return value.Null, nil
	case bool:
		return value.Bool(v), nil
	case string:
		return value.String(m.adopt(v)), m.reserve(0)
	case []any:
		items := m.Arena.Values(len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			items[i], err = m.fromGojq(v[i], depthLeft-1)
		}
		return value.Array(items), cmp.Or(err, m.reserve(0))
	case map[string]any:
		members := m.Arena.Members(len(v))
		for i, key := range slices.Sorted(maps.Keys(v)) {
			members[i].Key = m.adopt(key)
			if members[i].Value, err = m.fromGojq(v[key], depthLeft-1); err != nil {
				break
			}
		}
		return value.Object(members), cmp.Or(err, m.reserve(0))
	default:
		return numberFromGojq(v), nil
	}
}

func (m *Machine) adopt(text string) string {
	m.Arena.Used += len(text)
	m.Arena.Tainted = m.Arena.Tainted || !utf8.ValidString(text)
	return text
}

func numberFromGojq(v any) value.Value {
	switch v := v.(type) {
	case int:
		return value.Int(int64(v))
	case float64:
		return value.Float(v)
	case json.Number:
		return value.Digits(string(v))
	case *big.Int:
		if v.IsInt64() {
			return value.Int(v.Int64())
		}
		return value.Digits(v.String())
	default:
		panic(fmt.Sprintf("BUG: gojq gave a %T", v))
	}
}
