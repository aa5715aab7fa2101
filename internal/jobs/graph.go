package jobs

import (
	"slices"

	"streamer/internal/config"
	"streamer/policies"
)

// written lists the tables that some steps give rows to, through policies too.
func written(plan *policies.Plan, steps ...*config.Step) []string {
	var targets []string
	for _, step := range steps {
		if to, _ := step.Writes(); to != "" {
			targets = append(targets, to)
		}
	}
	return plan.Reach(targets...)
}

// windowedInputs lists, each once, what a job reads by time and has not just written itself.
func windowedInputs(plan *policies.Plan, job *config.Job) (inputs []config.Selection) {
	for i, step := range job.Steps {
		if s := step.Reads(); s != nil && s.Time != "" && !slices.Contains(written(plan, job.Steps[:i]...), s.From) {
			if input := (config.Selection{From: s.From, Time: s.Time}); !slices.Contains(inputs, input) {
				inputs = append(inputs, input)
			}
		}
	}
	return inputs
}

// feeds reports whether a table's rows reach what a job reads by time.
func feeds(plan *policies.Plan, name string, job *config.Job) bool {
	reached := plan.Reach(name)
	return slices.ContainsFunc(windowedInputs(plan, job), func(input config.Selection) bool { return slices.Contains(reached, input.From) })
}

func feeders(plan *policies.Plan, job *config.Job) []*config.Source {
	return slices.DeleteFunc(slices.Clone(plan.Config().Sources), func(s *config.Source) bool {
		return !slices.ContainsFunc(s.Table.Names(), func(name string) bool { return feeds(plan, name, job) })
	})
}

func upstreamJobs(plan *policies.Plan, job *config.Job) []*config.Job {
	return slices.DeleteFunc(slices.Clone(plan.Config().Jobs), func(other *config.Job) bool {
		return !slices.ContainsFunc(written(plan, other.Steps...), func(name string) bool { return feeds(plan, name, job) })
	})
}

// feedsItself reports whether a window's output would come back as late rows.
func feedsItself(plan *policies.Plan, job *config.Job) bool {
	found := []*config.Job{job}
	for i := 0; i < len(found); i++ {
		for _, other := range upstreamJobs(plan, found[i]) {
			if other == job {
				return true
			} else if other.Trigger.Window != nil && !slices.Contains(found, other) {
				found = append(found, other)
			}
		}
	}
	return false
}
