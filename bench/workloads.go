package main

import (
	"errors"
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
	"shop": {2_000_000, "config.yaml", "events", ".jsonl", shopEvents},
	"logs": {1_000_000, "examples/access-logs/config.yaml", "lines", ".log", seeded(accessLog)},
	"wide": {600_000, "examples/wide-csv/config.yaml", "devices", ".csv", func() func([]byte) []byte { return wide.Rows(1) }},

	"small":   {10_000_000, "bench/configs/small.yaml", "readings", ".jsonl", seeded(reading)},
	"large":   {6_000, "bench/configs/large.yaml", "documents", ".jsonl", seeded(document)},
	"messy":   {2_000_000, "bench/configs/messy.yaml", "tickets", ".jsonl", seeded(ticket)},
	"sparse":  {500_000, "bench/configs/sparse.yaml", "events", ".jsonl", seeded(sparseEvent)},
	"tenants": {3_000_000, "bench/configs/tenants.yaml", "calls", ".jsonl", seeded(tenantCall)},
	"idioms":  {600_000, "bench/configs/idioms.yaml", "signups", ".jsonl", seeded(signup)},
	"twenty":  {2_000_000, "bench/configs/twenty.yaml", "events", ".jsonl", shopEvents},
}

func shopEvents() func([]byte) []byte {
	events := shop.New(1)
	return func(dst []byte) []byte {
		return events.Append(dst, start.Add(time.Duration(events.Events)*7*time.Millisecond))
	}
}

func (w workload) writeConfig(dir string) error {
	text, err := os.ReadFile(filepath.Join(peers.Root(), w.config))
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "config.yaml"), text, 0o666),
		os.RemoveAll(filepath.Join(dir, "examples")), os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(peers.Root(), "examples"))))
}
