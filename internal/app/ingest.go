package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"streamer/batcher"
	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/sink"
)

// Ingest says which files to send to a table.
type Ingest struct {
	Table string
	Paths []string
	// Format, if empty, follows from each file's name.
	Format config.Format
	Stdin  io.Reader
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
		t.Rows[change.Add[i].Table] += change.Add[i].Rows
	}
}

// Ingested is what an ingest committed, whether or not it finished.
type Ingested struct {
	Tally
	// Resumed counts the records that an interrupted run had already committed.
	Resumed int64
	// After is the cursor before the first batch.
	After int64
	// FirstFailure is the place and cause of one of its failures.
	FirstFailure string
}

// IngestSource is the source that ingested rows are counted under. No configured source can have this name.
const IngestSource = "_ingest"

// Ingest runs files through the policies.
func (a *App) Ingest(stop context.Context, request Ingest) (result Ingested, err error) {
	if a.Config.Table(request.Table) == nil {
		return result, config.Errorf("the config has no table %q; %s", request.Table, config.Suggest(request.Table, a.Config.TableNames()))
	}
	plan, err := policies.Compile(a.Config)
	if err != nil {
		return result, err
	}
	files := &consumer.Files{Table: request.Table, Stdin: request.Stdin, Limits: a.Config.Limits}
	for _, path := range request.Paths {
		file, err := describeFile(path, request.Format)
		if err != nil {
			return result, err
		}
		files.Files = append(files.Files, file)
	}
	retrier := a.commandRetrier()
	lake, err := a.openForWriting(stop, plan, "ingest", retrier)
	if err != nil {
		return result, err
	}
	files.Ledger, result.After = lake, lake.Journal.State().Cursor
	work, release := outlast(stop)
	defer release()
	memory := a.Config.Heap()
	var firstFailed *journal.Extent
	observe := func(change *journal.Change) {
		result.Add(change)
		if i := slices.IndexFunc(change.Add, func(e journal.Extent) bool { return e.Table == table.Failures }); i >= 0 && firstFailed == nil {
			firstFailed = &change.Add[i]
		}
	}
	err = (&batcher.Pipeline{
		Source: files, Input: &config.Source{Name: IngestSource, Table: request.Table, Batching: a.Config.Batching},
		Plan: plan, Lake: lake, Budget: sink.NewBudget(memory, 1), Memory: memory,
		Command: "ingest", Log: a.Log, Retrier: retrier, Observe: observe,
	}).Run(stop, work)
	if result.Resumed = files.Resumed; err == nil && !files.Finished {
		err = errors.New("interrupted; give the same command again to go on where it stopped (standard input starts over)")
	}
	if firstFailed != nil {
		result.FirstFailure = firstFailure(work, lake, firstFailed)
	}
	return result, cmp.Or(err, retrier.Health.Unpublished())
}

func firstFailure(ctx context.Context, lake *sink.Lake, e *journal.Extent) (text string) {
	schema := lake.Journal.State().Tables[table.Failures].Schema
	columns := []table.Field{schema.Fields[schema.Index("origin")], schema.Fields[schema.Index("error")]}
	err := lake.Scan(ctx, schema, e, columns, func(rows *table.Rows) error {
		text = rows.Columns[0].Bytes(0) + ": " + rows.Columns[1].Bytes(0)
		return io.EOF
	})
	return cmp.Or(text, fmt.Sprint("unreadable: ", err))
}

// describeFile refuses what cannot be read before anything is written.
func describeFile(path string, format config.Format) (consumer.File, error) {
	if path != "-" {
		if info, err := os.Stat(path); err != nil {
			return consumer.File{}, config.Errorf("%s: %v", path, errors.Unwrap(err))
		} else if info.IsDir() {
			return consumer.File{}, config.Errorf("%s is a folder; name its files, as in %s", path, filepath.Join(path, "*.json"))
		}
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case format != "":
	case extension == ".txt", extension == ".log":
		format = config.Text
	case slices.Contains([]string{".csv", ".tsv", ".avro", ".parquet", ".xlsx", ".gz", ".zst", ".zip"}, extension):
		return consumer.File{}, config.Errorf("%s: this version reads uncompressed JSON and text; convert the file, or say what it holds with --format", path)
	default:
		format = config.JSON
	}
	return consumer.File{Path: path, Format: format}, nil
}
