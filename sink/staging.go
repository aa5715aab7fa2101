package sink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink/extent"
)

const (
	groupRows = 1 << 20
	// extentBytes is the memory for an extent's description and statistics, here and in the entry.
	extentBytes = 2048
	// filesAtOnce bounds the files that are being finished, and those that a batch keeps open.
	filesAtOnce = 64
)

// Staging writes one batch's extents outside the tables: as a rule one for each table and
// partition, with rows in the order given. Its methods are called one at a time.
type Staging struct {
	lake   *Lake
	budget *Budget
	draft  *Draft
	time   time.Time
	// constants is the one row of table.BatchFields.
	constants *table.Rows

	// schemas has those of the rows so far, and intakes one for each since the last Seal.
	schemas []*table.Schema
	intakes []*intake
	// cursors is set for a Copy, and has the cursor of each batch.
	cursors map[string]int64

	extents []*stagedExtent
	sealed  int // how many of extents take no more rows
	// footprint is of all buffers, and shared of those that hold runs.
	footprint, shared int
	openFiles         int
	crowded           bool

	ctx    context.Context //nolint:containedctx // of the writes that go on between calls
	cancel context.CancelFunc
	writes *errgroup.Group

	key     []byte
	scanner value.Scanner
}

type stagedExtent struct {
	journal.Extent
	schema *table.Schema
	// The rows that are not yet in a row group are those of runs, and then rows, which may be nil. inRuns and footprint are their bytes.
	runs              []run
	rows              *table.Rows
	inRuns, footprint int
	cursors           map[string]int64
	// arriving belongs to scatter.
	arriving int
	// written is closed once the row groups so far are; the next waits for it, and then owns the fields below.
	written chan struct{}
	out     store.Writer
	file    *extent.File
}

// Stage starts a batch's extents. It must end in Finish or Discard.
func (d *Draft) Stage(ctx context.Context, budget *Budget, ingestedAt time.Time) *Staging {
	s := &Staging{lake: d.lake, budget: budget, draft: d, time: ingestedAt, scanner: value.Scanner{Arena: new(value.Arena)}}
	s.constants = table.NewRows(&table.Schema{Fields: table.BatchFields})
	s.constants.Columns[0].AppendInt(ingestedAt.UnixMicro())
	s.constants.Columns[1].AppendBytes(d.Token)
	ctx, s.cancel = context.WithCancel(ctx)
	s.writes, s.ctx = errgroup.WithContext(ctx)
	s.writes.SetLimit(filesAtOnce)
	return s
}

// Crowded reports whether the batch should be cut, because its rows are spread too thinly to write any out.
func (s *Staging) Crowded() bool { return s.crowded || s.openFiles >= filesAtOnce }

// Append copies rows in, with the batch's _ingested_at and _batch unless they have their own. It waits while too many are being encoded or written.
func (s *Staging) Append(rows *table.Rows) error {
	if rows.Len() > 0 {
		s.take(s.intakeFor(rows.Schema), rows)
	}
	s.shrink()
	return context.Cause(s.ctx)
}

// noteAppended takes account of the last so many rows in e's buffer, and writes a row group if they fill one.
func (s *Staging) noteAppended(e *stagedExtent, count int) {
	s.noteRows(e, run{e.rows, e.rows.Len() - count, e.rows.Len()})
	if s.account(&e.footprint, e.rows.Footprint()); e.footprint >= s.budget.group/2 && (e.rows.Size() >= s.budget.group || e.rows.Len() >= groupRows) {
		s.writeGroup(e, false)
	}
}

// noteRows finds what an extent must say of its rows' batches.
func (s *Staging) noteRows(e *stagedExtent, r run) {
	if s.cursors != nil {
		s.noteBatches(e, r.rows.Column(table.Batch), r.from, r.to)
	} else if own := r.rows.Column(table.IngestedAt); own != nil {
		e.Created = time.UnixMicro(max(e.Created.UnixMicro(), slices.Max(own.Ints[r.from:r.to]))).UTC()
	} else {
		e.Created = s.time
	}
}

// shrink keeps the buffers within the budget.
func (s *Staging) shrink() {
	overhead := extentBytes * len(s.extents)
	if s.budget.exceeded(s.footprint, overhead) {
		s.scatterAll()
	}
	for !s.Crowded() && s.budget.exceeded(s.footprint, overhead) {
		largest := slices.MaxFunc(s.extents[s.sealed:], func(a, b *stagedExtent) int { return a.footprint - b.footprint })
		if s.crowded = largest.footprint < s.budget.group/8; !s.crowded {
			s.writeGroup(largest, false)
		}
	}
	// Rows already under way still arrive after a cut is asked for. If they are many, they get extents of their own.
	if s.budget.exceeded(s.footprint/4*3, 0) {
		s.crowded = true
		s.Seal()
	}
}

// account changes a part of the staging's footprint.
func (s *Staging) account(part *int, footprint int) {
	if grown := footprint - *part; grown != 0 {
		s.budget.buffered.Add(int64(grown))
		s.footprint, *part = s.footprint+grown, footprint
	}
}

// bufferOf returns an extent's own buffer. A spare one is large, so a partition must first have shown that it needs it.
func (s *Staging) bufferOf(e *stagedExtent) *table.Rows {
	if e.rows == nil && (len(e.Partition) == 0 || e.written != nil) {
		e.rows = s.lake.spareBuffer(e.schema)
	} else if e.rows == nil {
		e.rows = table.NewRows(e.schema)
	}
	return e.rows
}

// spareBuffer returns an empty buffer, which may have room from an earlier use.
func (l *Lake) spareBuffer(schema *table.Schema) *table.Rows {
	if rows, ok := l.spareRows(schema).Get().(*table.Rows); ok && slices.Equal(rows.Schema.Fields, schema.Fields) {
		rows.Schema = schema
		return rows
	}
	return table.NewRows(schema)
}

func (l *Lake) spareRows(schema *table.Schema) *sync.Pool {
	pool, _ := l.spare.LoadOrStore(schema.Name, new(sync.Pool))
	return pool.(*sync.Pool) //nolint:forcetypeassert // the map holds nothing else
}

// writeGroup hands e's buffered rows to the background. last also finishes the file.
func (s *Staging) writeGroup(e *stagedExtent, last bool) {
	runs, rows, weight := e.runs, e.rows, int64(min(e.footprint+e.inRuns, s.budget.encodingSize))
	if s.budget.encoding.Acquire(s.ctx, weight) != nil {
		s.crowded = true // the staging has failed, and takes no more
		return
	}
	previous, written := e.written, make(chan struct{})
	if previous == nil {
		s.openFiles++
	}
	s.account(&e.footprint, 0)
	e.runs, e.inRuns, e.rows, e.written = nil, 0, nil, written
	s.writes.Go(func() (err error) {
		release := sync.OnceFunc(func() { s.budget.encoding.Release(weight) })
		defer release()
		var group *extent.RowGroup
		if rows != nil || runs != nil {
			if group, err = s.encode(runs, rows); err != nil {
				return err
			}
		}
		if previous != nil {
			select {
			case <-previous:
			case <-s.ctx.Done():
				return context.Cause(s.ctx)
			}
		}
		err = s.write(e, group)
		if release(); err == nil && last {
			err = e.finish()
		}
		if err != nil {
			return fmt.Errorf("staging rows of table %s: %w", e.Table, err)
		}
		close(written)
		return nil
	})
}

// encode makes a row group of the runs, which it forgets, and then the rows.
func (s *Staging) encode(runs []run, rows *table.Rows) (*extent.RowGroup, error) {
	if len(runs) > 0 {
		all := s.lake.spareBuffer(runs[0].rows.Schema)
		for _, r := range runs {
			all.AppendRange(r.rows, r.from, r.to)
		}
		if clear(runs); rows != nil {
			all.AppendRange(rows, 0, rows.Len())
		}
		rows = all
	}
	group, err := s.lake.encoders.Encode(rows, s.constants)
	if len(runs) > 0 || rows.Size() >= s.budget.group/4 {
		rows.Truncate(0)
		s.lake.spareRows(rows.Schema).Put(rows)
	}
	return group, err
}

func (s *Staging) write(e *stagedExtent, group *extent.RowGroup) (err error) {
	if e.file == nil {
		if e.out, err = s.lake.Store.Create(s.ctx, stagedKey(&e.Extent)); err != nil {
			return err
		}
		e.file = extent.NewFile(e.out)
	}
	if group == nil {
		return nil
	}
	return e.file.Append(group)
}

func (e *stagedExtent) finish() error {
	if e.Span.First < e.Span.Last {
		e.file.SetCursors(e.cursors)
	}
	summary, err := e.file.Finish()
	if err != nil {
		return err
	}
	out := e.out
	e.Rows, e.Bytes, e.Stats, e.out, e.file = summary.Rows, summary.Bytes, summary.Stats, nil, nil
	return out.Finish()
}

// Seal ends the extents so far, and returns once the buffers are empty.
func (s *Staging) Seal() {
	s.scatterAll()
	for _, e := range s.extents[s.sealed:] {
		s.writeGroup(e, true)
	}
	s.sealed, s.intakes = len(s.extents), nil
	s.account(&s.shared, 0)
}

// Finish follows Seal, and returns once the extents are durable. After an error, call Discard.
func (s *Staging) Finish() ([]journal.Extent, error) {
	defer s.cancel()
	interrupted := context.Cause(s.ctx)
	if err := s.writes.Wait(); err != nil || interrupted != nil {
		return nil, cmp.Or(err, interrupted)
	}
	extents := make([]journal.Extent, len(s.extents))
	for i, e := range s.extents {
		extents[i] = e.Extent
	}
	return extents, nil
}

// Discard deletes the staged files. It must not be called if a change that adds them may have committed.
// What it cannot delete, a sweep does.
func (s *Staging) Discard(ctx context.Context) {
	s.cancel()
	_ = s.writes.Wait()
	s.budget.buffered.Add(-int64(s.footprint))
	s.footprint = 0
	var written []journal.Extent
	for _, e := range s.extents {
		if e.out != nil {
			e.out.Abandon()
		}
		if e.written != nil {
			written = append(written, e.Extent)
		}
	}
	s.lake.Unstage(ctx, written)
}
