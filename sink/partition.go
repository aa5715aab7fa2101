package sink

import (
	"slices"
	"strings"

	"streamer/internal/journal"
	"streamer/internal/table"
)

// intake sends a staging's rows of one schema to their extents. Rows of different schemas share no extent.
type intake struct {
	given *table.Schema
	// kept is given without the partition columns, unless it has no others. columns has the positions of its fields in given.
	kept               *table.Schema
	columns, partition []int
	byKey              map[string]*stagedExtent

	// waiting holds rows of mixed partitions until they are enough to move many at a time, and bound has each one's extent.
	waiting   *table.Rows
	bound     []*stagedExtent
	footprint int
}

// run is some of an extent's rows, in a buffer that it shares with others.
type run struct {
	rows     *table.Rows
	from, to int
}

const runBytes = 48 // with its share of spare room

func (s *Staging) intakeFor(schema *table.Schema) *intake {
	if i := slices.IndexFunc(s.intakes, func(in *intake) bool { return in.given == schema }); i >= 0 {
		return s.intakes[i]
	}
	if !slices.Contains(s.schemas, schema) {
		s.schemas = append(s.schemas, schema)
	}
	in := &intake{given: schema, kept: &table.Schema{Name: schema.Name, PartitionBy: schema.PartitionBy}, byKey: map[string]*stagedExtent{}}
	for _, name := range schema.PartitionBy {
		in.partition = append(in.partition, schema.Index(name))
	}
	for i, field := range schema.Fields {
		if !slices.Contains(in.partition, i) || slices.Contains(table.BatchFields, field) || len(in.partition) == len(schema.Fields) {
			in.kept.Fields, in.columns = append(in.kept.Fields, field), append(in.columns, i)
		}
	}
	in.waiting, s.intakes = table.NewRows(in.kept), append(s.intakes, in)
	return in
}

// take copies in rows, of which there are some.
func (s *Staging) take(in *intake, rows *table.Rows) {
	kept := &table.Rows{Schema: in.kept, Columns: make([]table.Column, len(in.columns))}
	for at, i := range in.columns {
		kept.Columns[at] = rows.Columns[i]
	}
	e, changesAt := s.extentFor(in, rows, 0), in.nextChange(rows, 0)
	if changesAt == rows.Len() && len(in.bound) == 0 {
		s.bufferOf(e).AppendRange(kept, 0, rows.Len())
		s.noteAppended(e, rows.Len())
		return
	}
	for row := range rows.Len() {
		if row == changesAt {
			e, changesAt = s.extentFor(in, rows, row), in.nextChange(rows, row)
		}
		in.bound = append(in.bound, e)
	}
	in.waiting.AppendRange(kept, 0, rows.Len())
	if s.account(&in.footprint, in.waiting.Footprint()+8*cap(in.bound)); in.waiting.Size() >= s.budget.group/8 {
		s.scatter(in)
	}
}

// nextChange returns the first row after the given one that is of another partition; else the number of rows.
func (in *intake) nextChange(rows *table.Rows, row int) int {
	for row++; row < rows.Len() && len(in.partition) > 0; row++ {
		for _, i := range in.partition {
			if !rows.Columns[i].Same(row-1, row) {
				return row
			}
		}
	}
	return rows.Len()
}

func (s *Staging) extentFor(in *intake, rows *table.Rows, row int) *stagedExtent {
	s.key = s.key[:0]
	for _, i := range in.partition {
		s.key = rows.Columns[i].AppendKey(s.key, row)
	}
	e := in.byKey[string(s.key)]
	if e == nil {
		e = &stagedExtent{Extent: journal.Extent{ID: s.draft.newID(), Table: in.given.Name}, schema: in.kept}
		for _, i := range in.partition {
			s.scanner.Arena.Reset()
			e.Partition = append(e.Partition, strings.Clone(rows.Columns[i].PartitionText(row, &s.scanner)))
		}
		in.byKey[string(s.key)], s.extents = e, append(s.extents, e)
	}
	return e
}

// scatter moves the waiting rows to their extents. One that gets enough to fill row groups has a buffer of its own.
// The rest share one of the exact size, since hundreds of growing buffers would waste a third of their memory, and be copied again and again.
func (s *Staging) scatter(in *intake) {
	const mostWithBuffers = 32
	var own, sharing []*stagedExtent
	for _, e := range in.bound {
		if e.arriving++; e.arriving == 1 {
			own = append(own, e)
		}
	}
	own = slices.DeleteFunc(own, func(e *stagedExtent) bool {
		shares := e.rows == nil && e.arriving*mostWithBuffers < len(in.bound)
		if shares {
			sharing = append(sharing, e)
		}
		return shares
	})
	// order lists the rows extent by extent; once it is filled, arriving is where each extent's end.
	order, next := make([]int32, len(in.bound)), 0
	for _, e := range slices.Concat(sharing, own) {
		e.arriving, next = next, next+e.arriving
	}
	for row, e := range in.bound {
		order[e.arriving] = int32(row)
		e.arriving++
	}
	shared, from := table.NewRows(in.kept), 0
	if len(sharing) > 0 {
		shared.AppendPicked(in.waiting, order[:sharing[len(sharing)-1].arriving])
		s.account(&s.shared, s.shared+shared.Footprint()+runBytes*len(sharing))
	}
	size := shared.Size()
	for _, e := range sharing {
		s.noteRows(e, run{shared, from, e.arriving})
		e.runs, e.inRuns = append(e.runs, run{shared, from, e.arriving}), e.inRuns+size*(e.arriving-from)/shared.Len()
		from, e.arriving = e.arriving, 0
	}
	for _, e := range own {
		picked := order[from:e.arriving]
		from, e.arriving = e.arriving, 0
		s.bufferOf(e).AppendPicked(in.waiting, picked)
		s.noteAppended(e, len(picked))
	}
	in.waiting.Truncate(0)
	in.bound = in.bound[:0]
}

// scatterAll leaves no rows waiting, and frees the room that they took.
func (s *Staging) scatterAll() {
	for _, in := range s.intakes {
		if in.footprint > 0 {
			s.scatter(in)
			in.waiting, in.bound = table.NewRows(in.kept), nil
			s.account(&in.footprint, 0)
		}
	}
}
