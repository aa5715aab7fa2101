package jq

import (
	"cmp"
	"slices"

	"streamer/internal/value"
)

// redact hides what grok patterns find in a text, or in all texts and numbers inside a value.
func redact(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	patterns, err := m.grokPatterns(&m.prepared.redactions, args, func() (*grokPatterns, error) {
		patterns, err := compileGrok("redact", args)
		if err != nil {
			return nil, err
		}
		for _, pattern := range *patterns {
			pattern.preferLongest() // or the end of an address could be left showing
		}
		return patterns, nil
	})
	if err != nil {
		return value.Null, err
	}
	return m.redacted(*patterns, in, value.DeepestNesting)
}

func (m *Machine) redacted(patterns grokPatterns, in value.Value, depthLeft int) (_ value.Value, err error) {
	if depthLeft < 0 {
		return value.Null, m.exceed(value.ErrTooDeep)
	} else if err := cmp.Or(m.spend(1), m.reserve(0)); err != nil {
		return value.Null, err
	}
	switch in.Kind() {
	case value.KindArray:
		items := m.Arena.Array(in.Items()).Items()
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = m.redacted(patterns, items[i], depthLeft-1)
		}
		return value.Array(items), err
	case value.KindObject:
		members := m.Arena.Members(len(in.Members()))
		copy(members, in.Members())
		for i := 0; i < len(members) && err == nil; i++ {
			members[i].Value, err = m.redacted(patterns, members[i].Value, depthLeft-1)
		}
		return value.Object(members), err
	case value.KindString, value.KindNumber:
		text, _ := toString(m, in, nil)
		hits, err := m.findHits(patterns, text.Str())
		if err != nil || len(hits) == 0 {
			return in, err
		}
		return m.hide(text.Str(), hits)
	default:
		return in, nil
	}
}

// hit is a part of a text to hide.
type hit struct {
	start, end int
	label      string
}

// findHits gives each match's named captures, or the whole match of a pattern that has none.
func (m *Machine) findHits(patterns grokPatterns, text string) (hits []hit, _ error) {
	for _, pattern := range patterns {
		if err := m.spendOn(text); err != nil {
			return nil, err
		}
		matchBytes := 64 + 48*len(pattern.captures)
		matches := pattern.findAll(text, m.Limits.ValueBytes/matchBytes+1)
		if err := m.reserve((len(hits) + len(matches)) * matchBytes); err != nil {
			return nil, err
		}
		for _, spans := range matches {
			if len(pattern.captures) == 0 {
				hits = append(hits, hit{spans[0], spans[1], "REDACTED"})
			}
			for i, capture := range pattern.captures {
				hits = append(hits, hit{spans[2*i+2], spans[2*i+3], capture.name})
			}
		}
	}
	return slices.DeleteFunc(hits, func(h hit) bool { return h.start == h.end }), nil
}

// hide replaces each hit with its label. Hits that overlap become one.
func (m *Machine) hide(text string, hits []hit) (value.Value, error) {
	slices.SortStableFunc(hits, func(a, b hit) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	parts, from := m.Arena.Values(4*len(hits) + 1)[:0], 0
	for _, h := range hits {
		if h.start >= from {
			parts = append(parts, value.String(text[from:h.start]), value.String("<"), value.String(h.label), value.String(">"))
		}
		from = max(from, h.end)
	}
	return m.concatenate(append(parts, value.String(text[from:])), "")
}
