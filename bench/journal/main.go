// Command journal measures start-up, memory and the cost of a commit on a lake with a long journal, beside a new one.
//
//	go run ./bench/journal [-entries 100000]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/peers"
	"streamer/internal/store"
)

var (
	entries = flag.Int("entries", 100_000, "length of the long journal")
	grow    = flag.String("grow", "", "only fill the lake in this folder (the benchmark calls itself with this)")
)

const (
	configText = "batching: {max_records: 1}\ntables: {events: {columns: {id: long, text: string}}}\n"
	// commits is enough to take in a Delta checkpoint of the long table, and several snapshots.
	commits = 1000
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	step := run
	if *grow != "" {
		step = fill
	}
	if err := step(); err != nil {
		log.Fatal(err)
	}
}

func records(count int) string {
	return strings.Repeat(`{"id":1,"text":"one record, one entry"}`+"\n", count)
}

// unsynced only makes filling the lake quick. What is measured is the real program.
type unsynced struct{ store.Folder }

type unsyncedFile struct{ store.File }

func (unsynced) SyncFolder(string) error { return nil }
func (unsyncedFile) Sync() error         { return nil }

func (u unsynced) Create(name string) (store.File, error) {
	file, err := u.Folder.Create(name)
	return unsyncedFile{file}, err
}

func fill() error {
	c, err := config.Load(filepath.Join(*grow, "config.yaml"))
	if err != nil {
		return err
	}
	disk := store.NewDisk(unsynced{store.Folder(c.Lake)})
	c.Lake = "unsynced://"
	a := app.App{Config: c, Log: zap.NewNop(), OpenBucket: func(context.Context, string) (store.Store, error) { return disk, nil }}
	_, err = a.Ingest(context.Background(), app.Ingest{Source: config.Source{Table: config.Choice{Name: "events"}}, Files: []string{"-"}, Stdin: strings.NewReader(records(*entries))})
	return err
}

func run() error {
	dir, err := os.MkdirTemp("", "streamer-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := peers.Build(dir)
	if err != nil {
		return err
	}
	for _, length := range []int{1, *entries} {
		site := filepath.Join(dir, fmt.Sprint(length))
		if err := errors.Join(os.Mkdir(site, 0o777), os.WriteFile(filepath.Join(site, "config.yaml"), []byte(configText), 0o666)); err != nil {
			return err
		}
		// In another process, because a child's peak memory starts at its parent's.
		if out, err := exec.Command(os.Args[0], "-grow", site, "-entries", fmt.Sprint(length)).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	syscall.Sync()
	for _, length := range []int{1, *entries} {
		site := filepath.Join(dir, fmt.Sprint(length))
		startUp, startPeak, err := bestOfThree(binary, site, 1)
		if err != nil {
			return err
		}
		many, peak, err := bestOfThree(binary, site, commits)
		if err != nil {
			return err
		}
		fmt.Printf("%7d entries: start, commit once and exit in %s and %.0f MiB; over %d commits, %s each and %.0f MiB\n",
			length, startUp.Round(time.Millisecond), startPeak, commits, (many / commits).Round(10*time.Microsecond), peak)
	}
	return nil
}

func bestOfThree(binary, site string, count int) (best time.Duration, peakMiB float64, _ error) {
	for run := range 3 {
		ingest := exec.Command(binary, "ingest", "events", "-")
		ingest.Dir, ingest.Stdin = site, strings.NewReader(records(count))
		started := time.Now()
		if out, err := ingest.CombinedOutput(); err != nil {
			return 0, 0, fmt.Errorf("%w: %s", err, out)
		}
		if took := time.Since(started); run == 0 || took < best {
			best = took
		}
		peakMiB = max(peakMiB, peers.PeakMiB(ingest.ProcessState))
	}
	return best, peakMiB, nil
}
