package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/policies"
	"streamer/sink"
)

// SourceStatus is how far a source has got, and what became of its records.
type SourceStatus struct {
	Name string
	// Kind is kafka, event_hubs or files. It is empty for what the config lacks, such as ingest.
	Kind   string
	Lags   []consumer.Lag
	Counts journal.Counts
	// Fault is why the lag is not known.
	Fault error
}

// Behind is the sum of the lags, or consumer.Unknown.
func (s SourceStatus) Behind() (total int64) {
	if s.Fault != nil || s.Kind == "" {
		return consumer.Unknown
	}
	for _, lag := range s.Lags {
		total += lag.Behind
	}
	return total
}

// Status describes the config's sources, then the others that the lake has counts of. It writes nothing.
func (a *App) Status(ctx context.Context, lake *sink.Lake) ([]SourceStatus, error) {
	const patience = 10 * time.Second
	// Only folders need the plan, and jq that does not compile should hide no position.
	plan := sync.OnceValues(func() (*policies.Plan, error) { return policies.Compile(a.Config) })
	state, statuses := lake.Journal.State(), make([]SourceStatus, len(a.Config.Sources))
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var asking sync.WaitGroup
	for i, source := range a.Config.Sources {
		asking.Go(func() {
			s := &statuses[i]
			s.Name, s.Kind, s.Counts = source.Name, source.Kind(), state.Counts[source.Name]
			if s.Lags, s.Fault = a.lags(limited, lake, plan, source, state); s.Fault != nil && limited.Err() != nil {
				s.Fault = fmt.Errorf("no answer in %s: %w", patience, s.Fault)
			}
		})
	}
	asking.Wait()
	var others []SourceStatus
	for _, name := range slices.Sorted(maps.Keys(state.Counts)) {
		if a.Config.Source(name) == nil {
			others = append(others, SourceStatus{Name: name, Lags: consumer.Positions(state, name), Counts: state.Counts[name]})
		}
	}
	return slices.Concat(statuses, others), context.Cause(ctx)
}

func (a *App) lags(ctx context.Context, lake *sink.Lake, plan func() (*policies.Plan, error), source *config.Source, state *journal.State) ([]consumer.Lag, error) {
	if source.Kafka == nil {
		var watcher *consumer.Watcher
		compiled, err := plan()
		if err == nil {
			watcher, err = a.watcher(ctx, source, compiled)
		}
		lags, listErr := cmp.Or(watcher, &consumer.Watcher{Source: source}).Lags(ctx, state)
		return lags, cmp.Or(err, listErr)
	}
	kafka, err := a.kafka(source, lake)
	if err != nil {
		return consumer.Positions(state, source.Name), err
	}
	return kafka.Lags(ctx, state)
}
