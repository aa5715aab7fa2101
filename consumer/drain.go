package consumer

import (
	"context"
	"maps"
	"sort"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamer/internal/journal"
)

// drain follows a reading up to fixed ends. Only the polling goroutine uses it.
type drain struct {
	r *reading
	// remaining has the end of each partition that neither this member nor another has reached.
	remaining offsets
}

func newDrain(r *reading, state *journal.State) *drain {
	d := &drain{r: r, remaining: maps.Clone(r.drainTo)}
	d.note(state)
	return d
}

func (d *drain) done() bool { return len(d.remaining) == 0 }

func (d *drain) reached(p partition, at int64) {
	if at >= d.remaining[p] {
		delete(d.remaining, p)
	}
}

func (d *drain) note(state *journal.State) {
	for p := range d.remaining {
		at, _ := offsetAt(state, d.r.positionKey(p))
		d.reached(p, at)
	}
}

// within returns the records before the partition's end, and stops fetching once there are others.
func (d *drain) within(p partition, records []*kgo.Record) []*kgo.Record {
	count := sort.Search(len(records), func(i int) bool { return records[i].Offset >= d.remaining[p] })
	if count < len(records) {
		d.r.client.PauseFetchPartitions(map[string][]int32{p.topic: {p.number}})
		delete(d.remaining, p)
	}
	return records[:count]
}

// catchUp looks for progress that brings no records: that of other members, and ends with nothing before them.
func (d *drain) catchUp(ctx context.Context) error {
	if err := d.r.to.Flush(); err != nil { // another drain may be waiting for ours
		return err
	}
	state, err := latest(ctx, d.r.Ledger)
	if err != nil {
		return err
	}
	d.note(state)
	d.r.owned.Lock()
	own := maps.Clone(d.r.next)
	d.r.owned.Unlock()
	for p, at := range own {
		if end, waiting := d.remaining[p]; waiting && d.isEmptyUpTo(ctx, p, at, end) {
			if err := d.r.advance(p, end, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// isEmptyUpTo asks the leader whether compaction has left nothing between two
// offsets. The client steps over such a stretch without telling.
func (d *drain) isEmptyUpTo(ctx context.Context, p partition, from, end int64) bool {
	leader, _, err := d.r.client.PartitionLeader(p.topic, p.number)
	for err == nil && from < end {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.number, from, 1
		request := kmsg.NewPtrFetchRequest()
		request.IsolationLevel, request.MaxWaitMillis, request.SessionEpoch = 1, 0, -1
		request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: d.r.topicID(p.topic), Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		var response *kmsg.FetchResponse
		response, err = request.RequestWith(ctx, d.r.client.Broker(int(leader)))
		if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return false
		}
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: p.topic, Partition: p.number}
		fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if next <= from || len(fetched.Records) > 0 && fetched.Records[0].Offset < end {
			return false
		}
		from, err = next, fetched.Err
	}
	return err == nil
}
