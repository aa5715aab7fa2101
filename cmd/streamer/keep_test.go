package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestCompactionKeepsCursorsPartitionsAndTags(t *testing.T) {
	t.Parallel()
	const text = "tables: {events: {columns: {id: long, half: {type: int, from: .id %% 2}}, partition_by: [half], order_by: [id desc], %s}}"
	s, cursors := newSite(t, text, "compact: {}"), []string{"0"}
	for batch, tag := range []string{"plain", "other", "drop-by:a", "drop-by:a", "other"} {
		s.ingestIDs("events", 4*batch, 4*batch+4, "--tag", tag, "--creation-time", "2026-01-01T10:00:00Z")
		cursors = append(cursors, s.must("cursor"))
	}
	before := s.rows("events", ".")
	s.want(`{"table":"events","joined":10,"into":4,"extents":4}`, "compact", "events")
	s.want(`{"table":"events","joined":0,"into":0,"extents":4}`, "compact", "events")
	if !slices.Equal(s.rows("events", "."), before) || len(s.glob("lake/events/data/*/*")) != 14 {
		t.Error("rows changed, or replaced files did not stay")
	}
	s.want("14 12 10 8 18 16 6 4 2 0", "query", "events", "select(.half == 0) | .id")
	s.wantRows("4 5 6 7", "events", "select(.id > 3 and .id < 8) | .id")
	for batch := range 5 {
		s.want(fmt.Sprint(4*batch+2, 4*batch), "query", "events", "select(.half == 0) | .id", "--after", cursors[batch], "--at", cursors[batch+1])
		s.want(fmt.Sprintf(`{"count":%d}`, 20-4*batch), "query", "events", "--count", "--after", cursors[batch])
	}
	s.want("", "query", "events", "--after", cursors[5])
	s.fails(exitUsage, "compaction has joined rows tagged plain with others", "drop", "events", "--tag", "plain", "--yes")
	s.fails(exitUsage, "This drops 8 rows in 2 extents of events", "drop", "events", "--tag", "a")
	s.want(`{"table":"events","extents":2,"rows":8}`, "drop", "events", "--tag", "a", "--yes")
	dropped := s.must("cursor")
	s.says(`"cursor":`+dropped+`,"why":"dropped"`, "restore", "events")
	s.must("restore", "events", dropped)
	s.fails(exitUsage, "removed nothing", "restore", "events", dropped)
	s.wantEachOnce("events", 20)
	s.want("", "query", "events", "--after", cursors[5])
	s.must("verify")
}

func TestADaemonCompactsExpiresAndSweeps(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	p.configure(`
journal_retention: 1s
batching: {max_records: 4, max_age: 50ms}
sources: {events: {kafka: {brokers: ['%s'], topics: [%s]}}}
tables:
  events: {columns: {id: long}, compact: {every: 100ms}, keep_replaced: 1s}
  brief: {columns: {id: long}, retention: {period: 2s, recoverable: 1s}, policies: [{source: events, query: .}]}`, p.broker, p.name)
	p.send(400)
	started, daemon := time.Now(), p.start("run")
	p.awaitRows("events", 400)
	follower := p.start("query", "events", ".id", "--follow")
	if expired := strings.Contains(daemon.log(), "expired"); expired && time.Since(started) < 2*time.Second {
		t.Error("rows expired early")
	}
	p.send(100)
	p.eventually("only a few files and entries are left", func() bool {
		return p.count("events") == 500 && len(p.glob("lake/events/data/*")) < 10 && len(p.glob("lake/brief/data/*"))+len(p.glob("lake/_streamer/trash/*/*")) == 0 &&
			p.entries() < 20 && len(p.glob("lake/events/_delta_log/*")) < 40
	})
	daemon.stop()
	follower.await("\n499\n").stop()
	if lines := strings.Split(strings.TrimSpace(follower.log()), "\n"); len(lines) != 501 || len(slices.Compact(slices.Sorted(slices.Values(lines)))) != 501 ||
		!strings.HasPrefix(lines[500], "To go on from here: --after ") {
		t.Errorf("--follow printed %d lines", len(lines))
	}
	p.wantEachOnce("events", 500)
	p.says(p.name+`/1":[0,`, "extents", "events")
	p.says("have been pruned", "journal")
	p.must("verify")
	p.check(os.RemoveAll(p.path("lake/_streamer/snapshots")))
	p.check(os.Remove(p.path("lake/events/_delta_log/_last_checkpoint")))
	p.send(10)
	p.drain()
	p.wantEachOnce("events", 510)
	p.must("verify")
}

// next returns the cursor that the next entry will have.
func (s *site) next() string {
	cursor, _ := strconv.Atoi(s.must("cursor"))
	return fmt.Sprint(cursor + 1)
}

func TestDropATable(t *testing.T) {
	t.Parallel()
	s := newSite(t, chain, "", "long", "{id}", "")
	s.ingestIDs("events", 0, 3)
	s.configure("tables: {events: {columns: {id: long}}}")
	s.must("run", "--drain")
	s.wantEachOnce("leaf", 3) // taking it out of the config deletes nothing
	s.must("drop", "leaf", "--yes")
	s.fails(exitUsage, "leaf was dropped", "query", "leaf")
	if tables := s.must("tables"); strings.Contains(tables, "leaf") || len(s.glob("lake/leaf/data/*")) > 0 {
		t.Errorf("the table is still there: %s", tables)
	}
	s.must("restore", "leaf", s.must("cursor"))
	s.wantEachOnce("leaf", 3)
	dropped := s.next()
	s.must("drop", "leaf", "--yes")
	s.configure(strings.Replace(chain, "leaf: {columns: {id: long}", "leaf: {columns: {id: string}", 1), "", "long", "{id}", "")
	s.must("backfill", "leaf")
	s.wantRows(`"0" "1" "2"`, "leaf", ".id")
	s.fails(exitUsage, "started afresh", "restore", "leaf", dropped)
	s.want(`{"table":"events","extents":1,"rows":3}`, "drop", "events", "--older-than", "0s", "--yes")
	s.must("verify")
}

func TestADroppedTableIsRestoredAfterItsPolicyHasMadeItAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, chain, "", "long", "{id}", "")
	s.ingestIDs("events", 0, 3)
	dropped := s.next()
	s.must("drop", "leaf", "--yes")
	s.ingestIDs("events", 3, 5)
	s.must("restore", "leaf", dropped)
	s.must("backfill", "leaf")
	s.wantEachOnce("leaf", 5)
	s.must("drop", "copy", "--yes")
	s.says("`streamer rebuild copy` derives them again", "backfill", "copy")
}

func TestDropByATagThatOneBatchMixed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {events: {columns: {id: long}}}")
	s.ingestIDs("events", 0, 2, "--tag", "a", "--tag", "all")
	s.ingestIDs("events", 2, 4, "--tag", "b", "--tag", "all")
	s.configure(chain, "", "long", "{id}", "propagate: true")
	s.must("backfill", "copy")
	s.must("compact", "copy")
	s.fails(exitUsage, "cannot be dropped alone", "drop", "copy", "--tag", "a", "--yes")
	s.want(`{"table":"copy","extents":1,"rows":4}`, "drop", "copy", "--tag", "all", "--yes")
}

// Whatever is skipped by partition or statistics, the rows must be those of an expression that cannot be analysed.
func TestQuerySkipsExtentsAndNoRows(t *testing.T) {
	t.Parallel()
	s := newSite(t, `tables: {t: {columns: {n: long, r: real, d: "decimal(6,2)", s: string, at: datetime, day: date, b: bool, span: timespan, j: dynamic, p: int}, partition_by: [p, b]}}`)
	values := map[string][]string{
		"n": {"-1", "0", "9007199254740993", "9007199254740992"}, "r": {"-0.5", "0", "1e300", `"NaN"`}, "d": {"1.1", "-3", "1.25"}, "p": {"1", "10", "2"}, "b": {"true", "false"},
		"s": {`""`, `"é"`, `"` + strings.Repeat("z", 50) + `"`, `"1"`}, "span": {`"2.00:00:00"`, `"10.00:00:00"`}, "j": {"1", `"a"`},
		"at": {`"2027-01-02T03:04:05.000001Z"`, `"2027-01-02T03:04:05.000000Z"`, `"2027-01-02T03:04:05.001000Z"`}, "day": {`"2027-01-02"`, `"0999-01-01"`},
	}
	keys, random := slices.Sorted(maps.Keys(values)), rand.New(rand.NewPCG(1, 2))
	pick := func(key string) string { return append(values[key], "null")[random.IntN(len(values[key])+1)] }
	for range 15 {
		var lines string
		for range 1 + random.IntN(6) {
			for _, key := range keys {
				lines += fmt.Sprintf(",%q:%s", key, pick(key))
			}
			lines += "}\n"
		}
		s.ingest("t", strings.ReplaceAll("\n"+lines, "\n,", "\n{"))
	}
	comparison := func() string {
		key, op := keys[random.IntN(len(keys))], []string{"==", "!=", "<", "<=", ">", ">="}[random.IntN(6)]
		return []string{"." + key + " " + op + " " + pick(key), pick(key) + " " + op + " ." + key, "." + key + " " + op + " " + pick("s")}[random.IntN(3)]
	}
	for range 200 {
		condition := fmt.Sprintf([]string{"%s%.0s", "%s and %s", "%s or %s", "%s) | select(%s"}[random.IntN(4)], comparison(), comparison())
		s.want(s.must("query", "t", "--count", "[.][] | select("+condition+")"), "query", "t", "--count", "select("+condition+")")
	}

	middle := time.Now().Add(2 * time.Millisecond)
	time.Sleep(4 * time.Millisecond)
	for _, file := range s.glob("lake/t/data/*/*/*") {
		s.check(os.Truncate(file, 10))
	}
	s.ingest("t", `{"n":5,"p":77,"d":2000}`)
	s.want("5", "query", "t", "select(.p == 77) | .n")
	s.want("5", "query", "t", "select(.n == 5 and .s == null and .p > 10) | .n")
	s.want("6", "query", "t", "select(.n == 5 and .d > 1000) | .n + 1")
	s.want("5", "query", "t", ".n", "--since", middle.Format(time.RFC3339Nano))
	s.want(`{"count":0}`, "query", "t", "--count", "--until", "1h")
	s.fails(exitFailed, "reading t/data", "query", "t")
}
