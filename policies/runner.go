package policies

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// Batch is what all rows of a batch share.
type Batch struct {
	ID   string
	Time time.Time
	// Await calls try until it returns nil, or gives up. It waits out a registry's outage.
	Await func(try func() error) error
}

// Output takes rows and counts from a Runner. It must not keep the rows.
type Output func(tables []*table.Rows, counts journal.Counts) error

// Runner runs a Plan on one source's messages. It belongs to one goroutine at a time.
type Runner struct {
	plan    *Plan
	input   *input
	machine *jq.Machine

	decoder, keyDecoder *format.Decoder
	// kept lists the records that the records expression made of the present message, and unwrapped holds them.
	unwrapped value.Arena
	kept      []value.Value
	keep      func(value.Value) error
	// Each of these may be nil.
	records, chooseTable, chooseFormat *jq.Program

	// built is the growth that targets are of.
	built   *growth
	targets []*target
	// lone has the policies that have been run alone.
	lone map[*policyPlan]*reader
	// roots has the tables that the source feeds.
	roots    map[string]*target
	failures *table.Rows
	stored   []*table.Rows
	unstored []*table.Rows
	counts   journal.Counts
	// pending estimates the bytes of rows not yet output, and flushed those that are.
	pending, flushed int
	output           Output
	usage            map[journal.Policy]Usage
	stopwatch        stopwatch

	// evolves says that a target may want columns. A scout only finds out which. runRest has one run the rest of the chunk.
	evolves, scouting bool
	runRest           func(scout *Runner) (int, error)

	// storedInput is set during RunRows. While stamping, stamps has the _ingested_at of each of stored.
	storedInput    *storedInput
	rowArena       value.Arena
	stamping       bool
	stamps         []table.Column
	stampedSchemas []*table.Schema

	// The record being run.
	batch   Batch
	origin  format.Origin
	message *format.Message
	layout  format.Layout
	root    *target // nil while the message has no table
	key     value.Value
	hasKey  bool // key is the message's, decoded
	index   int
	alone   bool // the record is the whole message
	meta    value.Value
	// added is the record's rows so far: the work for policies, and what to undo.
	added []addedRow
}

type addedRow struct {
	rows  *table.Rows // nil if nothing was appended
	index int
	// isStored says that it is the present row of the lake.
	isStored bool
	// counted is the shape whose unread keys were counted for the row, if any were.
	counted *shape
	// by is the policy that gave the row, if one did.
	by *reader
	// readers run on row.
	readers []*reader
	row     value.Value
}

// whole returns the row with the columns that its readers do not look at.
func (r *Runner) whole(a addedRow) value.Value {
	if a.isStored {
		return r.storedInput.wholeRow()
	} else if a.rows == nil || a.rows.Schema.Raw {
		return a.row
	}
	row, _ := a.rows.Object(a.index, &value.Scanner{Arena: r.machine.Arena}) // text that was just encoded scans
	return row
}

// reader is a policy compiled for one Runner.
type reader struct {
	*policyPlan
	program *jq.Program
	emit    func(value.Value) error
	outputs int
	// used is since the last flush.
	used Usage
	// seesBatch says that the policy names _ingested_at or _batch. Others do not
	// get them, so that they give the same rows whenever they run.
	seesBatch bool
	// alone is a list of just this reader.
	alone [1]*reader
}

var batchFieldName = regexp.MustCompile(`\b(` + table.IngestedAt + `|` + table.Batch + `)\b`)

var errTooManyOutputs = errors.New("the expression gave more outputs for one input than limits.max_outputs")

// NewRunner returns a Runner for one of the config's sources.
func (p *Plan) NewRunner(source *config.Source) *Runner {
	in := p.inputs[source.Name]
	r := &Runner{
		plan: p, input: in, decoder: in.codec.NewDecoder(), keyDecoder: in.keyCodec.NewDecoder(),
		machine: p.NewMachine(), failures: table.NewRows(failureSchema), usage: map[journal.Policy]Usage{},
	}
	r.machine.Meta = func() value.Value {
		if in := r.storedInput; r.meta.IsNull() && in != nil {
			r.meta = StoredMeta(in.Rows, in.row, &in.scanner)
		} else if r.meta.IsNull() {
			if r.meta = r.origin.Meta(r.machine.Arena, r.message, r.index); r.hasKey {
				r.meta.Members()[format.MetaKey].Value = r.key
			}
		}
		return r.meta
	}
	compile := func(e *jq.Expr) *jq.Program {
		if e == nil {
			return nil
		}
		return r.machine.Compile(e)
	}
	r.records, r.chooseTable, r.chooseFormat = compile(in.records), compile(in.table), compile(in.format)
	r.keep = r.keepRecord
	r.build()
	return r
}

// Plan returns the plan that the Runner runs.
func (r *Runner) Plan() *Plan { return r.plan }

// build makes the targets, with the columns that their tables have now. They must hold no rows.
func (r *Runner) build() {
	p, names := r.plan, r.input.Table.Names()
	r.built, r.targets, r.stored, r.stampedSchemas, r.roots, r.lone = p.grown.Load(), nil, nil, nil, map[string]*target{}, map[*policyPlan]*reader{}
	r.unstored = nil
	for _, planned := range p.reach(names...) {
		t := newTarget(r.built.of(planned), r.machine)
		t.shapes.nameless, t.maxColumns, r.evolves = !p.keepsPayloads(), int(p.config.Limits.MaxColumns), r.evolves || t.Evolve
		if r.targets = append(r.targets, t); t.Stored() {
			r.stored, r.stampedSchemas = append(r.stored, t.rows), append(r.stampedSchemas, t.stamped)
		} else {
			r.unstored = append(r.unstored, t.rows)
		}
		if slices.Contains(names, t.Name) {
			r.roots[t.Name] = t
		}
	}
	r.stored, r.stampedSchemas = append(r.stored, r.failures), append(r.stampedSchemas, stampedFailures)
	r.stamps = slices.Repeat([]table.Column{{Type: table.BatchFields[0].Type}}, len(r.stored))
	for _, t := range r.targets {
		for _, policy := range t.tablePlan.readers {
			t.readers = append(t.readers, r.newReader(policy))
		}
	}
	if r.root != nil {
		r.root = r.roots[r.root.Name]
	}
}

func (r *Runner) reader(policy *policyPlan) *reader {
	if r.lone[policy] == nil {
		r.lone[policy] = r.newReader(policy)
	}
	return r.lone[policy]
}

func (r *Runner) newReader(policy *policyPlan) *reader {
	into := r.targets[slices.IndexFunc(r.targets, func(t *target) bool { return t.Name == policy.target.Name })]
	p := &reader{policyPlan: policy, program: r.machine.Compile(policy.query)}
	p.alone[0] = p
	p.seesBatch = !r.plan.tables[policy.Source].Raw() && policy.query.Mentions(batchFieldName)
	p.emit = func(v value.Value) error {
		if p.outputs++; p.outputs > int(r.plan.config.Limits.MaxOutputs) {
			return errTooManyOutputs
		}
		if fault := r.addRow(into, v, p); fault != nil {
			return fault
		}
		if p.used.Rows++; r.machine.Arena.Used > r.machine.Limits.ValueBytes {
			return value.ErrTooLarge
		}
		return nil
	}
	return p
}

// OutputAbove bounds the bytes of rows that a Runner holds, however many a message gives.
const OutputAbove = 4 << 20

// Run turns messages into rows and gives them to output, in one call or more. It returns
// how much of OutputAbove they took in all. Bad data becomes rows of _failures; the only errors are output's and Await's.
func (r *Runner) Run(batch Batch, origin format.Origin, messages []format.Message, output Output) (size int, err error) {
	r.start(batch, origin, output)
	defer r.release()
	var i int
	if r.evolves {
		r.runRest = func(scout *Runner) (int, error) { return scout.Run(batch, origin, messages[i:], discard) }
	}
	for i = range messages {
		r.message = &messages[i]
		if err := r.runMessage(); err != nil {
			return 0, err
		}
	}
	err = r.flush()
	return r.flushed, err
}

func (r *Runner) start(batch Batch, origin format.Origin, output Output) {
	r.batch, r.output, r.machine.Now, r.flushed, r.stopwatch = batch, output, batch.Time, 0, stopwatch{}
	if r.built != r.plan.grown.Load() {
		r.build()
	}
	r.startChunk(origin)
}

func (r *Runner) release() {
	r.decoder.Release()
	r.keyDecoder.Release()
	r.machine.Arena.Release()
	r.rowArena.Release()
	r.unwrapped.Release()
	r.kept = nil
	r.added, r.message, r.output, r.runRest, r.storedInput, r.stamping = nil, nil, nil, nil, nil, false
}

func (r *Runner) flush() error {
	for _, t := range r.targets {
		if t.shapes.takeUnknown(&r.counts); t.direct {
			r.counts.Direct = append(r.counts.Direct, t.Name)
		}
		if t.passed && !t.Stored() {
			r.counts.Unstored = append(r.counts.Unstored, t.Name)
		}
		t.direct, t.passed = false, false
	}
	r.counts.Failures = int64(r.failures.Len())
	r.sumUsage()
	tables := r.stored
	if r.stamping {
		tables = r.stampedRows()
	}
	err := r.output(tables, r.counts)
	footprint := 0
	for _, t := range r.targets {
		footprint += t.rows.Footprint()
	}
	for _, rows := range r.stored {
		if rows.Truncate(0); footprint+r.failures.Footprint() > 2*OutputAbove { // too much room to keep
			*rows = *table.NewRows(rows.Schema)
		}
	}
	r.counts, r.pending, r.flushed = journal.Counts{}, 0, r.flushed+r.pending
	return err
}

// begin starts on a record.
func (r *Runner) begin(index int) {
	r.machine.Arena.Reset()
	r.index, r.meta, r.added = index, value.Null, r.added[:0]
}

func (r *Runner) runMessage() error {
	if r.counts.Messages++; r.message.IsTombstone() {
		if r.counts.Tombstones++; r.input.Tombstones != "keep" {
			return nil
		}
	}
	r.begin(0)
	records, stage, err := r.decode()
	if err != nil && isOutage(err) {
		outage := r.batch.Await(func() error {
			if _, _, err := r.decode(); isOutage(err) {
				return err
			}
			return nil
		})
		if outage != nil {
			return outage
		}
		r.counts.Messages--
		return r.runMessage()
	}
	if err != nil {
		r.failMessage(stage, err)
		return r.flushIfFull(len(r.message.Value))
	}
	r.alone = len(records) == 1 && (r.records == nil || r.origin.Unwrapped())
	return r.runRecords(records)
}

func (r *Runner) runRecords(records []value.Value) (err error) {
	if len(records) == 0 {
		r.counts.Empty++
	}
	tainted := r.machine.Arena.Tainted
	for i, record := range records {
		for again := true; again; {
			r.begin(i)
			r.machine.Arena.Tainted = tainted
			r.runRecord(record)
			if again, err = r.end(); err != nil {
				return err
			}
		}
	}
	return nil
}

// end follows a record's run. A record that called for new columns is taken back, and must be run again.
func (r *Runner) end() (again bool, err error) {
	if r.evolves && r.wantsColumns() {
		r.undo(0)
		return true, r.evolve()
	}
	for _, rows := range r.unstored {
		rows.Truncate(0)
	}
	r.counts.Records++
	return false, r.flushIfFull(r.machine.Arena.Used)
}

func isOutage(err error) bool {
	_, is := errors.AsType[*format.OutageError](err)
	return is
}

func (r *Runner) flushIfFull(added int) error {
	if r.pending += added; r.pending > OutputAbove {
		return r.flush()
	}
	return nil
}

func (r *Runner) runRecord(record value.Value) {
	arena := r.machine.Arena
	if fault := r.addRow(r.root, record, nil); fault != nil {
		r.failRecord(stageConvert, fault, nil, record)
		return
	}
	r.pending, arena.Used = r.pending+arena.Used, 0 // the limit is on what policies build
	if failed, err := r.propagate(); err != nil {
		r.undo(0)
		r.failRecord(stagePolicy, err, failed, record)
	} else {
		r.root.direct = true
	}
}

// propagate runs the policies on the rows added so far, and on theirs. It stops at a transactional one that fails.
func (r *Runner) propagate() (*policyPlan, error) {
	arena := r.machine.Arena
	r.stopwatch.nextRecord()
	for i := 0; i < len(r.added); i++ {
		row := r.added[i].row
		for _, policy := range r.added[i].readers {
			mark, used := len(r.added), arena.Used
			var err error
			if policy.outputs = 0; r.stopwatch.weight == 0 && !policy.seesBatch {
				err = policy.program.Run(row, policy.emit)
			} else {
				err = r.runTimed(policy, row)
			}
			switch {
			case err == nil:
			case policy.Transactional:
				return policy.policyPlan, err
			default:
				r.undo(mark)
				// Part of what a failed run used stays spent, so that a runaway policy cannot
				// start afresh on each of a record's rows, and the other policies still have room.
				wasted := (arena.Used - used) / 2
				if errors.Is(err, jq.ErrTooManySteps) || errors.Is(err, jq.ErrTooSlow) {
					wasted = r.machine.Limits.ValueBytes / 4
				}
				size := r.failPolicy(policy.policyPlan, r.added[i], err)
				arena.Used = used + wasted + size
			}
		}
	}
	return nil, nil //nolint:nilnil // none failed
}

func (r *Runner) runTimed(policy *reader, row value.Value) error {
	if r.stopwatch.weight == 0 {
		return policy.program.Run(r.inputFor(policy, row), policy.emit)
	}
	started := time.Now()
	err := policy.program.Run(r.inputFor(policy, row), policy.emit)
	policy.used.Time += time.Since(started) * time.Duration(r.stopwatch.weight)
	return err
}

func (r *Runner) inputFor(policy *reader, row value.Value) value.Value {
	if !policy.seesBatch {
		return row
	}
	ingestedAt := table.AppendDatetime(r.machine.Arena.Bytes(32)[:0], r.batch.Time.UnixMicro())
	members := r.machine.Arena.Members(len(row.Members()) + 2)[:len(row.Members())]
	copy(members, row.Members())
	return value.Object(append(members,
		value.Member{Key: table.IngestedAt, Value: value.String(value.View(ingestedAt))},
		value.Member{Key: table.Batch, Value: value.String(r.batch.ID)}))
}

// addRow adds the row for v, or leaves the rows as they were.
func (r *Runner) addRow(t *target, v value.Value, by *reader) (fault *misfit) {
	const addedRowBytes = 64
	rows, index := t.rows, t.rows.Len()
	var counted *shape
	switch {
	case !t.schema.Raw:
		if fault = t.appendTyped(v); t.rest < 0 {
			counted = t.shapes.last
		}
	case t.Stored() || by != nil:
		fault = t.appendRaw(v)
	default: // a record that is only passed on need not be written out; a policy's output must, to be checked
		rows = nil
	}
	if fault != nil {
		rows.Truncate(index)
		return fault
	} else if rows != nil && len(t.readers) > 0 {
		v = t.lastRow(v)
	}
	r.added = slices.Grow(r.added, 1)[:len(r.added)+1]
	added := &r.added[len(r.added)-1]
	added.rows, added.isStored, added.index, added.counted, added.by, added.readers, added.row = rows, false, index, counted, by, t.readers, v
	t.passed = true
	r.machine.Arena.Used += addedRowBytes
	return nil
}

// undo takes back the record's rows from a mark on.
func (r *Runner) undo(mark int) {
	for i := len(r.added) - 1; i >= mark; i-- {
		if added := r.added[i]; added.rows != nil {
			added.rows.Truncate(added.index)
		}
		if counted := r.added[i].counted; counted != nil {
			counted.rows--
		}
		if by := r.added[i].by; by != nil {
			by.used.Rows--
		}
	}
	r.added = r.added[:mark]
}
