package authoring

import (
	"fmt"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/internal/value"
)

// result is the rows that a case gave a table.
type result struct {
	schema *table.Schema
	rows   []value.Value
}

// diff returns nothing if the rows are those wanted. Else it marks the missing ones with - and the others with +.
func (r *result) diff(heading string, want []config.Literal) []string {
	lines, shown, got := []string{heading + ":"}, r.shownColumns(want), r.rows
	var missing []value.Value
	matched := 0
	for _, row := range want {
		at := slices.IndexFunc(got, func(candidate value.Value) bool { return len(r.mismatches(row.Value, candidate)) == 0 })
		switch {
		case at != 0 && len(want) == len(r.rows): // most likely the row is there, and wrong
			lines, got = append(lines, r.changes([]value.Value{row.Value}, got[:1], shown)...), got[1:]
		case at < 0:
			missing = append(missing, row.Value)
		default:
			lines = append(append(lines, r.changes(missing, got[:at], shown)...), "  "+row.Value.String())
			missing, got, matched = nil, got[at+1:], matched+1
		}
	}
	if matched == len(want) && matched == len(r.rows) {
		return nil
	}
	return append(lines, r.changes(missing, got, shown)...)
}

// changes sets missing rows against those that came in their place.
func (r *result) changes(missing, extra []value.Value, shown []string) (lines []string) {
	for i := range max(len(missing), len(extra)) {
		if i < len(missing) {
			lines = append(lines, "- "+missing[i].String())
		}
		if i < len(extra) {
			lines = append(lines, "+ "+project(extra[i], shown).String())
		}
		if i < min(len(missing), len(extra)) {
			for _, m := range r.mismatches(missing[i], extra[i]) {
				lines = append(lines, fmt.Sprintf("    %s: expected %s, got %s", m.Key, m.Value.Preview(), extra[i].Get(m.Key).Preview()))
			}
		}
	}
	return lines
}

// shownColumns lists those that the wanted rows name. None means all.
func (r *result) shownColumns(want []config.Literal) (names []string) {
	for _, row := range want {
		for _, member := range row.Value.Members() {
			names = append(names, member.Key)
		}
	}
	if r.schema.Name == table.Failures {
		names = append(names, "origin", "stage", "target", "error")
	}
	return names
}

func project(row value.Value, names []string) value.Value {
	if len(names) == 0 {
		return row
	}
	var members []value.Member
	for i, name := range names {
		if slices.Index(names, name) == i {
			members = append(members, value.Member{Key: name, Value: row.Get(name)})
		}
	}
	return value.Object(members)
}

// mismatches returns the members of want that got differs in.
func (r *result) mismatches(want, got value.Value) []value.Member {
	return slices.DeleteFunc(slices.Clone(want.Members()), func(m value.Member) bool {
		if r.schema.Name == table.Failures && m.Key == "error" && m.Value.Kind() == value.KindString {
			return strings.Contains(got.Get(m.Key).Str(), m.Value.Str())
		}
		return equal(r.asStored(m.Key, m.Value), got.Get(m.Key))
	})
}

// asStored returns v as a column would give it back, so that a time or a decimal may be spelled in any way that it reads.
func (r *result) asStored(name string, v value.Value) value.Value {
	at := r.schema.Index(name)
	if at < 0 {
		return v
	}
	column := table.Column{Type: r.schema.Fields[at].Type}
	if new(table.Conversion).Append(&column, v) != nil {
		return v
	}
	stored, _ := column.Value(0, &value.Scanner{Arena: new(value.Arena)}) // text that was just encoded scans
	return stored
}

// equal takes keys in any order, and numbers by their exact values.
func equal(a, b value.Value) bool {
	switch kind := a.Kind(); {
	case kind != b.Kind():
		return false
	case kind == value.KindNumber:
		x, xPoint := significant(a.String())
		y, yPoint := significant(b.String())
		return x == y && xPoint == yPoint && (x == "" || strings.HasPrefix(a.String(), "-") == strings.HasPrefix(b.String(), "-"))
	case kind == value.KindArray:
		return slices.EqualFunc(a.Items(), b.Items(), equal)
	case kind == value.KindObject:
		var arena value.Arena
		return slices.EqualFunc(arena.Sorted(a), arena.Sorted(b), func(x, y value.Member) bool { return x.Key == y.Key && equal(x.Value, y.Value) })
	default:
		return a.Str() == b.Str() && a.Truthy() == b.Truthy()
	}
}
