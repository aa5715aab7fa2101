package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"streamer/internal/store"
	"streamer/sink"
)

func (s *site) ingest(table, content string) {
	s.Helper()
	s.must("ingest", table, s.write("input.json", content))
}

func ids(from, to int) string {
	var lines strings.Builder
	for id := from; id < to; id++ {
		fmt.Fprintf(&lines, "{\"id\":%d}\n", id)
	}
	return lines.String()
}

func TestDemo(t *testing.T) {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir()}
	s.start("demo", "--duration", "500ms").succeed().await("Wrote config.yaml").await("They add up")
	first := s.count("events")
	kept := s.start("demo", "--duration", "500ms", "--keep").await("They add up").await("Still running")
	s.awaitRows("events", s.count("events")+1)
	if kept.stop(); first == 0 || s.count("_failures") == 0 {
		t.Errorf("the first run left %d events", first)
	}
	for _, name := range []string{"config.yaml", "examples/shop/services.csv"} {
		written, _ := os.ReadFile(s.path(name))
		if original, err := os.ReadFile(filepath.Join("..", "..", name)); err != nil || string(written) != string(original) {
			t.Errorf("copy %s to internal/demo/files", name)
		}
	}
	other := newSite(t, "tables: {a: {}}")
	other.fails(exitUsage, "run the demo in an empty folder", "demo")
}

func TestIngestAndRead(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {a: {columns: {id: long, kind: string}}, raw: {}}")
	s.fails(exitFailed, "there is no lake", "tables")
	file := s.write("in.jsonl", "{\"id\":1,\"kind\":\"x\",\"extra\":0}\n{\"id\":\n\n{\"id\":3,\"kind\":\"x\"}\n\xff\n")
	s.fails(exitFailed, "2 rows are in _failures, and the rest is committed; the first is "+file+":2: invalid JSON", "ingest", "a", file)
	if stdout, _, code := s.try(`[{"id":4}]`, "ingest", "a", "-"); code != exitDone || stdout != `{"table":"a","rows":1}` {
		t.Errorf("standard input gave %d, %s", code, stdout)
	}
	s.want("1 3 4", "query", "a", ".id")
	s.want("4 1", "query", "a", ".id", "--limit", "2")
	s.want("4", "query", "a", ".id", "--after", "2")
	s.want(`{"count":2}`, "query", "a", "--count", "--at", "2")
	s.want(`kind,count x,2 ,1`, "query", "a", "--count", "--by", "kind", "-o", "csv")
	s.want(`{"count":1}`, "query", "a", "select(.id > 3)", "--count")
	if got := s.must("failures"); !strings.Contains(got, `"payload":"{\"id\":"`) || !strings.Contains(got, `"payload":null,"payload_base64":"/w=="`) {
		t.Errorf("failures gave %s", got)
	}
	if got := s.must("tables"); !strings.Contains(got, `{"table":"a","rows":3,"extents":2,`) || !strings.Contains(got, `"unknown_keys":{"extra":1}`) {
		t.Errorf("tables gave %s", got)
	}
	text := s.write("in.txt", "one\ntwo\n")
	s.must("ingest", "raw", text, text)
	s.want(`["one",0] ["two",1] ["one",0] ["two",1]`, "query", "raw", "[.record, ._index]")

	s.fails(exitUsage, `did you mean "raw"?`, "query", "rew")
	s.fails(exitUsage, "    .id +\n         ^", "query", "a", ".id +")
	s.fails(exitFailed, "jq failed on the row", "query", "a", ".kind + 1")
	s.fails(exitUsage, "no such file", "ingest", "a", file, "missing.json")
	s.fails(exitUsage, "streamer query --help", "query")
	s.fails(exitUsage, "unknown command", "qurey")
	s.want(`{"count":3}`, "query", "a", "--count")
}

func TestColumnsCanBeAddedButNotChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {a: {columns: {id: long, old: int}}}")
	s.ingest("a", `{"id":1,"old":7}`)
	s.configure("tables: {a: {columns: {new: string, id: long}}}")
	s.ingest("a", `{"id":2,"new":"n"}`)
	s.want(`[1,7,null] [2,null,"n"]`, "query", "a", "[.id, .old, .new]")
	s.configure("tables: {a: {columns: {id: string}}}")
	for _, args := range [][]string{{"check"}, {"run"}, {"ingest", "a", "-"}} {
		s.fails(exitUsage, "stores column id as long, which cannot become id: string", args...)
	}
}

func TestOddPartitionValuesStayInsideTheTable(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {a: {columns: {k: string}, partition_by: [k]}}")
	s.ingest("a", `{"k":"x/y"} {"k":"50%"} {"k":"a b"} {"k":".."} {"k":null} {"k":"null"} {"k":""} {"k":"__HIVE_DEFAULT_PARTITION__"}`)
	s.want(`"x/y" "50%" "a b" ".." null null "null" "__HIVE_DEFAULT_PARTITION__"`, "query", "a", ".k")
	if files := s.glob("lake/a/data/k=*/*.parquet"); len(files) != 7 {
		t.Errorf("got %v", files)
	}
}

func TestAKilledIngestGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	const records = 20_000
	s := newSite(t, "batching: {max_records: 100}\n%s", eventTables)
	args := []string{"ingest", "events", s.write("a.jsonl", ids(0, 500)), s.write("b.jsonl", ids(500, records))}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		before, p := s.count("events"), s.start(args...)
		s.awaitRows("events", before+700)
		if p.signal(signal).wait() == exitDone {
			t.Fatal("the ingest was not interrupted")
		}
	}
	s.start(args...).succeed().await("Went on after")
	s.wantEachOnce("events", records)
	s.wantEachOnce("derived", records)
	s.must(args[:3]...)
	s.want(`{"count":20500}`, "query", "events", "--count")

	lake, err := sink.Open(t.Context(), store.NewDisk(store.Folder(s.path("lake"))), zap.NewNop())
	s.check(err)
	s.write("lake/_streamer/staging/dead-0.staged", "")
	if files, err := lake.Sweep(t.Context(), time.Now().Add(time.Minute)); files == 0 || err != nil || len(s.glob("lake/_streamer/staging/*")) > 0 {
		t.Errorf("the sweep took %d files: %v", files, err)
	}
	s.must("verify")
}

func TestVerifyAndRepair(t *testing.T) {
	t.Parallel()
	const foreign = `{"commitInfo":{"operation":"WRITE"}}` + "\n" + `{"add":{"path":"theirs.parquet","partitionValues":{},"size":1,"modificationTime":1,"dataChange":true}}`
	for words, damage := range map[string]func(*site){
		"was written by another program": func(s *site) {
			s.write("lake/events/_delta_log/00000000000000000003.json", foreign)
			s.fails(exitFailed, "another program wrote to the Delta log of table events", "ingest", "events", s.write("more.json", ""))
		},
		"version 1 of the Delta log is missing": func(s *site) { s.check(os.Remove(s.path("lake/events/_delta_log/00000000000000000001.json"))) },
		"committed but not published":           func(s *site) { s.check(os.RemoveAll(s.path("lake/derived/_delta_log"))) },
		"stray.parquet is not in the journal":   func(s *site) { s.write("lake/events/data/stray.parquet", "") },
	} {
		s := newSite(t, "%s", eventTables)
		s.ingest("events", ids(0, 5))
		s.ingest("events", ids(5, 10))
		damage(s)
		s.fails(exitFailed, words, "verify")
		s.must("verify", "--repair")
		s.ingest("events", ids(10, 15))
		s.want("", "verify")
		s.wantEachOnce("events", 15)
	}
}

func TestVerifyFindsWhatCannotBeRepaired(t *testing.T) {
	t.Parallel()
	s := newSite(t, "%s", eventTables)
	s.ingest("events", ids(0, 500))
	file := s.glob("lake/events/data/*")[0]
	content, _ := os.ReadFile(file)
	content[100]++
	s.check(os.WriteFile(file, content, 0o600))
	s.fails(exitFailed, "restore the file, which entry 2 added, from a backup", "verify", "--repair")
	s.check(os.Remove(file))
	s.fails(exitFailed, "the journal cannot mend", "verify")
	s.fails(exitFailed, "opening an extent of table events", "query", "events")
}
