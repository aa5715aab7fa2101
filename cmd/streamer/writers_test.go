//go:build peers

package main

import (
	"testing"

	"streamer/internal/peers"
)

const (
	writtenTables = `
tables:
  clicks: {}
  rows:
    columns: {id: long, name: string, day: date, at: datetime, clock: timespan, local: {type: datetime, timezone: Europe/Berlin},
      total: "decimal(6,2)", guid: guid, blob: binary, ratio: real, items: dynamic, tags: dynamic}`
	writtenColumns = "[.id, .name, .day, .at, .clock, .local, .total, .guid, .blob, .ratio, .items, .tags]"
	writtenRows    = `[9007199254740993,"café","2026-01-01","2026-07-03T19:32:03.000456Z","01:02:03.500000","2026-07-03T19:00:00.000000Z",-1.23,` +
		`"0e984725-c51c-4bf4-9960-e1c80e27aba0","/4U=",0.5,[{"sizes":[1,2],"sku":"a"},{"sizes":[],"sku":null}],{"k":1}] ` +
		`[0,null,null,null,null,null,null,null,null,null,null,null]`
)

func TestFilesOfOutsideWriters(t *testing.T) {
	folder := t.TempDir()
	if _, err := peers.Python(nil, "cmd/streamer/testdata/writers.py", "files", folder); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"null.avro", "deflate.avro", "snappy.parquet", "zstd.parquet"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, writtenTables)
			s.must("ingest", "rows", folder+"/"+name)
			s.want(writtenRows, "query", "rows", writtenColumns+" | walk(.)")
		})
	}
}

func TestMessagesOfOutsideSerializers(t *testing.T) {
	p, registry := newTopic(t, anyBroker(t), 1), startRegistry(t)
	p.configure("sources: {s: {kafka: {brokers: ['%s'], topics: [%s], group: %[2]s}, registry: '%s', table: {from: $meta.headers.table, allow: [rows, clicks]}}}%s",
		p.broker, p.name, registry.URL, writtenTables)
	_, err := peers.Python(nil, "cmd/streamer/testdata/writers.py", "messages", p.dir, p.broker, p.name, registry.URL)
	p.check(err)
	p.drain()
	p.want("", "failures", ".error")
	p.want(writtenRows, "query", "rows", writtenColumns)
	p.want(`{"tenant":"x"}`, "query", "clicks", "._key | fromjson")

	p.must("ingest", "clicks", p.path("click.pb"), "--schema", p.path("click.proto"), "--message", "Click")
	const click = `{"id":18446744073709551615,"kind":"BUY","at":"2026-07-03T19:32:03.000456Z","took":"00:00:01.500000",` +
		`"items":[{"sku":"a"}],"tags":{"k":1},"coupon":null,"count":0,"blob":"/4U="}`
	p.want(click+" "+click, "query", "clicks", ".record")
}
