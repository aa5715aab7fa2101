package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ingestIDs sends the records {"id": from} to {"id": to-1} to a table, in one batch.
func (s *site) ingestIDs(table string, from, to int, flags ...string) {
	s.Helper()
	s.offer(table, ids(from, to), flags...)
}

// offer is ingest for records that may fail.
func (s *site) offer(table, records string, flags ...string) {
	s.Helper()
	if _, stderr, code := s.try(records, append([]string{"ingest", table, "-"}, flags...)...); code != exitDone && !strings.Contains(stderr, "in _failures") {
		s.Fatalf("ingest exited %d: %s", code, stderr)
	}
}

// rows returns what jq makes of a table's rows, sorted.
func (s *site) rows(table, jq string) []string {
	s.Helper()
	return slices.Sorted(strings.Lines(s.must("query", table, jq) + "\n"))
}

func (s *site) wantRows(want string, table, jq string) {
	s.Helper()
	if got := strings.Join(strings.Fields(strings.Join(s.rows(table, jq), "")), " "); got != want {
		s.Fatalf("%s %s\n got %.1000s\nwant %.1000s", table, jq, got, want)
	}
}

// says requires success, and some words on stderr.
func (s *site) says(words string, args ...string) {
	s.Helper()
	s.fails(exitDone, words, args...)
}

const chain = `
tables:
  events: {columns: {id: long}, %s}
  copy: {columns: {id: %s, at: {type: datetime, from: now}}, policies: [{source: events, query: '%s', %s}]}
  leaf: {columns: {id: long}, policies: [{source: copy, query: '{id}'}]}
`

func TestBackfillSeesEachRowOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {events: {columns: {id: long}}}")
	s.ingestIDs("events", 0, 10)
	s.configure(chain, "", "long", "{id}", "")
	s.ingestIDs("events", 10, 20)
	s.configure(chain, "order_by: [id desc]", "long", "{id}", "enabled: false")
	s.ingestIDs("events", 20, 30)
	s.fails(exitUsage, "no enabled policy", "backfill", "copy")
	s.must("compact", "events") // one extent, of which the policy has seen the middle
	s.configure(chain, "", "long", "{id}", "")
	s.says("Policy events -> copy has not seen the rows of events at cursors 1-2 5;", "status")
	s.want(`{"table":"copy","rows":20} {"table":"leaf","rows":20}`, "backfill", "copy")
	s.want("", "backfill", "copy")
	s.wantEachOnce("copy", 30)
	s.wantEachOnce("leaf", 30)
	times := s.rows("events", "[.id, ._ingested_at]")
	if !slices.Equal(s.rows("copy", "[.id, .at]"), times) || !slices.Equal(s.rows("leaf", "[.id, ._ingested_at]"), times) {
		t.Error("backfilled rows lost their source's ingestion time")
	}
	s.want(`{"count":10}`, "query", "copy", "--count", "select(._batch == "+s.must("query", "events", "select(.id == 10) | ._batch")+")")
	s.must("verify")
}

func TestBackfillOfARawTableKeepsMetaAndTags(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	const text = `
sources: {raw: {kafka: {brokers: ['%s'], topics: [%s]}, key: json}}
tables:
  raw: {}
  live: &table {columns: {all: dynamic}, policies: [{source: raw, query: '{all: [., $meta, now]}', propagate: true, backfill: true}]}
  %s`
	p.configure(text, p.broker, p.name, "")
	p.produce(&kgo.Record{Key: []byte(`{"k":1}`), Value: []byte(`{"a":1.0}`), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}},
		kgo.KeyStringRecord(`"7"`, "null"), kgo.KeyStringRecord(`7`, `"text"`))
	p.drain()
	p.ingestIDs("raw", 0, 2, "--tag", "drop-by:x", "--creation-time", "2020-01-01")
	p.configure(text, p.broker, p.name, "later: *table")
	p.drain()
	if live, later := p.rows("live", ".all"), p.rows("later", ".all"); !slices.Equal(live, later) || len(live) != 5 {
		t.Errorf("live gave %s, and a backfill %s", live, later)
	}
	p.says(`"rows":2,`, "extents", "later", "--tag", "drop-by:x")
	p.says(`"created":"2020-01-01`, "extents", "later", "--tag", "drop-by:x")
}

func TestBackfillAndRebuildNameWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, chain, "store: false", "long", "{id}", "")
	s.ingestIDs("events", 0, 5)
	s.configure(chain+"  other: {columns: {id: long}, policies: [{source: events, query: .}]}", "retention: 1d", "long", "{id}", "")
	s.ingestIDs("events", 5, 8, "--creation-time", "2020-01-01")
	s.ingestIDs("events", 8, 10)
	s.must("run", "--drain")
	s.fails(exitUsage, "rows that events got at cursors 2, ingested up to", "rebuild", "copy")
	s.fails(exitUsage, "have expired", "rebuild", "copy")
	s.says("cursors 2, ingested up to", "backfill", "other")
	s.wantEachOnce("leaf", 10)
	s.must("rebuild", "leaf")
	s.ingestIDs("leaf", 100, 101)
	s.fails(exitUsage, "written to leaf directly", "rebuild", "leaf")
	s.must("rebuild", "copy", "--force")
	s.wantRows("8 9", "leaf", ".id")
	s.must("rebuild", "copy") // which has nothing more to lose
	s.fails(exitUsage, "no enabled policy", "rebuild", "events", "--force")

	s.configure(chain+"  other: {columns: {id: {type: long, from: $meta.index}}, policies: [{source: events, query: ., backfill: true}]}", "", "long", "{id}", "")
	s.fails(exitUsage, "column id of other uses $meta, which table events does not keep", "check")
}

func TestRebuildKeepsFailuresThatAreTheOnlyCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t, chain, "store: false", "long", "error", "")
	s.ingestIDs("events", 0, 3)
	s.configure(chain, "", "long", "{id}", "")
	s.fails(exitUsage, "were never stored", "rebuild", "copy")
	s.must("replay")
	s.wantEachOnce("leaf", 3)
}

func TestARenamedPolicyNeitherRepeatsNorLosesRows(t *testing.T) {
	t.Parallel()
	s := newSite(t, chain, "store: false", "long", "{id}", "")
	s.ingestIDs("events", 0, 3)
	s.configure(chain, "", "long", "{id}", "")
	s.ingestIDs("events", 3, 5)
	s.configure(chain, "", "long", "{id}", "name: renamed")
	s.fails(exitUsage, "if renamed is its new name", "backfill", "copy")
	s.fails(exitUsage, "were never stored", "rebuild", "copy")
	s.configure(chain, "", "long", "{id}", "}, {name: second, source: events, query: '{id: (.id + 2)}'")
	s.must("backfill", "copy")
	s.wantEachOnce("leaf", 7)
}

func TestAReplacementRetiresTheFailuresOfEarlierAppends(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {a: {columns: {id: long}}, b: {columns: {id: long}}}")
	s.ingestIDs("a", 0, 3)
	s.offer("b", `{"id":"ingested"}`)
	s.try("", "append", "b", "--from", "a", `{id: "x"}`)
	s.want(`{"count":4}`, "failures", "--count")
	s.must("append", "b", "--from", "a", "--replace", "--yes")
	s.want(`{"count":1}`, "failures", "--count")
}

func TestRebuildSwapsRowsTypesAndFailures(t *testing.T) {
	t.Parallel()
	s := newSite(t, chain, "", "long", `if .id == 3 then error("no") else {id: (.id + 100)} end`, "")
	s.ingestIDs("events", 0, 6)
	s.offer("events", `{"id":"not a number"}`)
	s.configure(chain, "", "string", "{id}", "")
	s.fails(exitUsage, "run `streamer rebuild copy`", "backfill", "copy")
	before := s.must("cursor")
	s.want(`{"table":"copy","rows":6} {"table":"leaf","rows":6}`, "rebuild", "copy")
	if entries := s.must("journal", "--after", before); strings.Count(entries, "\n") != 0 {
		t.Errorf("the swap took the entries %s", entries)
	}
	s.wantRows(`"0" "1" "2" "3" "4" "5"`, "copy", ".id")
	s.wantEachOnce("leaf", 6)
	s.want(`"convert"`, "failures", ".stage")
	if files := s.glob("lake/copy/data/*"); len(files) != 1 {
		t.Errorf("the folder has %v", files)
	}

	// A policy that missed the swap must not take the new rows for unseen ones.
	s.configure(strings.Replace(chain, "query: '{id}'}", "query: '{id}', enabled: false}", 1), "", "string", "{id}", "")
	s.must("rebuild", "copy")
	s.configure(chain, "", "string", "{id}", "")
	s.fails(exitUsage, "run `streamer rebuild leaf`", "backfill", "leaf")
	s.must("rebuild", "leaf")
	s.wantEachOnce("leaf", 6)
	s.must("verify")
}

func TestReplayOfEveryStage(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	const text = `
limits: {max_depth: %d}
sources: {events: {kafka: {brokers: ['%s'], topics: [%s]}, records: '%s'}}
tables:
  events: {columns: {id: long, n: {type: long, from: '%s'}, meta: {type: dynamic, from: $meta}}}
  lax: {columns: {id: long}, policies: [{source: events, name: lax, query: '%s{id}'}]}
  strict: {columns: {id: long}, policies: [{source: events, transactional: true, query: '%s{id}'}]}
  leaf: {columns: {id: long}, policies: [{source: lax, query: '{id}'}]}`
	p.configure(text, 4, p.broker, p.name, ".all[]", ".n", `(select(.id == 4) | error), `, `(select(.id == 5) | error), `)
	p.produceText(`{"all":[{"id":0,"deep":[[[[1]]]]}]}`, `{"id":1}`, `{"all":[{"id":2},{"id":3,"n":"x"},{"id":4},{"id":5}]}`)
	p.produce(&kgo.Record{Key: []byte{0xff}, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h"}}, Value: []byte(`{"all":[{"id":6,"n":[]}]}`)})
	p.drain()
	failures := p.rows("_failures", "[.origin, .stage, .payload, ._index]")
	p.fails(exitFailed, "6 rows are in _failures", "replay")
	if again := p.rows("_failures", "[.origin, .stage, .payload, ._index]"); !slices.Equal(again, failures) {
		t.Errorf("the failures %s became %s", failures, again)
	}
	p.configure(text, 20, p.broker, p.name, ".all[]? // .", ".n | numbers", "", "")
	p.want(`{"table":"lax","rows":1} {"table":"leaf","rows":1}`, "replay", `.policy == "lax"`)
	p.says("Replayed 5 failures", "replay")
	p.says("Replayed 0 failures", "replay")
	for _, table := range []string{"events", "lax", "strict", "leaf"} {
		p.wantEachOnce(table, 7)
	}
	replayed := p.rows("events", "[.id, .meta]")
	p.check(os.RemoveAll(p.path("lake")))
	if p.drain(); !slices.Equal(replayed, p.rows("events", "[.id, .meta]")) {
		t.Errorf("replayed rows have other metadata than live ones: %s", replayed)
	}
}

func TestReplayOfFiles(t *testing.T) {
	t.Parallel()
	const text = `tables: {events: {columns: {id: long, n: {type: long, from: '.n%s'}, at: {type: long, from: $meta.index}}}}`
	s := newSite(t, text, "")
	s.fails(exitFailed, "_failures", "ingest", "events", s.write("a.csv", "Report\n\nN; ID\n1; 0\nx; 1\n"))
	s.fails(exitFailed, "_failures", "ingest", "events", s.write("b.json", `{"all":[{"id":2,"n":"y"}]}`), "--records", ".all[]")
	s.configure("failures: {payload: omit}\n"+text, "")
	s.offer("events", `{"id":9,"n":"z"}`)
	s.configure(text, " | tonumber?")
	s.fails(exitFailed, "left 1 failure in place: no payload was kept", "replay")
	s.wantRows("[0,0] [1,1] [2,0]", "events", "[.id,.at]")
	s.want(`{"count":1}`, "failures", "--count")
}

func TestAppend(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
tables:
  events: {columns: {id: long}}
  other: {columns: {id: long}}
  picked: {columns: {id: int, rest: {type: dynamic, rest: true}}}
  both: {columns: {id: long}, policies: [{source: picked, query: '{id}'}, {source: other, query: '{id}'}]}`)
	s.ingestIDs("events", 0, 4)
	cursor := s.must("cursor")
	s.ingestIDs("events", 4, 6)
	s.ingestIDs("other", 9, 10)
	s.want(`{"table":"picked","rows":2} {"table":"both","rows":2}`, "append", "picked", "--from", "events", "--after", cursor)
	s.wantRows("[4,null] [5,null]", "picked", "[.id,.rest]")
	s.fails(exitUsage, "give --yes", "append", "picked", "--from", "events", "--replace")
	s.fails(exitFailed, "picked was left as it is", "append", "picked", "--from", "events", "{id: (.id / 2)}", "--replace", "--yes")
	s.wantRows("4 5 9", "both", ".id")
	s.must("append", "picked", "--from", "events", "select(.id < 2) | {id}, {id: (.id + 2)}", "--replace", "--yes")
	s.wantRows("0 1 2 3 9", "both", ".id")
	s.must("append", "picked", "--from", "picked", "select(.id > 2) | {id}", "--replace", "--yes")
	s.wantRows("3 9", "both", ".id")
	s.fails(exitFailed, "1 row is in _failures", "append", "picked", "--from", "events", "select(.id == 1) | {id: 0.5}")
	if staged := s.glob("lake/_streamer/staging/*"); len(staged) > 0 {
		t.Errorf("left %v", staged)
	}
	s.must("verify")
}

func TestEvolve(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
limits: {max_columns: 7}
tables:
  events: {columns: {id: long}, evolve: true}
  copy: {columns: {id: long}, evolve: true, policies: [{source: events, query: 'del(.tags)'}]}`)
	s.ingest("events", `{"id":0}
{"id":1,"price":10,"later":null,"not a name":1}
{"id":2,"PRICE":10.5,"tags":["a"],"ok":true}
{"n":3}`)
	s.says(`"columns":{"id":"long","price":"real","tags":"dynamic","ok":"bool","n":"long"}`, "tables")
	s.says(`"unknown_keys":{"later":1,"not a name":1}`, "tables")
	s.ingest("events", `{"id":4,"later":"now","price":1}`+"\n"+`{"id":5,"a":1,"b":2}`)
	s.wantRows(`[0,null,null,null] [1,10,null,null] [2,10.5,null,null] [4,1,"now",null] [5,null,null,1] [null,null,null,null]`, "copy", "[.id,.price,.later,.a]")
	s.want(`{"count":0}`, "query", "events", "select(has(\"b\"))", "--count")
	s.fails(exitFailed, "column n (long): 1.5 is not a whole number", "ingest", "events", "--inline", `{"n":1.5}`)
	s.must("verify")
}

func TestAFailureOnStoredRowsKeepsTheColumnsThatJQDidNotRead(t *testing.T) {
	t.Parallel()
	const config = `
tables:
  events: {columns: {id: long, note: string}}
  inverse: {columns: {value: real}, policies: [{source: events, query: '{value: (1 / .id)}', enabled: %t}]}
  filled: {columns: {value: real}}`
	s := newSite(t, fmt.Sprintf(config, false))
	s.ingest("events", `{"id":1,"note":"one"}`+"\n"+`{"id":0,"note":"zero"}`+"\n"+`{"id":2,"note":"two"}`)
	s.configure(config, true)
	_, _, _ = s.try("", "backfill", "inverse")
	s.fails(exitFailed, "1 row is in _failures", "append", "filled", "--from", "events", "{value: (1 / .id)}")
	s.wantRows("0.5 1", "inverse", ".value")
	s.wantRows("0.5 1", "filled", ".value")
	s.wantRows(`{"id":0,"note":"zero"} {"id":0,"note":"zero"}`, "_failures", ".payload | @base64d | fromjson")
}
