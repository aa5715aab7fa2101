package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"streamer/internal/peers"
	"streamer/internal/shop"
	"streamer/internal/wide"
)

// workload is seeded records and the config that they go through. yardstick.py has DuckDB's side.
type workload struct {
	records   int
	config    string // within the repository
	table     string
	extension string
	generator func() (next func(dst []byte) []byte)
}

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

var workloads = map[string]workload{
	"shop": {2_000_000, "config.yaml", "events", ".jsonl", func() func([]byte) []byte {
		events := shop.New(1)
		return func(dst []byte) []byte {
			return events.Append(dst, start.Add(time.Duration(events.Events)*7*time.Millisecond))
		}
	}},
	"logs": {1_000_000, "examples/access-logs/config.yaml", "lines", ".log", accessLog},
	"wide": {600_000, "examples/wide-csv/config.yaml", "devices", ".csv", func() func([]byte) []byte { return wide.Rows(1) }},
}

func accessLog() func([]byte) []byte {
	r, at := rand.New(rand.NewPCG(1, 0)), start
	return func(dst []byte) []byte {
		at = at.Add(13 * time.Millisecond)
		return fmt.Appendf(dst, `10.%d.%d.%d - - [%s] "%s /products/%d?page=%d HTTP/1.1" %d %d "-" `+
			`"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36"`,
			r.IntN(16), r.IntN(256), r.IntN(256), at.Format("02/Jan/2006:15:04:05 -0700"), []string{"GET", "GET", "GET", "POST"}[r.IntN(4)],
			r.IntN(50_000), r.IntN(9), []int{200, 200, 200, 304, 404, 500}[r.IntN(6)], r.IntN(90_000), 90+r.IntN(60))
	}
}

func (w workload) writeConfig(dir string) error {
	text, err := os.ReadFile(filepath.Join(peers.Root(), w.config))
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "config.yaml"), text, 0o666),
		os.RemoveAll(filepath.Join(dir, "examples")), os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(peers.Root(), "examples"))))
}
