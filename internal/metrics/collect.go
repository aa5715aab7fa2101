package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"streamer/policies"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// These are read off at each scrape, so a partition that has moved to another instance leaves no series behind.
var (
	lagRecords     = describe("streamer_lag_records", "The log's end minus the committed position.", "source", "topic", "partition")
	lagSeconds     = describe("streamer_lag_seconds", "Age of the oldest record that is not committed, or 0.", "source", "topic", "partition")
	sourceUp       = describe("streamer_source_up", "Whether the source can be read and has not stopped.", "source")
	lakeUp         = describe("streamer_lake_up", "Whether the lake answers and takes commits.")
	configTaken    = describe("streamer_config_last_reload_successful", "Whether the config's files are what is running.")
	jobSuccess     = describe("streamer_job_last_success_timestamp_seconds", "When the job last succeeded.", "job_name")
	policyRows     = describe("streamer_policy_rows_total", "Rows that the policy gave.", "table", "policy")
	policyFailures = describe("streamer_policy_failures_total", "Rows on which the policy failed.", "table", "policy")
	policySeconds  = describe("streamer_policy_seconds_total", "Time in the policy, estimated from a sample of records.", "table", "policy")
)

// readings is a prometheus.Collector.
type readings struct{ *Metrics }

func (readings) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{lagRecords, lagSeconds, sourceUp, lakeUp, configTaken, jobSuccess, policyRows, policyFailures, policySeconds} {
		out <- desc
	}
}

func (m readings) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	number := map[bool]float64{true: 1}
	now := m.gauges()
	gauge(lakeUp, number[now.LakeUp])
	gauge(configTaken, number[!now.ConfigRefused])
	for source, up := range now.SourceUp {
		gauge(sourceUp, number[up], source)
		for _, b := range now.Backlogs[source] {
			gauge(lagRecords, float64(b.Records), source, b.Topic, strconv.Itoa(int(b.Partition)))
			gauge(lagSeconds, b.Age.Seconds(), source, b.Topic, strconv.Itoa(int(b.Partition)))
		}
	}
	for job, at := range m.lastSuccesses() {
		gauge(jobSuccess, float64(at.Unix()), job)
	}
	byLabels := map[[2]string]policies.Usage{} // policies from different sources may share a name
	for policy, used := range m.Total().Policies {
		labels := [2]string{policy.Table, policy.String()}
		byLabels[labels] = byLabels[labels].Plus(used)
	}
	for labels, used := range byLabels {
		for desc, value := range map[*prometheus.Desc]float64{policyRows: float64(used.Rows), policyFailures: float64(used.Failures), policySeconds: used.Time.Seconds()} {
			out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value, labels[:]...)
		}
	}
}
