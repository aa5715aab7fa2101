package main

import (
	"strings"
	"testing"
)

func TestSQLWithoutDuckDB(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	s.ingest("a", ids(0, 1))
	s.env = []string{"PATH=" + s.dir}
	if p := s.start("sql", "from a").await("conda-forge duckdb-cli"); p.wait() != exitFailed {
		t.Error("it did not fail")
	}
	if views := s.start("sql", "--views").succeed().log(); !strings.Contains(views, "at cursor 2") || !strings.Contains(views, "'"+s.glob("lake/a/data/*")[0]+"'") {
		t.Errorf("the views are %s", views)
	}
	s.fails(exitUsage, "give a query", "sql")
	s.fails(exitUsage, "give a query", "sql", "from a", "--views")
}
