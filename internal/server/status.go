package server

import (
	"maps"
	"slices"
	"strings"
	"time"

	"streamer/batcher"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/metrics"
	"streamer/internal/table"
	"streamer/internal/version"
)

// status is made from memory alone, so that it can be polled, and answers while the lake does not.
type status struct {
	Version   string    `json:"version"`
	Time      time.Time `json:"time"`
	StartedAt time.Time `json:"started_at"`
	Phase     Phase     `json:"phase"`
	Healthy   bool      `json:"healthy"`
	Cursor    int64     `json:"cursor"`
	// May says which rights the caller has.
	May      map[string]bool     `json:"may"`
	Config   Edits               `json:"config"`
	Problems list[problem]       `json:"problems"`
	Sources  list[sourceStatus]  `json:"sources"`
	Tables   list[tableStatus]   `json:"tables"`
	Policies list[policyStatus]  `json:"policies"`
	History  list[metrics.Point] `json:"history"`
}

type problem struct {
	Source  string        `json:"source"`
	Fault   batcher.Fault `json:"fault"`
	Warning bool          `json:"warning"`
	Error   string        `json:"error,omitempty"`
}

type sourceStatus struct {
	Name             string                `json:"name"`
	Kind             string                `json:"kind"`
	Tables           list[string]          `json:"tables"`
	Records          int64                 `json:"records"`
	Failures         int64                 `json:"failures"`
	RecordsPerSecond float64               `json:"records_per_second"`
	BytesPerSecond   float64               `json:"bytes_per_second"`
	MaxAgeSeconds    float64               `json:"max_age_seconds"`
	Partitions       list[partitionStatus] `json:"partitions"`
}

type partitionStatus struct {
	Topic      string  `json:"topic"`
	Partition  int32   `json:"partition"`
	Position   int64   `json:"position"`
	LagRecords int64   `json:"lag_records"`
	LagSeconds float64 `json:"lag_seconds"`
}

type tableStatus struct {
	Name          string  `json:"name"`
	Stored        bool    `json:"stored"`
	Configured    bool    `json:"configured"`
	Rows          int64   `json:"rows"`
	Extents       int64   `json:"extents"`
	Bytes         int64   `json:"bytes"`
	RowsPerSecond float64 `json:"rows_per_second"`
}

type policyStatus struct {
	ID                string  `json:"id"`
	Table             string  `json:"table"`
	Source            string  `json:"source"`
	Name              string  `json:"name,omitempty"`
	Query             string  `json:"query,omitempty"`
	Enabled           bool    `json:"enabled"`
	Transactional     bool    `json:"transactional"`
	Rows              int64   `json:"rows"`
	Failures          int64   `json:"failures"`
	Seconds           float64 `json:"seconds"`
	RowsPerSecond     float64 `json:"rows_per_second"`
	FailuresPerSecond float64 `json:"failures_per_second"`
}

func (s *Server) status(c *call) (status, error) {
	now, state, rates := s.Condition(), journal.NewState(), s.Metrics.Rates()
	if c.lake != nil {
		state = c.lake.Journal.State()
	}
	now.Config.Error = c.private(now.Config.Error)
	return status{
		Version: version.String(), Time: time.Now().UTC(), StartedAt: s.started.UTC(), Phase: now.Phase, Healthy: now.health().Healthy, Cursor: state.Cursor,
		May:    map[string]bool{"see_data": c.may(seeData), "use_playground": c.may(runJQ), "run_jobs": c.may(runJobs)},
		Config: now.Config, Problems: c.problems(now), History: s.Metrics.History(),
		Sources: c.sources(now, state, rates), Tables: c.tables(state, rates), Policies: c.policies(s.Metrics.Total(), rates),
	}, nil
}

// private returns text that may quote a record or the config, or nothing if the caller may not see those.
func (c *call) private(text string) string {
	if !c.may(seeData) {
		return ""
	}
	return c.secrets.Clean(text)
}

func (c *call) problems(now Condition) (all []problem) {
	for _, name := range slices.Sorted(maps.Keys(now.Faults)) {
		for _, fault := range slices.Sorted(maps.Keys(now.Faults[name])) {
			if fault != batcher.FaultConfig { // which Edits has
				all = append(all, problem{name, fault, fault.IsWarning(), c.private(now.Faults[name][fault].Error())})
			}
		}
	}
	return all
}

func (c *call) sources(now Condition, state *journal.State, rates metrics.Rates) (all []sourceStatus) {
	describe := func(source *config.Source, kind string, tables []string) {
		counts := state.Counts[source.Name]
		s := sourceStatus{Name: source.Name, Kind: kind, Tables: tables, Records: counts.Records, Failures: counts.Failures, MaxAgeSeconds: time.Duration(source.Batching.MaxAge).Seconds()}
		s.RecordsPerSecond, s.BytesPerSecond = rates.Source(s.Name)
		for _, b := range now.Backlogs[s.Name] {
			s.Partitions = append(s.Partitions, partitionStatus{b.Topic, b.Partition, b.Position, b.Records, b.Age.Seconds()})
		}
		all = append(all, s)
	}
	for _, source := range c.config.Sources {
		describe(source, source.Kind(), source.Table.Names())
	}
	if c.source != nil && state.Counts[c.source.Name].Messages > 0 {
		describe(c.source, "http", nil)
	}
	return all
}

// tables lists the config's, then the others of the lake, then _failures.
func (c *call) tables(state *journal.State, rates metrics.Rates) (all []tableStatus) {
	others := slices.DeleteFunc(state.TableNames(), func(name string) bool { return c.config.Table(name) != nil || name == table.Failures })
	for _, name := range slices.Concat(c.config.TableNames(), others, []string{table.Failures}) {
		t, settings := state.Tables[name], c.config.Table(name)
		all = append(all, tableStatus{name, settings == nil || settings.Stored(), settings != nil, t.Rows, t.Extents, t.Bytes, rates.Table(name)})
	}
	return all
}

func (c *call) policies(total metrics.Flow, rates metrics.Rates) (all []policyStatus) {
	for _, t := range c.config.Tables {
		for _, policy := range t.Policies {
			id := journal.Policy{Table: t.Name, Source: policy.Source, Name: policy.Name}
			used := total.Policies[id]
			p := policyStatus{
				ID: id.String(), Table: t.Name, Source: policy.Source, Name: policy.Name, Enabled: policy.Runs(), Transactional: policy.Transactional,
				Rows: used.Rows, Failures: used.Failures, Seconds: used.Time.Seconds(),
			}
			if c.may(seeData) { // not cleaned, since it is to be edited, and ${NAME} is refused in jq
				p.Query = strings.TrimSpace(policy.Query.Text)
			}
			p.RowsPerSecond, p.FailuresPerSecond = rates.Policy(id)
			all = append(all, p)
		}
	}
	return all
}
