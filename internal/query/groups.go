package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"streamer/internal/value"
)

// groups counts results by the values of some keys.
type groups struct {
	by []string
	// counts is by the JSON text of an array of those values.
	counts map[string]*int64
	values []value.Value
	key    []byte
}

func newGroups(by []string) *groups {
	g := &groups{by: by, counts: map[string]*int64{}, values: make([]value.Value, len(by))}
	if len(by) == 0 {
		g.counts["[]"] = new(int64)
	}
	return g
}

func (g *groups) add(result value.Value) (err error) {
	if len(g.by) > 0 && result.Kind() != value.KindObject {
		return fmt.Errorf("--by needs objects, and the expression gave %s", result.Preview())
	}
	for i, key := range g.by {
		g.values[i] = result.Get(key)
	}
	if g.key, err = (value.Encoder{Sorted: true, Inexact: value.AsText}).Append(g.key[:0], value.Array(g.values)); err != nil {
		return err
	}
	count := g.counts[string(g.key)]
	if count == nil {
		count = new(int64)
		g.counts[string(g.key)] = count
	}
	*count++
	return nil
}

// each gives the groups, the largest first.
func (g *groups) each(emit func(value.Value) error) error {
	countKey := "count"
	for slices.Contains(g.by, countKey) {
		countKey = "_" + countKey
	}
	keys := slices.SortedFunc(maps.Keys(g.counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(*g.counts[b], *g.counts[a]), cmp.Compare(a, b))
	})
	scanner := value.Scanner{Arena: new(value.Arena)}
	for _, key := range keys {
		scanner.Arena.Reset()
		values, err := scanner.Parse(key)
		if err != nil {
			return err
		}
		var members []value.Member
		for i, v := range values.Items() {
			members = append(members, value.Member{Key: g.by[i], Value: v})
		}
		if err := emit(value.Object(append(members, value.Member{Key: countKey, Value: value.Int(*g.counts[key])}))); err != nil {
			return err
		}
	}
	return nil
}
