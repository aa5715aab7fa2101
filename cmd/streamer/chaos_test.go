//go:build peers

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/peers"
)

var (
	chaosKills = flag.Int("kills", 100, "how many times the chaos test kills an instance")
	chaosSeed  = flag.Uint64("seed", 1, "seed of the chaos test's choices")
)

// transact sends transactions until ctx ends. It aborts every fourth, whose records have negative ids.
func (p *topic) transact(ctx context.Context) (aborted int) {
	newClient := func() *kgo.Client {
		return p.newClient(kgo.TransactionalID(p.name), kgo.TransactionTimeout(time.Minute))
	}
	client := newClient()
	for n := 0; ctx.Err() == nil; n++ {
		records, end := p.records(60), kgo.TryCommit
		if n%4 == 3 {
			for _, record := range records {
				record.Value = []byte(`{"id":-1}`)
			}
			end, aborted = kgo.TryAbort, aborted+len(records)
		}
		if client.BeginTransaction() != nil || client.ProduceSync(p.Context(), records...).FirstErr() != nil || client.EndTransaction(p.Context(), end) != nil {
			client = newClient() // whose first transaction ends the one in doubt
		}
		time.Sleep(40 * time.Millisecond)
	}
	return aborted
}

// committed reads the topic with a plain consumer, since a producer cannot always know what it committed.
func (p *topic) committed() map[string]bool {
	ends, err := p.admin.ListCommittedOffsets(p.Context(), p.name)
	p.check(err)
	p.check(ends.Error())
	client := p.newClient(kgo.ConsumeTopics(p.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ids := map[string]bool{}
	for unfinished := ends[p.name]; len(unfinished) > 0; {
		client.PollFetches(p.Context()).EachRecord(func(record *kgo.Record) {
			if !record.Attrs.IsControl() {
				ids[strings.Trim(string(record.Value), `{"id:}`)] = true
			}
			if record.Offset+1 >= unfinished[record.Partition].Offset {
				delete(unfinished, record.Partition)
			}
		})
	}
	return ids
}

func TestChaos(t *testing.T) {
	const instances, pastTheSession = 3, 9 * time.Second
	broker, err := peers.Kafka(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Kill()
	minio, random := startMinIO(t), rand.New(rand.NewPCG(*chaosSeed, 0))
	p := newTopic(t, broker.Address, 6)
	p.read("", "batching: {max_age: 300ms}", "lake: "+minio.URL(minio.Address, "chaos"))

	producing, stopProducing := context.WithCancel(t.Context())
	defer stopProducing()
	var aborted int
	var producer, thaws sync.WaitGroup
	producer.Go(func() { aborted = p.transact(producing) })
	var running, all []*process
	for range instances {
		running = append(running, p.start("run"))
	}
	frozenUntil := make([]time.Time, instances)
	var freezes, restarts, rowsMidway int
	for kills := 0; kills < *chaosKills; {
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		i := random.IntN(instances)
		switch victim := running[i]; {
		case victim.done():
			t.Fatal("an instance exited by itself")
		case time.Now().Before(frozenUntil[i]):
		case kills/5 > freezes:
			victim.signal(syscall.SIGSTOP)
			freezes, frozenUntil[i] = freezes+1, time.Now().Add(pastTheSession+2*time.Second)
			thaws.Go(func() {
				time.Sleep(pastTheSession)
				victim.signal(syscall.SIGCONT)
			})
		case kills/12 > restarts:
			server := []*peers.Server{broker, minio.Server}[restarts%2]
			server.Kill()
			time.Sleep(2 * time.Second)
			p.check(server.Start())
			restarts++
		default:
			victim.signal(syscall.SIGKILL).wait()
			all, running[i], kills = append(all, victim), p.start("run"), kills+1
		}
	}
	rowsMidway = p.count("events")
	thaws.Wait()
	stopProducing()
	producer.Wait()
	p.eventually("the instances catch up", p.hasNoLag)
	voided := 0
	for _, instance := range running {
		instance.stop()
	}
	for _, instance := range append(all, running...) {
		voided += strings.Count(instance.log(), "the change is void")
	}
	p.must("verify")

	want := p.committed()
	t.Logf("%d SIGKILLs, %d SIGSTOPs of %s, %d broker and %d store restarts; %d void batches; %d committed and %d aborted records, %d rows in before the faults ended",
		*chaosKills, freezes, pastTheSession, (restarts+1)/2, restarts/2, voided, len(want), aborted, rowsMidway)
	if want["-1"] || rowsMidway < len(want)/2 {
		t.Error("the run did not test what it should")
	}
	for _, table := range []string{"events", "derived"} {
		for reader, rows := range p.outsideRows("s3://lakes/chaos", table) {
			seen, extra := map[string]bool{}, 0
			for _, row := range rows {
				_, id, _ := strings.Cut(strings.TrimSuffix(row, "}"), `"id": `)
				if seen[id] || !want[id] {
					extra++
				} else {
					seen[id] = true
				}
			}
			verdict := fmt.Sprintf("%s, %s: %d lost, %d duplicated or aborted", table, reader, len(want)-len(seen), extra)
			if t.Log(verdict); len(seen) != len(want) || extra > 0 {
				t.Fail()
			}
		}
	}
}
