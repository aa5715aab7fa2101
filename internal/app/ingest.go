package app

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/table"
	"streamer/sink"
)

// Ingest says which files to send to a table.
type Ingest struct {
	// Source has the table, and how to read. An empty format follows from each file's name.
	Source config.Source
	// Files are paths, globs, addresses, or "-" for Stdin.
	Files []string
	Stdin io.Reader

	Tags []string
	// IfNotExists is a further tag. If the table has had it, nothing is read.
	IfNotExists  string
	CreationTime time.Time
	IfChanged    consumer.IfChanged
	// Watch, if set, returns a writer to copy a file's bytes to as they are read.
	Watch func(name string, size int64) io.Writer
}

// Tally sums committed batches.
type Tally struct {
	journal.Counts
	// Rows is by table.
	Rows map[string]int64
}

// Add counts a batch in.
func (t *Tally) Add(change *journal.Change) {
	if t.Rows == nil {
		t.Rows = map[string]int64{}
	}
	t.Counts.Add(change.Counts)
	for i := range change.Add {
		if e := &change.Add[i]; e.Span == (journal.Span{}) { // else its rows are not new
			t.Rows[e.Table] += e.Rows
		}
	}
}

// Ingested is what an ingest committed, whether or not it finished.
type Ingested struct {
	Tally
	// Resumed counts the records that an interrupted run had already committed.
	Resumed int64
	// Skipped says that the table already had the tag.
	Skipped bool
	// After is the cursor before the first batch.
	After int64
	// FirstFailure is the place and cause of one of its failures.
	FirstFailure string
}

// Ingest runs files through the policies.
func (a *App) Ingest(stop context.Context, request Ingest) (result Ingested, err error) {
	source, name := &request.Source, request.Source.Table.Name
	if err := a.RequireTable(name); err != nil {
		return result, err
	}
	source.Name = ingestSource
	plan, err := a.Compile(stop, a.Config)
	if err == nil {
		plan, err = plan.WithSource(source)
	}
	if err != nil {
		return result, err
	}
	files := &consumer.Files{Table: name, Tags: request.Tags, Unless: request.IfNotExists, Watch: request.Watch, IfChanged: request.IfChanged}
	files.AllFailed = func(messages int64) bool {
		return result.Messages == messages && len(result.Rows) == 1 && result.Rows[table.Failures] > 0
	}
	if files.Unless != "" && !slices.Contains(files.Tags, files.Unless) && !slices.Contains(files.Tags, "ingest-by:"+files.Unless) {
		files.Tags = append(files.Tags, files.Unless)
	}
	label, err := plan.Labeller(name, files.Tags, request.CreationTime)
	if err != nil {
		return result, err
	}
	files.Reading.Codec, files.Reading.Options = plan.Files(source, name)
	for _, argument := range request.Files {
		found, err := a.findFiles(stop, argument, request.Stdin)
		if err != nil {
			return result, err
		}
		files.Files = append(files.Files, found...)
	}
	retrier := a.commandRetrier()
	lake, err := a.openForWriting(stop, plan.Schemas(), "ingest", retrier)
	if err != nil {
		return result, err
	}
	files.Ledger, result.After = lake, lake.Journal.State().Cursor
	work, release := outlast(stop)
	defer release()
	memory := a.Config.Heap()
	observe := func(change *journal.Change) {
		if result.Add(change); result.FirstFailure == "" {
			result.FirstFailure = ops.FirstFailure(work, lake, change)
		}
	}
	err = (&batcher.Pipeline{
		Source: files, Input: source, Batching: a.Config.Batching, Label: label,
		Plan: plan, Lake: lake, Budget: sink.NewBudget(memory), Memory: memory,
		Command: "ingest", Log: a.Log, Retrier: retrier, Observe: observe,
	}).Run(stop, work)
	if result.Resumed, result.Skipped = files.Resumed, files.Skipped; err == nil && !files.Finished {
		err = errors.New("interrupted; give the same command again to go on where it stopped (a pipe starts over, unless it has --if-not-exists)")
	}
	return result, cmp.Or(err, retrier.Health.Unpublished())
}
