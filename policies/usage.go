package policies

import (
	"time"

	"streamer/internal/journal"
)

// Usage is what a policy has given and cost.
type Usage struct {
	Rows, Failures int64
	// Time is an estimate, and includes turning the outputs into rows.
	Time time.Duration
}

// Plus returns the sum.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Rows + other.Rows, u.Failures + other.Failures, u.Time + other.Time}
}

// Reading the clock costs as much as a small policy. So only a chunk's first records are all timed, and
// then one stands for many. The period is prime, so that it does not fall in step with a pattern in the data.
const (
	timedFirst = 16
	timedEvery = 61
)

// stopwatch says which records are timed.
type stopwatch struct {
	records int
	// weight is how many records the present one stands for; zero if it is not timed.
	weight int
}

func (s *stopwatch) nextRecord() {
	switch s.records++; {
	case s.records <= timedFirst:
		s.weight = 1
	case (s.records-timedFirst)%timedEvery == timedEvery/2:
		s.weight = timedEvery
	default:
		s.weight = 0
	}
}

// Usage returns what each policy did for the rows being output. It is valid only during a call of an Output.
func (r *Runner) Usage() map[journal.Policy]Usage { return r.usage }

// sumUsage moves the readers' counts to r.usage. Failures are counted from their rows, since a record may be run again.
func (r *Runner) sumUsage() {
	clear(r.usage)
	type named struct{ table, policy string }
	failed := map[named]int64{}
	for row, tables, names := 0, r.failures.Column("target"), r.failures.Column("policy"); row < r.failures.Len(); row++ {
		failed[named{tables.Bytes(row), names.Bytes(row)}]++
	}
	take := func(policy *reader) {
		if len(failed) > 0 {
			name := named{policy.target.Name, policy.id().String()}
			policy.used.Failures, failed[name] = failed[name], 0
		}
		r.usage[policy.id()], policy.used = r.usage[policy.id()].Plus(policy.used), Usage{}
	}
	for _, t := range r.targets {
		for _, policy := range t.readers {
			take(policy)
		}
	}
	for _, policy := range r.lone {
		take(policy)
	}
}
