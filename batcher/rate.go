package batcher

import (
	"errors"
	"fmt"
	"slices"

	"streamer/internal/config"
	"streamer/internal/journal"
)

// ErrFailureRate stops a source until its config changes.
var ErrFailureRate = errors.New("too many records fail")

// A rate is judged on at least this many records, where there have been as many, and on no fewer failures.
const (
	rateSample   = 100
	rateFailures = 10
)

// failureRate is the latest committed batches, as far as they make up a sample. Batches use it one at a time.
type failureRate struct {
	plan    *config.Config
	batches []journal.Counts
}

// admit counts a batch in, unless it would take the rate above the source's bound.
func (r *failureRate) admit(b *batch) error {
	most := b.input.MaxFailureRate
	if most == nil {
		return nil
	} else if r.plan != b.plan.Config() {
		*r = failureRate{plan: b.plan.Config()}
	}
	var records, failures int64
	sample := append(slices.Clip(r.batches), journal.Counts{Records: max(b.counts.Records, b.counts.Messages-b.counts.Tombstones-b.counts.Empty), Failures: b.counts.Failures})
	first := len(sample)
	for first > 0 && records < rateSample {
		first--
		records, failures = records+sample[first].Records, failures+sample[first].Failures
	}
	if b.counts.Failures > 0 && failures >= rateFailures && float64(failures) > float64(*most)*float64(records) {
		return fmt.Errorf("%w: %d failures in the last %d records is above max_failure_rate (%g%%), so the batch was not committed. "+
			"See why with `streamer try --source %s`, then mend the config, or raise the rate to let them into _failures",
			ErrFailureRate, failures, records, float64(*most)*100, b.input.Name)
	}
	if sample[len(sample)-1].Records > 0 {
		r.batches = sample[first:]
	}
	return nil
}
