package sink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

	// schemas has those of the rows so far. Rows of different ones share no extent.
	schemas []*table.Schema
	// cursors is set for a Copy, and has the cursor of each batch.
	cursors map[string]int64

	byKey     map[string]*stagedExtent
	extents   []*stagedExtent
	sealed    int // how many of extents take no more rows
	footprint int
	openFiles int
	crowded   bool

	ctx    context.Context //nolint:containedctx // of the writes that go on between calls
	cancel context.CancelFunc
	writes *errgroup.Group

	// picks has the rows for each extent that one Append reaches.
	picks   [][]int32
	key     []byte
	scanner value.Scanner
}

type stagedExtent struct {
	journal.Extent
	rows      *table.Rows // not yet in a row group; may be nil
	footprint int
	cursors   map[string]int64
	// arriving is its place in picks, from 1, during an Append that reaches it.
	arriving int
	// written is closed once the row groups so far are; the next waits for it, and then owns the fields below.
	written chan struct{}
	out     store.Writer
	file    *extent.File
}

// Stage starts a batch's extents. It must end in Finish or Discard.
func (d *Draft) Stage(ctx context.Context, budget *Budget, ingestedAt time.Time) *Staging {
	s := &Staging{lake: d.lake, budget: budget, draft: d, time: ingestedAt, byKey: map[string]*stagedExtent{}, scanner: value.Scanner{Arena: new(value.Arena)}}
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
	var partition []*table.Column
	for _, name := range rows.Schema.PartitionBy {
		partition = append(partition, &rows.Columns[rows.Schema.Index(name)])
	}
	if len(partition) > 0 {
		s.appendPartitioned(rows, partition)
	} else if rows.Len() > 0 {
		e := s.extentFor(rows.Schema, nil, 0)
		e.rows.AppendRange(rows, 0, rows.Len())
		s.noteAppended(e, rows.Len())
	}
	s.shrink()
	return context.Cause(s.ctx)
}

// appendPartitioned visits each extent once, since rows that go to many in turn would miss the cache at every value.
func (s *Staging) appendPartitioned(rows *table.Rows, partition []*table.Column) {
	var reached []*stagedExtent
	var e *stagedExtent
	for row := range rows.Len() {
		if row == 0 || slices.ContainsFunc(partition, func(c *table.Column) bool { return !c.Same(row-1, row) }) {
			e = s.extentFor(rows.Schema, partition, row)
		}
		if e.arriving == 0 {
			reached = append(reached, e)
			if e.arriving = len(reached); len(s.picks) < len(reached) {
				s.picks = append(s.picks, nil)
			}
		}
		s.picks[e.arriving-1] = append(s.picks[e.arriving-1], int32(row))
	}
	for i, e := range reached {
		picked := s.picks[i]
		appendPicked(e.rows, rows, picked)
		e.arriving, s.picks[i] = 0, picked[:0]
		s.noteAppended(e, len(picked))
	}
}

// appendPicked copies some rows of src, given in rising order.
func appendPicked(dst, src *table.Rows, picked []int32) {
	if from, to := int(picked[0]), int(picked[len(picked)-1])+1; to-from == len(picked) {
		dst.AppendRange(src, from, to)
		return
	}
	for i := range src.Columns {
		to, from := &dst.Columns[i], &src.Columns[i]
		inBytes := from.Type.InBytes()
		for _, row := range picked {
			switch {
			case from.Present[row] == 0:
				to.AppendNull()
			case inBytes:
				to.AppendBytes(from.Bytes(int(row)))
			default:
				to.AppendInt(from.Ints[row])
			}
		}
	}
}

// noteAppended takes account of e's last so many rows, and writes a row group if they fill one.
func (s *Staging) noteAppended(e *stagedExtent, count int) {
	from, to := e.rows.Len()-count, e.rows.Len()
	if s.cursors != nil {
		s.noteBatches(e, e.rows.Column(table.Batch), from, to)
	} else if own := e.rows.Column(table.IngestedAt); own != nil {
		e.Created = time.UnixMicro(max(e.Created.UnixMicro(), slices.Max(own.Ints[from:to]))).UTC()
	} else {
		e.Created = s.time
	}
	if s.account(e, e.rows.Footprint()); e.footprint >= s.budget.group/2 && (e.rows.Size() >= s.budget.group || to >= groupRows) {
		s.writeGroup(e, false)
	}
}

// shrink keeps the buffers within the budget.
func (s *Staging) shrink() {
	overhead := extentBytes * len(s.extents)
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

func (s *Staging) account(e *stagedExtent, footprint int) {
	if grown := footprint - e.footprint; grown != 0 {
		s.budget.buffered.Add(int64(grown))
		s.footprint, e.footprint = s.footprint+grown, footprint
	}
}

func (s *Staging) extentFor(schema *table.Schema, partition []*table.Column, row int) *stagedExtent {
	number := slices.Index(s.schemas, schema)
	if number < 0 {
		number, s.schemas = len(s.schemas), append(s.schemas, schema)
	}
	s.key = strconv.AppendInt(s.key[:0], int64(number), 10)
	for _, c := range partition {
		if s.key = append(s.key, '/', c.Present[row]); c.Type.InBytes() {
			s.key = append(append(strconv.AppendInt(s.key, int64(len(c.Bytes(row))), 10), ':'), c.Bytes(row)...)
		} else {
			s.key = strconv.AppendInt(s.key, c.Ints[row], 10)
		}
	}
	e := s.byKey[string(s.key)]
	if e == nil {
		e = &stagedExtent{Extent: journal.Extent{ID: s.draft.newID(), Table: schema.Name}}
		for _, c := range partition {
			s.scanner.Arena.Reset()
			e.Partition = append(e.Partition, strings.Clone(c.PartitionText(row, &s.scanner)))
		}
		s.byKey[string(s.key)], s.extents = e, append(s.extents, e)
	}
	if e.rows == nil && (len(partition) == 0 || e.written != nil) {
		e.rows, _ = s.lake.spareRows(schema).Get().(*table.Rows)
	}
	if e.rows == nil || e.rows.Schema != schema {
		e.rows = table.NewRows(schema)
	}
	return e
}

func (l *Lake) spareRows(schema *table.Schema) *sync.Pool {
	pool, _ := l.spare.LoadOrStore(schema.Name, new(sync.Pool))
	return pool.(*sync.Pool) //nolint:forcetypeassert // the map holds nothing else
}

// writeGroup hands e's buffered rows to the background. last also finishes the file.
func (s *Staging) writeGroup(e *stagedExtent, last bool) {
	rows, weight := e.rows, int64(min(e.footprint, s.budget.encodingSize))
	if s.budget.encoding.Acquire(s.ctx, weight) != nil {
		s.crowded = true // the staging has failed, and takes no more
		return
	}
	previous, written := e.written, make(chan struct{})
	if previous == nil {
		s.openFiles++
	}
	s.account(e, 0)
	e.rows, e.written = nil, written
	s.writes.Go(func() (err error) {
		release := sync.OnceFunc(func() { s.budget.encoding.Release(weight) })
		defer release()
		var group *extent.RowGroup
		if rows != nil {
			if group, err = s.encode(rows); err != nil {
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

func (s *Staging) encode(rows *table.Rows) (*extent.RowGroup, error) {
	group, err := s.lake.encoders.Encode(rows, s.constants)
	if rows.Size() >= s.budget.group/4 {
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
	for _, e := range s.extents[s.sealed:] {
		s.writeGroup(e, true)
	}
	s.sealed = len(s.extents)
	clear(s.byKey)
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
	var written []journal.Extent
	for _, e := range s.extents {
		if s.account(e, 0); e.out != nil {
			e.out.Abandon()
		}
		if e.written != nil {
			written = append(written, e.Extent)
		}
	}
	s.lake.Unstage(ctx, written)
}
