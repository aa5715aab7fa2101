// Package demo runs the whole product on an embedded broker.
package demo

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamer/consumer"
	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/shop"
)

// files is a copy of the repository's config.yaml and its lookup; a test keeps it equal.
//
//go:embed files
var files embed.FS

const (
	topic = "shop"
	// sourceName keeps the positions in the embedded broker apart from those of the config's own source.
	sourceName = "demo"
)

// Demo is one run.
type Demo struct {
	ConfigPath string
	// Load returns the app for a config.
	Load func(path string) (*app.App, error)
	// Reload reads it again, after an edit.
	Reload   func() (*config.Config, error)
	Duration time.Duration
	// Keep leaves the broker and the pipeline running after the summary.
	Keep bool
	// Command is how the user runs this program.
	Command string
	Out     io.Writer
	// Width is the terminal's, or zero if Out is not one.
	Width int

	app *app.App
	// unedited says that the config is the one that the generator's counts are for.
	unedited bool
	// edited says that it has been changed during the run.
	edited atomic.Bool
	// after is the lake's cursor before this run.
	after  int64
	events *shop.Generator

	mu    sync.Mutex
	tally app.Tally
}

// Run produces events, ingests them and shows the result. If stop ends, it shows what it has.
func (d *Demo) Run(stop context.Context) error {
	if err := d.writeConfig(); err != nil {
		return err
	}
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, topic))
	if err != nil {
		return err
	}
	defer broker.Close()
	address := broker.ListenAddrs()[0]
	if err := d.prepare(stop, address); err != nil {
		return err
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.DefaultProduceTopic(topic))
	if err != nil {
		return err
	}
	defer producer.Close()
	fmt.Fprintf(d.Out, "An embedded Kafka broker is on %s. For %s a shop sends it events, a few of them broken,\nand %s turns them into Parquet tables in %s.\n\n",
		address, d.Duration, d.ConfigPath, d.app.Config.Lake)

	// The pipeline outlives stop, to take in what was produced.
	running, stopRunning := context.WithCancel(context.WithoutCancel(stop))
	alive, died := context.WithCancelCause(context.WithoutCancel(stop))
	page := make(chan string, 1)
	go func() {
		died(d.app.Run(running, app.RunOptions{
			Observe: d.observe, Reload: func() (*config.Config, error) { return d.reload(address) }, Serving: func(at string) { page <- at },
		}))
	}()
	finish := func(err error) error {
		stopRunning()
		if <-alive.Done(); !errors.Is(context.Cause(alive), context.Canceled) {
			return context.Cause(alive)
		}
		return err
	}

	d.events = shop.New(uint64(time.Now().UnixNano()))
	producing, stopProducing := context.WithTimeout(stop, d.Duration)
	defer stopProducing()
	defer context.AfterFunc(alive, stopProducing)()
	const busy, quiet = 2000, 20 // events a second
	if err := cmp.Or(d.produce(producing, producer, busy, d.showProgress), d.catchUp(alive)); err != nil {
		return finish(err)
	}
	if err := d.summarize(alive); err != nil || !d.Keep || stop.Err() != nil {
		return finish(err)
	}
	fmt.Fprintf(d.Out, "\nStill running, with 20 events a second. Send your own to topic %s at %s. Ctrl-C stops.\n"+
		"Edits to %s take effect as you save them.\n", topic, address, d.ConfigPath)
	if len(page) > 0 {
		fmt.Fprintf(d.Out, "The status page is at %s\n", <-page)
	}
	keeping, stopKeeping := context.WithCancel(stop)
	defer stopKeeping()
	defer context.AfterFunc(alive, stopKeeping)()
	return finish(d.produce(keeping, producer, quiet, func() {}))
}

// writeConfig leaves a config to edit, unless there is one.
func (d *Demo) writeConfig() error {
	original, err := files.ReadFile("files/config.yaml")
	if err != nil {
		return err
	}
	if existing, err := os.ReadFile(d.ConfigPath); !errors.Is(err, fs.ErrNotExist) {
		d.unedited = bytes.Equal(existing, original)
		return nil
	}
	examples, err := fs.Sub(files, "files/examples")
	if err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(filepath.Dir(d.ConfigPath), "examples"), examples); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	d.unedited = true
	fmt.Fprintf(d.Out, "Wrote %s, which is yours to edit.\n", d.ConfigPath)
	return os.WriteFile(d.ConfigPath, original, 0o666)
}

// prepare points the config at the embedded broker, taking care never to touch a lake that real data feeds.
func (d *Demo) prepare(ctx context.Context, address string) (err error) {
	if d.app, err = d.Load(d.ConfigPath); err != nil {
		return err
	}
	c := d.app.Config
	if c.Source(topic) == nil || d.app.InBucket() {
		return config.Errorf("%s is not the demo's config, which has a source named %s and a local lake; run the demo in an empty folder", d.ConfigPath, topic)
	}
	if _, err := d.app.Check(ctx); err != nil {
		return err
	}
	lake, err := d.app.OpenLake(ctx)
	if err != nil {
		return err
	}
	state := lake.Journal.State()
	if slices.ContainsFunc(c.Sources, func(s *config.Source) bool { return consumer.HasStarted(state, s.Name) }) {
		return config.Errorf("%s holds data from a real broker, which the demo will not mix with its own; run the demo in an empty folder", c.Lake)
	}
	d.redirect(c, address)
	d.after = state.Cursor
	if consumer.HasStarted(state, sourceName) { // in an earlier run's broker
		_, err = d.app.Seek(ctx, sourceName, consumer.Seek{Partition: -1})
	}
	return err
}

// redirect leaves a config only the demo's source, on the embedded broker.
func (d *Demo) redirect(c *config.Config, address string) {
	source := c.Source(topic)
	source.Name, source.EventHubs, source.Files, source.Batching.MaxAge = sourceName, nil, nil, config.Duration(time.Second)
	source.Kafka = &config.Kafka{Brokers: []string{address}, Topics: []string{topic}, SessionTimeout: config.Duration(time.Minute)}
	if c.Sources = []*config.Source{source}; !d.Keep {
		c.Listen = config.ListenOff
	}
}

func (d *Demo) reload(address string) (*config.Config, error) {
	c, err := d.Reload()
	if err != nil {
		return nil, err
	} else if c.Source(topic) == nil {
		return nil, config.Errorf("the demo needs its source named %s", topic)
	}
	d.redirect(c, address)
	d.edited.Store(true)
	return c, nil
}

func (d *Demo) observe(change *journal.Change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tally.Add(change)
}

const tick = 100 * time.Millisecond

func (d *Demo) produce(ctx context.Context, producer *kgo.Client, perSecond int64, progress func()) error {
	ticks := 0
	return d.events.Produce(ctx, producer, perSecond, math.MaxInt64, func() {
		if ticks++; d.Width > 0 || ticks%20 == 0 {
			progress()
		}
	})
}

// catchUp waits until every event is committed.
func (d *Demo) catchUp(alive context.Context) error {
	for {
		d.mu.Lock()
		done := d.tally.Messages >= d.events.Events
		d.mu.Unlock()
		if done {
			if d.showProgress(); d.Width > 0 {
				fmt.Fprintln(d.Out)
			}
			return nil
		}
		select {
		case <-alive.Done():
			return context.Cause(alive)
		case <-time.After(tick):
		}
	}
}

func (d *Demo) showProgress() {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := []string{"sent " + humanize.Comma(d.events.Events) + " ->"}
	for _, name := range d.tables() {
		counts = append(counts, name+" "+humanize.Comma(d.tally.Rows[name]))
	}
	line := strings.Join(counts, "  ")
	if d.Width == 0 {
		fmt.Fprintln(d.Out, line)
	} else {
		fmt.Fprintf(d.Out, "\r%.*s\x1b[K", d.Width-1, line)
	}
}
