// Command lookup times the shop config with its 40-key lookup and with a large one, and gives the ratio.
//
//	go run ./bench/lookup [-keys 1000000] [-every-record]
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"streamer/internal/peers"
	"streamer/internal/shop"
)

var (
	keys        = flag.Int("keys", 1_000_000, "keys of the large lookup")
	records     = flag.Int("records", 2_000_000, "records to ingest")
	runs        = flag.Int("runs", 3, "runs of each side, of which the best counts")
	everyRecord = flag.Bool("every-record", false, "look up every event, not only the errors")
	minRatio    = flag.Float64("min-ratio", 0, "fail below this share of the small lookup's rate")
)

const smallKeys = 40

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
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
	small, large := &side{binary: binary, dir: filepath.Join(dir, "small"), keys: smallKeys}, &side{binary: binary, dir: filepath.Join(dir, "large"), keys: *keys}
	err = errors.Join(small.prepare(), large.prepare())
	for i := 0; i < *runs && err == nil; i++ {
		err = errors.Join(small.measure(), large.measure())
	}
	if err != nil {
		return err
	}
	ratio := large.rate() / small.rate()
	fmt.Printf("shop: %d records via ingest, %d cores, best of %d\n%s\n%s\n", *records, runtime.NumCPU(), *runs, small, large)
	fmt.Printf("ratio %.2f; by CPU time %.2f; with start-up counted %.2f\n", ratio,
		(small.whole.cpu-small.start.cpu)/(large.whole.cpu-large.start.cpu), small.whole.wall/large.whole.wall)
	const defaultMemory = 512
	if ratio < *minRatio || large.peakMiB > defaultMemory {
		return fmt.Errorf("below the target of %.2f within %d MiB", *minRatio, defaultMemory)
	}
	return nil
}

// side is the shop with a lookup of some size.
type side struct {
	binary, dir string
	keys        int
	// start is an ingest of one record, which is the time to load the lookup; whole is one of them all.
	start, whole seconds
	peakMiB      float64
}

type seconds struct{ wall, cpu float64 }

func (s *side) rate() float64 { return float64(*records) / (s.whole.wall - s.start.wall) }

func (s *side) String() string {
	return fmt.Sprintf("%8d keys  %5.2f s to start  %5.0fk records/s  %5.0f MiB peak", s.keys, s.start.wall, s.rate()/1000, s.peakMiB)
}

// prepare writes the config, the lookup and the events. The key is made from the user's id, so that the
// events reach all of the large lookup and not just what stays in the processor's cache. Both sides store the same rows.
func (s *side) prepare() error {
	text, err := os.ReadFile(filepath.Join(peers.Root(), "config.yaml"))
	if err != nil {
		return err
	}
	const call, column = `lookup("services"; .service).team`, "      session: string\n"
	if !strings.Contains(string(text), call) || !strings.Contains(string(text), column) {
		return errors.New("config.yaml no longer has the lookup and the column that this benchmark changes")
	}
	team := func(user string) string {
		return fmt.Sprintf(`(lookup("services"; "svc-\(%s %% %d)").team // error("no match"))`, user, s.keys)
	}
	changes := []string{"examples/shop/services.csv", "services.csv", call, team(".user_id")}
	if *everyRecord {
		changes = append(changes, column, column+"      team: {type: string, from: '"+team(".user.id")+"'}\n")
	}
	events, start := shop.New(1), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	event := func(dst []byte, i int) []byte {
		return events.Append(dst, start.Add(time.Duration(i)*7*time.Millisecond))
	}
	return errors.Join(os.Mkdir(s.dir, 0o777),
		os.WriteFile(filepath.Join(s.dir, "config.yaml"), []byte(strings.NewReplacer(changes...).Replace(string(text))), 0o666),
		s.write("services.csv", 1+s.keys, serviceLine), s.write("one.jsonl", 1, event), s.write("all.jsonl", *records, event))
}

func serviceLine(dst []byte, line int) []byte {
	if line == 0 {
		return append(dst, "service,team,endpoint"...)
	}
	return fmt.Appendf(dst, "svc-%d,team-%d,https://svc-%[1]d.example.com", line-1, (line-1)%8)
}

func (s *side) write(name string, lines int, line func(dst []byte, number int) []byte) error {
	file, err := os.Create(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	for i := range lines {
		_, _ = out.Write(append(line(out.AvailableBuffer(), i), '\n')) // Flush reports errors
	}
	return errors.Join(out.Flush(), file.Sync(), file.Close())
}

func (s *side) measure() error {
	return errors.Join(s.ingest("one.jsonl", &s.start), s.ingest("all.jsonl", &s.whole))
}

// ingest fails if any key has no match, since that record then fails.
func (s *side) ingest(file string, best *seconds) error {
	if err := os.RemoveAll(filepath.Join(s.dir, "lake")); err != nil {
		return err
	}
	command := exec.Command(s.binary, "ingest", "events", file)
	command.Dir = s.dir
	started := time.Now()
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("streamer: %w\n%s", err, out)
	}
	state := command.ProcessState
	took := seconds{time.Since(started).Seconds(), (state.UserTime() + state.SystemTime()).Seconds()}
	if *best != (seconds{}) {
		took = seconds{min(took.wall, best.wall), min(took.cpu, best.cpu)}
	}
	*best, s.peakMiB = took, max(s.peakMiB, peers.PeakMiB(state))
	return nil
}
