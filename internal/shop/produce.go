package shop

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Next returns an event's JSON. About one in 1,500 is broken, the first of them early.
func (g *Generator) Next(at time.Time) []byte {
	const brokenEvery = 1499
	if g.Events%brokenEvery == brokenEvery/10 {
		return g.AppendBroken(nil, at)
	}
	return g.Append(nil, at)
}

// Produce sends perSecond events a second to the client's default topic, until it has sent count or ctx ends.
// It calls sent after each tenth of a second's events. What a stall leaves out is not made up for.
func (g *Generator) Produce(ctx context.Context, client *kgo.Client, perSecond, count int64, sent func()) error {
	const ticksPerSecond = 10
	ticker := time.NewTicker(time.Second / ticksPerSecond)
	defer ticker.Stop()
	for tenths := perSecond; count > 0 && ctx.Err() == nil; tenths = tenths%ticksPerSecond + perSecond {
		records := make([]*kgo.Record, min(tenths/ticksPerSecond, count))
		for i := range records {
			records[i] = &kgo.Record{Value: g.Next(time.Now())}
		}
		// These are counted already, so they are sent even if ctx ends.
		if err := client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr(); err != nil {
			return err
		}
		count -= int64(len(records))
		sent()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	return nil
}
