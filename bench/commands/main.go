// Command commands times streamer's commands on shop events, each beside DuckDB doing the same, and checks that their results are equal.
//
//	.ci/peers go run ./bench/commands [-records 20000000] [-only 'query|purge']
package main

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"streamer/internal/peers"
)

var (
	records = flag.Int("records", 2_000_000, "shop events")
	only    = flag.String("only", "", "run only the trials whose names match this regular expression")
	binary  = flag.String("binary", "", "time this build, and not one of the working tree")
	keep    = flag.String("keep", "", "work in this new folder, and leave each trial's config and lake there")
)

const defaultMemory = 512

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(trials(), func(t trial) bool { return !wanted.MatchString(t.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no trial's name matches %s", *only)
	}
	dir := *keep
	if dir != "" {
		err = os.Mkdir(dir, 0o777)
	} else if dir, err = os.MkdirTemp("", "streamer-bench-"); err == nil {
		defer os.RemoveAll(dir)
	}
	if dir, _ = filepath.Abs(dir); err == nil && *binary == "" {
		*binary, err = peers.Build(dir)
	} else if err == nil {
		*binary, err = filepath.Abs(*binary)
	}
	if err != nil {
		return err
	}
	fmt.Printf("%d shop events, %d cores; the ratio is DuckDB's time over streamer's\n%-16s %24s %24s\n%-16[3]s%[6]s%[6]s   ratio\n",
		*records, runtime.NumCPU(), "", "streamer", "DuckDB", "        s   CPU s     MiB")
	for _, t := range chosen {
		if failed := t.run(filepath.Join(dir, t.name)); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.name, failed))
		}
	}
	return err
}

// run prints the trial's line. dir is its own folder, beside the fixtures.
func (t trial) run(dir string) error {
	if *keep == "" {
		defer os.RemoveAll(dir)
	}
	if err := cmp.Or(os.Mkdir(dir, 0o777), writeConfig(dir, t.config), t.prepare(dir)); err != nil {
		return err
	}
	syscall.Sync() // or the command pays for writing its input
	printed := [2]printout{{keeps: t.sameText}, {keeps: t.sameText}}
	ours, err := streamer(dir, nil, &printed[0], t.args...)
	if err != nil {
		return err
	}
	line := fmt.Sprintf("%-16s%s", t.name, ours)
	if t.sql != "" {
		theirs, err := duckDB(dir, &printed[1], t.sql)
		if err != nil {
			return err
		}
		line += fmt.Sprintf("%s %7.2f", theirs, theirs.seconds/ours.seconds)
	}
	fmt.Println(line)
	if t.got != "" {
		_, err = duckDB(dir, nil, t.got, t.want)
	} else if !printed[0].equal(&printed[1]) {
		err = fmt.Errorf("streamer printed %d lines and DuckDB %d, and they differ", printed[0].lines, printed[1].lines)
	}
	if ours.peakMiB > defaultMemory {
		err = errors.Join(err, fmt.Errorf("it took more than %d MiB", defaultMemory))
	}
	return err
}

type cost struct{ seconds, cpuSeconds, peakMiB float64 }

func (c cost) String() string {
	return fmt.Sprintf(" %8.3f %7.2f %7.0f", c.seconds, c.cpuSeconds, c.peakMiB)
}

func measure(dir string, in io.Reader, out io.Writer, program string, args ...string) (_ cost, stderr string, _ error) {
	var said strings.Builder
	command := exec.Command(program, args...)
	command.Dir, command.Stdin, command.Stdout, command.Stderr = dir, in, out, &said
	started := time.Now()
	if err := command.Run(); err != nil {
		return cost{}, "", fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, &said)
	}
	state := command.ProcessState
	return cost{time.Since(started).Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), peers.PeakMiB(state)}, said.String(), nil
}

func streamer(dir string, in io.Reader, out io.Writer, args ...string) (cost, error) {
	c, _, err := measure(dir, in, out, *binary, args...)
	return c, err
}

// duckDB runs one script, or compares the rows of two queries. Its times leave out starting Python.
func duckDB(dir string, out io.Writer, sql ...string) (cost, error) {
	c, said, err := measure(dir, strings.NewReader(strings.Join(sql, "\x00")), out, "python3", filepath.Join(peers.Root(), "bench/commands/duck.py"))
	if err == nil {
		_, err = fmt.Sscan(said, &c.seconds, &c.cpuSeconds)
	}
	return c, err
}

// printout counts lines, so that a large result needs no disk.
type printout struct {
	lines int
	keeps bool
	text  []byte
}

func (p *printout) Write(data []byte) (int, error) {
	if p.lines += bytes.Count(data, []byte("\n")); p.keeps {
		p.text = append(p.text, data...)
	}
	return len(data), nil
}

func (p *printout) equal(other *printout) bool {
	return p.lines > 0 && p.lines == other.lines &&
		slices.Equal(slices.Sorted(strings.Lines(string(p.text))), slices.Sorted(strings.Lines(string(other.text))))
}
