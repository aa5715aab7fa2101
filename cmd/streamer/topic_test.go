package main

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/peers"
)

func startFake(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

// anyBroker gives the broker for tests that hold on every one. With the tag peers it is Apache Kafka.
var anyBroker = func(t *testing.T) string { return startFake(t).ListenAddrs()[0] }

// topic is a site whose one source reads a new topic into the table events.
type topic struct {
	*site
	broker, name string
	partitions   int32
	client       *kgo.Client
	admin        *kadm.Client
	// sent counts the records that send has made. Their ids start at 0.
	sent int
}

const eventTables = `
tables:
  events: {columns: {id: long, at: {type: string, from: '"\($meta.partition)@\($meta.offset)"'}, headers: {type: dynamic, from: $meta.headers}}}
  derived: {columns: {id: long, half: int}, partition_by: [half], policies: [{source: events, query: '{id, half: (.id % 2)}'}]}
`

func newTopic(t *testing.T, broker string, partitions int32, options ...kgo.Opt) *topic {
	t.Helper()
	p := &topic{site: newSite(t, ""), broker: broker, name: "t-" + strings.ToLower(rand.Text()), partitions: partitions}
	p.client = p.newClient(options...)
	p.admin = kadm.NewClient(p.client)
	p.check(peers.CreateTopic(t.Context(), p.client, p.name, partitions, nil))
	p.read("", "")
	return p
}

func (p *topic) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(p.broker), kgo.DefaultProduceTopic(p.name), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	p.check(err)
	p.Cleanup(client.Close)
	return client
}

// read writes the config, with further keys for kafka and for the source, then any further lines.
func (p *topic) read(kafka, source string, lines ...string) {
	p.configure("sources:\n  events:\n    kafka: {brokers: ['%s'], topics: [%s], group: %[2]s, %s}\n    %s\n%s%s",
		p.broker, p.name, kafka, source, strings.Join(lines, "\n"), eventTables)
}

func (p *topic) records(count int) (records []*kgo.Record) {
	for range count {
		records = append(records, &kgo.Record{Value: fmt.Appendf(nil, `{"id":%d}`, p.sent), Partition: int32(p.sent) % p.partitions})
		p.sent++
	}
	return records
}

func (p *topic) produce(records ...*kgo.Record) {
	p.Helper()
	p.check(p.client.ProduceSync(p.Context(), records...).FirstErr())
}

func (p *topic) send(count int) {
	p.Helper()
	p.produce(p.records(count)...)
}

func (p *topic) drain() {
	p.Helper()
	p.must("run", "--drain")
}

// hasNoLag reports whether the group's offsets are at the partitions' ends.
func (p *topic) hasNoLag() bool {
	ends, endsErr := p.admin.ListEndOffsets(p.Context(), p.name)
	offsets, err := p.admin.FetchOffsets(p.Context(), p.name)
	none := err == nil && endsErr == nil
	ends.Each(func(end kadm.ListedOffset) {
		at, _ := offsets.Lookup(p.name, end.Partition)
		none = none && at.At == end.Offset
	})
	return none
}

// wantAll requires every record sent to be once in both tables, acknowledged, in a lake that verifies.
func (p *topic) wantAll() {
	p.Helper()
	p.wantEachOnce("events", p.sent)
	p.wantEachOnce("derived", p.sent)
	p.must("verify")
	if !p.hasNoLag() {
		p.Fatal("the group's offsets are behind")
	}
}

func (p *topic) recreate() {
	p.Helper()
	_, err := p.admin.DeleteTopic(p.Context(), p.name)
	p.check(err)
	p.client = p.newClient()
	p.admin = kadm.NewClient(p.client)
	p.eventually("the topic is made again", func() bool { return peers.CreateTopic(p.Context(), p.client, p.name, p.partitions, nil) == nil })
}

func (p *topic) deleteBelow(offset int64) {
	p.Helper()
	var below kadm.Offsets
	below.AddOffset(p.name, 0, offset, -1)
	deleted, err := p.admin.DeleteRecords(p.Context(), below)
	p.check(err)
	p.check(deleted.Error())
}

func (p *topic) entries() int { return len(p.glob("lake/_streamer/journal/*")) }
