package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"streamer/internal/format"
	"streamer/internal/journal"
)

// reading is one call of Kafka.Read: one client, in one generation of the source.
type reading struct {
	*Kafka
	to         Receiver
	fail       context.CancelCauseFunc
	client     *kgo.Client
	sizer      *fetchSizer
	drain      *drain
	generation journal.Mark
	// stuck belongs to the polling goroutine.
	stuck map[partition]*stuck
	// closing says that partitions are given up only because the Read has ended.
	closing atomic.Bool

	// owned guards the fields below it.
	owned sync.Mutex
	// next has this member's partitions, each with the offset after the last one handed on.
	next         offsets
	acknowledged offsets
	identities   map[string]string
	// placedAt is the cursor of the last assignment; an earlier state may be of an earlier generation.
	placedAt int64
}

// joined forgets the backlogs of partitions that an earlier Read had, and this one was not given.
func (r *reading) joined(_ context.Context, _ *kgo.Client, gained map[string][]int32) {
	r.owned.Lock()
	defer r.owned.Unlock()
	r.backlogs.disown(func(p partition) bool {
		_, kept := r.next[p]
		return !kept && !slices.Contains(gained[p.topic], p.number)
	})
}

// assigned starts newly gained partitions at the journal's positions, whatever the group has.
func (r *reading) assigned(ctx context.Context, gained map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	placed, err := r.place(ctx, gained, func(*placement) error { return nil })
	if err == nil {
		err = r.gain(placed, gained)
	}
	if err != nil && ctx.Err() == nil {
		r.fail(err)
	}
	return gained, err
}

func (r *reading) gain(placed *placement, gained map[string]map[int32]kgo.Offset) error {
	if placed.state.Marks[r.generation.Key] != r.generation.From {
		return ErrMoved
	}
	r.owned.Lock()
	defer r.owned.Unlock()
	maps.Copy(r.identities, placed.identities)
	r.placedAt = placed.state.Cursor
	for topic, numbers := range gained {
		for number := range numbers {
			p := partition{topic, number}
			at, known := offsetAt(placed.state, r.positionKey(p))
			if !known {
				return fmt.Errorf("the group assigned %s, which the brokers do not list for this source; is the group shared with another program?", p)
			}
			// With no epoch the client makes no check of its own at the start, which Event Hubs would set off falsely.
			r.next[p], numbers[number] = at, kgo.NewOffset().At(at).WithEpoch(-1)
			r.backlogs.own(p, at, placed.end[p])
		}
	}
	r.Log.Info("reading", zap.Int("partitions", len(r.next)))
	return nil
}

// revoked commits what was read, so that the next owner's first batch is not void.
func (r *reading) revoked(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	if len(lost) == 0 {
		return
	}
	if err := r.to.Flush(); err != nil {
		r.fail(err)
	}
	r.backlogs.disown(func(p partition) bool { return !r.closing.Load() && slices.Contains(lost[p.topic], p.number) })
	r.owned.Lock()
	defer r.owned.Unlock()
	for topic, numbers := range lost {
		for _, number := range numbers {
			delete(r.next, partition{topic, number})
			delete(r.acknowledged, partition{topic, number})
		}
	}
}

func (r *reading) poll(ctx context.Context) error {
	// The client retries an outage without a word, so silence is looked into.
	interval := 5 * time.Second
	if r.Drain {
		interval = time.Second
	}
	for lastRecords := time.Now(); r.drain == nil || !r.drain.done(); {
		wait, cancel := context.WithDeadline(ctx, lastRecords.Add(interval))
		fetches := r.client.PollFetches(wait)
		cancel()
		err := r.handOn(fetches)
		r.client.AllowRebalance()
		switch {
		case err != nil || ctx.Err() != nil:
		case !fetches.Empty():
			lastRecords, err = time.Now(), r.report(nil)
		case time.Since(lastRecords) >= interval:
			err = r.report(r.idle(ctx))
			lastRecords = time.Now()
		}
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
	}
	return nil
}

// stuck is a partition's run of fetch errors that the client retries by itself.
type stuck struct {
	err         error
	first, last time.Time
}

// report tells of a fault, or of a partition that stays stuck. A drain ends on one, so that its patience can run out.
func (r *reading) report(err error) error {
	const lasting = 10 * time.Second
	for p, s := range r.stuck {
		if time.Since(s.last) > lasting {
			delete(r.stuck, p)
		} else if err == nil && s.last.Sub(s.first) > lasting/2 {
			err = fmt.Errorf("fetching %s: %w", p, s.err)
		}
	}
	if err != nil && r.Drain {
		return err
	}
	r.Reachable(err)
	return nil
}

func (r *reading) idle(ctx context.Context) error {
	ping, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := r.client.Ping(ping); err != nil {
		return r.explain(err)
	}
	if r.Drain {
		return r.drain.catchUp(ctx)
	}
	return nil
}

func (r *reading) handOn(fetches kgo.Fetches) error {
	r.sizer.adjust(r.client)
	var failed error
	for _, fetch := range fetches {
		for i := range fetch.Topics {
			topic := &fetch.Topics[i]
			for j := range topic.Partitions {
				fetched := &topic.Partitions[j]
				if err := r.handOnRecords(topic, fetched); err != nil {
					return err
				}
				failed = cmp.Or(failed, r.fetchError(partition{topic.Topic, fetched.Partition}, fetched.Err))
			}
		}
	}
	return failed
}

// fetchError returns what should end this reading. The next one starts by checking for lost data.
func (r *reading) fetchError(p partition, err error) error {
	_, lostSession := errors.AsType[*kgo.ErrGroupSession](err)
	r.owned.Lock()
	_, isOurs := r.next[p]
	r.owned.Unlock()
	switch isGone := errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition); {
	case err == nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), isGone && !isOurs:
		return nil
	case kerr.IsRetriable(err) && !isGone && !lostSession:
		if r.stuck[p] == nil {
			r.stuck[p] = &stuck{first: time.Now()}
		}
		r.stuck[p].err, r.stuck[p].last = err, time.Now()
		return nil
	case lostSession && (errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration)):
		r.Log.Warn("the group dropped this instance, perhaps after a pause; joining again")
		return nil
	case p.topic != "":
		return fmt.Errorf("fetching %s: %w", p, err)
	default:
		return r.explain(err)
	}
}

// A chunk is small enough to stay in a core's cache, and to spread one partition over all cores.
const (
	chunkBytes    = 512 << 10
	chunkMessages = 4096
)

func (r *reading) handOnRecords(topic *kgo.FetchTopic, fetched *kgo.FetchPartition) error {
	p, records := partition{topic.Topic, fetched.Partition}, fetched.Records
	if len(records) == 0 {
		return nil
	}
	delete(r.stuck, p)
	r.owned.Lock()
	next, isOurs := r.next[p]
	identity := r.identities[p.topic]
	r.owned.Unlock()
	switch {
	case !isOurs, topic.TopicID != [16]byte{} && differ(identity, topicIdentity(topic.TopicID)):
		return fmt.Errorf("%s is not the partition that was assigned", p)
	case r.drain != nil:
		records = r.drain.within(p, records)
	}
	for len(records) > 0 && records[0].Offset < next { // a drain has already stepped over these
		records = records[1:]
	}
	for len(records) > 0 {
		count := 0
		for size := 0; count < min(len(records), chunkMessages) && size < chunkBytes; count++ {
			size += len(records[count].Value)
		}
		r.backlogs.handOn(p, records[:count], fetched.HighWatermark)
		to := records[count-1].Offset + 1
		if err := r.advance(p, to, r.messages(records[:count])); err != nil {
			return err
		}
		records = records[count:]
	}
	return nil
}

// messages uses the records up.
func (r *reading) messages(records []*kgo.Record) []format.Message {
	messages := spareMessages.get(len(records))
	for _, record := range records {
		if record.Attrs.IsControl() {
			continue
		}
		messages = messages[:len(messages)+1]
		m := &messages[len(messages)-1]
		m.Value, m.Key, m.Offset, m.Time = record.Value, record.Key, record.Offset, record.Timestamp
		if len(record.Headers) > 0 {
			m.Headers = make([]format.Header, len(record.Headers))
			for i, header := range record.Headers {
				m.Headers[i] = format.Header(header)
			}
			if r.Source.EventHubs != nil {
				decodeAMQPHeaders(m.Headers, r.Source.EventHubs.Headers)
			}
		}
		*record = kgo.Record{Context: record.Context}
	}
	// Recycle's atomic count waits for its writes to the record, so the loop above has brought them all into the cache.
	for _, record := range records {
		record.Recycle()
	}
	return messages
}

// advance hands on messages, and moves a partition of this member to an offset past them.
func (r *reading) advance(p partition, to int64, messages []format.Message) error {
	r.owned.Lock()
	from, isOurs := r.next[p]
	if isOurs {
		r.next[p] = to
	}
	r.owned.Unlock()
	if !isOurs {
		return nil
	}
	if r.drain != nil {
		r.drain.reached(p, to)
	}
	return r.to.Add(Chunk{
		Origin:   format.Origin{Topic: p.topic, Partition: p.number},
		Messages: messages,
		Progress: journal.Mark{Key: r.positionKey(p), From: position(from), To: position(to)},
		Also:     []journal.Mark{r.generation},
		Done: func() {
			clear(messages)
			spareMessages.put(messages)
		},
	})
}

func (r *reading) acknowledge(ctx context.Context, state *journal.State) (err error) {
	pending := map[string]map[int32]kgo.EpochOffset{}
	r.owned.Lock()
	if r.placedAt > 0 && state.Cursor >= r.placedAt && state.Marks[r.generation.Key] != r.generation.From {
		r.fail(ErrMoved)
	}
	for p := range r.next {
		at, known := offsetAt(state, r.positionKey(p))
		if last, ever := r.acknowledged[p]; known && state.Cursor >= r.placedAt && (!ever || at != last) {
			if pending[p.topic] == nil {
				pending[p.topic] = map[int32]kgo.EpochOffset{}
			}
			pending[p.topic][p.number] = kgo.EpochOffset{Epoch: -1, Offset: at}
		}
	}
	r.owned.Unlock()
	if len(pending) == 0 {
		return nil
	}
	r.client.CommitOffsetsSync(ctx, pending, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failed error) {
		if err = failed; err == nil {
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		}
	})
	if errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID) {
		return nil // whoever owns them next does it
	} else if err != nil {
		return err
	}
	r.owned.Lock()
	defer r.owned.Unlock()
	for topic, numbers := range pending {
		for number, at := range numbers {
			r.acknowledged[partition{topic, number}] = at.Offset
		}
	}
	return nil
}

// topicID returns a topic's id, which is zero if the brokers have none.
func (r *reading) topicID(topic string) (id [16]byte) {
	r.owned.Lock()
	defer r.owned.Unlock()
	if text, ok := strings.CutPrefix(r.identities[topic], byTopicID); ok {
		id, _ = uuid.Parse(text)
	}
	return id
}
