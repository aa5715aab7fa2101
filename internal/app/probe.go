package app

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/store"
	"streamer/policies"
	"streamer/sink"
)

// Probe is the outcome of trying one connection.
type Probe struct {
	What string
	// Found says what is there, unless Err is set.
	Found string
	Err   error
}

// probePatience bounds each probe, since clients retry on their own.
const probePatience = 20 * time.Second

// Probe tries the plan's sources, their registries and the lake, all at once. It only reads.
func (a *App) Probe(ctx context.Context, plan *policies.Plan) (probes []*Probe) {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	var running sync.WaitGroup
	defer running.Wait()
	start := func(what string, try func() (string, error)) {
		probe := &Probe{What: what}
		probes = append(probes, probe)
		running.Go(func() { probe.Found, probe.Err = try() })
	}
	for _, source := range plan.Config().Sources {
		start("source "+source.Name, func() (string, error) { return a.probeSource(ctx, source, plan) })
		if source.Registry != nil {
			codec, _ := plan.Files(source, source.Table.Names()...)
			start("registry of "+source.Name, func() (string, error) { return "it answers", codec.PingRegistry(ctx) })
		}
	}
	start("lake", func() (string, error) { return a.probeLake(ctx, plan) })
	return probes
}

func (a *App) probeSource(ctx context.Context, source *config.Source, plan *policies.Plan) (string, error) {
	if source.Kafka == nil {
		files, err := a.presentFiles(ctx, source, plan)
		return english.Plural(len(files), "file", ""), err
	}
	// Reading takes another right than listing.
	held, err := a.sampleTopics(ctx, source, 1, nil, discard{})
	return fmt.Sprintf("%s, %s, at most %s %s", english.Plural(held.Topics, "topic", ""), english.Plural(held.Partitions, "partition", ""),
		humanize.Comma(held.Offsets), english.PluralWord(int(held.Offsets), "message", "")), err
}

type discard struct{}

func (discard) Add(consumer.Chunk) error { return nil }
func (discard) Flush() error             { return nil }

func (a *App) probeLake(ctx context.Context, plan *policies.Plan) (string, error) {
	lake, err := a.OpenLake(ctx)
	if err != nil {
		return "", err
	}
	if _, err := lake.Store.List(ctx, store.Scratch); err != nil { // a missing bucket has no journal either
		return "", err
	}
	state := lake.Journal.State()
	if _, err := sink.NewSchemas(state, plan.Schemas()); err != nil || state.Cursor == 0 {
		return "empty; the first run makes it", err
	}
	return fmt.Sprintf("%s at cursor %d", english.Plural(len(state.TableNames()), "table", ""), state.Cursor), nil
}
