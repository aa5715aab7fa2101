package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

// The statuses of an attempt. Only the first three are recorded.
const (
	Succeeded = "succeeded"
	Failed    = "failed"
	// Skipped is for a file that was replaced or deleted before its run.
	Skipped = "skipped"
	Running = "running"
	Queued  = "queued"
)

// Record is an attempt at a run: a row of _job_runs.
type Record struct {
	Job     string `json:"job"`
	Run     string `json:"run"`
	Trigger string `json:"trigger"`
	Status  string `json:"status"`
	Attempt int    `json:"attempt"`
	// Started is also the _ingested_at of the rows that it gave.
	Started time.Time `json:"started,omitzero"`
	Seconds float64   `json:"seconds"`

	WindowStart time.Time         `json:"window_start,omitzero"`
	WindowEnd   time.Time         `json:"window_end,omitzero"`
	File        string            `json:"file,omitempty"`
	Params      map[string]string `json:"params,omitempty"`

	// Rows is the sum of Tables, which leaves out Failures.
	Rows     int64            `json:"rows"`
	Tables   map[string]int64 `json:"tables,omitempty"`
	Failures int64            `json:"failures"`
	Exported int64            `json:"exported"`
	// UnknownKeys has, as TABLE.KEY, those that no column took.
	UnknownKeys []string `json:"unknown_keys,omitempty"`
	// ReadAt is the cursor that a window's input was read at, and Inputs its rows in each table then.
	ReadAt int64            `json:"read_at,omitempty"`
	Inputs map[string]int64 `json:"inputs,omitempty"`
	Error  string           `json:"error,omitempty"`
}

var recordSchema = func() *table.Schema {
	schema := &table.Schema{Name: table.JobRuns}
	for column := range strings.FieldsSeq("job:string run:string trigger:string status:string attempt:int started:datetime seconds:real " +
		"window_start:datetime window_end:datetime file:string params:dynamic rows:long tables:dynamic failures:long exported:long unknown_keys:dynamic read_at:long inputs:dynamic error:string") {
		var field table.Field
		var typeName string
		field.Name, typeName, _ = strings.Cut(column, ":")
		_ = field.Type.UnmarshalText([]byte(typeName)) // they are all valid
		schema.Fields = append(schema.Fields, field)
	}
	return schema
}()

func (r *Run) record(status string) Record {
	record := Record{Job: r.Job, Run: r.ID, Trigger: r.Trigger, Status: status, Attempt: r.Failed + 1, Started: r.Started, Params: r.Params}
	if !r.Started.IsZero() {
		record.Seconds = max(time.Since(r.Started), 0).Round(time.Millisecond).Seconds()
	}
	if r.Window != nil {
		record.WindowStart, record.WindowEnd = r.Window.Start, r.Window.End
	}
	if r.File != nil {
		record.File = strings.ToValidUTF8(r.File.Key, "\uFFFD")
	}
	return record
}

// Value returns the record as a row, with every column.
func (r Record) Value() value.Value {
	text, _ := json.Marshal(r)
	fields, _ := (&value.Scanner{Arena: new(value.Arena)}).Parse(string(text))
	members := make([]value.Member, len(recordSchema.Fields))
	for i, f := range recordSchema.Fields {
		members[i] = value.Member{Key: f.Name, Value: fields.Get(f.Name)}
	}
	return value.Object(members)
}

// stage adds the record to some work.
func (r Record) stage(ctx context.Context, w *ops.Work) (err error) {
	rows := table.NewRows(recordSchema)
	for i, member := range r.Value().Members() {
		err = cmp.Or(err, new(table.Conversion).Append(&rows.Columns[i], member.Value))
	}
	if err != nil {
		return err
	}
	return w.Draft.Put(ctx, w.Budget, rows)
}

// records returns those of one job, or of all, oldest first. Given a limit, it returns the newest so many.
func records(ctx context.Context, lake *sink.Lake, q query.Query, job string, limit int) (found []Record, _ error) {
	if q.State.Schema(table.JobRuns) == nil {
		return nil, nil
	}
	q.Table, q.At, q.Limit = table.JobRuns, -1, uint64(limit)
	reading, err := q.Reading(ctx, lake)
	if err != nil {
		return nil, err
	}
	var last *journal.Extent
	scanner := &value.Scanner{Arena: new(value.Arena)}
	err = lake.Read(ctx, reading, func(p sink.Part) (err error) {
		if limit > 0 && len(found) >= limit && p.Extent != last { // an extent's newest rows come last
			return io.EOF
		}
		rows := q.Within(p.Rows)
		for row := 0; row < rows.Len() && err == nil; row++ {
			if job == "" || rows.Column("job").Bytes(row) == job {
				scanner.Arena.Reset()
				object, _ := rows.Object(row, scanner) // its JSON was written by stage
				found = append(found, Record{})
				err = json.Unmarshal([]byte(object.String()), &found[len(found)-1])
			}
		}
		last = p.Extent
		return err
	})
	if !errors.Is(err, io.EOF) && err != nil {
		return nil, err
	}
	slices.SortStableFunc(found, func(a, b Record) int { return a.Started.Compare(b.Started) })
	if limit > 0 {
		found = found[max(len(found)-limit, 0):]
	}
	return found, nil
}

// History returns the recorded attempts of one job, or of all, oldest first; the last so many if limit is above zero.
// The runs that are under way or queued follow them.
func History(ctx context.Context, lake *sink.Lake, settings *config.Config, job string, limit int) ([]Record, error) {
	state := lake.Journal.State()
	found, err := records(ctx, lake, query.Query{State: state}, job, limit)
	for _, name := range settings.JobNames() {
		if job != "" && job != name {
			continue
		}
		for _, run := range Pending(state, name) {
			if run.Claim != "" {
				found = append(found, run.record(Running))
			} else {
				found = append(found, run.record(Queued))
			}
		}
	}
	return found, err
}

// Status is a job's trigger, and how far that has got.
type Status struct {
	Job         string `json:"job"`
	Description string `json:"description,omitempty"`
	Enabled     bool   `json:"enabled"`
	// Trigger describes it in a few words.
	Trigger string `json:"trigger"`
	// Next is when it is next due, which may be in the past. It is zero if that is not known, or never.
	Next    time.Time `json:"next,omitzero"`
	Pending int       `json:"pending"`
	// TooLate counts the rows that came too late for their window.
	TooLate int64 `json:"too_late_rows"`
	// Failed counts the windows that have no output because their tries ran out.
	Failed int `json:"failed_windows"`
}

// List describes the config's jobs.
func List(settings *config.Config, state *journal.State) (all []Status) {
	for _, job := range settings.Jobs {
		at, t := readMark[progress](state, jobKey(job.Name)), job.Trigger
		s := Status{Job: job.Name, Description: job.Description, Enabled: job.Runs(), Trigger: t.Kind(), Pending: len(Pending(state, job.Name)), TooLate: at.TooLate}
		switch s.Failed = len(failedWindows(state, job.Name)); {
		case t.Schedule != nil:
			times := newTimetable(t.Schedule)
			s.Next, s.Trigger = times.next(cmp.Or(at.Last, times.origin(time.Now()))), "schedule: "+times.String()
		case t.Window != nil:
			s.Next, s.Trigger = nextDue(t.Window, at), "window: every "+short(t.Window.Every)
		case t.Storage != nil:
			folder, _, _ := strings.Cut(t.Storage.URL, "?")
			s.Trigger = fmt.Sprintf("storage: %s/%s*%s %s", strings.TrimSuffix(folder, "/"), t.Storage.Prefix, t.Storage.Suffix, strings.Join(t.Storage.Events, ", "))
		}
		if !s.Enabled {
			s.Next = time.Time{}
		}
		all = append(all, s)
	}
	return all
}

func (t timetable) String() string {
	switch {
	case t.Every > 0:
		return "every " + short(t.Every)
	case t.At != "":
		return "once"
	default:
		return t.Cron.Text + " " + t.zone.String()
	}
}

func short(d config.Duration) string {
	if time.Duration(d)%day == 0 {
		return fmt.Sprint(int64(time.Duration(d)/day), "d")
	}
	return strings.Replace(strings.Replace(time.Duration(d).String(), "m0s", "m", 1), "h0m", "h", 1)
}
