package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"streamer/internal/peers"
)

const (
	liveTopic = "live"
	maxAge    = 200 * time.Millisecond
	// settling is the time that a daemon gets to join its group, and to finish its work, before it counts as idle.
	settling = 5 * time.Second
)

// measureDaemon starts `streamer run` on an empty topic, and measures it idle, under a steady load, and idle again.
func (t trial) measureDaemon(ctx context.Context) error {
	perSecond := *rate
	if perSecond <= 0 {
		drained, err := t.drain()
		if err != nil {
			return err
		}
		fmt.Printf("drain     %s\n", drained.describe(t.records, t.lake()))
		perSecond = float64(t.records) / drained.seconds / 2
	}
	client, err := newTopic(ctx, t.broker, liveTopic)
	if err != nil {
		return err
	}
	defer client.Close()
	daemon, err := t.startDaemon()
	if err != nil {
		return err
	}
	defer func() {
		_ = daemon.Kill()
		_, _ = daemon.Wait()
	}()
	if err := measureIdle(daemon.Pid, "before the load"); err != nil {
		return err
	}
	w := watcher{lake: t.lake(), links: filepath.Join(t.dir, "seen"), versions: map[string]int{}, files: map[string][]published{}}
	followed := make(chan error, 1)
	go func() { followed <- w.follow(t.records) }()
	sent, stored, began := make([]time.Duration, t.records), make([]time.Duration, t.records), time.Now()
	err = produce(ctx, client, t.input, func(line int) {
		const atOnce = 100 // since the producer shares the cores
		if sent[line] = sent[line-line%atOnce]; line%atOnce == 0 {
			time.Sleep(time.Until(began.Add(time.Duration(float64(line) / perSecond * float64(time.Second)))))
			sent[line] = time.Since(began)
		}
	}, func(line int) { stored[line] = time.Since(began) })
	fmt.Printf("produced  %.0f records/s of the %.0f intended, with max_age %s\n", float64(t.records)/time.Since(began).Seconds(), perSecond, maxAge)
	if err := errors.Join(err, <-followed); err != nil {
		return err
	}
	return errors.Join(measureIdle(daemon.Pid, "after the load"),
		reportDelays("it was sent", began, sent, w.files), reportDelays("the broker had it", began, stored, w.files))
}

func (t trial) startDaemon() (*os.Process, error) {
	err := t.editConfig(func(config string) string {
		return fmt.Sprintf("batching: {max_age: %s}\nlisten: 127.0.0.1:%s\n%s",
			maxAge, peers.FreePort(), strings.Replace(config, "topics: [shop]", "topics: ["+liveTopic+"]", 1))
	})
	if err := errors.Join(err, os.RemoveAll(t.lake())); err != nil {
		return nil, err
	}
	command := t.streamer("run", "--log-level", "warn")
	command.Stderr = os.Stderr
	err = command.Start()
	return command.Process, err
}

// reportDelays prints, for each table, the times from a moment of each record, given since began, to the publishing of its rows.
// Every shop table has the event's ts, which rises with each record, so its rank among the events finds the record.
func reportDelays(moment string, began time.Time, produced []time.Duration, files map[string][]published) error {
	fmt.Printf("from when %s:\n", moment)
	var order []int64
	for _, table := range shopTables {
		var stamps []int64
		var seen []time.Time
		for _, file := range files[table] {
			rows, err := parquet.ReadFile[struct {
				TS int64 `parquet:"ts,optional,timestamp(microsecond)"`
			}](file.path)
			if err != nil {
				return err
			}
			for _, row := range rows {
				stamps, seen = append(stamps, row.TS), append(seen, file.at)
			}
		}
		if table == "events" {
			if order = slices.Compact(slices.Sorted(slices.Values(stamps))); len(order) != len(produced) || len(stamps) != len(produced) {
				return fmt.Errorf("%d records gave %d events, %d of them distinct", len(produced), len(stamps), len(order))
			}
		}
		if len(stamps) == 0 {
			return fmt.Errorf("no rows were published in %s", table)
		}
		delays := make([]int64, len(stamps))
		for i, stamp := range stamps {
			record, _ := slices.BinarySearch(order, stamp)
			delays[i] = (seen[i].Sub(began) - produced[record]).Milliseconds()
		}
		slices.Sort(delays)
		n := len(delays)
		fmt.Printf("readable  %-12s p50 %4d ms  p99 %4d ms  max %4d ms  %d rows in %d files\n", table, delays[n/2], delays[n*99/100], delays[n-1], n, len(files[table]))
	}
	return nil
}
