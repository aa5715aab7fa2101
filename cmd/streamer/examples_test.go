package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/wide"
)

// useExample copies an example's folder in, making each replacement in its config.
func (s *site) useExample(name string, replacements ...string) *site {
	s.Helper()
	s.check(os.RemoveAll(s.path("config.yaml")))
	s.check(os.CopyFS(s.dir, os.DirFS("../../examples/"+name)))
	s.configure("%s", strings.NewReplacer(replacements...).Replace(s.text("config.yaml")))
	return s
}

// readExample makes an example read this topic in place of the one that it names.
func (p *topic) readExample(name, topic string, replacements ...string) {
	p.Helper()
	p.useExample(name, append(replacements, "${KAFKA_BROKERS:-localhost:9092}", p.broker, "topics: ["+topic+"]", "topics: ["+p.name+"], group: "+p.name)...)
}

func (s *site) text(name string) string {
	s.Helper()
	content, err := os.ReadFile(s.path(name))
	s.check(err)
	return string(content)
}

func (p *topic) produceText(values ...string) {
	p.Helper()
	var records []*kgo.Record
	for _, text := range values {
		records = append(records, kgo.StringRecord(text))
	}
	p.produce(records...)
}

func TestExampleAccessLogs(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").useExample("access-logs")
	s.must("ingest", "lines", s.path("access.log"))
	s.want(`["2027-01-02T08:15:02.000000Z","/products/3117?page=2",200] ["2027-01-02T08:15:03.000000Z","/cart",500]`, "query", "requests", "[.time, .path, .status]")
	s.fails(exitFailed, "not an access-log line", "ingest", "lines", s.write("other.log", "hello"))
}

func TestExampleWideCSV(t *testing.T) {
	t.Parallel()
	s, file := newSite(t, "").useExample("wide-csv"), string(wide.File(10_000))
	s.want(`{"table":"devices","rows":10000} {"table":"versions","rows":10000}`, "ingest", "devices", s.write("devices.csv", file))
	var versions, ends []string
	for _, line := range strings.Fields(file)[1:] {
		f := strings.Split(line, ",")
		versions, ends = append(versions, fmt.Sprintf("[%q,%q,%q,%q,true]", f[1], f[4], f[7], f[10])), append(ends, fmt.Sprintf("[%q,%s,%q]", f[0], f[80], f[82]))
	}
	s.want(strings.Join(versions, " "), "query", "versions", "[.os_version, .app_version, .engine_version, .signature_version, .ctime == ._ingested_at]")
	s.want(strings.Join(ends, " "), "query", "devices", "[.id, .count_27, .label_28]")
}

func TestExampleISS(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.readExample("iss", "iss")
	p.produceText(p.text("positions.jsonl"), `{"timestamp": 1735689610, "iss_position": {"latitude": "north"}}`)
	p.drain()
	p.want(`["2025-01-01T00:00:00.000000Z",51.2,-3.4] ["2025-01-01T00:00:05.000000Z",51.25,-2.9]`, "query", "iss", "[.Timestamp, .latitude, .longitude]")
	p.want("1735689600 1735689605", "query", "iss_raw", ".record.timestamp")
	p.want(`["iss",true]`, "failures", "[.target, .transactional]")
}

func TestExampleAzureDiagnostics(t *testing.T) {
	t.Parallel()
	p, connection, c := newEventHub(t, 1)
	p.useExample("azure-diagnostics", "insights-logs", p.name+"\n      tls: {ca: "+c.certFile+"}")
	p.env = []string{"EVENT_HUBS_CONNECTION=" + connection}
	p.produceText(p.text("event.json"))
	p.start("run", "--drain").succeed()
	p.configure("")
	p.want(`["2027-01-02","SecretGet",21] ["2027-01-02","VaultGet",4]`, "query", "logs", "[.day, .operationName, .durationMs]")
	p.want(`["2027-01-02T08:15:02.123456Z","shop-keys","secrets/database","192.0.2.7",200]`, "query", "secret_reads", "[.time, .vault, .secret, .caller, .status]")
}

// avroOrder has the date 20454, the decimal FF 85, and a null plan. Its second version adds a coupon.
func avroOrder(version byte, id int) string {
	message := append(binary.AppendVarint(binary.AppendVarint([]byte{0, 0, 0, 0, version}, int64(id)), 20454), "\x04\xff\x85\x02"...)
	if version == 2 {
		message = append(message, "\x06new"...)
	}
	return string(message)
}

func TestExampleAvroRegistry(t *testing.T) {
	t.Parallel()
	p, registry := newTopic(t, anyBroker(t), 1), startRegistry(t)
	p.readExample("avro-registry", "orders", "${SCHEMA_REGISTRY:-http://localhost:8081}", registry.URL)
	registry.add(p.text("order-1.avsc"), p.text("order-2.avsc"))
	var messages []string
	for id := range 1000 {
		messages = append(messages, avroOrder(byte(1+id%2), id))
	}
	p.produceText(messages...)
	p.drain()
	p.wantEachOnce("orders", 1000)
	p.want(`["2026-01-01",-1.23,null,null] ["2026-01-01",-1.23,null,"new"]`, "query", "orders", "select(.id < 2) | [.day, .total, .plan, .coupon]")
	p.want(`{"count":500}`, "query", "orders", "select(.coupon == null)", "--count")
	if extents := p.glob("lake/orders/data/*"); len(extents) != 1 {
		t.Errorf("two versions of a schema gave the extents %v", extents)
	}
}

func TestExampleDebezium(t *testing.T) {
	t.Parallel()
	p, key := newTopic(t, anyBroker(t), 1), []byte(`{"id":7}`)
	p.readExample("debezium", "shop.public.accounts")
	for line := range strings.Lines(p.text("changes.jsonl")) {
		p.produce(kgo.KeySliceRecord(key, []byte(line)))
	}
	p.produce(kgo.KeySliceRecord(key, nil))
	p.drain()
	p.want(`[7,"insert","2026-01-01T00:00:00.000000Z","free","2026-01-01",123.45] [7,"update","2026-01-01T00:01:00.500000Z","pro","2026-01-01",-1.23] `+
		`[7,"delete","2026-01-01T00:02:00.000000Z",null,null,null]`, "query", "account_history", "[.id, .change, .changed_at, .plan, .opened, .balance]")
	if p.count("_failures") != 0 || !p.hasNoLag() {
		t.Error("the tombstone failed, or was not acknowledged")
	}
}
