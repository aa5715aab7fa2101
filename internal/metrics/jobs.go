package metrics

import (
	"maps"
	"time"

	"streamer/internal/jobs"
	"streamer/internal/table"
)

// JobEnded counts an attempt that this instance made.
func (m *Metrics) JobEnded(run jobs.Record) {
	m.jobRuns.WithLabelValues(run.Job, run.Status).Inc()
	if m.JobKnown(run); run.Status != jobs.Succeeded {
		return
	}
	for name, rows := range run.Tables {
		m.rows.WithLabelValues(name).Add(float64(rows))
	}
	m.rows.WithLabelValues(table.Failures).Add(float64(run.Failures))
}

// JobKnown notes an attempt that any instance made, at any time.
func (m *Metrics) JobKnown(run jobs.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ended := run.Started.Add(time.Duration(run.Seconds * float64(time.Second))); run.Status == jobs.Succeeded && ended.After(m.succeeded[run.Job]) {
		m.succeeded[run.Job] = ended
	}
}

func (m *Metrics) lastSuccesses() map[string]time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.succeeded)
}
