package metrics

import (
	"maps"
	"slices"
	"time"

	"streamer/internal/journal"
	"streamer/policies"
)

// Flow is what has gone through the policies. It is counted before the commit, so rates are smooth however long a batch stays open.
type Flow struct {
	Sources map[string]Intake
	// Tables counts the rows of those that are stored.
	Tables   map[string]int64
	Policies map[journal.Policy]policies.Usage
}

// Intake is what was read from a source.
type Intake struct{ Records, Bytes int64 }

func (i Intake) plus(other Intake) Intake {
	return Intake{i.Records + other.Records, i.Bytes + other.Bytes}
}

// Total returns the flow since the daemon started.
func (m *Metrics) Total() Flow {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Flow{maps.Clone(m.flow.Sources), maps.Clone(m.flow.Tables), maps.Clone(m.flow.Policies)}
}

// SampleEvery is how often Sample is to be called.
const SampleEvery = 2 * time.Second

const (
	rateSamples   = int(10*time.Second/SampleEvery) + 1
	historyPoints = int(10 * time.Minute / SampleEvery)
)

type sample struct {
	Flow
	at time.Time
}

// Point is all sources together at one moment.
type Point struct {
	Time             time.Time `json:"time"`
	RecordsPerSecond float64   `json:"records_per_second"`
	BytesPerSecond   float64   `json:"bytes_per_second"`
	LagRecords       int64     `json:"lag_records"`
	LagSeconds       float64   `json:"lag_seconds"`
}

// Sample moves the rates and the history on.
func (m *Metrics) Sample(now time.Time) {
	point, latest := Point{Time: now.UTC().Truncate(time.Millisecond)}, sample{m.Total(), now}
	for _, backlogs := range m.gauges().Backlogs {
		for _, b := range backlogs {
			point.LagRecords, point.LagSeconds = point.LagRecords+b.Records, max(point.LagSeconds, b.Age.Seconds())
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = append(m.recent[max(len(m.recent)+1-rateSamples, 0):], latest)
	for source := range latest.Sources {
		records, bytes := Rates{m.recent[0], latest}.Source(source)
		point.RecordsPerSecond, point.BytesPerSecond = point.RecordsPerSecond+records, point.BytesPerSecond+bytes
	}
	m.history = append(m.history[max(len(m.history)+1-historyPoints, 0):], point)
}

// History returns the last ten minutes, oldest first.
func (m *Metrics) History() []Point {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.history)
}

// Rates is the flow for each of the last ten seconds, on average.
type Rates struct{ from, to sample }

// Rates returns the latest.
func (m *Metrics) Rates() Rates {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.recent) == 0 {
		return Rates{}
	}
	return Rates{m.recent[0], m.recent[len(m.recent)-1]}
}

func (r Rates) perSecond(from, to int64) float64 {
	if from == to {
		return 0
	}
	return float64(to-from) / r.to.at.Sub(r.from.at).Seconds()
}

// Source returns a source's rates.
func (r Rates) Source(name string) (records, bytes float64) {
	from, to := r.from.Sources[name], r.to.Sources[name]
	return r.perSecond(from.Records, to.Records), r.perSecond(from.Bytes, to.Bytes)
}

// Table returns a table's rate of rows.
func (r Rates) Table(name string) float64 { return r.perSecond(r.from.Tables[name], r.to.Tables[name]) }

// Policy returns a policy's rates.
func (r Rates) Policy(id journal.Policy) (rows, failures float64) {
	from, to := r.from.Policies[id], r.to.Policies[id]
	return r.perSecond(from.Rows, to.Rows), r.perSecond(from.Failures, to.Failures)
}
