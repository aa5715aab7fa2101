package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

// fetch returns a page's status and text, or zero if nothing answers.
func fetch(address string) (status int, text string) {
	response, err := http.Get(address)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// dashboardQueries returns the PromQL of each panel.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	clone := repository(t)
	clone.check(json.Unmarshal([]byte(clone.text("deploy/grafana/dashboards/streamer.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$source", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	return queries
}

func alertQueries(t *testing.T) (queries []string) {
	var rules struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	clone := repository(t)
	clone.check(yaml.Unmarshal([]byte(clone.text("deploy/prometheus/alerts.yaml")), &rules))
	for _, rule := range rules.Groups[0].Rules {
		queries = append(queries, rule.Expr)
	}
	return queries
}

// useRootConfig copies in the repository's config, its lookup, and some of its folders.
func (s *site) useRootConfig(folders ...string) *site {
	s.Helper()
	clone := repository(s.T)
	s.write("config.yaml", clone.text("config.yaml"))
	for _, folder := range append(folders, "examples/shop") {
		s.check(os.CopyFS(s.path(folder), os.DirFS(clone.path(folder))))
	}
	return s
}

// A metric with labels is listed only once it has a value, so this daemon commits, fails and runs a job.
func TestDashboardAndAlertsUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	s, broker, address := newSite(t, "").useRootConfig(), startFake(t).ListenAddrs()[0], freeAddress()
	s.env = []string{"KAFKA_BROKERS=" + broker}
	s.write("tables/more.yaml", "listen: "+address+"\nbatching: {max_age: 100ms}\ntables: {copies: {columns: {id: long}}}\n"+
		"jobs: {copy: {trigger: {window: {every: 1h, start: '"+time.Now().UTC().Add(-90*time.Minute).Format(time.RFC3339)+"'}}, "+
		"steps: [{append: {from: errors, time: ts, query: '{id}', to: copies}}]}}")
	s.must("produce", "--brokers", broker, "--rate", "100000", "--count", "6000")
	s.must("check")
	defer s.start("run").stop()

	queries := strings.Join(append(dashboardQueries(t), alertQueries(t)...), " ")
	missing := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`\b(streamer|process|go)_\w+`).FindAllString(queries, -1))))
	if len(missing) < 15 {
		t.Fatalf("found only %v", missing)
	}
	defer func() { t.Log("missing:", missing) }() // shown if the test fails
	s.eventually("/metrics has every metric", func() bool {
		_, metrics := fetch("http://" + address + "/metrics")
		missing = slices.DeleteFunc(missing, func(name string) bool {
			return strings.Contains(metrics, "# HELP "+strings.TrimSuffix(name, "_bucket")+" ")
		})
		return len(missing) == 0
	})
}
