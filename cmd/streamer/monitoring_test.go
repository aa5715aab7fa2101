package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/twmb/franz-go/pkg/kgo"
)

// watched runs a daemon on the topic, with further top-level lines.
func (p *topic) watched(lines string) client {
	c := client{site: p.site, address: freeAddress()}
	p.read("", "", "listen: "+c.address, lines)
	p.start("run")
	c.awaits("GET /readyz", http.StatusOK, `"ready":true`)
	return c
}

func (p *topic) lag(unit string) string {
	return fmt.Sprintf(`streamer_lag_%s{partition="0",source="events",topic=%q}`, unit, p.name)
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	records := append(p.records(9), &kgo.Record{Value: []byte(`{"id":null}`)}, &kgo.Record{Value: []byte(`{"id":1}`)})
	records[0].Timestamp, records[10].Timestamp = time.Now().Add(-5*time.Hour), time.Now().Add(-time.Hour)
	p.produce(records[:10]...)
	c := p.watched("batching: {max_records: 10, max_age: 1h}")
	c.awaitMetric(`streamer_commit_duration_seconds_count{source="events"}`, 1)
	const policy = `{policy="events -> derived",table="derived"}`
	for series, want := range map[string]float64{
		`streamer_records_total{source="events"}`: 10, `streamer_bytes_total{source="events"}`: 9*8 + 11, `streamer_failures_total{source="events"}`: 1,
		`streamer_batches_total{reason="records",source="events"}`: 1, `streamer_batches_total{reason="age",source="events"}`: 0,
		`streamer_table_rows_total{table="events"}`: 10, `streamer_table_rows_total{table="derived"}`: 9, `streamer_commit_conflicts_total{source="events"}`: 0,
		"streamer_policy_rows_total" + policy: 9, "streamer_policy_failures_total" + policy: 1, p.lag("records"): 0, p.lag("seconds"): 0,
		`streamer_source_up{source="events"}`: 1, "streamer_lake_up": 1, "streamer_memory_limit_bytes": 512 << 20,
	} {
		if got := c.metric(series); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
	p.produce(records[10])
	c.awaitMetric(p.lag("records"), 1)
	p.eventually("the lag is the open record's age", func() bool { return int(c.metric(p.lag("seconds"))/3600) == 1 })
	if problems, err := promlint.New(strings.NewReader(c.gets("GET /metrics", http.StatusOK))).Lint(); err != nil || len(problems) > 0 || c.metric("streamer_policy_seconds_total"+policy) <= 0 {
		t.Error(problems, err, c.metric("streamer_policy_seconds_total"+policy))
	}

	p.read("", "", "listen: "+c.address, "mistake: 1")
	c.awaitMetric("streamer_config_last_reload_successful", 0)
	c.gets("GET /readyz", http.StatusOK)
	p.read("", "", "listen: "+c.address, "batching: {max_records: 10, max_age: 1h}")
	c.awaitMetric(`streamer_config_reloads_total{result="ok"}`, 1)
	c.awaitMetric(`streamer_config_reloads_total{result="refused"}`, 1)
	c.awaitMetric(`streamer_batches_total{reason="reload",source="events"}`, 1)
	c.awaitMetric(p.lag("seconds"), 0)
	c.gets("GET /v1/status", http.StatusOK, `"refused":false`, "mistake")
}

func TestLagGrowsWhileTheLakeIsDown(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	c := p.watched("batching: {max_age: 50ms}")
	c.awaitMetric(p.lag("records"), 0)
	p.check(os.Rename(p.path("lake"), p.path("away")))
	p.write("lake", "not a folder")
	p.send(5)
	c.awaitMetric("streamer_lake_up", 0)
	p.send(5)
	c.awaitMetric(p.lag("records"), 10)
	p.check(os.Remove(p.path("lake")))
}

func TestHealthOfAnIdleDaemonFollowsItsLake(t *testing.T) {
	t.Parallel()
	c, _ := newSite(t, "").daemon("tables: {events: {}}", "")
	c.check(os.Rename(c.path("lake"), c.path("away")))
	c.awaits("GET /healthz", http.StatusServiceUnavailable, "the lake cannot be reached")
	c.gets("GET /readyz", http.StatusServiceUnavailable)
	c.gets("GET /livez", http.StatusOK)
	c.awaitMetric("streamer_lake_up", 0)
	c.check(os.Rename(c.path("away"), c.path("lake")))
	c.awaits("GET /readyz", http.StatusOK, `"ready":true`)
}

func TestAStoppedSourceIsNotReady(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	c := p.watched("batching: {max_records: 20}\nmax_failure_rate: 5%")
	for range 20 {
		p.produce(&kgo.Record{Value: []byte("broken")})
	}
	c.awaits("GET /readyz", http.StatusServiceUnavailable, "the source has stopped")
	c.gets("GET /livez", http.StatusOK)
	c.awaitMetric(`streamer_source_up{source="events"}`, 0)
	p.send(3)
	c.awaitMetric(p.lag("records"), 23)
}

func TestLagIsReportedByThePartitionsOwner(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	series := func(c client) int {
		return strings.Count(c.gets("GET /metrics", http.StatusOK), "\nstreamer_lag_records{")
	}
	first := p.watched("")
	p.eventually("one has both", func() bool { return series(first) == 2 })
	second := p.watched("")
	p.eventually("each has one", func() bool { return series(first) == 1 && series(second) == 1 })
}
