package jobs

import (
	"errors"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/policies"
)

// Check finds what is wrong with a plan's jobs before any runs. Its errors are of type *config.Error, possibly joined.
func Check(plan *policies.Plan) error {
	var errs []error
	for _, job := range plan.Config().Jobs {
		if job.Trigger.Window != nil && feedsItself(plan, job) {
			errs = append(errs, job.Errorf("what job %s writes reaches a table that it reads by time, so each window would be run again without end; write to another table", job.Name))
		}
		e := &execution{plan: plan.WithVariables(variables(&Run{}, "")), job: job}
		for i, step := range job.Steps {
			errs = append(errs, e.checkStep(step), checkReplacing(plan, job.Steps[:i], step))
		}
	}
	return errors.Join(errs...)
}

// checkReplacing keeps the swaps of one commit apart.
func checkReplacing(plan *policies.Plan, earlier []*config.Step, step *config.Step) error {
	if to, replaces := step.Writes(); replaces {
		for _, name := range written(plan, step) {
			if slices.Contains(written(plan, earlier...), name) {
				return step.Errorf("replacing %s starts table %s afresh, which an earlier step writes to; put this step first, or in a job of its own", to, name)
			}
		}
	}
	return nil
}

func (e *execution) checkStep(step *config.Step) error {
	var errs []error
	if s := step.Reads(); s != nil {
		_, err := e.parse(s.Where, s.Query)
		errs = append(errs, err)
	}
	switch {
	case step.Append != nil && step.Append.Summarize != nil:
		_, err := e.summary(step.Append.Summarize)
		errs = append(errs, err)
	case step.Ingest != nil:
		s := step.Ingest
		_, sourceErr := e.plan.WithSource(e.source(s))
		_, pathErr := parseTemplate(e.plan, s.File+s.URL, s.Pos)
		if errs = append(errs, sourceErr, pathErr); s.SQL != "" && !database.IsAddress(s.Database) {
			errs = append(errs, s.At("database").Errorf("database: write %s", database.Addresses))
		}
	case step.Export != nil:
		errs = append(errs, e.checkExport(step.Export))
	}
	return errors.Join(errs...)
}

func (e *execution) checkExport(s *config.ExportStep) error {
	settings := exportSettings(s)
	for key, text := range map[string]*string{"to": &settings.To, "prefix": &settings.Files.Prefix} {
		parts, err := parseTemplate(e.plan, *text, s.At(key))
		if err != nil {
			return err
		}
		*text = parts.sample()
	}
	if err := settings.Check(); err != nil {
		return s.Errorf("%s", strings.NewReplacer("--size-limit", "size_limit", "--column", "columns", "--", "").Replace(err.Error()))
	}
	if e.job.Trigger.Window != nil && database.IsAddress(s.To) && !s.Replace && s.Continuous == "" {
		return s.Errorf("a window may be run again, which would add its rows to the database twice; " +
			"give replace: true, which with time replaces just the window's rows, or make the export continuous")
	}
	return nil
}
