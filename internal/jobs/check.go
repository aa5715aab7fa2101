package jobs

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/journal"
	"streamer/policies"
)

// Check finds what is wrong with a plan's jobs before any runs. Its errors are of type *config.Error, possibly joined.
func Check(plan *policies.Plan) error {
	var errs []error
	for _, job := range plan.Config().Jobs {
		if job.Trigger.Window != nil && feedsItself(plan, job) {
			errs = append(errs, job.Errorf("what job %s writes reaches a table that it reads by time, so each window would be run again without end; write to another table", job.Name))
		}
		given, _ := variables(job, &Run{}, "") // which has no params to refuse
		e := &execution{plan: plan.WithVariables(given), job: job}
		for i, step := range job.Steps {
			errs = append(errs, e.checkStep(step), checkVariables(job, step), checkOverwriting(job.Steps[:i], step), checkReplacing(plan, job.Steps[:i], step))
		}
	}
	return errors.Join(errs...)
}

// CheckProgress refuses jobs that do not go on from what a lake has run.
func CheckProgress(settings *config.Config, state *journal.State) (err error) {
	for _, job := range settings.Jobs {
		if job.Trigger.Window != nil && job.Runs() {
			err = errors.Join(err, readMark[progress](state, jobKey(job.Name)).checkSeries(job))
		}
	}
	return err
}

// checkVariables refuses keys of $window, $file and $params that would always be null.
func checkVariables(job *config.Job, step *config.Step) error {
	var texts []string
	if s := step.Reads(); s != nil {
		texts = append(texts, s.Where.Text, s.Query.Text)
	}
	if s := step.Ingest; s != nil {
		texts = append(texts, s.File, s.URL, s.Records.Text) // bind refuses those in SQL
	} else if s := step.Export; s != nil {
		texts = append(texts, s.To, s.Prefix)
	}
	keys := map[string][]string{"$params": job.ParamNames()}
	if job.Trigger.Window != nil || job.Trigger.Schedule != nil {
		keys["$window"] = []string{"start", "end"}
	} else if job.Trigger.Storage != nil {
		keys["$file"] = []string{"path", "key", "name", "event", "size", "modified"}
	}
	for _, use := range bareVariable.FindAllString(strings.Join(texts, "\n"), -1) {
		switch name, key, _ := strings.Cut(use, "."); {
		case slices.Contains(keys[name], key):
		case len(keys[name]) > 0:
			return step.Errorf("there is no %s; %s", use, config.Suggest(key, keys[name]))
		case name == "$params":
			return step.Errorf("there is no %s; declare it, as in params: {%s: DEFAULT}", use, key)
		default:
			return step.Errorf("a %s trigger gives no %s", job.Trigger.Kind(), name)
		}
	}
	return nil
}

func checkOverwriting(earlier []*config.Step, step *config.Step) error {
	files := func(s *config.Step) string {
		if x := s.Export; x != nil && !database.IsAddress(x.To) {
			return path.Join(x.To, cmp.Or(x.Prefix, x.From)) + "\x00" + x.Continuous
		}
		return ""
	}
	if files(step) != "" && slices.ContainsFunc(earlier, func(other *config.Step) bool { return files(other) == files(step) }) {
		return step.Errorf("this export would write over an earlier step's files; give it a prefix of its own")
	}
	return nil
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
		if where, parseErr := gojq.Parse(s.Where.Text); parseErr == nil && where.Op == gojq.OpAssign {
			err = s.Where.ErrorAt(strings.Index(s.Where.Text, "="), "= assigns, and so holds for every row; compare with ==")
		}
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
