// Command bench times streamer against DuckDB doing the same work, and checks that their rows are equal.
//
//	.ci/peers go run ./bench [-workload shop] [-scale 10] [-via ingest]
package main

import (
	"bufio"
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

	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/internal/peers"
)

var (
	workloadName = flag.String("workload", "shop", "shop or logs")
	scale        = flag.Float64("scale", 1, "multiplies the number of records")
	via          = flag.String("via", "kafka", "kafka (run --drain) or ingest (the file)")
	partitions   = flag.Int("partitions", 8, "partitions of the topic")
	codec        = flag.String("codec", "none", "the producer's compression: none, snappy, lz4, zstd or gzip")
	runs         = flag.Int("runs", 3, "runs of each side, of which the best counts")
	minRatio     = flag.Float64("min-ratio", 0, "fail below this share of DuckDB's rate")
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
	args, brokers := []string{"ingest", w.table, input}, ""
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

	var ours, theirs result
	for range *runs {
		if err := errors.Join(ours.timeStreamer(binary, dir, brokers, args), theirs.timeDuckDB(dir, input)); err != nil {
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

func writeInput(path string, w workload, records int) (size int64, err error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	out, next := bufio.NewWriterSize(file, 1<<20), w.generator()
	for range records {
		n, _ := out.Write(append(next(out.AvailableBuffer()), '\n')) // Flush reports errors
		size += int64(n)
	}
	return size, errors.Join(out.Flush(), file.Close())
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(),
}

func produce(ctx context.Context, broker, input string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(*workloadName), kgo.ProducerBatchCompression(codecs[*codec]))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := peers.CreateTopic(ctx, client, *workloadName, int32(*partitions), nil); err != nil {
		return err
	}
	file, err := os.Open(input)
	if err != nil {
		return err
	}
	defer file.Close()
	first, lines := kgo.AbortingFirstErrPromise(client), bufio.NewScanner(file)
	for lines.Scan() {
		client.Produce(ctx, kgo.StringRecord(lines.Text()), first.Promise())
	}
	return errors.Join(lines.Err(), first.Err())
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

func (r *result) timeStreamer(binary, dir, brokers string, args []string) error {
	if err := os.RemoveAll(filepath.Join(dir, "lake")); err != nil {
		return err
	}
	command := exec.Command(binary, args...)
	command.Dir, command.Env = dir, append(os.Environ(), "KAFKA_BROKERS="+brokers)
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
