package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/journal"
)

// Kafka is a Source that shares a source's partitions with other instances through a consumer group.
//
// The group only divides the work. Positions come from the journal, and a batch
// commits only if they have not moved, so a member that lost a partition unawares does no harm.
type Kafka struct {
	Source     *config.Source
	Connection []kgo.Opt
	Ledger     Ledger
	Log        *zap.Logger
	// Memory is this source's share of the process's.
	Memory int64
	// Drain makes Read return once all is committed that the topics held when it was first called.
	Drain bool
	// Reachable is told of each fault in reaching the brokers while reading, and nil when they answer.
	Reachable func(error)

	drainTo  offsets
	member   *member
	backlogs backlogs

	// mu guards the fields below it, and keeps acknowledgements in order.
	mu      sync.Mutex
	reading *reading
	// committed is the latest state that Committed was given.
	committed *journal.State
}

// ErrMoved ends a Read whose positions were moved by a seek.
var ErrMoved = errors.New("the source's positions were moved")

func (k *Kafka) group(state *journal.State) string {
	return cmp.Or(k.Source.Kafka.Group, "streamer-"+state.LakeID+"-"+k.Source.Name)
}

// Read implements Source.
func (k *Kafka) Read(ctx context.Context, to Receiver) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &reading{Kafka: k, to: to, fail: fail, next: offsets{}, acknowledged: offsets{}, identities: map[string]string{}, stuck: map[partition]*stuck{}}
	placed, err := k.place(ctx, nil, func(p *placement) error { return k.noteEnds(ctx, p.survey) })
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	state := placed.state
	r.sizer = newFetchSizer(k.Memory, placed.brokers)
	r.generation = journal.Mark{Key: k.generationKey(), From: state.Marks[k.generationKey()], To: state.Marks[k.generationKey()]}
	if k.Drain {
		if r.drain = newDrain(r, state); r.drain.done() {
			return nil
		}
	}
	if r.client, err = kgo.NewClient(k.groupOptions(r, state)...); err != nil {
		return &StopError{err}
	}
	k.setReading(r)
	defer r.client.CloseAllowingRebalance()
	defer k.setReading(nil)
	defer r.closing.Store(true)
	err = r.poll(ctx)
	flushErr := to.Flush()
	if cut, ok := errors.AsType[*kgo.ErrDataLoss](err); ok && k.Source.EventHubs == nil { // where it is a false alarm
		return cmp.Or(k.noteCut(ctx, cut), err)
	}
	return cmp.Or(flushErr, err)
}

// noteCut keeps what only a running client can see: that a log lost its tail, though it may have grown again.
func (k *Kafka) noteCut(ctx context.Context, cut *kgo.ErrDataLoss) error {
	_, err := k.update(ctx, "run", func(p *placement) error {
		part := partition{cut.Topic, cut.Partition}
		if at, _ := offsetAt(p.state, k.positionKey(part)); cut.ResetTo < at {
			p.moves[k.cutKey(part)] = position(cut.ResetTo)
		}
		return nil
	})
	return err
}

func (k *Kafka) setReading(r *reading) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.reading = r
}

// noteEnds finds what a drain must reach, and reports topics that are missing.
func (k *Kafka) noteEnds(ctx context.Context, s *survey) (err error) {
	for _, topic := range k.Source.Kafka.Topics {
		if s.identities[topic] == "" && k.Drain {
			return stopf("the brokers have no topic %s; create it, or correct the name", topic)
		} else if s.identities[topic] == "" {
			k.Log.Warn("the brokers have no such topic; waiting for it to be created", zap.String("topic", topic))
		}
	}
	if len(s.identities) == 0 && k.Source.Kafka.TopicPattern != "" {
		k.Log.Warn("no topic matches yet", zap.String("topic_pattern", k.Source.Kafka.TopicPattern))
	}
	if !k.Drain {
		return nil
	}
	ends, err := s.resolve(ctx, config.Start{Latest: true})
	for p, end := range k.drainTo { // the first ends hold, unless a log has shrunk
		if _, exists := ends[p]; exists {
			ends[p] = min(ends[p], end)
		}
	}
	if err == nil {
		k.drainTo = ends
	}
	return err
}

var balancers = map[string]func() kgo.GroupBalancer{
	"": kgo.CooperativeStickyBalancer, "cooperative-sticky": kgo.CooperativeStickyBalancer,
	"sticky": kgo.StickyBalancer, "range": kgo.RangeBalancer, "roundrobin": kgo.RoundRobinBalancer,
}

func (k *Kafka) groupOptions(r *reading, state *journal.State) []kgo.Opt {
	settings, timeout := k.Source.Kafka, time.Duration(k.Source.Kafka.SessionTimeout)
	options := append(slices.Clip(k.Connection),
		kgo.ConsumerGroup(k.group(state)), kgo.Balancers(balancers[settings.Balancer]()),
		kgo.SessionTimeout(timeout), kgo.HeartbeatInterval(min(timeout/6, 3*time.Second)),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(r.joined), kgo.AdjustFetchOffsetsFn(r.assigned), kgo.OnPartitionsRevoked(r.revoked), kgo.OnPartitionsLost(r.revoked),
		// Markers are kept so that a position can reach the log's end.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.KeepRetryableFetchErrors(),
		// By default the client would jump over deleted records without a word.
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.WithPools(new(spareRecords)), kgo.WithHooks(r.sizer), kgo.FetchMaxBytes(r.sizer.bytes), kgo.FetchMaxPartitionBytes(r.sizer.bytes),
	)
	if settings.TopicPattern != "" {
		options = append(options, kgo.ConsumeRegex(), kgo.ConsumeTopics(settings.Pattern()))
	} else {
		options = append(options, kgo.ConsumeTopics(settings.Topics...))
	}
	if k.member == nil && k.Source.EventHubs == nil { // the service does not document static members
		k.member = claimMember(k.group(state))
	}
	if k.member != nil {
		options = append(options, kgo.InstanceID(k.member.id))
	}
	return options
}

// acknowledgeWithin is short because acknowledgements serve only lag monitors, and are tried again.
const acknowledgeWithin = 5 * time.Second

// Committed implements Source: it acknowledges the positions of this member's partitions to the group.
func (k *Kafka) Committed(ctx context.Context, state *journal.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.committed == nil || state.Cursor > k.committed.Cursor {
		k.committed = state
	}
	if k.Backlogs(k.committed); k.reading == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, acknowledgeWithin)
	defer cancel()
	if err := k.reading.acknowledge(ctx, k.committed); err != nil {
		k.Log.Warn("could not acknowledge offsets, so lag monitors may be behind; no data is affected", zap.Error(err))
	}
}

// Close leaves the group, so that others take over at once. It follows the last Read.
func (k *Kafka) Close(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.member != nil {
		defer k.member.release()
	}
	client, err := kgo.NewClient(k.Connection...)
	if err != nil {
		return
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, acknowledgeWithin/2)
	defer cancel()
	admin := kadm.NewClient(client)
	if k.member != nil {
		if _, err := admin.LeaveGroup(ctx, kadm.LeaveGroup(k.member.group).InstanceIDs(k.member.id)); err != nil {
			k.Log.Debug("could not leave the group; it will notice in time", zap.Error(err))
		}
	}
	// A drain may have found nothing to read, where an earlier run died before it acknowledged.
	if k.committed != nil && len(k.drainTo) > 0 {
		var all kadm.Offsets
		for p := range k.drainTo {
			if at, known := offsetAt(k.committed, k.positionKey(p)); known {
				all.AddOffset(p.topic, p.number, at, -1)
			}
		}
		if err := admin.CommitAllOffsets(ctx, k.group(k.committed), all); err != nil {
			k.Log.Debug("left the acknowledging to the group's other members", zap.Error(err))
		}
	}
}
