package sink

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
)

func TestANarrowPartGivesItsOwnRowsWhole(t *testing.T) {
	const count = 60_000
	schema := (&table.Schema{Name: "t", Fields: []table.Field{{Name: "id", Type: table.Type{Kind: table.Long}}, {Name: "text", Type: table.Type{Kind: table.String}}}}).Stored()
	lake, err := Open(t.Context(), store.NewDisk(store.Folder(t.TempDir())), zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	// The extent has several row groups, and mixes the batches of three cursors as a sorted compaction does.
	staging := lake.Draft("test").Stage(t.Context(), NewBudget(8<<20), time.Time{})
	staging.cursors = map[string]int64{"1": 1, "2": 2, "3": 3}
	for id := range int64(count) {
		rows := table.NewRows(schema)
		rows.Columns[0].AppendInt(id)
		rows.Columns[1].AppendBytes(fmt.Sprint("row ", id))
		rows.Columns[2].AppendInt(0)
		rows.Columns[3].AppendBytes(strconv.FormatInt(1+id%3, 10))
		if err := staging.Append(rows); err != nil {
			t.Fatal(err)
		}
	}
	staging.Seal()
	extents, err := staging.Finish()
	if err != nil {
		t.Fatal(err)
	}
	for span, want := range map[journal.Span]int{{First: 1, Last: 3}: count, {First: 2, Last: 2}: count / 3} {
		// Only some parts in does a row need widening, so that the rest of the extent follows with all columns.
		narrow, wide, last := 0, 0, int64(-1)
		reading := Reading{Table: schema, Extents: Listed(extents), Span: span, Columns: schema.Fields, Narrow: schema.Fields[:1], Keep: true}
		err := lake.Read(t.Context(), reading, func(p Part) (err error) {
			if want -= p.Rows.Len(); p.Whole == nil {
				wide++
			} else if narrow++; narrow < 4 {
				last = p.Rows.Columns[0].Ints[p.Rows.Len()-1]
				return nil
			}
			for row, id := range p.Rows.Columns[0].Ints {
				whole, at := p.Rows, row
				if p.Whole != nil {
					if whole, at, err = p.Whole(row); err != nil {
						return err
					}
				}
				if id <= last || whole.Columns[1].Bytes(at) != fmt.Sprint("row ", id) {
					return fmt.Errorf("row %d came after %d, with the text %q", id, last, whole.Columns[1].Bytes(at))
				}
				last = id
			}
			return nil
		})
		if err != nil || narrow < 4 || wide == 0 {
			t.Errorf("span %v: %d narrow parts and %d wide ones: %v", span, narrow, wide, err)
		}
		if want != 0 {
			t.Errorf("span %v: %d rows are missing", span, want)
		}
	}
}
