package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func (p *topic) wantInJournal(words string) {
	p.Helper()
	for _, file := range p.glob("lake/_streamer/journal/*") {
		if entry, _ := os.ReadFile(file); strings.Contains(string(entry), words) {
			return
		}
	}
	p.Errorf("no entry says %q", words)
}

func TestExpiredOffsetsStopTheSource(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.send(10)
	p.drain()
	p.send(20)
	p.deleteBelow(25)
	for _, args := range [][]string{{"run"}, {"run", "--drain"}} {
		p.fails(exitFailed, "offsets 10-24 of "+p.name+"/0 were deleted before they were read, and are lost. "+
			"To accept that and read what is there, run `streamer seek events --skip-lost`", args...)
	}
	p.must("seek", "events", "--skip-lost")
	p.wantInJournal("leaving out offsets 10-24")
	p.drain()
	p.want("25 26 27 28 29", "query", "events", "select(.id > 9) | .id")

	p.send(10)
	p.deleteBelow(38)
	p.read("", "on_data_loss: continue")
	p.drain()
	p.wantInJournal("offsets 30-37 of")
	p.want("38 39", "query", "events", "select(.id > 29) | .id")
}

func TestRecreatedTopicStopsTheSource(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	p.read("", "batching: {max_age: 100ms}")
	p.send(50)
	daemon := p.start("run")
	p.eventually("it is acknowledged", p.hasNoLag)
	daemon.signal(syscall.SIGSTOP)
	p.recreate()
	p.send(80)
	if daemon.signal(syscall.SIGCONT).await("was deleted and created again"); daemon.wait() != exitFailed {
		t.Error("the daemon did not fail")
	}
	p.fails(exitFailed, "was deleted and created again", "run", "--drain")
	p.must("seek", "events", "--skip-lost")
	p.drain()
	p.wantAll()
}

func TestPositionPastTheEndWithoutTopicIDs(t *testing.T) {
	t.Parallel()
	p := newTopic(t, startFake(t, kfake.MaxVersions(kversion.V2_6_0())).ListenAddrs()[0], 1)
	p.send(900)
	p.drain()
	p.recreate()
	p.send(12)
	p.fails(exitFailed, "ends at offset 12 but was read up to 900, so its log was replaced", "run")
	p.must("seek", "events", "--to", "earliest")
	p.drain()
	p.wantAll()
}

func TestAStoppedSourceWaitsForASeekWhileOthersRun(t *testing.T) {
	t.Parallel()
	broker, address := anyBroker(t), freeAddress()
	p, other := newTopic(t, broker, 1), newTopic(t, broker, 1)
	p.read("", fmt.Sprintf("\n  other: {kafka: {brokers: ['%s'], topics: [%s]}, table: derived}", broker, other.name), "listen: "+address, "batching: {max_age: 50ms}")
	p.drain()
	p.send(3)
	p.deleteBelow(2)
	daemon := p.start("run")
	p.awaitHealth(address, `"events":["the source has stopped"]`)
	other.send(1)
	p.awaitRows("derived", 1)
	p.must("seek", "events", "--skip-lost")
	p.awaitRows("events", 1)
	p.awaitHealth(address, `"healthy":true`)

	p.must("seek", "events", "--partition", "0", "--to", "2") // a running instance follows, though nothing new arrives
	p.awaitRows("events", 2)
	daemon.stop()
	p.want("2 2", "query", "events", ".id")
	p.fails(exitUsage, "can be read from offsets 2 to 3, not 7", "seek", "events", "--to", "7")
}

func TestARenamedSourceIsRefusedUntilPlaced(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	p.send(10)
	p.drain()
	p.send(5)
	p.configure("sources: {renamed: {kafka: {brokers: ['%s'], topics: [%s], group: %[2]s}, table: events}}\n%s", p.broker, p.name, eventTables)
	p.fails(exitFailed, "`streamer seek renamed --like events`", "run", "--drain")
	p.fails(exitUsage, "place the whole topic first", "seek", "renamed", "--like", "events", "--partition", "0")
	p.must("seek", "renamed", "--like", "events")
	p.drain()
	p.wantAll()
	p.recreate()
	p.fails(exitUsage, "read an earlier topic", "seek", "renamed", "--like", "events")
}

func TestRecordsInAnotherMembersOpenBatchAreNotLost(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.read("", "on_data_loss: continue", "batching: {max_age: 1h, max_records: 10}")
	p.send(15)
	first := p.start("run").await("committed")
	p.deleteBelow(15)
	second := p.start("run")
	p.eventually("both are members", func() bool {
		groups, _ := p.admin.DescribeGroups(t.Context(), p.name)
		return len(groups[p.name].Members) == 2
	})
	first.stop()
	second.stop()
	p.wantAll()
}

func TestALogThatWasCutBackIsNotReadAgainFromItsStart(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.send(10)
	p.drain()
	// The journal is put ahead of the log, as it is after an unclean election.
	p.write(fmt.Sprintf("lake/_streamer/journal/%020d.json", p.entries()+1), `{"format":1,"marks":[{"key":"kafka/events/`+p.name+`/0","from":"10","to":"12"}]}`)
	p.fails(exitFailed, "ends at offset 10 but was read up to 12, so its log was cut back", "run", "--drain")
	p.must("seek", "events", "--skip-lost")
	p.send(3)
	p.drain()
	p.wantAll()
}

func TestAPartitionThatCannotBeFetchedShowsInHealth(t *testing.T) {
	t.Parallel()
	cluster, address := startFake(t), freeAddress()
	p := newTopic(t, cluster.ListenAddrs()[0], 1)
	p.read("", "batching: {max_age: 50ms}", "listen: "+address)
	p.send(1)
	fault := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: p.name, Err: kerr.KafkaStorageError, Count: -1})
	daemon := p.start("run")
	p.awaitHealth(address, "the source cannot be read")
	fault.Remove()
	p.awaitRows("events", 1)
	p.awaitHealth(address, `"healthy":true`)
	daemon.await("KAFKA_STORAGE_ERROR").stop()
}

func TestDrainRefusesAMissingTopic(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.name += "-typo"
	p.read("", "")
	p.fails(exitFailed, "the brokers have no topic "+p.name, "run", "--drain")
}
