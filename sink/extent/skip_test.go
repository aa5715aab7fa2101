package extent

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"streamer/internal/table"
	"streamer/internal/value"
)

func TestRowGroupsAreJudgedAsFilesOfTheirOwnWouldBe(t *testing.T) {
	group := func(n int64, text string) *table.Rows {
		rows := newRows(t, "long", "int", "real", "decimal(9,2)", "decimal(38,2)", "datetime", "bool", "string", "dynamic", "long")
		for i := range 6 {
			add(t, &rows.Columns[i], value.Int(n), value.Null, value.Int(n+3))
		}
		add(t, &rows.Columns[6], value.Bool(true), value.Bool(false), value.Null)
		add(t, &rows.Columns[7], value.String(""), value.String(text), value.Null)
		add(t, &rows.Columns[8], value.Int(n), value.Int(n), value.Int(n))
		add(t, &rows.Columns[9], value.Null, value.Null, value.Null)
		return rows
	}
	groups := func() []*table.Rows {
		return []*table.Rows{group(-9, "four"), group(5, strings.Repeat("é", 50)), group(70, "8 bytes.")}
	}
	var got, want []string
	for _, rows := range groups() {
		_, summary := write(t, rows)
		want = append(want, string(summary.Stats))
	}
	var read []int64
	data, summary := write(t, groups()...)
	err := ReadWanted(bytes.NewReader(data), summary.Bytes, group(0, "").Schema, nil, func(_ int64, stats json.RawMessage) bool {
		got = append(got, string(stats))
		return len(got) == 2
	}, func(rows *table.Rows) error {
		read = append(read, rows.Columns[0].Ints...)
		return nil
	})
	if err != nil || !slices.Equal(got, want) || !slices.Equal(read, []int64{5, 0, 8}) {
		t.Errorf("read %v, %v\n got %s\nwant %s", read, err, got, want)
	}
}
