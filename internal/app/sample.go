package app

import (
	"cmp"
	"context"
	"io"
	"math"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/policies"
)

// Sample says which messages to look at.
type Sample struct {
	// Files are as for Ingest. Without any, the source itself is sampled.
	Files []string
	Stdin io.Reader
	// Count bounds the messages. Zero means all of Files, or DefaultSample of a source.
	Count int64
	// From is where to start in a topic; nil takes its newest messages.
	From *config.Start
}

// DefaultSample is how many of a source's messages are looked at.
const DefaultSample = 1000

// ReadSample feeds a receiver from one of the plan's sources. It opens no lake, and leaves no trace in the source.
func (a *App) ReadSample(ctx context.Context, sample Sample, plan *policies.Plan, source *config.Source, to consumer.Receiver) error {
	if len(sample.Files) == 0 && source.Kafka != nil {
		_, err := a.sampleTopics(ctx, source, cmp.Or(sample.Count, DefaultSample), sample.From, to)
		return err
	}
	if sample.From != nil {
		return config.Errorf("--from is for topics; files are read from their start")
	}
	var reading consumer.Reading
	reading.Codec, reading.Options = plan.Files(source, source.Table.Names()...)
	if len(sample.Files) == 0 {
		files, err := a.presentFiles(ctx, source, plan)
		if err != nil {
			return err
		}
		return consumer.SampleFiles(ctx, files, reading, cmp.Or(sample.Count, DefaultSample), to)
	}
	var files []consumer.File
	for _, argument := range sample.Files {
		found, err := a.findFiles(ctx, argument, sample.Stdin)
		if err != nil {
			return err
		}
		files = append(files, found...)
	}
	return consumer.SampleFiles(ctx, files, reading, cmp.Or(sample.Count, math.MaxInt64), to)
}

func (a *App) sampleTopics(ctx context.Context, source *config.Source, count int64, from *config.Start, to consumer.Receiver) (consumer.Holding, error) {
	connection, err := consumer.Connection(source, a.Identity)
	if err != nil {
		return consumer.Holding{}, err
	}
	return (&consumer.Kafka{Source: source, Connection: connection, Log: a.Log}).Sample(ctx, count, from, to)
}

func (a *App) presentFiles(ctx context.Context, source *config.Source, plan *policies.Plan) ([]consumer.File, error) {
	watcher, err := a.watcher(ctx, source, plan)
	if err != nil {
		return nil, err
	}
	return watcher.Present(ctx)
}
