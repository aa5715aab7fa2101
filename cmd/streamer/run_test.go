package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/peers"
)

func TestDrainReadsEveryCodecOnce(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 3)
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		p.client = p.newClient(kgo.ProducerBatchCompression(codec))
		p.send(3000)
		p.drain()
	}
	entries := p.entries()
	if p.drain(); p.entries() != entries {
		t.Error("a drain with nothing to read committed")
	}
	p.wantAll()
}

func TestBatchesAreCutByRecordsAndSize(t *testing.T) {
	t.Parallel()
	for batching, want := range map[string]string{"max_records: 4": "4 4 2", "max_size: 24B": "3 3 3 1"} {
		p := newTopic(t, anyBroker(t), 1)
		p.read("", "batching: {"+batching+"}")
		p.send(10)
		p.drain()
		p.want("0 1 2 3 4 5 6 7 8 9", "query", "events", ".id")
		got := regexp.MustCompile(`\{.*:|\}`).ReplaceAllString(p.must("query", "events", "--by", "_batch"), "")
		if strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("%s gave batches\n%s", batching, got)
		}
	}
}

func TestSilenceIsCutByAgeAndThenCommitsNothing(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 2)
	p.read("", "batching: {max_age: 200ms}")
	daemon := p.start("run")
	p.send(1)
	p.awaitRows("events", 1)
	p.eventually("it is acknowledged", p.hasNoLag)
	entries := p.entries()
	time.Sleep(time.Second)
	if daemon.await(`"cut_by":"age"`).stop(); p.entries() != entries {
		t.Error("an idle source committed")
	}
	p.wantAll()
}

func TestSIGTERMCommitsWhatIsOpen(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.read("", "batching: {max_age: 1h, max_records: 10}")
	p.send(15) // one fetch: a full batch, and an open one
	daemon := p.start("run").await("committed")
	if p.count("events") != 10 || p.hasNoLag() {
		t.Error("the open batch is visible or acknowledged")
	}
	daemon.stop()
	p.wantAll()
}

func TestEmptyMessagesAreCounted(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.produce(&kgo.Record{}, &kgo.Record{Value: []byte{}})
	p.drain()
	p.produce(kgo.StringRecord("null"))
	p.drain()
	p.want(`[2,"null is not an object"]`, "failures", "[._offset, .error[:21]]")
	if entry, _ := os.ReadFile(p.glob("lake/_streamer/journal/*")[2]); !strings.Contains(string(entry), `"counts":{"messages":2,"tombstones":1,"empty":1}`) {
		t.Errorf("the entry is %s", entry)
	}
	p.wantAll()
}

func TestAFailedPolicyFailsOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.configure(`
sources: {raw: {kafka: {brokers: ['%s'], topics: [%s]}}}
tables:
  raw: {store: false}
  a: {columns: {n: string}, policies: [{source: raw, query: '{n}'}]}
  b: {columns: {n: long}, policies: [{source: raw, query: '{n: (.n | tonumber)}'}]}`, p.broker, p.name)
	p.produce(kgo.StringRecord(`{"n":"seven"}`))
	for range 3 {
		p.drain()
	}
	p.want(`"seven"`, "query", "a", ".n")
	p.want(``, "query", "b")
	p.want(`"b"`, "failures", ".target")
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.client = p.newClient(kgo.TransactionalID(p.name))
	transact := func(end kgo.TransactionEndTry, records ...*kgo.Record) {
		p.check(p.client.BeginTransaction())
		p.produce(records...)
		p.check(p.client.EndTransaction(t.Context(), end))
		p.eventually("the transaction's marker is written", func() bool {
			stable, _ := p.admin.ListCommittedOffsets(t.Context(), p.name)
			return stable[p.name][0].Offset > records[len(records)-1].Offset
		})
	}
	aborted := func() *kgo.Record { return kgo.StringRecord(`{"id":-1}`) }
	transact(kgo.TryCommit, p.records(2)...)
	transact(kgo.TryAbort, aborted(), aborted(), aborted())
	transact(kgo.TryCommit, p.records(1)...)
	p.drain()
	p.wantAll()
	transact(kgo.TryAbort, aborted())
	p.drain()
	p.wantAll()

	p.check(p.client.BeginTransaction())
	p.produce(aborted())
	p.drain() // which must not wait for the open transaction
	p.wantEachOnce("events", 3)
}

func TestCompactedLog(t *testing.T) {
	t.Parallel()
	cluster := startFake(t)
	p := newTopic(t, cluster.ListenAddrs()[0], 1)
	p.name += "-compact"
	p.check(cluster.CreateTopic(p.name, 1, map[string]string{"cleanup.policy": "compact"}))
	p.read("", "")
	for offset := range 41 {
		key := min(offset, 1) + min(offset/8, 1)
		p.produce(&kgo.Record{Topic: p.name, Key: []byte{byte(key)}, Value: fmt.Appendf(nil, `{"id":%d}`, key)})
	}
	p.produce(&kgo.Record{Topic: p.name, Key: []byte{3}}) // compaction spares the last batch
	cluster.Compact()
	p.drain()
	p.want(`"0@0" "0@7" "0@40"`, "query", "events", ".at")
	p.sent = 3
	p.wantAll()
}

func TestStart(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	now := time.Now().UTC().Truncate(time.Second)
	for i, record := range p.records(3) {
		record.Timestamp = now.Add(time.Duration(i-3) * time.Minute)
		p.produce(record)
	}
	for _, c := range [][2]string{{now.Add(-150 * time.Second).Format(time.RFC3339), "1 2"}, {"2999-01-01", ""}, {"latest", ""}} {
		p.check(os.RemoveAll(p.path("lake")))
		p.read("start: "+c[0], "")
		p.drain()
		p.want(c[1], "query", "events", ".id")
	}
	p.send(2) // while nothing runs: the start was committed, so these are not skipped
	p.drain()
	p.want("3 4", "query", "events", ".id")
}

func TestNewTopicsAndPartitionsAreReadWhole(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.configure("sources: {events: {kafka: {brokers: ['%s'], topic_pattern: '%s(-[a-z]+)?', start: latest}, batching: {max_age: 100ms}}}\n%s", p.broker, p.name, eventTables)
	daemon := p.start("run").await(`"reading"`)
	_, err := p.admin.UpdatePartitions(t.Context(), 2, p.name)
	p.check(err)
	records := p.records(2)
	records[0].Partition, records[1].Topic = 1, p.name+"-new"
	for _, name := range []string{p.name + "-new", p.name + "-2"} {
		p.check(peers.CreateTopic(t.Context(), p.client, name, 1, nil))
	}
	p.client = p.newClient()
	p.produce(append(records, &kgo.Record{Topic: p.name + "-2", Value: []byte(`{"id":-1}`)})...)
	p.awaitRows("events", 2)
	daemon.stop()
	p.wantEachOnce("events", 2)
}

// trickle sends records until the returned function is called.
func (p *topic) trickle() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			select {
			case <-stopping:
				stopped <- nil
				return
			case <-time.After(10 * time.Millisecond):
				if err := p.client.ProduceSync(p.Context(), p.records(50)...).FirstErr(); err != nil {
					stopped <- err
					return
				}
			}
		}
	}()
	return func() {
		close(stopping)
		p.check(<-stopped)
	}
}

func TestKilledAtRandomMoments(t *testing.T) {
	t.Parallel()
	p, random := newTopic(t, anyBroker(t), 4), rand.New(rand.NewPCG(1, 1))
	// The session outlasts the test, so a restart that had to wait for it would never read.
	p.read("session_timeout: 5m", "batching: {max_age: 20ms}")
	stop := p.trickle()
	var slowest time.Duration
	for kill := range 12 {
		started, daemon := time.Now(), p.start("run")
		if kill%3 != 0 { // the others are killed as they start
			daemon.await("committed")
			slowest = max(slowest, time.Since(started))
		}
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		daemon.signal(syscall.SIGKILL).wait()
	}
	stop()
	p.drain()
	p.wantAll()
	t.Logf("%d records; the slowest restart committed after %s", p.sent, slowest)
}

func TestInstancesJoinAndLeave(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 6)
	p.read("", "batching: {max_age: 300ms}")
	stop := p.trickle()
	first := p.start("run").await("committed")
	second, third := p.start("run").await("committed"), p.start("run").await("committed")
	first.stop()
	second.await(`"partitions":3`)
	stop()
	p.drain() // beside the others
	second.stop()
	third.stop()
	p.wantAll()
}

func TestAFrozenInstanceCommitsNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.read("", "batching: {max_age: 1h, max_records: 10}")
	p.send(15)
	frozen := p.start("run").await("committed").signal(syscall.SIGSTOP) // with offsets 10-14 open
	p.send(3)
	p.drain()
	frozen.signal(syscall.SIGCONT).await("resuming from the journal").stop()
	p.wantAll()
	if files := p.glob("lake/events/data/*"); len(files) != 2 || len(p.glob("lake/_streamer/staging/*")) > 0 {
		t.Errorf("the table has %v, and staging %v", files, p.glob("lake/_streamer/staging/*"))
	}
}

func TestAStoreThatFailsIsRetriedAndShowsInHealth(t *testing.T) {
	t.Parallel()
	p, address := newTopic(t, anyBroker(t), 1), freeAddress()
	p.read("", "batching: {max_age: 50ms}", "listen: "+address)
	daemon := p.start("run")
	p.send(1)
	p.eventually("it is acknowledged", p.hasNoLag)
	for folder, fault := range map[string]string{"lake/_streamer/staging": "rows cannot be written", "lake/events/data": "cannot be published"} {
		p.awaitHealth(address, `"healthy":true`)
		p.check(os.Rename(p.path(folder), p.path("away")))
		p.write(folder, "a file where the folder was")
		p.send(5)
		if p.awaitHealth(address, fault); p.hasNoLag() {
			t.Errorf("%s: records were acknowledged", fault)
		}
		daemon.signal(syscall.SIGSTOP)
		p.check(os.Remove(p.path(folder)))
		p.check(os.Rename(p.path("away"), p.path(folder)))
		daemon.signal(syscall.SIGCONT)
		p.eventually("it recovers", p.hasNoLag)
	}
	daemon.stop()
	p.wantAll()
}
