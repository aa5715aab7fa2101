package query

import (
	"testing"
	"time"

	"streamer/internal/table"
)

func TestWithinAgreesWithTimes(t *testing.T) {
	times := []time.Time{{}}
	for _, offset := range []time.Duration{-24*time.Hour - 1, -24 * time.Hour, -1001, -1000, -1, 0, 1, 1000, 12 * time.Hour, 24 * time.Hour} {
		times = append(times, time.Unix(0, 0).Add(offset).In(time.FixedZone("", 3600)))
	}
	for _, kind := range []table.Kind{table.Date, table.Datetime} {
		for stored := int64(-2); stored <= 2; stored++ {
			rows := table.NewRows(&table.Schema{Fields: []table.Field{{Name: "at", Type: table.Type{Kind: kind}}}})
			rows.Columns[0].AppendInt(stored)
			for _, since := range times {
				for _, until := range times {
					q, at := Query{Time: "at", Since: since, Until: until}, TimeAt(&rows.Columns[0], 0)
					if got := q.Within(rows).Len() == 1; got != q.includes(at) {
						t.Errorf("%s from %s until %s: %t", at, since, until, got)
					}
				}
			}
		}
	}
}
