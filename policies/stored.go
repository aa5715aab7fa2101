package policies

import (
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
)

// storedInput is rows of the lake that a Runner is running on.
type storedInput struct {
	rows *table.Rows
	// own is rows without the batch's columns, and row the one being run.
	own     table.Rows
	row     int
	scanner value.Scanner
}

// Columns returns those that RunRows needs of a table of the config, or of _failures.
func (p *Plan) Columns(name string) []table.Field {
	if name == table.Failures {
		return failureSchema.Stored().Fields
	}
	return p.grown.Load().of(p.tables[name]).schema.Stored().Fields
}

// RunRows is Run for stored rows. Given a policy, it runs that alone, on rows of its source or on its rows of _failures;
// the rows have Columns, and what is made of them keeps their ingestion times. Otherwise each row is a record.
func (r *Runner) RunRows(batch Batch, rows *table.Rows, policy journal.Policy, output Output) (size int, err error) {
	r.start(batch, format.Origin{Layout: format.Layout{Format: config.JSON}}, output)
	defer r.release()
	in := &storedInput{rows: rows, own: *rows, scanner: value.Scanner{Arena: r.machine.Arena}}
	if r.storedInput, r.stamping = in, policy.Table != ""; r.stamping {
		in.own.Columns = rows.Columns[:len(rows.Columns)-len(table.BatchFields)]
	}
	r.runRest = func(scout *Runner) (int, error) {
		rest := table.NewRows(rows.Schema)
		rest.AppendRange(rows, in.row, rows.Len())
		return scout.RunRows(batch, rest, policy, discard)
	}
	run := r.runStoredRecord
	if r.stamping {
		run = r.policyRun(policy)
	}
	for ; in.row < rows.Len(); in.row++ {
		r.counts.Messages++
		if err := run(); err != nil {
			return 0, err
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
	row, err := in.rows.Object(in.row, &in.scanner)
	if err != nil {
		return err
	}
	r.message, r.alone = &format.Message{Record: row}, false
	records := []value.Value{row}
	if r.records != nil {
		if records, err = r.unwrap(records); err != nil {
			r.failMessage(stageRecords, err)
			return r.flushIfFull(r.rowArena.Used)
		}
	}
	return r.runRecords(records)
}

// policyRun returns what runs a policy on the present stored row.
func (r *Runner) policyRun(id journal.Policy) func() error {
	in, planned := r.storedInput, r.plan.policy(id)
	times, batches := in.rows.Column(table.IngestedAt), in.rows.Column(table.Batch)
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
	if payloads := in.rows.Column("payload"); in.rows.Schema.Name == table.Failures {
		return func() (added addedRow, err error) {
			added.row, err = in.scanner.Parse(payloads.Bytes(in.row))
			return added, err
		}
	} else if r.plan.tables[policy.Source].Raw() {
		return func() (added addedRow, err error) {
			added.row, err = in.rows.Columns[0].Value(in.row, &in.scanner)
			return added, err
		}
	}
	keys, whole := policy.query.Reads()
	var read []int
	for i := range in.own.Columns {
		if whole || slices.Contains(keys, in.rows.Schema.Fields[i].Name) {
			read = append(read, i)
		}
	}
	return func() (_ addedRow, err error) {
		members := r.machine.Arena.Members(len(read))
		for at := 0; at < len(read) && err == nil; at++ {
			members[at].Key = in.rows.Schema.Fields[read[at]].Name
			members[at].Value, err = in.rows.Columns[read[at]].Value(in.row, &in.scanner)
		}
		return addedRow{stored: &in.own, index: in.row, row: value.Distinct(members)}, err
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
	if in.rows.Schema.Name == table.Failures {
		return in.rows.Column("source").Bytes(in.row), in.rows.Column("origin").Bytes(in.row)
	}
	return source, "table " + in.rows.Schema.Name
}
