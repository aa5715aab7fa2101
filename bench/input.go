package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/peers"
)

func writeInput(path string, w workload, records int) (size int64, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	out, next := bufio.NewWriterSize(file, 1<<20), w.generator()
	for range records {
		n, _ := out.Write(append(next(out.AvailableBuffer()), '\n')) // Flush reports errors
		size += int64(n)
	}
	return size, errors.Join(out.Flush(), file.Close())
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(),
}

// newTopic creates a topic, and returns a client that produces to it.
func newTopic(ctx context.Context, broker, topic string) (*kgo.Client, error) {
	// A child's peak memory starts from its parent's, so this process must stay small.
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.MaxBufferedBytes(32<<20), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codecs[*codec]))
	if err != nil {
		return nil, err
	}
	if err := peers.CreateTopic(ctx, client, topic, int32(*partitions), nil); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// load puts the input on a new topic.
func load(ctx context.Context, broker, topic, input string) error {
	client, err := newTopic(ctx, broker, topic)
	if err != nil {
		return err
	}
	defer client.Close()
	return produce(ctx, client, input, func(int) {}, func(int) {})
}

// produce sends each line of the input. It calls pace with its number before that, and stored once the broker has it.
func produce(ctx context.Context, client *kgo.Client, input string, pace, stored func(line int)) error {
	file, err := os.Open(input)
	if err != nil {
		return err
	}
	defer file.Close()
	var refused error // promises are called one at a time
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 1<<20), 1<<20) // a broker takes no larger message
	for line := 0; lines.Scan(); line++ {
		pace(line)
		client.Produce(ctx, kgo.StringRecord(lines.Text()), func(_ *kgo.Record, err error) {
			stored(line)
			refused = cmp.Or(refused, err)
		})
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return errors.Join(lines.Err(), refused)
}

func (t trial) editConfig(edit func(config string) string) error {
	path := filepath.Join(t.dir, "config.yaml")
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(edit(string(config))), 0o666)
}
