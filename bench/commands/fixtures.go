package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"streamer/internal/shop"
)

// The events are spread evenly over a thousand hours in the past.
var start = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

const span = 1000 * time.Hour

// lines yields the same events each time. A line is valid until the next.
func lines(count int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var line []byte
		for i, events := 0, shop.New(1); i < count; i++ {
			if line = append(events.Append(line[:0], start.Add(span/time.Duration(count)*time.Duration(i))), '\n'); !yield(line) {
				return
			}
		}
	}
}

func writeLines(to io.Writer, count int) error {
	out := bufio.NewWriterSize(to, 1<<20)
	for line := range lines(count) {
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return out.Flush()
}

type event struct {
	ID      int64     `avro:"id"`
	TS      time.Time `avro:"ts"`
	Type    string    `avro:"type"`
	Service string    `avro:"service"`
	User    user      `avro:"user"`
	Session string    `avro:"session"`
	URL     string    `avro:"url"`
	Agent   string    `avro:"agent"`
	Status  int32     `avro:"status"`
	Latency float64   `avro:"latency_ms" json:"latency_ms"`
	Message string    `avro:"message"`
	Trace   trace     `avro:"trace"`
	Items   []item    `avro:"items"`
}

type user struct {
	ID      int64  `avro:"id"`
	Country string `avro:"country"`
	Plan    string `avro:"plan"`
}

type trace struct {
	Span    string `avro:"span"`
	Sampled bool   `avro:"sampled"`
}

type item struct {
	SKU   string  `avro:"sku"`
	Qty   int32   `avro:"qty"`
	Price float64 `avro:"price"`
}

func firstUser() int64 {
	var first event
	_ = json.Unmarshal(shop.New(1).Append(nil, start), &first) // a trial that finds no such user fails
	return first.User.ID
}

func writeConfig(dir, text string) error {
	return os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(text), 0o666)
}

func create(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func jsonFile(path string) error {
	return create(path, func(file io.Writer) error { return writeLines(file, *records) })
}

func gzipFile(path string) error {
	return create(path, func(file io.Writer) error {
		out := gzip.NewWriter(file)
		return errors.Join(writeLines(out, *records), out.Close())
	})
}

func avroFile(path string) error {
	schema, err := avro.SchemaFor[event]()
	if err != nil {
		return err
	}
	return create(path, func(file io.Writer) error {
		out, err := ocf.NewWriter(file, schema, ocf.WithCodec(ocf.SnappyCodec()))
		if err != nil {
			return err
		}
		for line := range lines(*records) {
			var e event
			if err := cmp.Or(json.Unmarshal(line, &e), out.Encode(&e)); err != nil {
				return err
			}
		}
		return out.Close()
	})
}

// copyOfStored has DuckDB write some columns of the stored events, in the format that the path implies.
func copyOfStored(columns string) func(path string) error {
	return func(path string) (err error) {
		if err = storedLake.make(filepath.Dir(path)); err == nil {
			_, err = duckDB(filepath.Dir(path), nil, fmt.Sprintf("copy (select %s from %s) to '%s'", columns, stored, filepath.Base(path)))
		}
		return err
	}
}

// lake is one that trials start from. The first to need it makes it, beside its own folder.
type lake struct {
	name string
	// extents is how many it has, unless it is ingested as usual, and mostRows bounds each.
	extents, mostRows int
}

var storedLake, batchedLake, smallLake = lake{name: "stored"}, lake{"batched", 50, math.MaxInt}, lake{"small", 10_000, 100}

func (l lake) make(trialDir string) error {
	dir, count, config := filepath.Join(trialDir, "..", l.name), *records, nestedEvents
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return nil
	}
	if l.extents > 0 {
		rows := min(max(count/l.extents, 1), l.mostRows)
		count, config = rows*l.extents, fmt.Sprintf("batching: {max_records: %d}%s", rows, config)
	}
	if err := writeConfig(dir, config); err != nil {
		return err
	}
	in, out := io.Pipe()
	go func() { out.CloseWithError(writeLines(out, count)) }()
	_, err := streamer(dir, in, nil, "ingest", "events", "-")
	return errors.Join(err, in.Close())
}

// link gives a trial its own lake, of hard links. That is safe since no file of a lake is changed in place.
func (l lake) link(trialDir string) error {
	if err := l.make(trialDir); err != nil {
		return err
	}
	dir := filepath.Join(trialDir, "..", l.name)
	return fs.WalkDir(os.DirFS(dir), "lake", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.Mkdir(filepath.Join(trialDir, path), 0o777)
		}
		return os.Link(filepath.Join(dir, path), filepath.Join(trialDir, path))
	})
}
