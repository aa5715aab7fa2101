package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"streamer/internal/peers"
	"streamer/internal/shop"
)

// rival is a program in bench/rivals. Its arguments are BROKER FOLDER TABLES TOPIC:RECORDS..., with commas between the tables.
// It drains each topic in turn into a fresh FOLDER, in one JVM, and prints a line for result.addPrinted each time.
// FOLDER/TABLE.files then lists the Parquet files that it has committed.
type rival struct {
	fansOut bool
	command []string
}

var rivals = map[string]rival{
	"spark":         {fansOut: true, command: []string{"python3", "spark.py", "cached"}},
	"spark-chained": {fansOut: true, command: []string{"python3", "spark.py", "chained"}},
	"iceberg": {command: []string{
		"java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-Dslf4j.internal.verbosity=ERROR", "-cp",
		os.ExpandEnv("$STREAMER_PEERS/iceberg/parquet/*:$STREAMER_PEERS/iceberg/orc/*:$STREAMER_PEERS/iceberg/kafka-connect/*:" +
			"$STREAMER_PEERS/connect/*:$STREAMER_PEERS/iceberg/hadoop/*"),
		"Iceberg.java",
	}},
}

var shopTables = []string{"events", "errors", "order_items", "views"}

// A JVM is warmed up by this many passes over other records, which together are as many as the timed ones.
const warmUps = 4

// compareRival times streamer, and then another tool on the same topic.
func (t trial) compareRival(ctx context.Context) error {
	r, tables := rivals[*rivalName], strings.Join(shopTables, ",")
	if *eventsOnly || !r.fansOut {
		tables = "events"
		if err := t.editConfig(withoutPolicies); err != nil {
			return err
		}
	}
	warmUp, err := t.loadWarmUp(ctx)
	if err != nil {
		return err
	}
	ours, err := t.drain()
	if err != nil {
		return err
	}
	folder := filepath.Join(t.dir, *rivalName)
	theirs, err := r.time(slices.Concat([]string{t.broker, folder, tables},
		slices.Repeat([]string{warmUp}, warmUps), slices.Repeat([]string{fmt.Sprint(*workloadName, ":", t.records)}, *runs)))
	if err != nil {
		return err
	}
	compared, err := peers.Python(nil, "bench/rivals/compare.py", t.lake(), folder)
	if err != nil {
		return err
	}
	return t.report(ours, theirs, *rivalName, compared)
}

// withoutPolicies cuts off the tables after events. compare.py fails if any of them is still written.
func withoutPolicies(config string) string {
	events, _, _ := strings.Cut(config, "\n  errors:")
	return events
}

// loadWarmUp fills a topic with events of another seed, and returns TOPIC:RECORDS.
func (t trial) loadWarmUp(ctx context.Context) (string, error) {
	const topic = "warm-up"
	events, input, records := shop.New(2), filepath.Join(t.dir, topic+".jsonl"), t.records/warmUps
	other := workload{generator: func() func([]byte) []byte {
		return func(dst []byte) []byte {
			return events.Append(dst, start.Add(-time.Duration(events.Events)*time.Millisecond))
		}
	}}
	if _, err := writeInput(input, other, records); err != nil {
		return "", err
	}
	defer syscall.Sync() // or streamer's first run pays for writing these
	return fmt.Sprint(topic, ":", records), errors.Join(load(ctx, t.broker, topic, input), os.Remove(input))
}

func (r rival) time(args []string) (best result, err error) {
	command := exec.Command(r.command[0], slices.Concat(r.command[1:], args)...)
	var stderr strings.Builder
	command.Dir, command.Stderr = filepath.Join(peers.Root(), "bench", "rivals"), &stderr
	out, err := command.Output()
	passes := slices.Collect(strings.Lines(string(out)))
	if err != nil {
		return best, fmt.Errorf("%s: %w (.ci/rivals installs it)\n%s", *rivalName, err, &stderr)
	}
	if len(passes) != warmUps+*runs {
		return best, fmt.Errorf("%s printed something other than a line for each pass:\n%s", *rivalName, out)
	}
	err = best.addPrinted(strings.Join(passes[warmUps:], ""))
	return best, err
}
