package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestFiltersAndExportsCrossRowGroups(t *testing.T) {
	t.Parallel()
	const count = 60_000
	s := newSite(t, "tables: {t: {columns: {id: long, text: string}}, copy: {columns: {id: long}}}")
	var lines strings.Builder
	for id := range count {
		fmt.Fprintf(&lines, `{"id":%d,"text":"%01000[1]d"}`+"\n", id)
	}
	s.ingest("t", lines.String())
	s.must("export", "t", "--to", s.path("out"), "--format", "parquet")
	for _, pattern := range []string{"lake/t/data/*.parquet", "out/*.parquet"} {
		data, err := os.ReadFile(s.glob(pattern)[0])
		s.check(err)
		file, err := parquet.OpenFile(strings.NewReader(string(data)), int64(len(data)))
		if s.check(err); len(file.RowGroups()) < 2 {
			t.Fatalf("%s has one row group", pattern)
		}
	}
	s.want(`{"count":3}`, "query", "t", "select(.id == 0 or .id == 30000 or .id == 59999)", "--count")
	s.want(`{"count":20000}`, "query", "t", "select(.id >= 40000)", "--count")
	s.must("ingest", "copy", s.glob("out/*.parquet")[0])
	s.wantEachOnce("copy", count)
}
