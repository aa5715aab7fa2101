package main

import (
	"archive/zip"
	"fmt"
	"os"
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

// format-1.zip stands for the lakes that users have, and is never written again. It holds all_types.jsonl,
// one failure, and 155 records of the topic in a batch each, so that it has a snapshot, manifests and checkpoints.
func TestALakeOfFormat1Opens(t *testing.T) {
	t.Parallel()
	p := fixtureTopic(t, "")
	archive, err := zip.OpenReader("testdata/format-1.zip")
	p.check(err)
	defer archive.Close()
	p.check(os.CopyFS(p.dir, archive))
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
