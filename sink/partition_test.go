package sink

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"streamer/internal/store"
	"streamer/internal/table"
)

func TestEachPartitionKeepsItsRowsInOrder(t *testing.T) {
	schema := &table.Schema{Name: "t", PartitionBy: []string{"p"}, Fields: []table.Field{
		{Name: "id", Type: table.Type{Kind: table.Long}}, {Name: "text", Type: table.Type{Kind: table.String}}, {Name: "p", Type: table.Type{Kind: table.Long}},
	}}
	describe := func(rows *table.Rows, row int) string {
		return fmt.Sprint(rows.Columns[0].Ints[row], rows.Columns[1].Present[row], rows.Columns[1].Bytes(row))
	}
	for seed := range uint64(6) {
		random, budget := rand.New(rand.NewPCG(seed, 0)), NewBudget(2<<20<<(seed%3*2))
		lake, err := Open(t.Context(), store.NewDisk(store.Folder(t.TempDir())), zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		staging := lake.Draft("test").Stage(t.Context(), budget, time.Unix(1, 0))
		want, got, id := map[string][]string{}, map[string][]string{}, int64(0)
		for range 40 {
			// One partition has none, half or all of the rows, so that each changes between sharing a buffer and having its own.
			rows, busiest, share := table.NewRows(schema), random.Int64N(4), random.IntN(3)
			for row := range 1 + random.IntN(1500) {
				p := busiest
				if random.IntN(2) >= share {
					p = random.Int64N(50)
				}
				if id++; random.IntN(5) == 0 {
					rows.Columns[1].AppendNull()
				} else {
					rows.Columns[1].AppendBytes(strings.Repeat("x", random.IntN(20)))
				}
				rows.Columns[0].AppendInt(id)
				rows.Columns[2].AppendInt(p)
				want[fmt.Sprint(p)] = append(want[fmt.Sprint(p)], describe(rows, row))
			}
			if err := staging.Append(rows); err != nil {
				t.Fatal(err)
			}
		}
		staging.Seal()
		extents, err := staging.Finish()
		for i := 0; i < len(extents) && err == nil; i++ {
			p := extents[i].Partition[0]
			err = lake.Scan(t.Context(), schema, &extents[i], schema.Fields, func(rows *table.Rows) error {
				for row := range rows.Len() {
					got[p] = append(got[p], describe(rows, row))
				}
				return nil
			})
		}
		if err != nil || !reflect.DeepEqual(got, want) || budget.buffered.Load() != 0 {
			t.Errorf("seed %d: error %v; rows equal: %t; %d bytes still counted", seed, err, reflect.DeepEqual(got, want), budget.buffered.Load())
		}
	}
}
