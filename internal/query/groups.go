package query

import (
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"strings"

	"streamer/internal/value"
	"streamer/policies/jq"
)

// group is what a summary keeps of the results with one key.
type group struct {
	// name is the JSON of the key's values, each followed by a comma.
	name   string
	states []aggregateState
	// latest is the JSON of a result, and order its values of the summary's Latest.
	latest []byte
	order  []value.Value
}

type aggregateState struct {
	count   int64
	total   total
	extreme value.Value
}

// group reads the results once, and emits the groups in one part, in the order of their keys.
func (r *summarizer) group(part hashPart, emit func(value.Value) error) error {
	const groupBytes, stateBytes = 184, 80
	groups, held := map[string]*group{}, int64(0)
	if len(r.By)+len(r.Latest) == 0 { // no rows still have a count
		groups[""] = &group{states: make([]aggregateState, len(r.Values))}
	}
	err := r.each(func(result value.Value, at int) error {
		if err := r.setKey(result, r.by); err != nil || part.mask != 0 && maphash.Bytes(r.seeds[0], r.key)&part.mask != part.ending {
			return err
		}
		g := groups[string(r.key)]
		if g == nil {
			if held += int64(groupBytes + 2*len(r.key) + stateBytes*len(r.Values)); held > r.Memory && len(groups) > 1 {
				return errCrowded
			}
			g = &group{name: r.name(result), states: make([]aggregateState, len(r.Values))}
			groups[string(r.key)] = g
		}
		grown, err := r.add(g, result, at)
		held += int64(grown)
		return err
	})
	scanner := &value.Scanner{Arena: new(value.Arena)}
	for _, g := range slices.SortedFunc(maps.Values(groups), func(a, b *group) int { return strings.Compare(a.name, b.name) }) {
		if scanner.Arena.Reset(); err == nil {
			err = r.emit(scanner, g, emit)
		}
	}
	return err
}

func (r *summarizer) name(result value.Value) string {
	name := make([]byte, 0, len(r.key)+len(r.By))
	for _, key := range r.By {
		name, _ = keyEncoder.Append(name, result.Get(key)) // setKey has encoded what could fail
		name = append(name, ',')
	}
	return value.View(name)
}

// owned returns a value that borrows nothing.
func owned(v value.Value) value.Value {
	if digits, isDigits := v.AsDigits(); isDigits {
		return value.Digits(strings.Clone(digits))
	} else if v.Kind() == value.KindString {
		return value.String(strings.Clone(v.Str()))
	}
	return new(value.Arena).Copy(v)
}

// add takes a result into its group, and returns by how many bytes that grew.
func (r *summarizer) add(g *group, result value.Value, at int) (grown int, _ error) {
	for i := range r.Values {
		a, state := &r.Values[i], &g.states[i]
		if a.Of == nil || a.Function == "dcount" {
			if r.times != nil {
				state.count += *r.times
			} else if a.Function == "count" || r.counted[i].has(at) {
				state.count++
			}
			continue
		}
		v, err := r.argument(i, result)
		if err != nil {
			return 0, err
		} else if v.IsNull() {
			continue
		}
		switch state.count++; a.Function {
		case "sum", "avg":
			if err := state.total.add(v); err != nil {
				return 0, fmt.Errorf("%s: %s %w; convert it, as in %s(.x | tonumber)", a.Name, v.Preview(), err, a.Function)
			}
		case "min", "max":
			if order := compare(v, state.extreme); state.count == 1 || order < 0 && a.Function == "min" || order > 0 && a.Function == "max" {
				grown, state.extreme = grown+len(v.Str())-len(state.extreme.Str()), owned(v)
			}
		}
	}
	if len(r.Latest) == 0 {
		return grown, nil
	}
	before := cap(g.latest)
	err := r.keepIfLatest(g, result)
	return grown + cap(g.latest) - before, err
}

func (r *summarizer) keepIfLatest(g *group, result value.Value) (err error) {
	for i := range g.order {
		if order := compare(result.Get(r.Latest[i]), g.order[i]); order < 0 {
			return nil
		} else if order > 0 {
			break
		}
	}
	g.order = g.order[:0]
	for _, key := range r.Latest {
		g.order = append(g.order, owned(result.Get(key)))
	}
	g.latest, err = value.Encoder{Inexact: value.AsText}.Append(g.latest[:0], result)
	return err
}

func (r *summarizer) emit(scanner *value.Scanner, g *group, emit func(value.Value) error) error {
	var members []value.Member
	if g.latest != nil {
		row, err := scanner.Parse(value.View(g.latest))
		if members = slices.Clone(row.Members()); err != nil {
			return err
		}
	} else {
		keys, err := scanner.Parse("[" + strings.TrimSuffix(g.name, ",") + "]")
		if err != nil {
			return err
		}
		for i, v := range keys.Items() {
			members = append(members, value.Member{Key: r.By[i], Value: v})
		}
	}
	for i, a := range r.Values {
		members = append(members, value.Member{Key: a.Name, Value: g.states[i].result(a.Function)})
	}
	return emit(value.Object(members))
}

func (s *aggregateState) result(function string) value.Value {
	switch {
	case function == "count", function == "dcount":
		return value.Int(s.count)
	case s.count == 0:
		return value.Null
	case function == "sum":
		return s.total.value()
	case function == "avg":
		return value.Float(s.total.asFloat() / float64(s.count))
	default:
		return s.extreme
	}
}

// countBy gives the number of results for each value of the query's By, the largest first.
func (q Query) countBy(scan func(func(value.Value) error) error, times *int64, emit func(value.Value) error) error {
	countKey := "count"
	for slices.Contains(q.By, countKey) {
		countKey = "_" + countKey
	}
	var groups []value.Value
	var kept value.Arena
	summary := &Summary{By: q.By, Values: []Aggregate{{Name: countKey, Function: "count"}}, Memory: math.MaxInt64, times: times}
	err := summary.run(q.Machine, scan, func(group value.Value) error {
		groups = append(groups, kept.Copy(group))
		return nil
	})
	slices.SortStableFunc(groups, func(a, b value.Value) int { return jq.Compare(b.Get(countKey), a.Get(countKey)) })
	for i := 0; i < len(groups) && err == nil; i++ {
		err = emit(groups[i])
	}
	return err
}
