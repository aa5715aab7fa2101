package policies

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
)

func mustCompile(t *testing.T, text string, files ...string) *Plan {
	t.Helper()
	plan, err := compile(t, text, files...)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

type result struct {
	// lines has "TABLE ROW" for each row, and "! STAGE TARGET: ERROR" for each failure.
	lines    []string
	failures []string
	counts   journal.Counts
}

var testBatch = Batch{ID: "batch-1", Time: time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)}

const tombstone = "(tombstone)"

// run sends messages to the first source, or else to the table named in.
func run(plan *Plan, messages ...string) (r result) {
	input := plan.config.Sources[0]
	all := make([]format.Message, len(messages))
	for i, text := range messages {
		if all[i] = (format.Message{Offset: int64(i), Key: []byte("k"), Time: time.UnixMilli(1000)}); text != tombstone {
			all[i].Value = []byte(text)
		}
	}
	scanner := value.Scanner{Arena: new(value.Arena)}
	_, _ = plan.NewRunner(input).Run(testBatch, format.Origin{Topic: "t", Partition: 2}, all, func(tables []*table.Rows, counts journal.Counts) error {
		r.counts.Add(counts)
		for _, rows := range tables {
			for i := range rows.Len() {
				if row, _ := rows.Object(i, &scanner); rows.Schema.Name == table.Failures {
					r.lines = append(r.lines, fmt.Sprintf("! %s %s: %s", row.Get("stage").Str(), row.Get("target").Str(), row.Get("error").Str()))
					r.failures = append(r.failures, row.String()+" "+rows.Columns[failureSchema.Index("payload")].Bytes(i))
				} else {
					r.lines = append(r.lines, rows.Schema.Name+" "+row.String())
				}
			}
		}
		return nil
	})
	return r
}

// want compares line by line. A wanted failure need only be the start of the line.
func (r result) want(t *testing.T, lines ...string) {
	t.Helper()
	if !slices.EqualFunc(r.lines, lines, func(got, want string) bool { return got == want || want[0] == '!' && strings.HasPrefix(got, want) }) {
		t.Errorf("got\n%.2000s\nwant\n%s", strings.Join(r.lines, "\n"), strings.Join(lines, "\n"))
	}
}

func TestIntegersAreExactOrRefused(t *testing.T) {
	plan := mustCompile(t, `
tables:
  in: {columns: {id: long, v: int}}
  copy: {columns: {id: long}, policies: [{source: in, query: 'select(.id) | {id: ([limit(1; .id)][0] + 0)}'}]}`)
	run(plan, `{"id":9007199254740993}`, `{"id":9223372036854775808}`, `{"id":1.5}`, `{"v":1}`, `{"v":[1]}`, `{"v":2}`).want(t,
		`in {"id":9007199254740993,"v":null}`, `in {"id":null,"v":1}`, `in {"id":null,"v":2}`, `copy {"id":9007199254740993}`,
		`! convert in: column id (long): 9223372036854775808 is outside the range of long`,
		`! convert in: column id (long): 1.5 is not a whole number`, `! convert in: column v (int): [1] is not a number`)
}

func TestColumnsTakeTheirKeys(t *testing.T) {
	plan := mustCompile(t, `
tables:
  in:
    columns:
      id: {type: long, required: true}
      name: {type: string, from: .user.name}
      alias: {type: string, from: .nick}
      at: {type: string, from: '"\($meta.topic)/\($meta.partition)@\($meta.offset)#\($meta.index)"'}
      rest: {type: dynamic, rest: true}`)
	run(plan, `{"id":0,"id":1,"ID":2,"nick":"n","user":{"name":"a"},"rest":3}`, `[{"Id":3,"ID":4},{"ID":4,"Id":3}]`, `{"nick":"n"}`, `{"id":5,"user":7}`).want(t,
		`in {"id":1,"name":"a","alias":"n","at":"t/2@0#0","rest":{"ID":2,"user":{"name":"a"},"rest":3}}`,
		`in {"id":3,"name":null,"alias":null,"at":"t/2@1#0","rest":{"ID":4}}`,
		`in {"id":3,"name":null,"alias":null,"at":"t/2@1#1","rest":{"ID":4}}`,
		`! convert in: column id (long): the value is missing`, `! convert in: column name (string): expected an object but got: number (7)`)
}

func TestWhatHasNothingForAnyColumn(t *testing.T) {
	r := run(mustCompile(t, `tables: {in: {columns: {id: long, at: {type: long, from: 'if .late then 0 else $meta.offset end'}}}}`),
		tombstone, ``, `null`, `[]`, `{}`, `{"other":1}`, `{"id":null,"other":1,"more":2}`, `{"id":1,"other":1}`)
	r.want(t, `in {"id":null,"at":6}`, `in {"id":1,"at":7}`, `! convert in: null is not an object`, `! convert in: {} has nothing for any column`, `! convert in: {"other":1} has nothing`)
	if got := fmt.Sprintf("%+v", r.counts); got != `{Messages:8 Tombstones:1 Empty:2 Records:5 Failures:3 UnknownKeys:map[in:map[more:1 other:2]] Direct:[in] Unstored:[]}` {
		t.Errorf("counts are %s", got)
	}
}

func TestRawTablesTextAndRecords(t *testing.T) {
	const source = "sources: {in: {kafka: {brokers: [h], topics: [t]}, %s}}\n"
	const meta = `,"_topic":"t","_partition":2,"_offset":%d,"_timestamp":"1970-01-01T00:00:01.000000Z","_key":"k","_headers":{},"_file":null,"_index":%d,"_key_is_json":null}`
	run(mustCompile(t, fmt.Sprintf(source, "records: '.records[]', tombstones: keep")+"tables: {in: {}}"),
		`{"records": [{"b": 1.0, "a": 2}, ""]}`, `{"records":[1]} {"records":5}`, tombstone).want(t,
		`in {"record":{"b":1.0,"a":2}`+fmt.Sprintf(meta, 0, 0), `in {"record":""`+fmt.Sprintf(meta, 0, 1), `in {"record":null`+fmt.Sprintf(meta, 2, 0),
		`! records in: cannot iterate over: number (5)`)

	r := run(mustCompile(t, fmt.Sprintf(source, "format: text")+`
tables:
  in: {store: false}
  words: {columns: {n: int, line: long}, policies: [{source: in, query: '{n: tonumber, line: $meta.index}', transactional: true}]}`), "1\r\n\ntwo\n3", "caf\xe9")
	r.want(t, `words {"n":1,"line":0}`, `words {"n":3,"line":2}`, `! policy words: tonumber cannot be applied to "two"`, `! decode in: the text is not UTF-8`)
	if !strings.HasSuffix(r.failures[0], "} two") || !strings.HasSuffix(r.failures[1], "} caf\xe9") {
		t.Errorf("payloads are in %q", r.failures)
	}
}

const cascade = `
functions: 'def twice: . * 2;'
tables:
  in: {columns: {n: string, unread: int}}
  a: {columns: {n: string}, policies: [{source: in, query: '{n}'}]}
  b:
    store: false
    columns: {n: int}
    policies:
      - {source: in, name: first, query: '{n: 0}, {n: (.n | tonumber)}'}
      - {source: in, name: off, query: '{n: 99}', enabled: false}
  c: {columns: {n: int}, policies: [{source: b, query: 'select(.n > 0) | {n: (.n | twice)}', transactional: %t}]}`

func TestCascadesAndFailingPolicies(t *testing.T) {
	records := []string{`{"n":"7"}`, `{"n":"seven","unread":1}`, `{"n":"2000000000"}`}
	r := run(mustCompile(t, fmt.Sprintf(cascade, false)), records...)
	r.want(t, `in {"n":"7","unread":null}`, `in {"n":"seven","unread":1}`, `in {"n":"2000000000","unread":null}`,
		`a {"n":"7"}`, `a {"n":"seven"}`, `a {"n":"2000000000"}`, `c {"n":14}`,
		`! policy b: tonumber cannot be applied to "seven"`, `! policy c: column n (int): 4000000000 is outside the range of int`)
	if f := r.failures[0]; !strings.Contains(f, `"origin":"t/2@1"`) || !strings.Contains(f, `"policy":"first"`) || !strings.HasSuffix(f, ` {"n":"seven","unread":1}`) {
		t.Errorf("got %s", f)
	}

	r = run(mustCompile(t, fmt.Sprintf(cascade, true)), records[2], records[0])
	r.want(t, `in {"n":"7","unread":null}`, `a {"n":"7"}`, `c {"n":14}`, `! policy c: column n (int)`)
	if f := r.failures[0]; !strings.Contains(f, `"input_table":"in","format":"json","transactional":true`) || !strings.HasSuffix(f, " "+records[2]) {
		t.Errorf("got %s", f)
	}
}

func TestPoliciesSeeTheStoredRow(t *testing.T) {
	run(mustCompile(t, `
tables:
  in: {columns: {ts: datetime, day: {type: date, from: .ts}, price: "decimal(6,2)", tag: string, doc: dynamic}, partition_by: [day, tag]}
  out: {columns: {row: string, at: datetime}, policies: [{source: in, query: '{row: tojson, at: now}'}]}
  batches: {columns: {id: string}, policies: [{source: in, query: '{id: ._batch}'}]}`),
		`{"ts":"2026-07-04T01:02:03.000456+05:30","price":"1.5","tag":"","doc":{"a": [1.0]},"extra":1}`, `{"tag":"`+strings.Repeat("/", 100)+`"}`).want(t,
		`in {"ts":"2026-07-03T19:32:03.000456Z","day":"2026-07-03","price":1.50,"tag":null,"doc":{"a":[1.0]}}`,
		`out {"row":"{\"day\":\"2026-07-03\",\"doc\":{\"a\":[1.0]},\"price\":1.50,\"tag\":null,\"ts\":\"2026-07-03T19:32:03.000456Z\"}","at":"2027-01-02T03:04:05.000006Z"}`,
		`batches {"id":"batch-1"}`, `! convert in: column tag (string): "///`)
}

func TestEightPoliciesShareOneRecord(t *testing.T) {
	text, want := "tables:\n  in: {store: false}\n", []string(nil)
	for i := range 8 {
		change := []string{".a.n += %d", "setpath([\"a\", \"n\"]; .a.n + %d)"}[i%2]
		text += fmt.Sprintf("  t%d: {columns: {a: dynamic}, policies: [{source: in, query: '"+change+"'}]}\n", i, i)
		want = append(want, fmt.Sprintf(`t%d {"a":{"n":%d}}`, i, 10+i))
	}
	plan := mustCompile(t, text)
	var runners sync.WaitGroup
	for range 4 {
		runners.Go(func() { run(plan, `{"a":{"n":10}}`).want(t, want...) })
	}
	runners.Wait()
}

func TestLimitsCostOneRecord(t *testing.T) {
	plan := mustCompile(t, `
limits: {max_outputs: 100, max_steps: 10000, max_value_size: 1MiB, max_depth: 4, max_record_size: 1KiB}
tables:
  in: {columns: {do: string}}
  out:
    columns: {s: string}
    policies:
      - source: in
        query: |
          if .do == "loop" then until(false; .) elif .do == "emit" then {s: range(1e9)} elif .do == "grow" then {s: ("x" * 1e9)}
          elif .do == "sum" then ("x" * 1e5) as $s | range(50) | {s: $s} elif .do == "bytes" then {s: ("/w==" | @base64d)} else {s: .do} end`)
	r := run(plan, `{"do":"loop"}`, `{"do":"emit"}`, `{"do":"grow"}`, `{"do":"sum"}`, `{"do":"bytes"}`, `[[[[[]]]]]`, strings.Repeat(" ", 2000), `{"do":"fine"}`)
	r.lines = r.lines[6:]
	r.want(t, `out {"s":"fine"}`, `! policy out: the expression took more steps than limits.max_steps`, `! policy out: the expression gave more outputs`,
		`! policy out: the values built for this record exceed limits.max_value_size`, `! policy out: the values built`, `! policy out: column s (string): "\ufffd" is not UTF-8`,
		`! decode in: the record nests deeper than limits.max_depth`, `! decode in: the record is larger than limits.max_record_size`)
}

func TestARunawayPolicyDoesNotStartAfreshOnEachRow(t *testing.T) {
	r := run(mustCompile(t, `
limits: {max_steps: 10000}
tables:
  in: {store: false}
  rows: {store: false, columns: {i: int}, policies: [{source: in, query: '{i: range(100)}'}]}
  out: {columns: {i: int}, policies: [{source: rows, query: 'until(false; .)'}]}`), `{}`)
	if long := strings.Count(strings.Join(r.lines, ""), "max_steps"); len(r.lines) != 100 || long > 5 {
		t.Errorf("%d failures, %d of them after a full run", len(r.lines), long)
	}
}

func TestOmitKeepsNoData(t *testing.T) {
	r := run(mustCompile(t, "failures: {payload: omit}"+fmt.Sprintf(cascade, false)), `{"n":"secret","secret":1}`, `{"unread":"secret"}`, `{"secret":1}`, `{"secret`)
	if text := fmt.Sprint(r.failures, r.counts); len(r.failures) != 4 || strings.Contains(text, "secret") || strings.Contains(text, `"k"`) ||
		!strings.Contains(text, "column unread (int): the value is not a number") {
		t.Errorf("got %s", text)
	}
}

func TestBadJQIsRefusedWithACaret(t *testing.T) {
	const text = "lookups: {teams: {file: l.csv, match: id}}\ntables:\n  in: {columns: {a: int}}\n  out:\n    policies:\n      - source: in\n        query: |\n          .\n          | "
	for query, want := range map[string]string{
		`select(.total > )`:   "c.yaml:9: unexpected token \")\"; a value is missing before it, or it has no partner\n    | select(.total > )\n                      ^",
		`{a: .lemgth|lemgth}`: "c.yaml:9: function not defined: lemgth/0; did you mean length, or the field .lemgth?\n    | {a: .lemgth|lemgth}\n                  ^",
		`select(.a == 'x')`:   "double quotes",
		`if .a then 1`:        "each `if` needs",
		`.user-id`:            `.["user-id"]`,
		`ltrimstr`:            "it takes 1 arguments",
		`$meta.offset`:        "a typed table's rows do not carry $meta",
		`lookup("team"; .a)`:  `no lookup "team"; did you mean "teams"?`,
		`test("(?=a)")`:       "no look-around",
	} {
		if _, err := compile(t, text+query, "l.csv", "id\n1"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", query, err, want)
		}
	}
}
