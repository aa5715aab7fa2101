// Command bench times streamer against DuckDB doing the same work, and checks that their rows are equal.
//
//	.ci/peers go run ./bench [-workload shop] [-scale 10] [-via ingest]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"streamer/internal/peers"
)

var (
	workloadName = flag.String("workload", "shop", "shop, wide or logs")
	scale        = flag.Float64("scale", 1, "multiplies the number of records")
	via          = flag.String("via", "kafka", "kafka (run --drain) or ingest (the file)")
	partitions   = flag.Int("partitions", 8, "partitions of the topic")
	codec        = flag.String("codec", "none", "the producer's compression: none, snappy, lz4, zstd or gzip")
	runs         = flag.Int("runs", 3, "runs of each side, of which the best counts")
	minRatio     = flag.Float64("min-ratio", 0, "fail below this share of DuckDB's rate")
	latency      = flag.Duration("store-latency", 0, "instead of DuckDB, compare a lake in MinIO with and without this delay on each request")
	keep         = flag.String("keep", "", "work in this folder, and leave the input, config and lake there")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	w, ok := workloads[*workloadName]
	if !ok {
		return fmt.Errorf("no workload %s", *workloadName)
	}
	dir := *keep
	if dir == "" {
		if dir, err = os.MkdirTemp("", "streamer-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if err := errors.Join(os.MkdirAll(dir, 0o777), w.writeConfig(dir)); err != nil {
		return err
	}
	binary, err := peers.Build(dir)
	if err != nil {
		return err
	}
	records, input := int(float64(w.records)**scale), filepath.Join(dir, "input"+w.extension)
	size, err := writeInput(input, w, records)
	if err != nil {
		return err
	}
	args, brokers := []string{"ingest", w.table, input, "--no-header"}, ""
	if *via == "kafka" {
		broker, err := peers.Kafka(dir)
		if err != nil {
			return err
		}
		defer broker.Kill()
		if err := produce(ctx, broker.Address, input); err != nil {
			return err
		}
		args, brokers = []string{"run", "--drain"}, broker.Address
	}
	syscall.Sync() // or the first run pays for writing the input

	env := []string{"KAFKA_BROKERS=" + brokers}
	if *latency > 0 {
		return compareLatency(binary, dir, env, args, records)
	}
	var ours, theirs result
	for range *runs {
		if err := errors.Join(ours.timeStreamer(binary, dir, env, args), theirs.timeDuckDB(dir, input)); err != nil {
			return err
		}
	}
	compared, err := peers.Python(nil, "bench/yardstick.py", "compare", *workloadName, input, dir)
	if err != nil {
		return err
	}
	ratio := theirs.seconds / ours.seconds
	fmt.Printf("%s: %d records of %d bytes via %s, %d cores, best of %d\n", *workloadName, records, size/int64(records), *via, runtime.NumCPU(), *runs)
	fmt.Printf("streamer  %s\nDuckDB    %s\nratio     %.2f\n%s", ours.describe(records, filepath.Join(dir, "lake")), theirs.describe(records, filepath.Join(dir, "duckdb")), ratio, compared)
	const defaultMemory = 512
	if ratio < *minRatio || ours.peakMiB > defaultMemory {
		return fmt.Errorf("below the target of %.2f within %d MiB", *minRatio, defaultMemory)
	}
	return nil
}

// result is the fastest run's time, and the highest peak of memory.
type result struct{ seconds, cpuSeconds, peakMiB float64 }

func (r *result) add(run result) {
	peak := max(r.peakMiB, run.peakMiB)
	if r.seconds == 0 || run.seconds < r.seconds {
		*r = run
	}
	r.peakMiB = peak
}

func (r *result) timeStreamer(binary, dir string, env, args []string) error {
	if err := os.RemoveAll(filepath.Join(dir, "lake")); err != nil {
		return err
	}
	command := exec.Command(binary, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	started := time.Now()
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("streamer: %w\n%s", err, out)
	}
	state := command.ProcessState
	r.add(result{time.Since(started).Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), peers.PeakMiB(state)})
	return nil
}

// timeDuckDB takes the time that the script measures, which leaves out starting Python.
func (r *result) timeDuckDB(dir, input string) error {
	out, err := peers.Python(nil, "bench/yardstick.py", "run", *workloadName, input, dir)
	var figures [3]float64
	for i, text := range strings.Fields(out) {
		figures[i], _ = strconv.ParseFloat(text, 64)
	}
	r.add(result{figures[0], figures[1], figures[2]})
	return err
}

func (r *result) describe(records int, folder string) string {
	var written int64
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(path, ".parquet") {
			written += info.Size()
		}
		return nil
	})
	return fmt.Sprintf("%6.2f s  %5.0fk records/s  %6.2f CPU s  %5.0f MiB peak  %5.0f MB written",
		r.seconds, float64(records)/r.seconds/1000, r.cpuSeconds, r.peakMiB, float64(written)/1e6)
}
