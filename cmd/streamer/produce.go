package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/config"
	"streamer/internal/output"
	"streamer/internal/shop"
)

// production is what produce was asked for.
type production struct {
	brokers     []string
	topic       string
	rate, count int64
}

func (c *cli) produceCommand() *cobra.Command {
	var p production
	command := &cobra.Command{
		Use:   "produce --brokers HOST:PORT",
		Short: "Send the demo's made-up events to a test broker",
		Long: "Sends the demo shop's events, about one in 1,500 of them broken, and makes the topic if there is none.\n" +
			"It reads no config, and has neither TLS nor SASL. Each run numbers its events from 1.",
		Example: "  streamer produce --brokers localhost:9092\n  streamer produce --brokers localhost:9092 --rate 5000 --count 100000",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			sent, err := p.run(command.Context())
			if err != nil {
				return err
			}
			return c.print(func(out output.Printer) error { return out.Print(output.Row("topic", p.topic, "events", sent)) })
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&p.brokers, "brokers", nil, "Kafka's brokers, as `HOST:PORT,...`")
	flags.StringVar(&p.topic, "topic", "shop", "the topic's `NAME`")
	flags.Int64Var(&p.rate, "rate", 200, "send `N` events a second")
	flags.Int64Var(&p.count, "count", 0, "stop after `N` events (default when interrupted)")
	command.MarkFlagsOneRequired("brokers")
	return command
}

func (p *production) run(ctx context.Context) (sent int64, _ error) {
	const fastest, partitions, patience = 1_000_000, 4, 30 * time.Second
	if p.rate < 1 || p.rate > fastest || p.count < 0 || len(p.brokers) == 0 {
		return 0, config.Errorf("give a broker, a --rate from 1 to %d, and no negative --count", fastest)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(p.brokers...), kgo.DefaultProduceTopic(p.topic), kgo.RecordDeliveryTimeout(patience), kgo.DisableClientMetrics())
	if err != nil {
		return 0, config.Errorf("--brokers: %v", err)
	}
	defer client.Close()
	const brokersDefault = -1
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, brokersDefault, nil, p.topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return 0, fmt.Errorf("making topic %q: %w; check --brokers and --topic", p.topic, err)
	}
	events := shop.New(uint64(time.Now().UnixNano()))
	err = events.Produce(ctx, client, p.rate, cmp.Or(p.count, math.MaxInt64), func() {})
	return events.Events, err
}
