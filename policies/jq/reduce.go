package jq

import (
	"errors"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

var errOutgrown = errors.New("BUG: a reduce was not handed to gojq")

// reduce compiles a reduce that has one start, a plain variable and no part that needs gojq.
//
// The arena keeps every total so far, where gojq keeps the last. So one that builds much starts again in gojq.
func (c *compiler) reduce(t *gojq.Term, s *scope) node {
	const mostBytes = 128 << 10
	m, loop, slowBefore := c.m, t.Reduce, len(c.slow)
	if loop.Patterns[0].Name == "" {
		return c.fallback(ofTerm(t), s)
	}
	inner := s.bind(loop.Patterns[0].Name)
	source, start, update := c.query(loop.Query, s), c.query(loop.Start, s), c.query(loop.Update, inner)
	compiled := len(c.slow) == slowBefore && start.one != nil
	c.slow = c.slow[:slowBefore]
	whole := c.fallback(ofTerm(t), s)
	if !compiled {
		return whole
	}
	c.slow = c.slow[:slowBefore]

	var total value.Value
	var limit int
	keep := func(v value.Value) error {
		total = v
		return nil
	}
	apply, inGojq := update.into(keep), whole.into(keep)
	fold := source.into(func(v value.Value) error {
		if *inner.slot = v; m.Arena.Used > limit {
			return errOutgrown
		}
		return apply(total)
	})
	return node{one: func(in value.Value) (_ value.Value, err error) {
		used := m.Arena.Used
		limit = min(used+mostBytes, m.Limits.ValueBytes/8)
		if total, err = start.one(in); err == nil {
			err = fold(in)
		}
		if errors.Is(err, errOutgrown) {
			m.Arena.Used = used
			err = inGojq(in)
		}
		return total, err
	}}
}
