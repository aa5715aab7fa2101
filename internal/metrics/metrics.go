// Package metrics counts what a daemon does, for Prometheus and for the status page.
package metrics

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/jobs"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/version"
	"streamer/policies"
)

// Gauges is a daemon's state at one moment.
type Gauges struct {
	LakeUp bool
	// SourceUp and Backlogs are by source.
	SourceUp map[string]bool
	Backlogs map[string][]consumer.Backlog
	// ConfigRefused says that the files hold an edit that is not running.
	ConfigRefused bool
}

// Metrics is one daemon's. It is safe for concurrent use. No label holds record data.
type Metrics struct {
	registry *prometheus.Registry
	gauges   func() Gauges

	records, bytes, failures, batches, conflicts, rows, reloads, jobRuns *prometheus.CounterVec
	commits                                                              *prometheus.HistogramVec

	mu   sync.Mutex
	flow Flow
	// recent has the last few samples of flow, and history a point for each.
	recent  []sample
	history []Point
	// succeeded has when each job last did.
	succeeded map[string]time.Time
}

// New returns the metrics of a daemon that may use memory bytes.
func New(memory int64, gauges func() Gauges) *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		registry: registry, gauges: gauges, succeeded: map[string]time.Time{},
		flow:      Flow{Sources: map[string]Intake{}, Tables: map[string]int64{}, Policies: map[journal.Policy]policies.Usage{}},
		records:   counter("streamer_records_total", "Records committed.", "source"),
		bytes:     counter("streamer_bytes_total", "Uncompressed bytes of the messages committed.", "source"),
		failures:  counter("streamer_failures_total", "Rows committed to _failures.", "source"),
		batches:   counter("streamer_batches_total", "Batches committed, by why they were sealed.", "source", "reason"),
		conflicts: counter("streamer_commit_conflicts_total", "Batches that were void because another writer overtook them.", "source"),
		rows:      counter("streamer_table_rows_total", "Rows committed by this instance.", "table"),
		reloads:   counter("streamer_config_reloads_total", "Edits of the config, by whether they were taken.", "result"),
		jobRuns:   counter("streamer_job_runs_total", "Runs of jobs that this instance finished.", "job_name", "status"),
		commits: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "streamer_commit_duration_seconds", Help: "Time from sealing a batch to its being published.",
			Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"source"}),
	}
	factory.NewGauge(prometheus.GaugeOpts{Name: "streamer_memory_limit_bytes", Help: "The config's bound on resident memory."}).Set(float64(memory))
	factory.NewGauge(prometheus.GaugeOpts{Name: "streamer_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()}}).Set(1)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), readings{m})
	m.reloads.WithLabelValues("ok")
	m.reloads.WithLabelValues("refused")
	return m
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// Declare starts a plan's series at zero, or Prometheus would miss their first increase.
func (m *Metrics) Declare(plan *policies.Plan) {
	for _, schema := range plan.Schemas() {
		m.rows.WithLabelValues(schema.Name)
	}
	for _, job := range plan.Config().JobNames() {
		m.jobRuns.WithLabelValues(job, jobs.Succeeded)
		m.jobRuns.WithLabelValues(job, jobs.Failed)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.succeeded, func(job string, _ time.Time) bool { return plan.Config().Job(job) == nil })
	for _, policy := range plan.Policies(plan.Config().TableNames()...) {
		m.flow.Policies[policy] = m.flow.Policies[policy].Plus(policies.Usage{})
	}
}

// Reloaded counts an edit of the config.
func (m *Metrics) Reloaded(taken bool) {
	m.reloads.WithLabelValues(map[bool]string{true: "ok", false: "refused"}[taken]).Inc()
}

// Added counts the rows of a committed change.
func (m *Metrics) Added(change *journal.Change) {
	for i := range change.Add {
		m.rows.WithLabelValues(change.Add[i].Table).Add(float64(change.Add[i].Rows))
	}
}

// Source returns the meter for a source's pipeline.
func (m *Metrics) Source(name string) batcher.Meter {
	for _, reason := range batcher.SealReasons {
		m.batches.WithLabelValues(name, reason)
	}
	for _, counter := range []*prometheus.CounterVec{m.records, m.bytes, m.failures, m.conflicts} {
		counter.WithLabelValues(name)
	}
	m.commits.WithLabelValues(name)
	return meter{m, name}
}

type meter struct {
	*Metrics
	source string
}

func (m meter) Took(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.flow.Sources[m.source] = m.flow.Sources[m.source].plus(Intake{Bytes: bytes})
}

func (m meter) Ran(tables []*table.Rows, counts journal.Counts, usage map[journal.Policy]policies.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.flow.Sources[m.source] = m.flow.Sources[m.source].plus(Intake{Records: counts.Records})
	for _, rows := range tables {
		m.flow.Tables[rows.Schema.Name] += int64(rows.Len())
	}
	for policy, used := range usage {
		m.flow.Policies[policy] = m.flow.Policies[policy].Plus(used)
	}
}

func (m meter) Committed(change *journal.Change, bytes int64, reason string) {
	m.records.WithLabelValues(m.source).Add(float64(change.Counts.Records))
	m.bytes.WithLabelValues(m.source).Add(float64(bytes))
	m.failures.WithLabelValues(m.source).Add(float64(change.Counts.Failures))
	m.batches.WithLabelValues(m.source, reason).Inc()
	m.Added(change)
}

func (m meter) Published(took time.Duration) {
	m.commits.WithLabelValues(m.source).Observe(took.Seconds())
}

func (m meter) Voided() { m.conflicts.WithLabelValues(m.source).Inc() }
