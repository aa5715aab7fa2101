package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/internal/config"
)

const orderTables = `
tables:
  events: {columns: {id: long, status: int, items: dynamic}}
  errors: {columns: {id: long}, policies: [{source: events, query: 'select(.status >= 500) | {id}'}]}
  lines: {columns: {id: long}, policies: [{source: events, query: '.id as $id | .items[]? | {id: $id, total: (.qty * .price)}'}]}
`

func (s *site) wantContains(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// initialize replaces the config with what init writes, and returns that.
func (p *topic) initialize(flags ...string) string {
	p.Helper()
	p.check(os.RemoveAll(p.path("config.yaml")))
	p.must(append([]string{"init", "--brokers", p.broker, "--topic", p.name, "--table", "events"}, flags...)...)
	return p.text("config.yaml")
}

func TestInitThenRun(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 3)
	p.send(30)
	p.produceText(`{"id":30,"created_at":1798859045123,"e-mail address":"private@example.com"}`, "not JSON")
	written := p.initialize()
	p.wantContains(written, "# yaml-language-server: $schema=config.schema.json\n", "id: long", "format: unix_ms", "rest: true")
	if strings.Contains(written, "private") || p.text("config.schema.json") != string(config.JSONSchema()) || p.must("schema")+"\n" != p.text("config.schema.json") {
		t.Fatalf("wrote data, or another schema:\n%s", written)
	}
	p.fails(exitUsage, "init overwrites nothing", "init", "--brokers", p.broker, "--topic", p.name)
	if p.text("config.yaml") != written {
		t.Fatal("the config changed")
	}
	above, example, _ := strings.Cut(written, "  # events_derived")
	p.write("config.yaml", above+strings.ReplaceAll("  # events_derived"+example, "  # ", "  "))
	p.must("check", "--strict")
	p.produceText(`{"id":31,"new":true}`)
	p.drain()
	p.wantEachOnce("events_derived", 32)
	p.want(`{"new":true}`, "query", "events", ".rest | values")
}

func TestInitFindsTheFormat(t *testing.T) {
	t.Parallel()
	broker := startFake(t).ListenAddrs()[0]
	for _, c := range []struct{ message, flag, row string }{
		{`{"records":[{"a":1}]}`, "", `{"a":1,"rest":null}`},
		{`{"records":{"a":1}}`, "", `{"records":{"a":1},"rest":null}`},
		{"GET /", "", `{"line":"GET /"}`},
		{"7;x", "--format=scsv", `{"column_0":7,"column_1":"x"}`},
		{"\xff\x01", "--format=raw", `{"value":"/wE="}`},
	} {
		p := newTopic(t, broker, 1)
		p.produce(&kgo.Record{}, &kgo.Record{}, kgo.StringRecord(c.message))
		p.initialize(strings.Fields(c.flag)...)
		p.want(c.row, "try", "--only", "events")
	}
	for flag, row := range map[string]string{"--format=json": `{"rest":{"a":1}}`, "--format=text": `{"line":"{\"a\":1}"}`} {
		empty := newTopic(t, broker, 2)
		empty.initialize(flag)
		empty.produceText(`{"a":1}`)
		empty.want(row, "try", "--only", "events")
	}
}

func TestInitWithARegistry(t *testing.T) {
	t.Parallel()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/schemas/types" {
			fmt.Fprint(w, `["AVRO"]`)
		} else {
			fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"r","fields":[{"name":"id","type":"long"},{"name":"day","type":{"type":"int","logicalType":"date"}}]}`)
		}
	}))
	defer registry.Close()
	p := newTopic(t, startFake(t).ListenAddrs()[0], 1)
	p.produceText("\x00\x00\x00\x00\x07\x0a\x02")
	p.wantContains(p.initialize("--registry", registry.URL), "id: long", "day: date")
	p.want(`{"day":"1970-01-02","id":5,"rest":null}`, "try", "--only", "events")
	p.want(`{"day":null,"id":6,"rest":null}`, "try", "--only", "events", "--inline", `{"id":6}`)
	p.fails(exitDone, "ok    registry of events", "check", "--connect")
}

func TestInitRefusals(t *testing.T) {
	t.Parallel()
	p := newTopic(t, startFake(t).ListenAddrs()[0], 1)
	p.check(os.Remove(p.path("config.yaml")))
	p.produceText("\x00\x00\x00\x00\x07\x02\xff")
	start := []string{"init", "--brokers", p.broker, "--topic", p.name}
	p.fails(exitUsage, "give --registry URL", start...)
	p.fails(exitUsage, "holds a secret", append(start, "--lake", "azblob://c/p?sig=hunter2")...)
	p.fails(exitUsage, "holds a secret", append(start, "--registry", "http://me:hunter2@"+p.broker)...)
	p.fails(exitUsage, "cannot be read", append(start, "--format", "json")...)
	p.fails(exitFailed, "did you mean "+p.name, "init", "--brokers", p.broker, "--topic", p.name+"x")
	if left := p.glob("*"); len(left) > 0 {
		t.Fatal(left)
	}
}

func TestInitKeepsSecretsInTheEnvironment(t *testing.T) {
	t.Parallel()
	p, connection, c := newEventHub(t, 2)
	p.send(4)
	p.check(os.Remove(p.path("config.yaml")))
	said := p.start("init", "--connection-string", connection, "--hub", p.name, "--ca", c.certFile, "--table", "events").succeed().log()
	if written := p.text("config.yaml"); strings.Contains(written+said, "hub+key") {
		t.Fatal(written, said)
	}
	p.env = []string{"EVENT_HUBS_CONNECTION=" + connection}
	p.start("run", "--drain").succeed()
	p.wantContains(p.start("query", "events", "--count").succeed().log(), `{"count":4}`)

	cluster := startFake(t)
	p = newTopic(t, cluster.ListenAddrs()[0], 1)
	acceptSASL(cluster, "PLAIN", "", "me\x00hunter2")
	start := []string{"init", "-c", "etc/new.yaml", "--brokers", p.broker, "--topic", p.name, "--sasl", "plain", "--username", "me", "--lake", "data"}
	p.env = []string{"KAFKA_PASSWORD=hunter2"}
	p.start(start...).succeed()
	p.wantContains(p.text("etc/new.yaml"), `password: "${KAFKA_PASSWORD}"`, "lake: ../data\n")
}

func TestTrySamplesWithoutATrace(t *testing.T) {
	t.Parallel()
	cluster := startFake(t)
	p := newTopic(t, cluster.ListenAddrs()[0], 2)
	for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.ConsumerGroupHeartbeat, kmsg.OffsetCommit} {
		cluster.ControlKey(int16(key), func(kmsg.Request) (kmsg.Response, error, bool) {
			t.Errorf("the sample sent %s", key.Name())
			return nil, nil, false //nolint:nilnil // kfake then answers itself
		})
	}
	p.fails(exitDone, "no messages", "try")
	p.send(100)
	ids := func(flags ...string) string {
		rows := p.must(append([]string{"try", "--source", "events", "--only", "derived", "-o", "csv"}, flags...)...)
		return fmt.Sprint(strings.Count(rows, "\n"), strings.Contains(rows, "\n0,0"), strings.Contains(rows, "\n98,0"), strings.Contains(rows, "\n99,1"))
	}
	if all, newest, oldest := ids(), ids("--sample", "2"), ids("--sample", "5", "--from", "earliest"); all != "100 true true true" || newest != "2 false true true" || oldest != "5 true false false" {
		t.Fatal(all, newest, oldest)
	}
	p.fails(exitDone, "no messages", "try", "--from", time.Now().Add(time.Hour).Format(time.RFC3339))
	if left := p.glob("lake"); len(left) > 0 {
		t.Fatal(left)
	}
}

func TestTryReadsOnlyCommittedTransactions(t *testing.T) {
	t.Parallel()
	p := newTopic(t, startFake(t, kfake.NumBrokers(1)).ListenAddrs()[0], 1)
	p.client = p.newClient(kgo.TransactionalID("t"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		p.check(p.client.BeginTransaction())
		p.send(1)
		p.check(p.client.EndTransaction(p.Context(), outcome))
	}
	p.check(p.client.BeginTransaction())
	p.send(1)
	p.want(`{"id":0,"half":0}`, "try", "--only", "derived")
}

func TestTryEndsWhenABrokerGivesNothing(t *testing.T) {
	t.Parallel()
	cluster := startFake(t)
	p := newTopic(t, cluster.ListenAddrs()[0], 1)
	p.send(1)
	cluster.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, nil, true //nolint:nilnil // kfake then gives no answer
	})
	p.fails(exitDone, "the sample ends early", "try")
}

func TestTryFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sources: {drops: {files: inbox, table: events}}"+orderTables)
	file := s.write("inbox/a.jsonl", `{"id":1,"status":503,"extra":1}`+"\n"+`{"id":2,"status":200}`+"\n")
	const rows = `{"table":"events","row":{"id":1,"status":503,"items":null}} {"table":"events","row":{"id":2,"status":200,"items":null}} {"table":"errors","row":{"id":1}}`
	s.want(rows, "try", file)
	s.want(rows, "try", "--source", "drops")
	s.want(`{"id":1,"status":503,"items":null}`, "try", file, "--only", "events", "--sample", "1")
	s.want(`{"id":3}`, "try", s.write("b.csv", "\ufeffID;Status\r\n3;500\r\n"), "--only", "errors")
	s.wantContains(s.must("try", file, "-o", "table", "--limit", "1"), "events: 2 rows, the first 1\n", "lines: 0 rows")
	s.fails(exitDone, "No column of events took these keys: extra", "try", file)
	s.fails(exitFailed, `-:1: table events: column id (long): "\u001b" is not a number`, "try", "-o", "table", "--inline", `{"id":"\u001b"}`)
	s.fails(exitUsage, `did you mean "errors"?`, "try", file, "--only", "eror")
	s.fails(exitUsage, `did you mean "drops"?`, "try", "--source", "drop")
	if left := s.glob("lake"); len(left) > 0 {
		t.Fatal(left)
	}
	s.must("ingest", "events", file)
	s.want(s.must("try", file, "--only", "errors"), "query", "errors", "{id}")

	s.configure("sources: {a: {kafka: {brokers: h, topics: t}, records: '.records[]', table: events}}" + orderTables)
	s.want(`{"id":4}`, "try", s.write("c.log", `{"records":[{"id":4,"status":500}]}`), "--only", "errors")
}

func TestInfer(t *testing.T) {
	t.Parallel()
	s := newSite(t, orderTables)
	file := s.write("a.jsonl", `{"id":1,"items":[{"qty":2,"price":1.25}]}`+"\n{broken\n")
	s.want("columns:       id: long       total: real", "infer", "--for", "lines", file)
	s.fails(exitFailed, "gave no output", "infer", "--for", "errors", file)
	s.fails(exitUsage, "no enabled policy leads from errors to lines", "infer", "--for", "lines", "--table", "errors", file)
	s.check(os.Remove(s.path("config.yaml")))
	s.fails(exitDone, "Passed over 1 failure; the first is "+file+":2", "infer", file)
	prices := s.write("prices.csv", "Item No,price\n007,2.5\n")
	s.configure("tables:\n  prices:\n    %s", s.must("infer", prices))
	s.must("ingest", "prices", prices)
	s.want(`["007",2.5]`, "query", "prices", "[.Item_No, .price]")
}

func TestCheckWarnsAndDraws(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sources: {a: {kafka: {brokers: h, topics: t}, records: '.[] | tojson | @base64d | fromjson', table: events}}"+orderTables+
		"  both: {policies: [{source: errors, query: '{n: ([.id] | flatten)}', transactional: true}, {source: lines, query: ., enabled: false}]}\n  alone: {}")
	s.fails(exitDone, `config.yaml:6: no column of lines takes the key "total"`, "check")
	s.fails(exitUsage, "1 warning", "check", "--strict")
	s.wantContains(s.must("check"), `{"table":"both","columns":0,"stored":true,"fed_by":"table errors","off_fast_path":"flatten"}`)
	s.wantContains(s.must("check", "-o", "table"), `source a (topic t)
└─ events (3 columns)
   ├─ errors (1 column)
   │  └─ both (raw, transactional)
   └─ lines (1 column)
      └─ both (as above, disabled)
ingest
└─ alone (raw)
`, "source a: @base64d", "both: flatten")
}

func TestExamplesHaveNoWarnings(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"access-logs", "avro-registry", "azure-diagnostics", "debezium", "iss", "wide-csv"} {
		newSite(t, "").useExample(name, "${EVENT_HUBS_CONNECTION}", "Endpoint=sb://localhost/;SharedAccessKeyName=n;SharedAccessKey=k").must("check", "--strict")
	}
}

func TestCheckConnect(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	p.send(3)
	p.fails(exitDone, "ok    source events: 1 topic, 2 partitions, at most 3 messages\nok    lake: empty", "check", "--connect")
	p.read("", "registry: http://"+freeAddress())
	p.fails(exitFailed, "FAIL  registry of events", "check", "--connect")
	p.name = "absent"
	p.read("", "")
	p.must("check")
	p.fails(exitFailed, "FAIL  source events: the brokers have no topic absent", "check", "--connect")
	if left := p.glob("lake"); len(left) > 0 {
		t.Fatal(left)
	}
}

func TestRootConfigPassesItsTests(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.fails(exitDone, "5 cases passed", "-c", "../../config.yaml", "test", "../../examples/shop")
	s.must("-c", "../../config.yaml", "check", "--strict")
}

func TestCasesFailWithADiff(t *testing.T) {
	t.Parallel()
	tables, _, _ := strings.Cut(orderTables, "  lines")
	s := newSite(t, "%s", tables)
	s.fails(exitUsage, "there is no *.test.yaml", "test")
	for body, want := range map[string]string{
		"expect: {errors: [{id: 1}, {id: 3}]}": "table errors:\n        {\"id\":1}\n      - {\"id\":3}\n      + {\"id\":2}\n          id: expected 3, got 2\n",
		"expect: {errors: [{id: 2}, {id: 1}]}": "id: expected 2, got 1",
		"expect: {errors: [{id: 1}]}":          `+ {"id":2}`,
		"expect: {errors: }":                   `+ {"id":1}`,
		"expect: {events: [{items: [1]}, {}]}": "items: expected [1], got [1,2]",
		"failures: [{stage: decode}]":          `- {"stage":"decode"}`,
	} {
		s.write("tests/a.test.yaml", "- name: n\n  records: [{id: 1, status: 500, items: [1, 2]}, {id: 2, status: 500}]\n  "+body)
		s.fails(exitFailed, want, "test")
	}
	for body, want := range map[string]string{
		"expect: {eror: []}":           `a.test.yaml:1: the config has no table "eror"; did you mean "errors"?`,
		"expect: {errors: [{idd: 1}]}": `table errors has no column "idd"`,
		"failures: [{eror: x}]":        `did you mean "error"?`,
		"source: x, failures: []":      `a.test.yaml:1: the config has no source "x"`,
	} {
		s.write("tests/a.test.yaml", "- {name: n, records: [{id: 1}], "+body+"}")
		s.fails(exitUsage, want, "test")
	}
	s.write("tests/a.test.yaml", "- {name: unlisted, records: [{id: x}], expect: {errors: []}}\n- {name: good, records: [{id: 1}], failures: []}")
	s.fails(exitFailed, "1 of 2 cases failed", "test")
	s.fails(exitDone, "1 case passed", "test", "--run", "go+d")
	s.fails(exitUsage, "no case's name matches", "test", "--run", "none")
}

func TestCasesWithMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
sources:
  routed: {kafka: {brokers: h, topics: t}, table: {from: $meta.headers.kind, allow: [a]}, format: csv}
  avro: {kafka: {brokers: h, topics: u}, registry: 'http://%s', key: avro, table: a}
tables:
  a: {columns: {price: 'decimal(6,2)', meta: {type: dynamic, from: '$meta | {key, topic, partition, offset}'}, at: {type: datetime, from: now}}}`, freeAddress())
	s.write("config.test.yaml", `
- name: routed CSV
  source: routed
  now: 2027-01-02 03:04:05
  messages:
    - {value: "1.5", headers: {kind: a}, key: k, partition: 2, offset: 40}
    - {base64: Mg==, headers: {kind: a}}
    - {value: null}
    - {value: "3", headers: {kind: b}}
  expect:
    a:
      - {price: 1.5, at: 2027-01-02T04:04:05+01:00, meta: {topic: t, key: k, offset: 40.0, partition: 2}}
      - {price: 2}
  failures: [{stage: route, origin: t/0@3}]
- name: a binary source needs no registry
  source: avro
  messages: [{value: {price: 1}, key: {id: 1}}]
  expect: {a: [{price: 1, meta: {key: {id: 1}, topic: u, partition: 0, offset: 0}}]}`)
	s.fails(exitDone, "2 cases passed", "test")
}
