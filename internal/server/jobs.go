package server

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/jobs"
)

type jobStatus struct {
	jobs.Status
	// Kind is the trigger's, and Params has each one's default, or null if it must be given.
	Kind   string             `json:"kind"`
	Params map[string]*string `json:"params"`
}

func listJobs(c *call) (map[string]list[jobStatus], error) {
	if c.lake == nil {
		return nil, errNotOpen
	}
	var all []jobStatus
	for _, status := range jobs.List(c.config, c.lake.Journal.State()) {
		job, params := c.config.Job(status.Job), map[string]*string{}
		for _, param := range job.Params {
			if params[param.Name] = nil; param.Default != nil {
				params[param.Name] = new(c.secrets.Clean(*param.Default))
			}
		}
		status.Trigger = c.secrets.Clean(status.Trigger)
		all = append(all, jobStatus{status, job.Trigger.Kind(), params})
	}
	return map[string]list[jobStatus]{"jobs": all}, nil
}

func (c *call) requireJob(name string) error {
	if c.config.Job(name) == nil {
		return refuse(http.StatusNotFound, "the config has no job %q; %s", name, config.Suggest(name, c.config.JobNames()))
	}
	return nil
}

// listRuns gives at most limit of those that wait or are under way, then as many that have ended, newest first.
func listRuns(ctx context.Context, c *call) (map[string]list[jobs.Record], error) {
	name := c.URL.Query().Get("job")
	limit, err := c.limit()
	if err == nil && name != "" {
		err = c.requireJob(name)
	}
	if err != nil {
		return nil, err
	}
	runs, err := jobs.History(ctx, c.lake, c.config, name, limit)
	if first := slices.IndexFunc(runs, func(r jobs.Record) bool { return r.Status == jobs.Running || r.Status == jobs.Queued }); first >= 0 {
		runs = runs[:min(len(runs), first+limit)]
	}
	slices.Reverse(runs)
	return map[string]list[jobs.Record]{"runs": runs}, err
}

// runJob answers once the run is in the journal, for any instance to do.
func (s *Server) runJob(c *call) (map[string]string, error) {
	var asked struct {
		Params map[string]json.RawMessage `json:"params"`
		Window time.Time                  `json:"window"`
		File   string                     `json:"file"`
	}
	name, scheduler := c.PathValue("name"), s.Scheduler.Load()
	if err := c.requireJob(name); err != nil {
		return nil, err
	} else if err := decode(c, &asked); err != nil {
		return nil, err
	} else if scheduler == nil {
		return nil, errNotOpen
	}
	params := map[string]string{}
	for name, given := range asked.Params {
		text := string(given) // a number or a boolean
		if strings.ContainsAny(text[:1], "{[n") {
			return nil, refuse(http.StatusBadRequest, "param %q must be text, a number or a boolean", name)
		}
		_ = json.Unmarshal(given, &text)
		params[name] = text
	}
	id, err := scheduler.Submit(c.Context(), jobs.Request{Job: name, Params: params, Window: asked.Window, File: asked.File})
	return map[string]string{"job": name, "run": id, "status": jobs.Queued}, err
}
