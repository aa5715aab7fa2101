package main

import (
	"archive/zip"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// fixtureTopic is the same topic each time, as far as a lake can tell: its broker has a fixed id and no topic ids.
func fixtureTopic(t *testing.T, batching string) *topic {
	t.Helper()
	p := newTopic(t, startFake(t, kfake.ClusterID("fixture"), kfake.MaxVersions(kversion.V2_6_0()), kfake.SeedTopics(1, "fixture")).ListenAddrs()[0], 1)
	p.name = "fixture"
	p.client = p.newClient()
	p.configure("sources: {events: {kafka: {brokers: ['%s'], topics: [fixture], group: fixture}, batching: {%s}}}\n%s  events: {columns: {id: long}}",
		p.broker, batching, testdata(t, "all_types.yaml"))
	return p
}

func (s *site) unpack(name string) {
	archive, err := zip.OpenReader("testdata/" + name)
	s.check(err)
	defer archive.Close()
	s.check(os.CopyFS(s.dir, archive))
}

// format-1.zip stands for the lakes that users have, and is never written again. It holds all_types.jsonl,
// one failure, and 155 records of the topic in a batch each, so that it has a snapshot, manifests and checkpoints.
func TestALakeOfFormat1Opens(t *testing.T) {
	t.Parallel()
	p := fixtureTopic(t, "")
	p.unpack("format-1.zip")
	if got := p.must("query", "all_types", "del(._ingested_at, ._batch)"); got != strings.TrimSpace(testdata(t, "all_types.jsonl")) {
		t.Errorf("got %s", got)
	}
	p.want(`["convert","all_types"]`, "failures", "[.stage, .target]")
	p.wantEachOnce("events", 155)
	p.send(160)
	p.drain()
	p.wantEachOnce("events", 160)
	p.must("verify")

	p.write(fmt.Sprintf("lake/_streamer/journal/%020d.json", p.entries()+1), `{"format":2}`)
	p.fails(exitFailed, "has format version 2, and this streamer reads up to 1; upgrade streamer", "run")
}

// format-1-upkeep.zip is never written again either. It got the ids 0 to 17, of which its policy missed 5 to 9, and was compacted.
// Then 0 was erased, which pruned the journal; 15 to 17 were dropped; 1 was purged; three windows ran; and an export began.
func TestALakeOfFormat1KeepsItsUnfinishedBusiness(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdata(t, "format-1-upkeep.yaml"))
	s.unpack("format-1-upkeep.zip")
	s.must("verify")
	s.want(`{"count":13}`, "query", "events", "--count")
	s.wantRows("4 4 5", "hourly", ".events")
	s.says("Nothing is owed", "jobs", "run", "--due")
	s.want(`{"table":"copy","rows":5}`, "backfill", "copy")
	s.must("purge", "--undo")
	s.must("restore", "events", "11")
	if events, copies := s.rows("events", ".id"), s.rows("copy", ".id"); len(events) != 17 || !slices.Equal(events, copies) {
		t.Errorf("events has %v, and copy %v", events, copies)
	}
	s.must("jobs", "run", "hourly", "--window", "2020-01-01T01:00:00Z")
	s.wantRows("6", "hourly", `select(.hour[11:13] == "01") | .events`)
	s.must("export", "events", "--continuous", "feed", "--forget")
	s.must("verify")
}
