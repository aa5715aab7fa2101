package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// produceSteadily sends records until the returned function is called.
func (p *topic) produceSteadily() (stop func()) {
	ctx, cancel := context.WithCancel(p.Context())
	var producer sync.WaitGroup
	producer.Go(func() {
		for ctx.Err() == nil {
			if err := p.client.ProduceSync(context.WithoutCancel(ctx), p.records(10)...).FirstErr(); err != nil {
				p.Error(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	stop = func() {
		cancel()
		producer.Wait()
	}
	p.Cleanup(stop)
	return stop
}

func (s *site) awaitMore(table string) {
	s.Helper()
	s.awaitRows(table, s.count(table)+50)
}

func TestEditingPoliciesOnALiveStream(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 3)
	configure := func(parsing string, enabled bool, more string) {
		p.configure(`
batching: {max_age: 100ms, max_records: 300}
sources: {events: {kafka: {brokers: ['%s'], topics: [%s], group: %[2]s}}}
tables:
  events: {columns: {id: long}, compact: {every: 1s}}
  odd: {columns: {id: long}, policies: [{source: events, query: 'select(.id %% 2 == 1)', enabled: %t, backfill: true}]}
  parsed: {columns: {id: long, n: int}, policies: [{source: events, query: '{id, n: (if .id %% 7 == 0 then "seven" else "1" end | %s)}'}]}
%s`, p.broker, p.name, enabled, parsing, more)
	}
	const added = `
  thirds: {columns: {id: long, third: int}, partition_by: [third], policies: [{source: odd, query: '{id, third: (.id % 3)}', backfill: true}]}
  leaf: {columns: {id: long}, policies: [{source: thirds, query: 'select(.third == 0) | {id}'}, {source: parsed, query: '{id: -.id}', backfill: true}]}`
	configure("tonumber", true, "")
	stopProducing, daemon := p.produceSteadily(), p.start("run")
	restart := func() {
		daemon.signal(syscall.SIGKILL).wait()
		daemon = p.start("run").await("committed")
	}
	p.awaitMore("odd")
	configure("tonumber", true, added)
	daemon.await("reloaded the config")
	restart()
	configure("tonumber", false, added)
	daemon.await("reloaded the config")
	p.awaitMore("events")
	restart()
	configure("tonumber(", true, added)
	daemon.await("the last good one is running").await("config.yaml:8")
	p.awaitMore("events")
	configure("tonumber? // -1", true, added)
	daemon.await("reloaded the config").await("backfilled")
	p.awaitMore("events")
	interrupted := p.start("replay")
	time.Sleep(80 * time.Millisecond)
	interrupted.signal(syscall.SIGKILL).wait()
	restart()
	p.must("replay")
	stopProducing()
	daemon.signal(syscall.SIGKILL).wait()
	p.drain()
	p.must("verify")

	edited := map[string][]string{}
	for _, table := range []string{"events", "odd", "parsed", "thirds", "leaf", "_failures"} {
		edited[table] = p.rows(table, "del(._ingested_at, ._batch)")
	}
	p.check(os.RemoveAll(p.path("lake")))
	p.drain()
	p.wantEachOnce("parsed", p.sent)
	for table, rows := range edited {
		if fresh := p.rows(table, "del(._ingested_at, ._batch)"); !slices.Equal(rows, fresh) {
			t.Errorf("%s has %d rows, and a fresh run %d", table, len(rows), len(fresh))
		}
	}
}

// A ConfigMap is a link to a folder, which is swapped for a link to another.
func TestReloadOfLinksIncludesLookupsAndSources(t *testing.T) {
	t.Parallel()
	p, address, version := newTopic(t, anyBroker(t), 1), freeAddress(), 0
	const config = `
listen: %s
batching: {max_age: 50ms}
include: [tables/*.yaml]
lookups: {names: {file: names.csv, match: id}}
sources: {events: {kafka: {brokers: ['%s'], topics: [%s]}}, %s}`
	swap := func(source string) {
		version++
		p.write(fmt.Sprint("v", version, "/config.yaml"), fmt.Sprintf(config, address, p.broker, p.name, source))
		p.check(os.Symlink(fmt.Sprint("v", version), p.path("next")))
		p.check(os.Rename(p.path("next"), p.path("..data")))
	}
	swap("")
	p.check(os.Remove(p.path("config.yaml")))
	p.check(os.Symlink("..data/config.yaml", p.path("config.yaml")))
	p.write("names.csv", "id,name\n1,old\n")
	const table = `tables: {events: {columns: {id: %s, name: {type: string, from: 'lookup("names"; 1).name'}%s}}}`
	p.write("tables/events.yaml", fmt.Sprintf(table, "long", ""))
	daemon := p.start("run")
	awaitName := func(name string) {
		p.eventually("a row has the name "+name, func() bool {
			p.send(1)
			stdout, _, _ := p.try("", "query", "events", ".name")
			return strings.Contains(stdout, name)
		})
	}
	awaitName("old")
	p.write("names.csv", "id,name\n1,new\n")
	awaitName("new")
	p.write("names.csv", "id,name\n1,a,b\n")
	p.awaitHealth(address, "its last snapshot is in use")
	p.write("names.csv", "id,name\n1,newer\n")
	awaitName("newer")

	p.write("tables/events.yaml", fmt.Sprintf(table, "string", ""))
	p.awaitHealth(address, "the edited config is refused")
	daemon.await("cannot become")
	p.write("tables/events.yaml", fmt.Sprintf(table, "long", ", more: {type: int, from: '7'}"))
	daemon.await("reloaded the config")
	p.write("inbox/a.json", `{"id":-1}`)
	swap("drops: {files: {url: inbox, settle: 10ms}, table: events}")
	p.eventually("the new source is read", func() bool { return p.must("query", "events", "select(.id == -1) | .more") == "7" })
	reloads := strings.Count(daemon.log(), "reloaded the config")
	daemon.signal(syscall.SIGHUP)
	p.eventually("SIGHUP reloads", func() bool { return strings.Count(daemon.log(), "reloaded the config") > reloads })
	p.awaitRows("events", p.sent+1)
	daemon.stop()
	p.want(fmt.Sprintf(`{"count":%d}`, p.sent+1), "query", "events", "--count")
}

func TestMaxFailureRateStopsASourceUntilTheConfigIsMended(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	configure := func(from string) {
		p.configure("batching: {max_age: 50ms}\nsources: {events: {kafka: {brokers: ['%s'], topics: [%s]}, max_failure_rate: 20%%}}\n"+
			"tables: {events: {columns: {id: {type: long, from: '%s'}}}}", p.broker, p.name, from)
	}
	configure(".id")
	p.produceText("one bad record is no rate")
	p.drain()
	p.send(200)
	configure(".id / 2")
	p.fails(exitFailed, "is above max_failure_rate (20%)", "run", "--drain")
	daemon := p.start("run").await("max_failure_rate")
	configure(".id")
	p.awaitRows("events", 200)
	daemon.stop()
	p.wantEachOnce("events", 200)
	p.want(`{"count":1}`, "failures", "--count")
}

func TestRebuildWithANewTypeBesideADaemon(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	source := fmt.Sprintf("batching: {max_age: 20ms}\nsources: {events: {kafka: {brokers: ['%s'], topics: [%s]}}}", p.broker, p.name)
	p.configure(source+chain, "", "string", "{id}", "")
	stopProducing, daemon := p.produceSteadily(), p.start("run")
	p.awaitMore("leaf")
	p.configure(source+chain, "", "long", "{id}", "")
	daemon.await("streamer rebuild copy")
	p.must("rebuild", "copy")
	daemon.await("reloaded the config")
	p.awaitMore("leaf")
	stopProducing()
	p.awaitRows("leaf", p.sent)
	daemon.stop()
	p.wantEachOnce("copy", p.sent)
	p.wantEachOnce("leaf", p.sent)
	p.must("verify")
}
