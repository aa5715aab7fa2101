package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestExampleServiceInfo(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.readExample("service-info", "logs")
	p.produceText(p.text("logs.jsonl"))
	p.drain()
	p.want(`{"service":"checkout","endpoint":"https://checkout.example.com","description":"Takes payments, and issues receipts"} `+
		`{"service":"search","endpoint":"https://search.example.com","description":"Finds products"} null`, "query", "logs", ".service_info")
}

func TestExampleEnrichedAccessLogs(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").useExample("enriched-access-logs")
	s.must("ingest", "lines", s.path("access.log"))
	s.want(`["Berlin office","Chrome","Windows"] ["internal","curl",null] ["VPN","Firefox","Linux"] [null,null,null]`, "query", "requests", "[.site, .browser, .os]")
	s.want(`["2027-01-02T08:15:04.000000Z","GET","/search",{"q":"café"},304,null]`,
		"query", "requests", `select(.ip == "2001:db8::7") | [.time, .method, .path, .params, .status, .bytes]`)
	s.fails(exitFailed, "does not match the pattern", "ingest", "lines", s.write("other.log", "hello"))
}

func TestLookupsFromATableAndAURL(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from,to,tier\n0,100,low\n100,,high\n") }))
	defer server.Close()
	s := newSite(t, `
secrets: {pii: key}
lookups:
  users: {table: users, match: id, fields: [plan]}
  tiers: {url: "%s/tiers", format: csv, range: [from, to]}
tables:
  users: {columns: {id: long, plan: string}}
  orders:
    columns:
      plan: {type: string, from: 'lookup("users"; .user).plan'}
      tier: {type: string, from: 'lookup("tiers"; .total).tier'}
      who: {type: string, from: '.user | hmac("pii")[:8]'}`, server.URL)
	s.must("ingest", "users", s.write("users.csv", "id,plan\n7,free\n8,free\n"))
	s.must("ingest", "users", s.write("users.csv", "id,plan\n7,pro\n"))
	s.must("ingest", "orders", s.write("orders.jsonl", `{"user":"7","total":99.5} {"user":8,"total":100} {"user":7,"total":-1}`))
	s.want(`["pro","low"] ["free","high"] ["pro",null]`, "query", "orders", "[.plan, .tier]")
	if who := strings.Fields(s.must("query", "orders", ".who")); who[0] != who[2] || who[0] == who[1] {
		t.Errorf("the users 7, 8 and 7 became %v", who)
	}
}

func TestEnrichmentMistakesAreConfigErrors(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.write("l.csv", "id\n1\n")
	for query, want := range map[string]string{
		`.a | hmac("pi")`:                      "no secret \"pi\" under secrets; did you mean \"pii\"?\n    .a | hmac(\"pi\")\n               ^",
		`grok("%{WORD:a} %{NUMBR:n}")`:         "no pattern \"NUMBR\"; did you mean \"NUMBER\"?\n    grok(\"%{WORD:a} %{NUMBR:n}\")\n                      ^",
		`geoip("city")`:                        "no lookup \"city\"",
		`geoip("l")`:                           "geoip needs an mmdb file",
		`redact(["%{IP}", "(?=a)"])`:           "no look-around",
		`time_bucket("day"; "Mars/Olympus")`:   "unknown time zone",
		`reduce . as $x (0; parse_time("dd"))`: "nor a strptime pattern",
		`parse_ulr`:                            "did you mean parse_url",
	} {
		s.configure("secrets: {pii: hunter22}\nlookups: {l: {file: l.csv, match: id}}\ntables: {t: {columns: {a: {type: dynamic, from: '%s'}}}}", query)
		s.fails(exitUsage, want, "check")
	}
	for lookup, want := range map[string]string{
		`{match: id}`:                           "needs one of file, url and table",
		`{file: l.csv}`:                         "needs either a match column or a range",
		`{file: l.csv, range: [a, b, c]}`:       "range takes one column",
		`{file: l.csv, range: id}`:              "l.csv:2: lookup l: id is not a CIDR block",
		`{file: l.csv, range: [id, until]}`:     `no record has the field "until"`,
		`{file: l.csv, format: mmdb}`:           "is not a whole mmdb file",
		`{file: gone.csv, match: id}`:           "a relative path starts at the config file's folder",
		`{file: ., match: id}`:                  "is not a plain file",
		`{url: l.csv, match: id}`:               "for a path use file",
		`{table: t, match: idd}`:                `table t has no column "idd"; did you mean "id"?`,
		`{file: l.csv, match: id, every: 1m}`:   "remove every",
		`{file: l.csv, match: id, fields: [x]}`: `no record has the field "x"`,
	} {
		s.configure("lookups: {l: %s}\ntables: {t: {columns: {id: int}}}", lookup)
		s.fails(exitUsage, want, "check")
	}
}
