package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/store"
)

// Holding is what a source's topics hold.
type Holding struct {
	Topics, Partitions int
	// Offsets is at least the number of messages.
	Offsets int64
}

// Sample hands on up to count of the newest messages, spread over the partitions; or, with from, the first
// from there on. It joins no group, acknowledges nothing, needs no Ledger, and waits for no new message.
func (k *Kafka) Sample(ctx context.Context, count int64, from *config.Start, to Receiver) (holding Holding, err error) {
	var starts, ends offsets
	err = k.withSurvey(ctx, func(s *survey) (err error) {
		if err := k.requireTopics(ctx, s); err != nil {
			return err
		}
		if starts, err = s.resolve(ctx, *cmp.Or(from, &config.Start{})); err == nil {
			ends, err = s.resolve(ctx, config.Start{Latest: true})
		}
		if err != nil {
			return k.explain(err)
		}
		holding.Topics, holding.Partitions = len(s.identities), len(s.end)
		for p, end := range s.end {
			holding.Offsets += end - s.earliest[p]
		}
		return nil
	})
	if err != nil {
		return holding, err
	}
	for p, share := range shares(count, starts, ends) {
		if from == nil {
			starts[p] = ends[p] - share
		} else {
			ends[p] = starts[p] + share
		}
	}
	maps.DeleteFunc(ends, func(p partition, end int64) bool { return end <= starts[p] })
	return holding, k.readBetween(ctx, starts, ends, to)
}

func (k *Kafka) requireTopics(ctx context.Context, s *survey) error {
	for _, topic := range k.Source.Kafka.Topics {
		if s.identities[topic] == "" {
			all, _ := s.ListTopics(ctx) // only for the hint
			if nearest := config.Nearest(topic, all.Names()); nearest != "" {
				return stopf("the brokers have no topic %s; did you mean %s?", topic, nearest)
			}
			return stopf("the brokers have no topic %s; create it, or correct the name", topic)
		}
	}
	if len(s.identities) == 0 {
		return stopf("no topic matches the topic_pattern %s", k.Source.Kafka.TopicPattern)
	}
	return nil
}

// shares divides count evenly, and passes what a short partition cannot use on to the longer ones.
func shares(count int64, starts, ends offsets) offsets {
	length := func(p partition) int64 { return max(ends[p]-starts[p], 0) }
	parts, shares := ends.sorted(), offsets{}
	slices.SortStableFunc(parts, func(a, b partition) int { return cmp.Compare(length(a), length(b)) })
	for i, p := range parts {
		shares[p] = min(length(p), count/int64(len(parts)-i))
		count -= shares[p]
	}
	return shares
}

// sampleSilence ends a sample whose last offsets hold nothing, as after compaction.
const sampleSilence = 5 * time.Second

// readBetween reads each partition of ends, which it uses up.
func (k *Kafka) readBetween(ctx context.Context, starts, ends offsets, to Receiver) error {
	if len(ends) == 0 {
		return nil
	}
	assigned := map[string]map[int32]kgo.Offset{}
	for p := range ends {
		if assigned[p.topic] == nil {
			assigned[p.topic] = map[int32]kgo.Offset{}
		}
		assigned[p.topic][p.number] = kgo.NewOffset().At(starts[p]).WithEpoch(-1)
	}
	client, err := kgo.NewClient(append(slices.Clip(k.Connection), kgo.ConsumePartitions(assigned), kgo.FetchMaxBytes(4<<20),
		kgo.FetchMaxWait(200*time.Millisecond), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(ends) > 0 {
		wait, cancel := context.WithTimeout(ctx, sampleSilence)
		fetches := client.PollFetches(wait)
		cancel()
		switch err := fetches.Err(); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, context.DeadlineExceeded):
			k.Log.Warn("the sample ends early, since some partitions gave no more; they are compacted, or their broker is slow", zap.Int("partitions", len(ends)))
			return nil
		case err != nil:
			return k.explain(err)
		}
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			p, records := partition{fetched.Topic, fetched.Partition}, fetched.Records
			end := ends[p]
			if len(records) > 0 && records[len(records)-1].Offset+1 >= end {
				client.PauseFetchPartitions(map[string][]int32{p.topic: {p.number}})
				delete(ends, p)
			}
			records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset >= end })
			if messages := (&reading{Kafka: k}).messages(records); len(messages) > 0 && err == nil {
				err = to.Add(Chunk{Origin: format.Origin{Topic: p.topic, Partition: p.number}, Messages: messages})
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Present lists the files that the source would read, newest first, whether or not it has.
func (w *Watcher) Present(ctx context.Context) (files []File, _ error) {
	listed, err := w.Store.List(ctx, path.Dir(w.Source.Files.Prefix+"x"))
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", w.Location, err)
	}
	slices.SortFunc(listed, func(a, b store.Info) int { return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Key, b.Key)) })
	for _, f := range listed {
		if w.wants(f) {
			files = append(files, StoredFile(w.Store, f.Key, w.Location+f.Key))
		}
	}
	return files, nil
}

// SampleFiles hands on the first count messages of some files, and keeps no position.
func SampleFiles(ctx context.Context, files []File, reading Reading, count int64, to Receiver) error {
	limited := &firstMessages{to, count}
	for _, file := range files {
		content, err := file.Open(ctx)
		if err != nil {
			return err
		}
		err = (&feed{to: limited, origin: format.Origin{File: file.Name}}).read(ctx, reading, content)
		_ = content.Close() // it was only read
		switch {
		case errors.Is(err, errSampled):
			return nil
		case errors.As(err, new(damageError)):
			return fmt.Errorf("%s: %w", file.Name, err)
		case err != nil:
			return err
		}
	}
	return nil
}

var errSampled = errors.New("the sample is full")

type firstMessages struct {
	Receiver
	left int64
}

func (f *firstMessages) Add(chunk Chunk) error {
	chunk.Messages = chunk.Messages[:min(int64(len(chunk.Messages)), f.left)]
	f.left -= int64(len(chunk.Messages))
	if err := f.Receiver.Add(chunk); err != nil || f.left > 0 {
		return err
	}
	return errSampled
}
