// Package shop generates a web shop's events, for the demo, the tests and the benchmarks.
package shop

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

// Generator makes the same events for the same seed, and counts the rows that they should give.
type Generator struct {
	random *rand.Rand
	agents []string

	// Rows is by table of the root config.yaml.
	Rows map[string]int64
	// Events counts the events made, broken ones included.
	Events int64
}

// New returns a Generator.
func New(seed uint64) *Generator {
	g := &Generator{random: rand.New(rand.NewPCG(seed, 0)), Rows: map[string]int64{}}
	for _, system := range []string{"X11; Linux x86_64", "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "Linux; Android 15; K"} {
		for version := 130; version < 145; version++ {
			g.agents = append(g.agents, fmt.Sprintf("Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36", system, version))
		}
	}
	return g
}

var (
	countries = []string{"DE", "US", "GB", "FR", "TR", "BR", "IN", "JP", "NL", "SE", "CA", "AU"}
	plans     = []string{"free", "plus", "pro"}
	referrers = []string{"cart", "search", "mail", "home", "ad"}
	words     = []string{"cache", "miss", "hit", "retry", "café", "queue", "slow", "timeout", "upstream", "ok", "db", "lock", "render", "stock", "price", "login"}
	healthy   = []int{200, 200, 200, 200, 200, 200, 200, 201, 302, 404}
	unhealthy = []int{500, 502, 503}
)

func pick[T any](g *Generator, from []T) T { return from[g.random.IntN(len(from))] }

// Append appends a good event's JSON.
func (g *Generator) Append(dst []byte, at time.Time) []byte {
	r, kind, items, status := g.random, "view", 0, pick(g, healthy)
	switch share := r.IntN(10); {
	case share == 0:
		kind, items = "cart", 1+r.IntN(5)
	case share <= 2:
		kind, items = "order", 1+r.IntN(5)
		g.Rows["order_items"] += int64(items)
	default:
		g.Rows["views"]++
	}
	if r.IntN(20) == 0 {
		status = pick(g, unhealthy)
		g.Rows["errors"]++
	}
	g.Events++
	g.Rows["events"]++
	dst = fmt.Appendf(dst, `{"id":%d,"ts":"%s","type":"%s","service":"svc-%d","user":{"id":%d,"country":"%s","plan":"%s"},"session":"%016x",`,
		g.Events, at.UTC().Format("2006-01-02T15:04:05.000Z"), kind, r.IntN(40), r.IntN(1_000_000), pick(g, countries), pick(g, plans), r.Uint64())
	dst = fmt.Appendf(dst, `"url":"/products/%d?ref=%s","agent":"%s","status":%d,"latency_ms":%s,"message":"%s`,
		r.IntN(50_000), pick(g, referrers), pick(g, g.agents), status, cents(1+int(r.ExpFloat64()*8000)), pick(g, words))
	for range 3 + r.IntN(6) {
		dst = append(append(dst, ' '), pick(g, words)...)
	}
	dst = fmt.Appendf(dst, `","trace":{"span":"%016x%016x","sampled":%t},"items":[`, r.Uint64(), r.Uint64(), r.IntN(10) == 0)
	for i := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = fmt.Appendf(dst, `{"sku":"SKU-%d","qty":%d,"price":%s}`, r.IntN(5000), 1+r.IntN(4), cents(99+r.IntN(20_000)))
	}
	return append(dst, "]}"...)
}

func cents(n int) string { return strconv.FormatFloat(float64(n)/100, 'f', -1, 64) }

// AppendBroken appends an event that gives one row of _failures.
func (g *Generator) AppendBroken(dst []byte, at time.Time) []byte {
	g.Events++
	g.Rows["_failures"]++
	start := fmt.Sprintf(`{"id":%d,"ts":"%s","service":"svc-7"`, g.Events, at.UTC().Format(time.RFC3339))
	switch g.Rows["_failures"] % 4 {
	case 0:
		return append(dst, start+`,"type":"vi`...)
	case 1:
		return append(dst, start+`,"type":"view","url":"/","status":"unknown"}`...)
	case 2:
		return append(dst, `{"type":"view","url":"/","status":200}`...)
	default: // the event is stored, and only the policy for its items fails
		g.Rows["events"]++
		return append(dst, start+`,"type":"order","status":200,"items":[{"sku":"SKU-1","qty":2}]}`...)
	}
}
