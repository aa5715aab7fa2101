package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const token = "a-token-for-tests"

// post returns the status and the answer.
func post(address, path, body string, headers ...string) string {
	request, _ := http.NewRequest(http.MethodPost, "http://"+address+"/v1/ingest/"+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(answer)))
}

func (s *site) serve() (address string, p *process) {
	s.Helper()
	address = freeAddress()
	s.configure("listen: %s\ntokens: {loader: %s}\nlimits: {max_record_size: 1MiB}\n%s", address, token, eventTables)
	p = s.start("run")
	s.eventually("the lake is open", func() bool { return strings.HasPrefix(post(address, "events", ""), "200") })
	return address, p
}

func TestHTTPIngest(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	address, daemon := s.serve()
	for i, c := range [][2]string{
		{post(address, "events", `{"id":0} {"id":1}`), `200 {"records":2,"failures":0}`},
		{post(address, "events", "id\n2\nx", "Content-Type", "text/csv"), `200 {"records":2,"failures":1}`},
		{post(address, "events?format=csv&header=false", gzipped("3"), "Content-Encoding", "gzip"), `200 {"records":1,"failures":0}`},
		{post(address, "events", `{"id":4}`, "Idempotency-Key", "k"), `200 {"records":1,"failures":0}`},
		{post(address, "events", `{"id":9}`, "Idempotency-Key", "k"), "422"},
		{post(address, "events", `{"id":9}`, "Authorization", "Bearer wrong"), "401"},
		{post(address, "event", `{"id":9}`), "404"},
		{post(address, "_failures", `{"id":9}`), "404"},
		{post(address, "events?fromat=csv", "id\n9"), "400"},
		{post(address, "events", gzipped(strings.Repeat("{\"id\":9}\n", 1000))[:40]), "400"},
		{post(address, "events", gzipped(strings.Repeat("{\"id\":9}\n", 200_000))), "413"},
	} {
		if !strings.HasPrefix(c[0], c[1]) {
			t.Errorf("request %d: got %s, want %s", i, c[0], c[1])
		}
	}
	daemon.signal(syscall.SIGKILL).wait()
	s.wantEachOnce("derived", 5)
	s.wantHidden(token, daemon)
	address, _ = s.serve()
	if answer := post(address, "events", `{"id":4}`, "Idempotency-Key", "k"); !strings.Contains(answer, `"duplicate":true`) {
		t.Errorf("a repeat after a restart: %s", answer)
	}
	s.wantEachOnce("events", 5)
}

func TestIdempotencyKeysHoldAcrossInstances(t *testing.T) {
	t.Parallel()
	const keys = 40
	s := newSite(t, "")
	first, _ := s.serve()
	second, _ := s.serve()
	var clients sync.WaitGroup
	for _, address := range []string{first, first, second, second} {
		clients.Go(func() {
			for id := range keys {
				if answer := post(address, "events", fmt.Sprintf(`{"id":%d}`, id), "Idempotency-Key", fmt.Sprint(id)); !strings.HasPrefix(answer, "200") {
					t.Error(answer)
				}
			}
		})
	}
	clients.Wait()
	s.wantEachOnce("events", keys)
}

// client asks one daemon, with some headers.
type client struct {
	*site
	address string
	headers []string
}

func (c client) with(headers ...string) client {
	c.headers = slices.Concat(c.headers, headers)
	return c
}

func (c client) as(role string) client { return c.with("Authorization", "Bearer "+role+"-"+token) }

const roleTokens = "tokens: {v: {token: viewer-" + token + ", role: viewer}, i: ingestor-" + token + ", a: {token: admin-" + token + ", role: admin}}\n"

// ask takes a request as "METHOD PATH BODY".
func (c client) ask(line string) (status int, answer string) {
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequest(parts[0], "http://"+c.address+parts[1], strings.NewReader(parts[2]))
	c.check(err)
	for pair := range slices.Chunk(c.headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (c client) gets(line string, status int, words ...string) string {
	c.Helper()
	got, answer := c.ask(line)
	if got != status || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(answer, word) }) {
		c.Errorf("%.200s with %v: %d %.1500s\nwant %d and %q", line, c.headers, got, answer, status, words)
	}
	return answer
}

func (c client) awaits(line string, status int, words string) {
	c.Helper()
	c.eventually(fmt.Sprint(line, " gives ", status, " and ", words), func() bool {
		got, answer := c.ask(line)
		return got == status && strings.Contains(answer, words)
	})
}

// metric is -1 if there is no such series.
func (c client) metric(series string) float64 {
	_, text := c.ask("GET /metrics")
	_, rest, _ := strings.Cut(text, "\n"+series+" ")
	number := -1.0
	_, _ = fmt.Sscan(rest, &number)
	return number
}

func (c client) awaitMetric(series string, want float64) {
	c.Helper()
	c.eventually(fmt.Sprint(series, " is ", want), func() bool { return c.metric(series) == want })
}

// daemon runs a config on some records of the table events.
func (s *site) daemon(config, records string) (client, *process) {
	s.Helper()
	c := client{site: s, address: freeAddress()}
	s.configure("listen: %s\n%s", c.address, config)
	if records != "" {
		_, _, _ = s.try(records, "ingest", "events", "-") // some are meant to fail
	}
	p := s.start("run")
	c.awaits("GET /readyz", http.StatusOK, "running")
	return c, p
}

func play(source, table, query string) string {
	body, _ := json.Marshal(map[string]string{"source": source, "table": table, "query": query})
	return "POST /v1/playground " + string(body)
}
