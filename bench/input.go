package main

import (
	"bufio"
	"context"
	"errors"
	"os"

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

func produce(ctx context.Context, broker, input string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(*workloadName), kgo.ProducerBatchCompression(codecs[*codec]))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := peers.CreateTopic(ctx, client, *workloadName, int32(*partitions), nil); err != nil {
		return err
	}
	file, err := os.Open(input)
	if err != nil {
		return err
	}
	defer file.Close()
	first, lines := kgo.AbortingFirstErrPromise(client), bufio.NewScanner(file)
	for lines.Scan() {
		client.Produce(ctx, kgo.StringRecord(lines.Text()), first.Promise())
	}
	return errors.Join(lines.Err(), first.Err())
}
