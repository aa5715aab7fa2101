package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/output"
	"streamer/internal/table"
	"streamer/policies"
)

// operation is a command that changes a lake which exists.
type operation struct {
	*ops.Operator
	app.Tally
	// after is the cursor before it, and firstFailure the place and cause of one of its failures.
	after        int64
	firstFailure string
}

func allTables(*policies.Plan, string) bool { return true }
func noTables(*policies.Plan, string) bool  { return false }

// operate runs do with a progress bar. The config must have the named tables; define picks those that the lake must have too.
func (c *cli) operate(command *cobra.Command, named []string, define func(*policies.Plan, string) bool, do func(context.Context, *operation) error) error {
	ctx := command.Context()
	a, _, err := c.openLake(ctx)
	for i := 0; i < len(named) && err == nil; i++ {
		err = a.RequireTable(named[i])
	}
	if err != nil {
		return err
	}
	plan, err := a.Compile(ctx, a.Config)
	if err != nil {
		return err
	}
	o := new(operation)
	if o.Operator, err = a.Operator(ctx, plan, command.Name(), func(name string) bool { return define(plan, name) }); err != nil {
		return err
	}
	o.after, o.Progress = o.Lake.Journal.State().Cursor, c.progress
	o.Observe = func(change *journal.Change) {
		if o.Add(change); o.firstFailure == "" {
			o.firstFailure = ops.FirstFailure(ctx, o.Lake, change)
		}
	}
	err = do(ctx, o)
	if c.progress.end(); errors.Is(err, context.Canceled) {
		return errors.New("interrupted; what was committed stays, and the same command does the rest")
	}
	return err
}

// printRows says how many rows each table got, first the named one. Failures make it an error.
func (c *cli) printRows(first string, o *operation) error {
	c.progress.end()
	return c.printTally(first, o.Tally, o.firstFailure, o.after)
}

func (c *cli) printTally(first string, tally app.Tally, firstFailure string, after int64) error {
	c.printUnknownKeys(tally.UnknownKeys)
	names := slices.Sorted(maps.Keys(tally.Rows))
	rank := map[string]int{first: -1, table.Failures: 1}
	slices.SortStableFunc(names, func(a, b string) int { return rank[a] - rank[b] })
	err := c.print(func(p output.Printer) (err error) {
		for _, t := range names {
			err = errors.Join(err, p.Print(output.Row("table", t, "rows", tally.Rows[t])))
		}
		return err
	})
	if tally.Failures > 0 {
		return errors.Join(err, fmt.Errorf("%s in _failures, and the rest is committed; the first is %s\nSee them all with `streamer failures --after %d`",
			english.Plural(int(tally.Failures), "row is", "rows are"), firstFailure, after))
	}
	return err
}

func (c *cli) say(format string, args ...any) {
	c.progress.end()
	fmt.Fprintf(c.stderr, format+"\n", args...)
}

// confirm asks before something is destroyed, unless yes says so already.
func (c *cli) confirm(ctx context.Context, yes bool, question string) error {
	if c.progress.end(); yes {
		return nil
	}
	if file, isFile := c.stdin.(*os.File); !isFile || !term.IsTerminal(int(file.Fd())) {
		return config.Errorf("nothing was changed, since there is no terminal to ask on; give --yes to go on")
	}
	fmt.Fprintf(c.stderr, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}

func yesFlag(command *cobra.Command) *bool {
	return command.Flags().BoolP("yes", "y", false, "do not ask")
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

// rowProgress draws a bar on a terminal, and otherwise writes a line now and then.
type rowProgress struct {
	out        io.Writer
	isTerminal bool

	mu  sync.Mutex
	bar *progressbar.ProgressBar
	// The others are for lines.
	what        string
	read, total int64
	shown       time.Time
}

// Begin implements ops.Progress.
func (p *rowProgress) Begin(what string, rows int64) {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.what, p.read, p.total, p.shown = what, 0, rows, time.Now(); p.isTerminal && rows > 0 {
		p.bar = progressbar.NewOptions64(rows, progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(output.Printable(what)),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetWidth(20), progressbar.OptionShowCount())
	}
}

// Read implements ops.Progress.
func (p *rowProgress) Read(rows int64) {
	const lineEvery = 10 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.read = min(p.read+rows, p.total); p.bar != nil {
		_ = p.bar.Set64(p.read) // it only draws
	} else if time.Since(p.shown) > lineEvery && p.total > 0 && !p.isTerminal {
		fmt.Fprintf(p.out, "%s: %s of %s\n", p.what, humanize.Comma(p.read), count(p.total, "row"))
		p.shown = time.Now()
	}
}

func (p *rowProgress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}
