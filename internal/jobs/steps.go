package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/export"
	"streamer/internal/ops"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
	"streamer/policies/jq"
)

// execution is one try at a run's steps.
type execution struct {
	Host
	job  *config.Job
	run  *Run
	work *ops.Work
	// plan has the run's variables.
	plan      *policies.Plan
	variables []value.Member
	// folder is set for a run of a storage trigger.
	folder *consumer.Watcher

	exported  int64
	refreshed []string
	// deferred are the steps that need the run's rows to be committed.
	deferred []int
}

// stepError is the failure of a step, counted from 0. Its cause may quote data.
type stepError struct {
	index int
	kind  string
	cause error
}

func (e *stepError) step() string  { return fmt.Sprintf("step %d (%s)", e.index+1, e.kind) }
func (e *stepError) Error() string { return e.step() + ": " + e.cause.Error() }
func (e *stepError) Unwrap() error { return e.cause }

func (e *execution) runSteps(ctx context.Context) error {
	for i, step := range e.job.Steps {
		commitsItself := step.Compact != "" || step.Export != nil && step.Export.Continuous != ""
		if commitsItself && (e.run.Rerun || len(written(e.plan, e.job.Steps[:i]...)) > 0) {
			e.deferred = append(e.deferred, i)
		} else if err := e.runStep(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) runStep(ctx context.Context, i int) (err error) {
	step := e.job.Steps[i]
	switch {
	case step.Ingest != nil:
		err = e.ingest(ctx, step.Ingest)
	case step.Append != nil:
		err = e.append(ctx, i, step.Append)
	case step.Export != nil:
		err = e.export(ctx, i, step.Export)
	case step.Refresh != "":
		e.plan, err = e.Refresh(ctx, e.plan, step.Refresh)
		e.work.Plan, e.refreshed = e.plan, append(e.refreshed, step.Refresh)
	default:
		err = e.work.Compact(ctx, step.Compact, true)
	}
	if err != nil {
		return &stepError{i, step.Kind(), err}
	}
	return nil
}

// parse gives nil for each expression that is empty.
func (e *execution) parse(texts ...config.JQ) (exprs []*jq.Expr, err error) {
	exprs = make([]*jq.Expr, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		if texts[i].Text != "" {
			exprs[i], err = e.plan.Parse(texts[i], false)
		}
	}
	return exprs, err
}

func (e *execution) render(text string, pos config.Pos) (string, error) {
	parts, err := parseTemplate(e.plan, text, pos)
	if err != nil {
		return "", err
	}
	return parts.render(e.plan.NewMachine())
}

// place returns a rendered path or address as it is to be opened.
func (e *execution) place(text string) string {
	if file, isSQLite := strings.CutPrefix(text, "sqlite:"); isSQLite {
		return "sqlite:" + e.plan.Config().Resolve(strings.TrimPrefix(file, "//"))
	} else if resolved := e.plan.Config().Resolve(text); resolved != text && strings.HasSuffix(text, "/") {
		return resolved + "/"
	}
	return e.plan.Config().Resolve(text)
}

// sourceName is what _failures calls the job. No source of a config can have that name.
func (e *execution) sourceName() string { return "_job:" + e.job.Name }

func (e *execution) source(s *config.IngestStep) *config.Source {
	return &config.Source{Name: e.sourceName(), Table: config.Choice{Name: s.To}, Format: config.Choice{Name: s.Format}, Reading: s.Reading, Records: s.Records, Place: s.Place}
}

func (e *execution) ingest(ctx context.Context, s *config.IngestStep) error {
	source := e.source(s)
	// A window's failed record, once replayed, would not be known for that window's.
	write := ops.Write{Source: source, Replace: s.Replace, Strict: e.run.Tumbling, Force: e.run.Force}
	if s.SQL != "" {
		write.Feed = func(ctx context.Context, _ *policies.Plan, to consumer.Receiver) error { return e.feedSQL(ctx, s, to) }
		return e.work.Write(ctx, write)
	}
	files, err := e.files(ctx, s)
	if err != nil {
		return err
	}
	write.NeedsRecords = s.Replace && files != nil
	write.Feed = func(ctx context.Context, plan *policies.Plan, to consumer.Receiver) (err error) {
		var reading consumer.Reading
		reading.Codec, reading.Options = plan.Files(source, s.To)
		for i := 0; i < len(files) && err == nil; i++ {
			err = consumer.ReadWhole(ctx, files[i], reading, to)
		}
		return err
	}
	if e.run.File != nil && files == nil && !s.Replace {
		return nil
	}
	return e.work.Write(ctx, write)
}

// files returns none for a file that was deleted.
func (e *execution) files(ctx context.Context, s *config.IngestStep) ([]consumer.File, error) {
	text := s.File + s.URL
	if e.run.File != nil && slices.Contains([]string{"", "$file.path", `\($file.path)`}, text) {
		if e.run.File.Kind == config.Deleted {
			return nil, nil
		}
		return []consumer.File{e.folder.Version(*e.run.File)}, nil
	}
	rendered, err := e.render(text, s.Pos)
	if err != nil {
		return nil, err
	}
	return e.Files(ctx, e.place(rendered))
}

func (e *execution) feedSQL(ctx context.Context, s *config.IngestStep, to consumer.Receiver) error {
	db, err := database.OpenExisting(ctx, e.place(s.Database))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it was only read
	statement, arguments, err := bind(db, s.SQL, e.variables)
	if err != nil {
		return err
	}
	rows := consumer.NewValues(to, db.Name)
	if err := db.Each(ctx, statement, arguments, rows.Add); err != nil {
		return fmt.Errorf("%s: %w", db.Name, err)
	}
	return rows.Flush()
}

// selection returns the rows that step i reads, with no jq.
func (e *execution) selection(i int, s config.Selection) (q query.Query, err error) {
	q = query.Query{Table: s.From, At: -1, Time: s.Time, Machine: e.plan.NewMachine()}
	if q.State, err = e.work.State(); err != nil || s.Time == "" {
		return q, err
	} else if e.run.Window == nil {
		return q, errors.New("time needs a window, and this run has none; give --window")
	}
	q.Since, q.Until, q.Machine.Now = e.run.Window.Start, e.run.Window.End, e.run.Started
	// Later rows are late ones, and are dealt with as such. A rebuild has given every row a later cursor.
	if e.run.Tumbling && !slices.Contains(written(e.plan, e.job.Steps[:i]...), s.From) && q.State.Lineage[s.From].Reset <= e.run.At {
		q.At = e.run.At
	}
	return q, nil
}

func (e *execution) summary(s *config.Summarize) (*query.Summary, error) {
	summary := &query.Summary{By: s.By, Latest: s.Latest, DistinctBy: s.DistinctBy}
	for _, a := range s.Values {
		of, err := e.parse(a.Argument)
		if err != nil {
			return nil, err
		}
		summary.Values = append(summary.Values, query.Aggregate{Name: a.Name, Function: a.Function, Of: of[0]})
	}
	return summary, nil
}

func (e *execution) append(ctx context.Context, i int, s *config.AppendStep) (err error) {
	a := ops.Append{Source: e.sourceName(), Target: s.To, Query: s.Query, Replace: s.Replace, Strict: e.run.Tumbling, Force: e.run.Force}
	if a.From, err = e.selection(i, s.Selection); err != nil {
		return err
	}
	if s.Summarize == nil && s.Where.Text != "" {
		a.Query.Text = "select(" + s.Where.Text + "\n) | " + cmp.Or(s.Query.Text, ".")
	} else if s.Summarize != nil {
		where, whereErr := e.parse(s.Where)
		if a.From.Summary, err = e.summary(s.Summarize); err != nil || whereErr != nil {
			return cmp.Or(err, whereErr)
		}
		a.From.Where, a.From.Summary.Memory = where[0], e.work.Memory/2
	}
	return e.work.Append(ctx, a)
}

func exportSettings(s *config.ExportStep) export.Export {
	settings := export.Export{
		To: s.To, Continuous: s.Continuous, Replace: s.Replace, SQL: export.SQL{Table: s.Into, Create: s.Create},
		Files: export.Files{Format: s.Format, Compression: s.Compress, Headers: s.Headers, Prefix: s.Prefix, SizeLimit: s.SizeLimit, Verbatim: s.Verbatim},
	}
	for _, column := range s.Columns {
		settings.Columns = append(settings.Columns, table.Field{Name: column.Name, Type: column.Type})
	}
	return settings
}

// export comes before the run's commit, and so may be repeated; it is set up to leave the same result if it is.
func (e *execution) export(ctx context.Context, i int, s *config.ExportStep) (err error) {
	x := exportSettings(s)
	exprs, parseErr := e.parse(s.Where, s.Query)
	to, toErr := e.render(s.To, s.At("to"))
	prefix, prefixErr := e.render(s.Prefix, s.At("prefix"))
	x.Query, err = e.selection(i, s.Selection)
	if err = cmp.Or(err, parseErr, toErr, prefixErr); err != nil {
		return err
	}
	x.To, x.Files.Prefix, x.Query.Where, x.Query.Expr = e.place(to), prefix, exprs[0], exprs[1]
	switch {
	case s.Continuous != "":
		x.Query.State = nil
	case s.Replace && (s.Time == "" || database.IsAddress(x.To)):
	case database.IsAddress(x.To):
		x.Once = fmt.Sprint("job ", e.job.Name, ", run ", e.run.ID, ", step ", i+1)
	default:
		x.Replace, x.Files.Prefix = true, cmp.Or(prefix, s.From)+"-"+e.run.label()
	}
	result, err := e.Export(ctx, x)
	e.exported += result.Rows
	return err
}
