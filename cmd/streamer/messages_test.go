package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// registry is franz-go's stand-in for a schema registry, which can be taken down.
type registry struct {
	*testing.T
	URL  string
	fake *srfake.Registry
	down atomic.Bool
}

func startRegistry(t *testing.T) *registry {
	t.Helper()
	r := &registry{T: t, fake: srfake.New()}
	t.Cleanup(r.fake.Close)
	r.URL = r.fake.URL()
	r.fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		down := r.down.Load()
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	return r
}

// add registers Avro schemas, whose ids count from 1.
func (r *registry) add(schemas ...string) {
	r.Helper()
	for _, text := range schemas {
		if _, _, err := r.fake.RegisterSchema("orders-value", sr.Schema{Schema: text}); err != nil {
			r.Fatal(err)
		}
	}
}

func TestRegistryOutageIsWaitedOut(t *testing.T) {
	t.Parallel()
	p, registry, address := newTopic(t, anyBroker(t), 1), startRegistry(t), freeAddress()
	p.readExample("avro-registry", "orders", "${SCHEMA_REGISTRY:-http://localhost:8081}", registry.URL, "tables:", "listen: "+address+"\nbatching: {max_age: 50ms}\ntables:")
	registry.add(p.text("order-1.avsc"), p.text("order-2.avsc"))
	p.produceText(avroOrder(1, 0))
	daemon := p.start("run")
	p.awaitRows("orders", 1)
	registry.down.Store(true)
	p.produceText(avroOrder(2, 1), avroOrder(1, 2))
	p.awaitHealth(address, "registry")
	if p.count("orders") != 1 || p.count("_failures") != 0 || p.hasNoLag() {
		t.Fatal("something was committed during the outage")
	}
	registry.down.Store(false)
	p.produceText(avroOrder(9, 3), "not framed")
	p.awaitRows("_failures", 2)
	p.awaitHealth(address, `"healthy":true`)
	daemon.stop()
	p.wantEachOnce("orders", 3)
	p.want("true false", "failures", `.error | contains("no schema 9")`)
}

func TestSchemasThatReferToOthers(t *testing.T) {
	t.Parallel()
	p, registry := newTopic(t, anyBroker(t), 1), startRegistry(t)
	p.configure("sources: {t: {kafka: {brokers: ['%s'], topics: [%s], group: %[2]s}, registry: '%s'}}\ntables: {t: {}}", p.broker, p.name, registry.URL)
	on := func(name, subject string) []sr.SchemaReference {
		return []sr.SchemaReference{{Name: name, Subject: subject, Version: 1}}
	}
	for i, schema := range []sr.Schema{
		{Schema: `{"type": "record", "name": "Inner", "fields": [{"name": "n", "type": "int"}]}`},
		{Schema: `{"type": "record", "name": "Outer", "fields": [{"name": "inner", "type": "Inner"}]}`, References: on("Inner", "s0")},
		{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Inner { int32 n = 1; }`},
		{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "inner.proto"; message Outer { Inner inner = 1; }`, References: on("inner.proto", "s2")},
		{Type: sr.TypeJSON, Schema: `{"type": "object"}`},
	} {
		_, _, err := registry.fake.RegisterSchema(fmt.Sprint("s", i), schema)
		p.check(err)
	}
	const header = "\x00\x00\x00\x00"
	p.produceText(header+"\x02\x02", header+"\x04\x00\x0a\x02\x08\x02", header+"\x05"+`{"inner":{"n":3}}`)
	p.drain()
	p.want(`{"inner":{"n":1}} {"inner":{"n":2}} {"inner":{"n":3}}`, "query", "t", ".record")
}

func TestSchemaFilesForValuesAndKeys(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.write("value.proto", `syntax = "proto3"; message V { int64 id = 1; }`)
	p.write("key.avsc", `{"type": "record", "name": "K", "fields": [{"name": "tenant", "type": "string"}]}`)
	p.configure("sources: {t: {kafka: {brokers: ['%s'], topics: [%s], group: %[2]s}, schema: value.proto, key: {format: avro, schema: key.avsc}}}\n"+
		"tables: {t: {columns: {id: long, tenant: {type: string, from: $meta.key.tenant}}}}", p.broker, p.name)
	p.produce(kgo.KeyStringRecord("\x02x", "\x08\x07"), &kgo.Record{Key: []byte("\x02y"), Value: []byte{}})
	p.drain()
	p.want(`[7,"x"] [0,"y"]`, "query", "t", "[.id, .tenant]")
}

func TestWrongRegistryAddressIsNoFailureOfTheData(t *testing.T) {
	t.Parallel()
	p, other := newTopic(t, anyBroker(t), 1), httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	p.read("", "registry: {url: '"+other.URL+"', username: u, password: hidden-word}")
	p.produceText(avroOrder(1, 0))
	daemon := p.start("run").await("status 404")
	if daemon.signal(syscall.SIGKILL).wait(); p.count("_failures") != 0 {
		t.Error("the message became a failure")
	}
	p.wantHidden("hidden-word", daemon)
}

func TestRouting(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.configure(`
sources:
  mixed:
    kafka: {brokers: ['%s'], topics: [%s], group: %[2]s}
    table: {from: $meta.headers.table, allow: [a, b]}
    format: {from: '$meta.headers.format // "json"', allow: [json, csv]}
    key: json
tables:
  a: {columns: {id: long, tenant: {type: string, from: $meta.key.tenant}}}
  b: {columns: {name: string, id: long}}
  private: {columns: {id: long}}`, p.broker, p.name)
	message := func(table, format, key, value string) *kgo.Record {
		record := kgo.KeyStringRecord(key, value)
		if record.Headers = []kgo.RecordHeader{{Key: "table", Value: []byte(table)}}; format != "" {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "format", Value: []byte(format)})
		}
		return record
	}
	p.produce(message("a", "", `{"tenant":"x"}`, `{"id":1}`), message("b", "csv", "{}", "two,2\nthree,3"), message("a", "csv", "{}", "4"),
		message("private", "", "{}", `{"id":5}`), message("a", "text", "{}", "6"), message("a", "", "{", `{"id":7}`), message("b", "csv", "{}", "8"))
	p.drain()
	p.want(`[1,"x"] [4,null]`, "query", "a", "[.id, .tenant]")
	p.want(`["two",2] ["three",3]`, "query", "b", "[.name, .id]")
	p.want(`[3,"route"] [4,"route"] [5,"decode"] [6,"decode"]`, "failures", "[._offset, .stage]")
	if p.count("private") != 0 {
		t.Error("a message reached a table that is not allowed")
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestCompressedAndFramedMessages(t *testing.T) {
	t.Parallel()
	p := newTopic(t, anyBroker(t), 1)
	p.read("", "", "limits: {max_record_size: 1MiB}")
	p.produceText(gzipped(`{"id":0}`), string(zstd.EncodeTo(nil, []byte(`[{"id":1},{"id":2}]`))), "\x00\x00\x00\x00\x07"+`{"id":3}`,
		gzipped(string(make([]byte, 50<<20))), gzipped(`{"id":4}`)[:15])
	p.drain()
	p.wantEachOnce("events", 4)
	p.want(`"max_record_size" "cut short"`, "failures", `.error | scan("max_record_size|cut short")`)
}
