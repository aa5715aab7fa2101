//go:build peers

package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/peers"
	"streamer/internal/wide"
)

// backlog sends records with so many bytes of random text each.
func (p *topic) backlog(count, padding int) {
	p.Helper()
	random, text := rand.NewChaCha8([32]byte{}), make([]byte, padding/2)
	first := kgo.AbortingFirstErrPromise(p.client)
	for range count {
		_, _ = random.Read(text)
		record := &kgo.Record{Value: fmt.Appendf(nil, `{"id":%d,"text":"%x"}`, p.sent, text), Partition: int32(p.sent) % p.partitions}
		p.client.Produce(p.Context(), record, first.Promise())
		p.sent++
	}
	p.check(first.Err())
}

// peakMiB waits for success. It asks /proc, since a child's own account starts at the size of this process.
func (p *process) peakMiB() (peak float64) {
	p.site.Helper()
	for ; !p.done(); time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
		_, after, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(after, &peak)
	}
	if p.succeed(); peak == 0 {
		p.site.Fatal("this test needs Linux's /proc")
	}
	return peak / 1024
}

func (p *topic) drainWithin(mebibytes int, settings, tables string) {
	p.Helper()
	p.configure("memory: %dMiB\n%s\nsources: {events: {kafka: {brokers: ['%s'], topics: [%s]}}}\ntables:\n%s", mebibytes, settings, p.broker, p.name, tables)
	started, drain := time.Now(), p.start("run", "--drain")
	peak := drain.peakMiB()
	p.Logf("%d records in %s: peak %.0f of %d MiB", p.sent, time.Since(started).Round(100*time.Millisecond), peak, mebibytes)
	if peak > float64(mebibytes) || p.count("events") != p.sent {
		p.Errorf("peak %.0f MiB, %d rows", peak, p.count("events"))
	}
}

const textTable = "  events: {columns: {id: long, text: string}}\n"

func TestMemoryHoldsWithAThousandPartitions(t *testing.T) {
	p := newTopic(t, anyBroker(t), 1000, kgo.ProducerBatchCompression(kgo.NoCompression()))
	p.backlog(1_000_000, 1000)
	p.drainWithin(128, "", textTable)
}

func TestMemoryHoldsWithTinyCompressedRecords(t *testing.T) {
	p := newTopic(t, anyBroker(t), 8, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	p.backlog(4_000_000, 0)
	p.drainWithin(128, "", "  events: {}\n")
}

func TestMemoryHoldsWithAHundredTables(t *testing.T) {
	p, tables := newTopic(t, anyBroker(t), 8), textTable
	for i := range 99 {
		tables += fmt.Sprintf("  t%d: {columns: {id: long, text: string}, policies: [{source: events, query: .}]}\n", i)
	}
	p.backlog(50_000, 400)
	p.drainWithin(512, "", tables)
}

func TestMemoryHoldsWithTwentyThousandPartitionValues(t *testing.T) {
	p := newTopic(t, anyBroker(t), 8)
	p.backlog(100_000, 200)
	p.drainWithin(512, "", "  events: {columns: {id: long, text: string, k: {type: long, from: '.id % 20000'}}, partition_by: [k]}\n")
	if folders := len(p.glob("lake/events/data/*")); folders != 20_000 {
		t.Errorf("%d folders", folders)
	}
}

func TestMemoryHoldsWithLargeRecords(t *testing.T) {
	s := newSite(t, "tables:\n%s  copy: {policies: [{source: events, query: .}]}", textTable)
	record := `{"id":1,"text":"` + strings.Repeat("0123456789abcdef", 30<<16) + `"}` + "\n"
	ingest := s.start("ingest", "events", s.write("large.json", strings.Repeat(record, 20)))
	if peak := ingest.peakMiB(); peak > 512 || s.count("copy") != 20 {
		t.Errorf("peak %.0f MiB, %d rows", peak, s.count("copy"))
	} else {
		t.Logf("20 records of 30 MiB: peak %.0f of 512 MiB", peak)
	}
}

func TestMemoryHoldsWithAFileFarLargerThanIt(t *testing.T) {
	const parts, rows = 100, 10_000
	s := newSite(t, "").useExample("wide-csv", "tables:", "memory: 128MiB\ntables:")
	ingest := s.start("ingest", "devices", s.write("large.csv.gz", strings.Repeat(gzipped(string(wide.File(rows))), parts)))
	if peak := ingest.peakMiB(); peak > 128 || s.count("devices") != parts*rows {
		t.Errorf("peak %.0f MiB, %d rows", peak, s.count("devices"))
	} else {
		t.Logf("%d rows of CSV: peak %.0f of 128 MiB", parts*rows, peak)
	}
}

func TestMemoryHoldsWithAStoreThatIsSlowAndThenDown(t *testing.T) {
	p, minio := newTopic(t, anyBroker(t), 8), startMinIO(t)
	var uploads atomic.Int64
	slow, stop := peers.Proxy(minio.Address, func(r *http.Request) {
		time.Sleep(100 * time.Millisecond)
		if strings.HasSuffix(r.URL.Path, ".staged") && uploads.Add(1) == 10 {
			minio.Kill()
			time.Sleep(8 * time.Second)
			if err := minio.Start(); err != nil {
				t.Error(err)
			}
		}
	})
	defer stop()
	p.backlog(1_000_000, 1000)
	p.drainWithin(256, "batching: {max_size: 64MiB}\nlake: "+minio.URL(slow, "lake"), textTable)
}
