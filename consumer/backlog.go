package consumer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/journal"
)

// Backlog is what a partition that this instance reads holds beyond the lake.
type Backlog struct {
	Topic     string
	Partition int32
	// Position is what the lake has committed, and Records how many offsets the log goes past it.
	Position, Records int64
	// Age is that of the oldest record that is not committed, or zero.
	Age time.Duration
}

// backlogs follows this member's partitions. It outlasts a Read, so that lag keeps growing while reading fails.
type backlogs struct {
	mu    sync.Mutex
	owned map[partition]*backlog
}

type backlog struct {
	// read is the offset after the last record handed on, and end the log's, as last heard.
	read, end int64
	// pending has the chunks that are handed on and not yet committed, oldest first.
	pending []pendingChunk
	// unreadSince stands in for the time of the record at read, which has not been seen. It is zero if there is none.
	unreadSince time.Time
}

type pendingChunk struct {
	to    int64
	first time.Time
}

func (b *backlog) oldest() time.Time {
	if len(b.pending) > 0 {
		return b.pending[0].first
	}
	return b.unreadSince
}

// own starts a partition, or starts it again, at the journal's position.
func (b *backlogs) own(p partition, at, end int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := &backlog{read: at, end: end}
	if old := b.owned[p]; old != nil && end > at {
		old.commit(at)
		next.unreadSince = old.oldest()
	}
	if b.owned == nil {
		b.owned = map[partition]*backlog{}
	}
	next.reach(end)
	b.owned[p] = next
}

func (b *backlogs) disown(lost func(partition) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.owned, func(p partition, _ *backlog) bool { return lost(p) })
}

// handOn notes consecutive records, fetched when the log had the given end.
func (b *backlogs) handOn(p partition, records []*kgo.Record, end int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if log, last := b.owned[p], records[len(records)-1]; log != nil {
		log.read, log.end, log.unreadSince = last.Offset+1, max(log.end, end), time.Time{}
		log.pending = append(log.pending, pendingChunk{log.read, timeOf(records[0])})
		if log.end > log.read {
			log.unreadSince = timeOf(last)
		}
	}
}

// timeOf takes a record that has no timestamp to be new.
func timeOf(record *kgo.Record) time.Time {
	if record.Timestamp.UnixMilli() <= 0 {
		return time.Now()
	}
	return record.Timestamp
}

func (b *backlog) reach(end int64) {
	if b.end = max(b.end, end); b.end > b.read && b.unreadSince.IsZero() {
		b.unreadSince = time.Now()
	}
}

func (b *backlog) commit(at int64) {
	for len(b.pending) > 0 && b.pending[0].to <= at {
		b.pending = b.pending[1:]
	}
}

// Backlogs measures this member's partitions against a state, and forgets what that has committed. It asks no broker.
func (k *Kafka) Backlogs(state *journal.State) (all []Backlog) {
	k.backlogs.mu.Lock()
	defer k.backlogs.mu.Unlock()
	committed := offsets{}
	for p := range k.backlogs.owned {
		committed[p], _ = offsetAt(state, k.positionKey(p))
	}
	for _, p := range committed.sorted() {
		log, at := k.backlogs.owned[p], committed[p]
		found := Backlog{Topic: p.topic, Partition: p.number, Position: at, Records: max(log.end-at, 0)}
		if log.commit(at); found.Records > 0 && !log.oldest().IsZero() {
			found.Age = max(time.Since(log.oldest()), 0)
		}
		all = append(all, found)
	}
	return all
}

// FollowEnds asks for the logs' ends until ctx ends. Fetches tell them too, but stop when the lake is slow, just as lag matters.
func (k *Kafka) FollowEnds(ctx context.Context) {
	const every = 5 * time.Second
	client, err := kgo.NewClient(k.Connection...)
	if err != nil {
		return // as Read reports
	}
	defer client.Close()
	for ticker := time.NewTicker(every); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			asking, cancel := context.WithTimeout(ctx, every)
			k.backlogs.askEnds(asking, kadm.NewClient(client))
			cancel()
		}
	}
}

func (b *backlogs) askEnds(ctx context.Context, admin *kadm.Client) {
	topics := map[string]bool{}
	b.mu.Lock()
	asked := maps.Clone(b.owned)
	b.mu.Unlock()
	for p := range asked {
		topics[p.topic] = true
	}
	if len(topics) == 0 { // which would mean all
		return
	}
	ends, _ := admin.ListEndOffsets(ctx, slices.Collect(maps.Keys(topics))...) // an outage is Read's to report
	b.mu.Lock()
	defer b.mu.Unlock()
	ends.Each(func(end kadm.ListedOffset) {
		if log := asked[partition{end.Topic, end.Partition}]; log != nil && end.Err == nil {
			log.reach(end.Offset)
		}
	})
}
