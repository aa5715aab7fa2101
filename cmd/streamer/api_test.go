package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

const peopleTables = `
secrets: {pii: the-real-key-of-this-test}
tables:
  events: {columns: {id: long, who: string}}
  masked: {columns: {id: long, who: string}, policies: [{source: events, query: '{id, who: (.who | hmac("pii"))}'}]}
`

const privateRecords = `{"id":1,"who":"private-a"} {"id":9007199254740993,"who":"private-b","private-key":0} {"id":"private-c"} {"id":"private-d"} {"x":1}`

var dataRequests = []string{"GET /v1/tables/events", "GET /v1/tables/events/rows", "GET /v1/failures"}

func TestRoles(t *testing.T) {
	t.Parallel()
	c, _ := newSite(t, "").daemon(roleTokens+peopleTables, privateRecords)
	allowed := map[string]string{"GET /v1/status": "viewer admin", "POST /v1/ingest/events": "ingestor admin", play("events", "", "."): "admin"}
	for _, line := range dataRequests {
		allowed[line] = "viewer admin"
	}
	for line, roles := range allowed {
		c.gets(line, http.StatusUnauthorized)
		c.as("nobody").gets(line, http.StatusUnauthorized)
		for _, role := range []string{"viewer", "ingestor", "admin"} {
			c.as(role).with("Host", "streamer.example").gets(line, map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[strings.Contains(roles, role)])
		}
	}
	for _, path := range []string{"/", "/page/app.js", "/metrics", "/healthz", "/readyz", "/livez"} {
		c.gets("GET "+path, http.StatusOK)
	}
	newSite(t, "tokens: {a: %s, b: {token: %[1]s, role: admin}}", token).fails(exitUsage, "same value", "check")
}

func TestWithoutTokensDataStaysOnThisMachine(t *testing.T) {
	t.Parallel()
	c, _ := newSite(t, "").daemon(peopleTables, privateRecords)
	c.configure("listen: %s\nprivate-e: 1\n%s", c.address, peopleTables)
	c.awaits("GET /v1/status", http.StatusOK, "private-e")
	c.gets("POST /v1/ingest/events {}", http.StatusForbidden, "until the config has tokens")
	lines := append([]string{play("events", "", ".")}, dataRequests...)
	for _, line := range lines {
		c.gets(line, http.StatusOK, "private-")
		c.with("Host", "localhost:1", "Origin", "http://localhost:1", "Sec-Fetch-Site", "same-origin").gets(line, http.StatusOK, "private-")
	}
	for _, header := range [][]string{
		{"Host", "rebound.example"}, {"Host", "localhost.example"}, {"Host", "127.0.0.1.example:9464"}, {"X-Forwarded-For", "192.0.2.1"},
		{"Origin", "http://other.example"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		stranger := c.with(header...)
		for _, line := range lines {
			stranger.gets(line, http.StatusForbidden)
		}
		for _, path := range []string{"/v1/status", "/metrics", "/healthz", "/readyz"} {
			if answer := stranger.gets("GET "+path, http.StatusOK); strings.Contains(answer, "private-") || strings.Contains(answer, "hmac") {
				t.Errorf("%s with %v gave %s", path, header, answer)
			}
		}
	}
}

func TestTablesAndFailuresOverHTTP(t *testing.T) {
	t.Parallel()
	c, _ := newSite(t, "").daemon(peopleTables, privateRecords)
	c.gets("GET /v1/tables/events", http.StatusOK, `{"name":"id","type":"long"}`, `"rows":2`, `"private-key":1`)
	c.gets("GET /v1/tables/events/rows?limit=1", http.StatusOK, `"rows":[{"id":9007199254740993,`)
	c.gets("GET /v1/tables/event/rows", http.StatusNotFound, "did you mean")
	c.gets("GET /v1/tables/events/rows?limit=1000", http.StatusBadRequest, "1 to 200")
	c.gets("GET /v1/failures", http.StatusOK, `"total":3`, `"count":2`, `"count":1`, `"payload":"{\"id\":\"private-d\"}"`)
	c.must("ingest", "events", c.write("long.json", `{"id":3,"who":"`+strings.Repeat("é", 1<<20)+`"}`))
	c.awaits("GET /v1/tables/events/rows", http.StatusOK, `"rows":[{"id":3,`)
	if answer := c.gets("GET /v1/tables/events/rows", http.StatusOK, `é…"`, `"cut":true`, "private-a"); len(answer) > 10_000 {
		t.Errorf("the answer has %d bytes", len(answer))
	}
}

func TestPlayground(t *testing.T) {
	t.Parallel()
	c, _ := newSite(t, "").daemon(peopleTables, privateRecords)
	files, cursor := len(c.glob("lake/*/*/*")), c.must("cursor")
	c.gets(play("events", "masked", `select(.id == 1) | {id, who: "x", more: 1}`), http.StatusOK, `"tried":2`, `"output":{"rows":[{"id":1,"who":"x"}]`, `"more":1`)
	c.gets(play("events", "", `.id`), http.StatusOK, `[{"value":9007199254740993},{"value":1}]`)
	c.gets(play("events", "masked", `{id: .who}`), http.StatusOK, `"total":2`, "column id (long)")
	c.gets(play("events", "masked", `{id`), http.StatusBadRequest, "query:1:")
	c.gets(play("event", "", "."), http.StatusBadRequest, "did you mean")
	c.gets(play("events", "events", "."), http.StatusBadRequest, "cannot read the table that it fills")
	c.gets(play("events", "", strings.Repeat(" ", 20_000)), http.StatusRequestEntityTooLarge)
	c.gets(`POST /v1/playground {"qeury":"."}`, http.StatusBadRequest, "qeury")
	for _, runaway := range []string{`last(range(1e18))`, `def f: f; f`, `range(1e9)`, `"x" * 1e9`, `[limit(40; repeat(1))] | reduce .[] as $i ("x"; . + .)`} {
		c.gets(play("events", "", runaway), http.StatusOK, `"rows":0`, "limits.max_")
	}
	if _, answer := c.ask(play("events", "", `$ENV, env`)); strings.Contains(answer, asProgram) {
		t.Error("jq sees the environment")
	}
	stored := strings.Trim(c.must("query", "masked", "select(.id == 1).who"), `"`)
	answer := c.gets(play("events", "", `"private-a" | hmac("pii")`), http.StatusOK)
	if digest := regexp.MustCompile(`[0-9a-f]{64}`).FindString(answer); len(digest) != len(stored) || digest == stored {
		t.Errorf("the table has %s, and the playground gave %s", stored, answer)
	}
	if len(c.glob("lake/*/*/*")) != files || c.must("cursor") != cursor {
		t.Error("the lake changed")
	}
}

func TestPlaygroundSamplesATableThatIsNotStored(t *testing.T) {
	t.Parallel()
	for _, columns := range []string{"", "columns: {id: long, none: string}"} {
		p := newTopic(t, startFake(t).ListenAddrs()[0], 1)
		p.send(3)
		c, _ := p.daemon(fmt.Sprintf("sources: {s: {kafka: {brokers: ['%s'], topics: [%s]}, table: in}}\ntables: {in: {store: false, %s}, "+
			"out: {columns: {id: long}, policies: [{source: in, query: .}]}}", p.broker, p.name, columns), "")
		c.gets(play("in", "out", "{id: (.id + 10)}"), http.StatusOK, `[{"id":10},{"id":11},{"id":12}]`)
	}
}

const copyJob = `
jobs:
  load: {description: Reads a file, params: {name: {}}, steps: [{ingest: {file: $params.name.json, to: events}}]}
`

func TestJobsOverHTTP(t *testing.T) {
	t.Parallel()
	const run = `POST /v1/jobs/load/run {"params":{"name":"one"}}`
	c, daemon := newSite(t, "").daemon(roleTokens+peopleTables+copyJob, "")
	c.write("one.json", `{"id":0,"who":"a"}`)
	admin, viewer := c.as("admin"), c.as("viewer")
	c.gets(run, http.StatusUnauthorized)
	viewer.gets(run, http.StatusForbidden)
	c.as("ingestor").gets(run, http.StatusForbidden)
	admin.gets("POST /v1/jobs/lode/run", http.StatusNotFound, "did you mean")
	admin.gets("POST /v1/jobs/load/run", http.StatusBadRequest, "name")
	viewer.gets("GET /v1/jobs", http.StatusOK, `"job":"load"`, `"params":{"name":null}`)
	admin.gets(run, http.StatusOK, `"status":"queued"`)
	viewer.awaits("GET /v1/jobs/runs", http.StatusOK, `"status":"succeeded"`)
	admin.gets(strings.Replace(run, "one", "absent", 1), http.StatusOK)
	viewer.awaits("GET /v1/jobs/runs?job=load&limit=1", http.StatusOK, `"status":"failed"`)
	c.awaitMetric(`streamer_job_runs_total{job_name="load",status="succeeded"}`, 1)
	c.awaitMetric(`streamer_job_runs_total{job_name="load",status="failed"}`, 1)
	c.awaitMetric(`streamer_table_rows_total{table="events"}`, 1)
	c.wantEachOnce("masked", 1)

	const lastSuccess = `streamer_job_last_success_timestamp_seconds{job_name="load"}`
	succeeded := c.metric(lastSuccess)
	if daemon.stop(); succeeded <= 0 {
		t.Errorf("the last success was at %v", succeeded)
	}
	c, _ = c.daemon(peopleTables+copyJob, "")
	c.awaitMetric(lastSuccess, succeeded)
	c.gets(run, http.StatusForbidden, "until the config has tokens")
	c.with("Host", "rebound.example").gets("GET /v1/jobs/runs", http.StatusForbidden)
}

func TestServingTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer lender.Close()
	certificate, address := lender.TLS.Certificates[0], freeAddress()
	s := newSite(t, "listen: %s\ntls: {cert: cert.pem, key: key.pem}\ntables: {a: {}}", address)
	s.fails(exitUsage, "cert.pem", "run")
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	s.check(err)
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.start("run").await("https://" + address)
	response, err := lender.Client().Get("https://" + address + "/v1/status")
	s.check(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.TLS.Version < tls.VersionTLS12 {
		t.Errorf("got %s", response.Status)
	}
	client{site: s, address: address}.gets("GET /v1/status", http.StatusBadRequest)
	newSite(t, "tls: {cert: cert.pem}").fails(exitUsage, "both cert and key", "check")
}
