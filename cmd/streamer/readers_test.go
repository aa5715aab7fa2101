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

// outsideRows returns, by reader, each row as JSON with sorted keys, without the batch's columns.
func (s *site) outsideRows(lake, table string, filter ...string) map[string][]string {
	s.Helper()
	out, err := peers.Python(s.env, "cmd/streamer/testdata/readers.py", append([]string{lake, table}, filter...)...)
	s.check(err)
	byReader := map[string][]string{}
	for line := range strings.Lines(out) {
		var read struct {
			Reader string
			Rows   []string
		}
		s.check(json.Unmarshal([]byte(line), &read))
		byReader[read.Reader] = read.Rows
	}
	if len(byReader) < 2 {
		s.Fatalf("the readers printed %s", out)
	}
	return byReader
}

func (s *site) wantOutside(lake, table string, want []string, filter ...string) {
	s.Helper()
	want = slices.Sorted(slices.Values(want))
	for reader, got := range s.outsideRows(lake, table, filter...) {
		if !slices.Equal(got, want) {
			s.Errorf("%s %v read %d rows:\n%.1500s\nwant %d:\n%.1500s", reader, filter, len(got), strings.Join(got, "\n"), len(want), strings.Join(want, "\n"))
		}
	}
}

func init() {
	checkOutside = func(s *site, table string) {
		s.Helper()
		want := s.canonical(strings.Fields(s.must("query", table, "del(._ingested_at, ._batch)")))
		for reader, got := range s.outsideRows(s.path("lake"), table) {
			if got = s.canonical(got); !slices.Equal(got, want) {
				s.Fatalf("%s read %s of table %s, and query %s", reader, got, table, want)
			}
		}
	}
}

func TestOutsideReadersReadEveryType(t *testing.T) {
	s := newSite(t, "%s", testdata(t, "all_types.yaml"))
	rows := []string{
		`{"binary": "/4U=", "bool": true, "date": "2026-07-03", "datetime": "2026-07-03T19:32:03.000456Z", "dynamic": "{\"a\":[1,null]}", ` +
			`"guid": "0e984725-c51c-4bf4-9960-e1c80e27aba0", "int": -2147483648, "long": 9007199254740993, "medium": "99999999999999.9999", "part": "x/y", ` +
			`"real": 41.27, "small": "-1.23", "string": "café", "timespan": 93784500000, "wide": "-1234567890123456789012345678.0123456789"}`,
		`{"binary": "AA==", "bool": false, "date": "0001-01-01", "datetime": "9999-12-31T23:59:59.999999Z", "dynamic": "\"text\"", ` +
			`"guid": "00000000-0000-0000-0000-000000000000", "int": 2147483647, "long": -9223372036854775808, "medium": "0.0001", "part": "x/y", ` +
			`"real": -1e-300, "small": "9999.99", "string": "", "timespan": -1000000, "wide": "0.0000000001"}`,
		`{"binary": null, "bool": null, "date": null, "datetime": null, "dynamic": null, "guid": null, "int": null, "long": null, "medium": null, ` +
			`"part": null, "real": null, "small": null, "string": null, "timespan": null, "wide": null}`,
	}
	// One row to a file puts each value on its bounds; many to a file brings dictionaries.
	for line := range strings.Lines(testdata(t, "all_types.jsonl")) {
		s.ingest("all_types", line)
	}
	s.ingest("all_types", strings.Repeat(testdata(t, "all_types.jsonl"), 20))
	s.wantOutside(s.path("lake"), "all_types", slices.Repeat(rows, 21))
	for _, filter := range [][]string{
		{"long", "=", "9007199254740993"}, {"int", "<", "0"}, {"real", ">=", "41.27"}, {"string", "=", "'café'"}, {"bool", "=", "True"},
		{"small", "=", "decimal.Decimal('-1.23')"}, {"medium", ">", "decimal.Decimal('99999999999999.9998')"}, {"date", "=", "datetime.date(2026, 7, 3)"},
		{"datetime", "=", "datetime.datetime(2026, 7, 3, 19, 32, 3, 456, datetime.UTC)"},
	} {
		s.wantOutside(s.path("lake"), "all_types", slices.Repeat(rows[:1], 21), filter...)
	}
}

func TestOutsideReadersReadPartitionsAcrossACheckpoint(t *testing.T) {
	s := newSite(t, "tables: {a: {columns: {k: string, n: int}, partition_by: [k]}}")
	var want []string
	for n := range 12 {
		var lines []string
		for _, k := range []string{`"x/y"`, `"50%"`, `"a b"`, `".."`, `null`, `"null"`, `"é+=:#?"`, `"%41"`} {
			lines = append(lines, fmt.Sprintf(`{"k": %s, "n": %d}`, k, n))
		}
		s.ingest("a", strings.Join(lines, "\n"))
		if want = append(want, lines...); n == 0 {
			s.wantOutside(s.path("lake"), "a", want)
		}
	}
	s.wantOutside(s.path("lake"), "a", want)
	for version := range 10 { // so that only the checkpoint can tell
		s.write(fmt.Sprintf("lake/a/_delta_log/%020d.json", version), "unreadable")
	}
	s.wantOutside(s.path("lake"), "a", want)
}

func TestOutsideReadersReadOtherPartitionTypes(t *testing.T) {
	s := newSite(t, "tables: {a: {columns: {day: date, n: long, at: datetime, ok: bool, price: 'decimal(4,2)', id: int}, partition_by: [day, n, at, ok, price]}}")
	const row = `{"at": "2026-07-03T19:32:03.000456Z", "day": "2026-07-03", "id": 1, "n": -5, "ok": true, "price": "1.50"}`
	s.ingest("a", row)
	for reader, got := range s.outsideRows(s.path("lake"), "a") {
		if strings.HasPrefix(reader, "deltalake") && !slices.Equal(got, []string{row}) { // a folder's name has no type
			t.Errorf("%s read %v", reader, got)
		}
	}
}

func TestOutsideReadersReadAwkwardColumns(t *testing.T) {
	s := newSite(t, "tables: {a: {columns: {s: string, r: real}}}")
	s.ingest("a", `{"r":1} {"r":"Infinity"} {"r":"NaN"}`)
	s.wantOutside(s.path("lake"), "a", []string{`{"r": 1.0, "s": null}`, `{"r": "inf", "s": null}`, `{"r": "nan", "s": null}`})
	s.wantOutside(s.path("lake"), "a", []string{`{"r": 1.0, "s": null}`}, "r", "<", "2.0")

	// Repeats, then more distinct values than a dictionary takes, then a column that older files lack.
	s = newSite(t, "tables: {a: {columns: {s: string}}}")
	var lines, want []string
	long := strings.Repeat("long ", 100)
	for i := range 30_000 {
		text := fmt.Sprintf("%q", fmt.Sprint(long, max(i-20_000, i%10)))
		if i%7 == 0 {
			text = "null"
		}
		lines, want = append(lines, `{"s":`+text+`}`), append(want, `{"added": null, "s": `+text+`}`)
	}
	s.ingest("a", strings.Join(lines, "\n"))
	s.configure("tables: {a: {columns: {added: int, s: string}}}")
	s.ingest("a", `{"added":1}`)
	s.wantOutside(s.path("lake"), "a", append(want, `{"added": 1, "s": null}`))
	s.wantOutside(s.path("lake"), "a", want[len(want)-1:], "s", "=", "'"+long+"9999'")
}

func TestADeltaWritersCommitIsReportedAndUndone(t *testing.T) {
	s := newSite(t, "tables: {a: {columns: {id: long}}}")
	s.ingest("a", ids(0, 1))
	s.ingest("a", ids(1, 2))
	_, err := peers.Python(nil, "cmd/streamer/testdata/optimize.py", s.path("lake/a"))
	s.check(err)
	s.fails(exitFailed, "another program wrote to the Delta log of table a", "ingest", "a", s.write("more.json", ids(2, 3)))
	s.must("verify", "--repair")
	s.ingest("a", ids(3, 4))
	s.wantOutside(s.path("lake"), "a", []string{`{"id": 0}`, `{"id": 1}`, `{"id": 2}`, `{"id": 3}`})
	s.must("verify")
}
