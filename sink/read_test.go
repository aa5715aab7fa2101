package sink

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"

	"streamer/internal/journal"
	"streamer/internal/store"
	"streamer/internal/table"
)

func TestANarrowPartGivesItsOwnRowsWhole(t *testing.T) {
	const count = 30_000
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
		var parts []Part
		reading := Reading{Table: schema, Extents: Listed(extents), Span: span, Columns: schema.Fields, Narrow: schema.Fields[:1], Keep: true}
		if err := lake.Read(t.Context(), reading, func(p Part) error { parts = append(parts, p); return nil }); err != nil {
			t.Fatal(err)
		}
		for _, p := range parts {
			whole, err := p.Whole()
			if err != nil || len(p.Rows.Columns) != 1 || !slices.Equal(whole.Columns[0].Ints, p.Rows.Columns[0].Ints) {
				t.Fatalf("span %v: the part from row %d came back otherwise: %v", span, p.Rows.Columns[0].Ints[0], err)
			}
			if last := whole.Len() - 1; whole.Columns[1].Bytes(last) != fmt.Sprint("row ", whole.Columns[0].Ints[last]) {
				t.Fatalf("span %v: row %d has the text %q", span, whole.Columns[0].Ints[last], whole.Columns[1].Bytes(last))
			}
			want -= whole.Len()
		}
		if want != 0 {
			t.Errorf("span %v: %d rows are missing", span, want)
		}
	}
}
