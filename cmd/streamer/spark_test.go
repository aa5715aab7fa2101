//go:build peers

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"streamer/internal/peers"
)

// sparkFilter is one condition, in Spark's SQL and in jq.
type sparkFilter struct{ sql, jq string }

// canonical sorts rows, and the keys of each. Numbers keep their digits.
func (s *site) canonical(rows []string) []string {
	s.Helper()
	for i, row := range rows {
		var cells map[string]any
		decoder := json.NewDecoder(strings.NewReader(row))
		decoder.UseNumber()
		s.check(decoder.Decode(&cells))
		text, err := json.Marshal(cells)
		s.check(err)
		rows[i] = string(text)
	}
	slices.Sort(rows)
	return rows
}

// wantInSpark requires Spark to read what query does, and some rows, with each filter.
func (s *site) wantInSpark(table string, filters []sparkFilter) {
	s.Helper()
	args := []string{s.path("lake/" + table)}
	for _, f := range filters {
		args = append(args, f.sql)
	}
	out, err := peers.Python(nil, "cmd/streamer/testdata/spark.py", args...)
	s.check(err)
	answers := json.NewDecoder(strings.NewReader(out))
	for _, f := range filters {
		var got []string
		s.check(answers.Decode(&got))
		want := slices.Collect(strings.Lines(s.must("query", table, "select("+f.jq+")")))
		if got, want = s.canonical(got), s.canonical(want); !slices.Equal(got, want) || len(want) == 0 {
			s.Errorf("where %s, Spark read %d rows:\n%.1000s\nwant %d:\n%.1000s", f.sql, len(got), strings.Join(got, "\n"), len(want), strings.Join(want, "\n"))
		}
	}
}

func TestSparkReadsAPartitionedCompactedCheckpointedTable(t *testing.T) {
	const config = "tables: {a: {partition_by: [day, k], compact: {}, order_by: [id desc], columns: {id: long, at: datetime, day: {type: date, from: .at}, k: string, " +
		"price: 'decimal(12,2)', wide: 'decimal(30,4)', r: real, ok: bool, text: string, bytes: binary, %s}}}"
	s := newSite(t, config, "")
	long := strings.Repeat("long ", 12)
	for batch := range 13 {
		switch batch {
		case 6:
			s.configure(config, "added: int")
		case 7, 11: // before the checkpoint, and after it
			s.must("compact", "a")
		}
		var lines []string
		for i, k := range []string{`"x/y"`, `"50% é"`, `null`, `"null"`, `"x/y"`} {
			id := 1 + 5*batch + i
			lines = append(lines, fmt.Sprintf(`{"id":%d,"at":"2027-01-0%dT03:04:05.%06dZ","k":%s,"price":%[1]d.05,"wide":%[1]d00000000000000000000.0001,`+
				`"r":%[1]d.5,"ok":%[5]t,"text":"%[6]s%[1]d","bytes":"/4U=","added":%[1]d}`, id, 1+batch%3, 1001*id, k, id%2 == 0, long))
		}
		s.ingest("a", strings.Join(lines, "\n"))
	}
	for version := range 10 { // so that only the checkpoint can tell
		s.write(fmt.Sprintf("lake/a/_delta_log/%020d.json", version), "unreadable")
	}
	s.wantInSpark("a", []sparkFilter{
		{"true", "true"},
		{"k = '50% é'", `.k == "50% é"`},
		{"k is null and day = '2027-01-02'", `.k == null and .day == "2027-01-02"`},
		{"k = 'null' or id >= 63", `.k == "null" or .id >= 63`},
		{"at = timestamp'2027-01-01T03:04:05.005005Z'", ".id == 5"},
		{"price <= 7.05 and r > 2", ".id <= 7 and .id >= 2"},
		{"wide = 1200000000000000000000.0001", ".id == 12"},
		{"text = '" + long + "44' and ok", ".id == 44"},
		{"added is null", ".added == null"},
		{"added > 60", ".added > 60"},
	})
	s.must("purge", "a", `.k == "x/y" and .id > 10`, "--now", "--yes") // after which the log starts at a checkpoint
	s.wantInSpark("a", []sparkFilter{{"true", "true"}, {"k = 'x/y'", `.k == "x/y"`}})
}
