//go:build peers

package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// wantAsQuery requires SQL to give the rows that query does, in any order.
func (s *site) wantAsQuery(sql, table, jq string) {
	s.Helper()
	got, want := strings.Split(s.must("sql", sql), "\n"), strings.Split(s.must("query", table, jq), "\n")
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || want[0] == "" {
		s.Fatalf("%s gave\n%.3000s\nwant\n%.3000s", sql, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestSQLGivesEveryType(t *testing.T) {
	s := allTypesSite(t)
	s.wantAsQuery("select * exclude (timespan) from all_types", "all_types",
		"{bool, int, long, real, small, medium, wide, string, datetime, date, guid, dynamic, binary, part, _ingested_at, _batch}")
	s.want(`{"t":93784500000,"a":"1","total":9998.76}`, "sql", "select max(timespan) t, max(dynamic->>'a'->>0) a, sum(small) total from all_types;")
	s.want(`{"n":"NaN","i":"-Infinity","d":-0.5000,"f":41.27,"s":"NaN","l":[1,null],"o":{"k":"\u0000"},"h":170141183460469231731687303715884105727,"s_1":"1"}`, "sql",
		"select 'nan'::double n, '-inf'::double i, -0.5::decimal(4,4) d, 41.27::float f, 'NaN' s, [1, null] l, {k: chr(0)} o, 170141183460469231731687303715884105727 h, '1' s -- end")
	s.want(`{"t":"infinity","d":"2027-01-01"}`, "sql", "select 'infinity'::timestamptz t, '2027-01-01T23:30:00Z'::timestamptz::date d")
	s.want(`a,b,c '=1,,""`, "sql", "select '=1' a, null b, '' c", "-o", "csv")
	s.want(`count_star()  x            3  \x1b`, "sql", "select count(*), chr(27) x from all_types", "-o", "table")
	s.want("", "sql", "from all_types where false")
	s.want(`{"x/y":2}`, "sql", "pivot (select part from all_types) on part")
	if described := s.must("sql", "describe all_types"); !strings.Contains(described, `"column_name":"wide","column_type":"DECIMAL(38,10)"`) {
		t.Error(described)
	}
	s.fails(exitUsage, "nope", "sql", "select nope from all_types")
	s.fails(exitUsage, "one query that gives rows", "sql", "drop view all_types")
	s.fails(exitFailed, "Conversion Error", "sql", "select string::int from all_types")
}

const oddPartitions = "tables: {a: {columns: {id: long, k: string, 'k/2': int}, partition_by: [k, 'k/2']}}"

func (s *site) wantOddPartitionsInSQL() {
	s.Helper()
	var rows []string
	for id, k := range []string{`"x/y"`, `"50%"`, `"a b"`, `".."`, `null`, `"null"`, `"NULL"`, `"é+=:#?*[a]&"`, `"%41"`, `"it's\n\\"`, `"007"`, `"__HIVE_DEFAULT_PARTITION__"`} {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"k":%s,"k/2":%d}`, id, k, id%2-1))
	}
	s.ingest("a", strings.Join(rows, "\n"))
	s.wantAsQuery("from a", "a", ".")
	s.wantAsQuery(`from a where k = '50%' or k is null and "k/2" < 0`, "a", `select(.k == "50%" or .k == null)`)
}

func TestSQLReadsOddPartitionsInAnOddFolder(t *testing.T) {
	s := newSite(t, "lake: \"id=1/it's [a]*? é%%41/lake\"\n%s", oddPartitions)
	s.wantOddPartitionsInSQL()

	s = newSite(t, "tables: {a: {columns: {day: date, n: long, at: datetime, ok: bool, price: 'decimal(4,2)', t: timespan, g: guid, id: int}, partition_by: [day, n, at, ok, price, t, g]}}")
	s.ingest("a", `{"id":2} {"at":"2026-07-03T19:32:03.000456Z","day":"0001-07-03","id":1,"n":-5,"ok":true,"price":1.5,"t":"1s","g":"0e984725-c51c-4bf4-9960-e1c80e27aba0"}`)
	s.wantAsQuery(`select day, n, "at", ok, price, g, id from a`, "a", "{day, n, at, ok, price, g, id}")
	s.want(`{"t":1000000}`, "sql", "select max(t) t from a")
}

func TestSQLFollowsTablesAsTheyGrow(t *testing.T) {
	const tables = "tables: {'my-table.v2': {columns: {%s id: long}}, select: {}, empty: {columns: {id: long, day: date}, partition_by: [day]}}"
	s := newSite(t, tables, "")
	s.ingest("my-table.v2", ids(0, 2))
	s.ingest("select", `{"a":[1]}`)
	s.configure(tables, `'it''s"\.x': string, filename: string, file_row_number: int, '*': int,`)
	s.ingest("my-table.v2", `{"id":2,"it's\"\\.x":"y","filename":"f","file_row_number":9,"*":1}`)
	s.wantAsQuery(`from "my-table.v2"`, "my-table.v2", ".")
	s.want(`{"id":0} {"id":1}`, "sql", `select id from "my-table.v2" where filename is null order by id`)
	s.want(`{"record":{"a":[1]}}`, "sql", `select record from "select"`)
	s.want(`{"n":0,"day":null,"failures":0}`, "sql", "select count(*) n, max(day + 1) as day, (select count(*) from _failures) failures from empty")

	// The printed views stay at their cursor, and see no stray file.
	views := s.write("views.sql", s.must("sql", "--views"))
	s.ingest("my-table.v2", ids(3, 4))
	s.write("lake/my-table.v2/data/stray.parquet", "not Parquet")
	if out, err := exec.Command("duckdb", "-csv", "-noheader", "-init", views, "-c", `select count(*) from "my-table.v2"`).Output(); err != nil || string(out) != "3\n" {
		t.Errorf("got %s: %v", out, err)
	}
	s.want(`{"n":4}`, "sql", `select count(id) n from "my-table.v2"`)
}

func TestSQLSeesAnEntryThatIsNotYetPublished(t *testing.T) {
	s := newSite(t, idTable)
	s.ingest("a", ids(0, 3))
	file, commits := s.glob("lake/a/data/*")[0], s.glob("lake/a/_delta_log/*.json")
	s.check(os.Rename(file, s.path("lake/_streamer/staging/"+strings.TrimSuffix(file[strings.LastIndex(file, "/")+1:], "parquet")+"staged")))
	s.check(os.Remove(commits[len(commits)-1]))
	s.wantAsQuery("from a", "a", ".")
}

func TestSQLReadsThousandsOfExtents(t *testing.T) {
	s := newSite(t, "tables: {a: {columns: {id: long, k: {type: long, from: .id}}, partition_by: [k]}}")
	for batch := range 10 {
		s.ingest("a", ids(500*batch, 500*batch+500))
	}
	s.want(`{"n":5000,"same":true}`, "sql", "select count(distinct k) n, bool_and(k = id) same from a")
}
