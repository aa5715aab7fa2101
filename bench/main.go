// Command bench times streamer against DuckDB doing the same work, and checks that their rows are equal.
//
//	.ci/peers go run ./bench [-workload shop] [-scale 10] [-via ingest|http] [-cores 1]
//	.ci/peers go run ./bench -freshness [-rate 100000] [-broker-in /dev/shm]
//	.ci/rivals go run ./bench -rival spark|spark-chained|iceberg [-events-only]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"streamer/internal/peers"
)

var (
	workloadName = flag.String("workload", "shop", strings.Join(slices.Sorted(maps.Keys(workloads)), ", "))
	scale        = flag.Float64("scale", 1, "multiplies the number of records")
	via          = flag.String("via", "kafka", "kafka (run --drain), ingest (the file) or http (posts of JSON to a daemon)")
	clients      = flag.Int("clients", 4, "with -via http, the requests under way at once")
	perRequest   = flag.Int("per-request", 10000, "with -via http, the records in a request")
	partitions   = flag.Int("partitions", 8, "partitions of the topic")
	codec        = flag.String("codec", "none", "the producer's compression: none, snappy, lz4, zstd or gzip")
	runs         = flag.Int("runs", 3, "runs of each side, of which the best counts")
	minRatio     = flag.Float64("min-ratio", 0, "fail below this share of DuckDB's or the rival's rate")
	cores        = flag.Int("cores", 0, "pin streamer, and nothing else, to this many cores (Linux)")
	rivalName    = flag.String("rival", "", "instead of DuckDB, compare with spark, spark-chained or iceberg on the same topic (Linux)")
	eventsOnly   = flag.Bool("events-only", false, "with -rival, write only the events table; iceberg always does")
	freshness    = flag.Bool("freshness", false, "instead of DuckDB, measure how soon a daemon's rows are readable, and its cost when idle (Linux)")
	rate         = flag.Float64("rate", 0, "with -freshness, the records produced a second (default: half the rate of a drain)")
	idle         = flag.Duration("idle", 30*time.Second, "with -freshness, how long to watch the idle daemon, before and after the load")
	latency      = flag.Duration("store-latency", 0, "instead of DuckDB, compare a lake in MinIO with and without this delay on each request")
	brokerIn     = flag.String("broker-in", "", "keep the broker's log under this folder, such as /dev/shm, so that it does not share the lake's disk")
	profile      = flag.String("profile", "", "write a CPU profile of streamer's last run to this file")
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
	if err := checkFlags(); err != nil {
		return err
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
	switch *via {
	case "http":
		args = []string{"run", "--log-level", "error"}
	case "kafka":
		logs, err := os.MkdirTemp(cmp.Or(*brokerIn, dir), "broker-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(logs)
		broker, err := peers.Kafka(logs)
		if err != nil {
			return err
		}
		defer broker.Kill()
		if err := load(ctx, broker.Address, *workloadName, input); err != nil {
			return err
		}
		args, brokers = []string{"run", "--drain"}, broker.Address
	}
	if *profile != "" {
		path, _ := filepath.Abs(*profile)
		args = append(args, "--cpu-profile", path)
	}
	syscall.Sync() // or the first run pays for writing the input

	t := trial{binary: binary, dir: dir, input: input, broker: brokers, args: args, records: records}
	fmt.Printf("%s: %d records of %d bytes via %s, %s, best of %d\n", *workloadName, records, size/int64(records), *via, describeCores(), *runs)
	switch {
	case *latency > 0:
		return t.compareLatency()
	case *rivalName != "":
		return t.compareRival(ctx)
	case *freshness:
		return t.measureDaemon(ctx)
	case *via == "http":
		return t.comparePosts(ctx, w.table)
	}
	return t.compareDuckDB(func(r *result) error { return r.timeStreamer(t) })
}

func checkFlags() error {
	_, known := rivals[*rivalName]
	switch {
	case !slices.Contains([]string{"kafka", "ingest", "http"}, *via):
		return errors.New("-via must be kafka, ingest or http")
	case *rivalName != "" && !known:
		return fmt.Errorf("no rival %s: use spark, spark-chained or iceberg", *rivalName)
	case (known || *freshness) && (*workloadName != "shop" || *via != "kafka"):
		return errors.New("-rival and -freshness need -workload shop and -via kafka")
	case known && *freshness, (known || *freshness) && *latency > 0:
		return errors.New("use only one of -rival, -freshness and -store-latency")
	case *eventsOnly && !known:
		return errors.New("-events-only needs -rival")
	case *cores < 0 || *cores > runtime.NumCPU():
		return fmt.Errorf("-cores must be between 1 and %d", runtime.NumCPU())
	}
	return nil
}

func describeCores() string {
	if *cores > 0 {
		return fmt.Sprintf("streamer on %d of %d cores", *cores, runtime.NumCPU())
	}
	return fmt.Sprintf("%d cores", runtime.NumCPU())
}

// trial is a folder with streamer, its config and the input, which is also on the broker if there is one.
type trial struct {
	binary, dir, input, broker string
	// args makes streamer take in the whole input and exit, unless that is to be posted.
	args    []string
	records int
}

func (t trial) lake() string { return filepath.Join(t.dir, "lake") }

func (t trial) streamer(args ...string) *exec.Cmd {
	command := exec.Command(t.binary, args...)
	if *cores > 0 {
		command = exec.Command("taskset", append([]string{"--cpu-list", fmt.Sprint("0-", *cores-1)}, command.Args...)...)
	}
	command.Dir, command.Env = t.dir, append(os.Environ(), "KAFKA_BROKERS="+t.broker)
	return command
}

func (t trial) compareDuckDB(timeOurs func(*result) error) error {
	var ours, theirs result
	for range *runs {
		if err := errors.Join(timeOurs(&ours), theirs.timeDuckDB(t)); err != nil {
			return err
		}
	}
	compared, err := peers.Python(nil, "bench/yardstick.py", "compare", *workloadName, t.input, t.dir)
	if err != nil {
		return err
	}
	return t.report(ours, theirs, "DuckDB", compared)
}

// report prints both sides. The other's files are in the folder of its name.
func (t trial) report(ours, theirs result, other, compared string) error {
	ratio := theirs.seconds / ours.seconds
	fmt.Printf("streamer  %s\n%-8s  %s\nratio     %.2f\n%s", ours.describe(t.records, t.lake()),
		other, theirs.describe(t.records, filepath.Join(t.dir, strings.ToLower(other))), ratio, compared)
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

// addPrinted takes a line for each run: seconds, CPU seconds and peak MiB.
func (r *result) addPrinted(out string) error {
	for line := range strings.Lines(out) {
		var run result
		if _, err := fmt.Sscan(line, &run.seconds, &run.cpuSeconds, &run.peakMiB); err != nil {
			return fmt.Errorf("reading the figures in %q: %w", line, err)
		}
		r.add(run)
	}
	return nil
}

// drain returns streamer's best run.
func (t trial) drain() (best result, err error) {
	for run := 0; run < *runs && err == nil; run++ {
		err = best.timeStreamer(t)
	}
	return best, err
}

// moveLakeAside does not delete it, because ext4 is slow to make files for some seconds after it has deleted many.
func (t trial) moveLakeAside() error {
	if err := os.Rename(t.lake(), fmt.Sprint(t.lake(), "-", time.Now().UnixNano())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *result) timeStreamer(t trial, env ...string) error {
	if err := t.moveLakeAside(); err != nil {
		return err
	}
	command := t.streamer(t.args...)
	command.Env = append(command.Env, env...)
	started := time.Now()
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("streamer: %w\n%s", err, out)
	}
	r.addProcess(time.Since(started), command.ProcessState)
	return nil
}

func (r *result) addProcess(took time.Duration, state *os.ProcessState) {
	r.add(result{took.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), peers.PeakMiB(state)})
}

// timeDuckDB takes the time that the script measures, which leaves out starting Python.
func (r *result) timeDuckDB(t trial) error {
	out, err := peers.Python(nil, "bench/yardstick.py", "run", *workloadName, t.input, t.dir)
	return errors.Join(err, r.addPrinted(out))
}

func (r *result) describe(records int, folder string) string {
	var written int64
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(path, ".parquet") {
			written += info.Size()
		}
		return nil
	})
	return fmt.Sprintf("%6.2f s  %7.1fk records/s  %6.2f CPU s  %5.0f MiB peak  %5.0f MB written",
		r.seconds, float64(records)/r.seconds/1000, r.cpuSeconds, r.peakMiB, float64(written)/1e6)
}
