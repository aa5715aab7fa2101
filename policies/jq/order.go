package jq

import (
	"slices"

	"streamer/internal/value"
)

// keyed is an item of an array, and what it is ordered by.
type keyed struct{ key, item value.Value }

// ordering compares keys, and notes whether gojq must decide instead.
type ordering struct {
	m       *Machine
	unusual bool
}

func (o *ordering) compare(a, b keyed) int {
	if o.unusual {
		return 0
	}
	order, ok := compare(a.key, b.key)
	o.unusual = !ok
	return order
}

// ordered makes a builtin that orders an array's items by themselves, or by the array of keys in its argument.
func ordered(result func(o *ordering, items []keyed) value.Value) native {
	return func(m *Machine, in value.Value, args []value.Value) (value.Value, bool) {
		keys := in.Items()
		if len(args) > 0 {
			keys = args[0].Items()
		}
		if in.Kind() != value.KindArray || len(keys) != len(in.Items()) || len(args) > 0 && args[0].Kind() != value.KindArray {
			return in, false
		}
		items := m.keyed[:0]
		for i, item := range in.Items() {
			items = append(items, keyed{keys[i], item})
		}
		m.ordering = ordering{m: m}
		v := result(&m.ordering, items)
		if clear(items); cap(items) <= 4096 {
			m.keyed = items
		}
		return v, !m.ordering.unusual
	}
}

func (o *ordering) array(items []keyed) value.Value {
	values := o.m.Arena.Values(len(items))
	for i := range items {
		values[i] = items[i].item
	}
	return value.Array(values)
}

func (o *ordering) sorted(items []keyed) value.Value {
	slices.SortStableFunc(items, o.compare)
	return o.array(items)
}

// groups gives a value for each run of equal keys, in order.
func (o *ordering) groups(items []keyed, of func(group []value.Value) value.Value) value.Value {
	sorted, groups := o.sorted(items).Items(), o.m.Arena.Values(len(items))[:0]
	for from, to := 0, 1; from < len(items); to++ {
		if to == len(items) || o.compare(items[from], items[to]) != 0 {
			groups, from = append(groups, of(sorted[from:to])), to
		}
	}
	return value.Array(groups)
}

func (o *ordering) grouped(items []keyed) value.Value { return o.groups(items, value.Array) }

func (o *ordering) unique(items []keyed) value.Value {
	return o.groups(items, func(group []value.Value) value.Value { return group[0] })
}

// extreme gives the first of the least items, or the last of the greatest.
func extreme(least bool) native {
	return ordered(func(o *ordering, items []keyed) value.Value {
		var best keyed
		for i, next := range items {
			if i == 0 || o.compare(best, next) > 0 == least {
				best = next
			}
		}
		return best.item
	})
}
