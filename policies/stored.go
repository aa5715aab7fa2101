package policies

import (
	"cmp"
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
)

// Stored is rows of the lake to run on.
type Stored struct {
	Rows *table.Rows
	// Policy, if set, is run alone, on rows of its source or on its rows of _failures; the rows have Columns, and
	// what is made of them keeps their ingestion times. Otherwise each row is a record.
	Policy journal.Policy
	// Whole is set if Rows has only the columns that jq reads. A failure's payload needs all.
	Whole table.Widener
}

// storedInput is the rows that a Runner is running on.
type storedInput struct {
	Stored
	// row is the one being run, and view gives what jq reads of it.
	row     int
	view    *table.View
	scanner value.Scanner
	// err is wholeRow's, and ends the run.
	err error
}

// own leaves out the batch's columns, where a policy's input has them.
func (in *storedInput) own(rows *table.Rows) []table.Field {
	if in.Policy.Table == "" {
		return rows.Schema.Fields
	}
	return rows.Schema.Fields[:len(rows.Columns)-len(table.BatchFields)]
}

// wholeRow returns the present row with all of its columns.
func (in *storedInput) wholeRow() (row value.Value) {
	rows, at := in.Rows, in.row
	if in.Whole != nil {
		rows, at, in.err = in.Whole(at)
	}
	if in.err == nil {
		row, in.err = table.NewView(in.own(rows), nil, true).Object(rows, at, &in.scanner)
	}
	return row
}

// Narrow returns those of Columns that a policy reads, or nil if it needs them all.
func (p *Plan) Narrow(id journal.Policy) []table.Field {
	keys, whole := p.policy(id).query.Reads()
	if whole || p.tables[id.Source].Raw() {
		return nil
	}
	return slices.DeleteFunc(p.Columns(id.Source), func(f table.Field) bool {
		return !slices.Contains(keys, f.Name) && !slices.Contains(table.BatchFields, f)
	})
}

// Columns returns those that RunRows needs of a table of the config, or of _failures.
func (p *Plan) Columns(name string) []table.Field {
	if name == table.Failures {
		return failureSchema.Stored().Fields
	}
	return p.grown.Load().of(p.tables[name]).schema.Stored().Fields
}

// RunRows is Run for stored rows.
func (r *Runner) RunRows(batch Batch, stored Stored, output Output) (size int, err error) {
	r.start(batch, format.Origin{Layout: format.Layout{Format: config.JSON}}, output)
	defer r.release()
	in, rows := &storedInput{Stored: stored, scanner: value.Scanner{Arena: r.machine.Arena}}, stored.Rows
	r.storedInput, r.stamping, r.message = in, stored.Policy.Table != "", new(format.Message)
	r.runRest = func(scout *Runner) (int, error) {
		rest := table.NewRows(rows.Schema)
		rest.AppendRange(rows, in.row, rows.Len())
		return scout.RunRows(batch, Stored{Rows: rest, Policy: stored.Policy}, discard)
	}
	run, expr := r.runStoredRecord, r.input.records
	if r.stamping {
		run, expr = r.policyRun(stored.Policy), r.plan.policy(stored.Policy).query
	}
	keys, whole := []string(nil), true
	if expr != nil {
		keys, whole = expr.Reads()
	}
	in.view = table.NewView(in.own(rows), keys, whole)
	for ; in.row < rows.Len(); in.row++ {
		r.counts.Messages++
		if err := run(); err != nil || in.err != nil {
			return 0, cmp.Or(err, in.err)
		}
	}
	err = r.flush()
	return r.flushed, err
}

// runStoredRecord sends a row, or what the source's records expression makes of it, to the source's table.
func (r *Runner) runStoredRecord() error {
	in := r.storedInput
	in.scanner.Arena = &r.rowArena // the row outlives its records
	r.rowArena.Reset()
	r.begin(0)
	row, err := in.view.Object(in.Rows, in.row, &in.scanner)
	if r.alone = false; err != nil {
		return err
	}
	records := []value.Value{row}
	if r.records != nil {
		if records, err = r.unwrap(records); err != nil {
			r.message.Record = in.wholeRow()
			r.failMessage(stageRecords, err)
			r.message.Record = value.Null
			return r.flushIfFull(r.rowArena.Used)
		}
	}
	return r.runRecords(records)
}

// policyRun returns what runs a policy on the present stored row.
func (r *Runner) policyRun(id journal.Policy) func() error {
	in, planned := r.storedInput, r.plan.policy(id)
	times, batches := in.Rows.Column(table.IngestedAt), in.Rows.Column(table.Batch)
	input := r.inputOf(planned)
	return func() (err error) {
		if in.row == 0 || !times.Same(in.row-1, in.row) {
			r.stamp()
			r.batch.Time = time.UnixMicro(times.Ints[in.row]).UTC()
			r.machine.Now = r.batch.Time
		}
		r.batch.ID = batches.Bytes(in.row)
		for again := true; again && err == nil; {
			r.begin(0)
			var added addedRow
			if added, err = input(); err == nil {
				r.runAlone(r.reader(planned), added)
				again, err = r.end()
			}
		}
		return err
	}
}

// inputOf returns what gives the present stored row as a policy sees it.
func (r *Runner) inputOf(policy *policyPlan) func() (addedRow, error) {
	in := r.storedInput
	if payloads := in.Rows.Column("payload"); in.Rows.Schema.Name == table.Failures {
		return func() (added addedRow, err error) {
			added.row, err = in.scanner.Parse(payloads.Bytes(in.row))
			return added, err
		}
	} else if r.plan.tables[policy.Source].Raw() {
		return func() (added addedRow, err error) {
			added.row, err = in.Rows.Columns[0].Value(in.row, &in.scanner)
			return added, err
		}
	}
	return func() (added addedRow, err error) {
		added.isStored = true
		added.row, err = in.view.Object(in.Rows, in.row, &in.scanner)
		return added, err
	}
}

// runAlone runs one policy, and those that follow from it. The input is stored already, so a transactional
// failure takes back just this run, and is recorded as the first policy's, to be tried again from there.
func (r *Runner) runAlone(policy *reader, input addedRow) {
	input.readers = policy.alone[:]
	r.added = append(r.added, input)
	if failed, err := r.propagate(); err != nil {
		if r.undo(0); failed != policy.policyPlan {
			err = &misfit{subject: "policy " + failed.id().String(), cause: err}
		}
		r.failPolicy(policy.policyPlan, input, err)
	}
}

// stamp gives the present ingestion time to the rows that have none yet.
func (r *Runner) stamp() {
	for i, rows := range r.stored {
		for at := &r.stamps[i]; len(at.Present) < rows.Len(); {
			at.AppendInt(r.batch.Time.UnixMicro())
		}
	}
}

// stampedRows returns the rows so far, each with its own _ingested_at, until they are next added to.
func (r *Runner) stampedRows() (all []*table.Rows) {
	r.stamp()
	for i, rows := range r.stored {
		all = append(all, &table.Rows{Schema: r.stampedSchemas[i], Columns: append(slices.Clip(rows.Columns), r.stamps[i])})
		r.stamps[i].Present, r.stamps[i].Ints = r.stamps[i].Present[:0], r.stamps[i].Ints[:0]
	}
	return all
}

func stamped(schema *table.Schema) *table.Schema {
	with := *schema
	with.Fields = append(slices.Clip(schema.Fields), table.BatchFields[0])
	return &with
}

// place names the present stored row for a person, and the source that it first came from.
func (in *storedInput) place(source string) (_, origin string) {
	if in.Rows.Schema.Name == table.Failures {
		return in.Rows.Column("source").Bytes(in.row), in.Rows.Column("origin").Bytes(in.row)
	}
	return source, "table " + in.Rows.Schema.Name
}
