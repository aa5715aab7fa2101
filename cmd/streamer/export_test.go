package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"go.uber.org/zap"

	"streamer/internal/export"
	"streamer/internal/query"
	"streamer/internal/store"
	"streamer/sink"
)

const idTable = "tables: {a: {columns: {id: long}}}"

// ownColumns leaves out those that differ from run to run.
const ownColumns = "del(._ingested_at, ._batch)"

func allTypesSite(t *testing.T) *site {
	t.Helper()
	s := newSite(t, "%s", testdata(t, "all_types.yaml"))
	s.ingest("all_types", testdata(t, "all_types.jsonl"))
	return s
}

// exported returns the text of each file in a folder, in the order of their names.
func (s *site) exported(folder string) (texts []string) {
	s.Helper()
	for _, path := range s.glob(folder + "/[^.]*") {
		file, err := os.Open(path)
		s.check(err)
		var content io.Reader = file
		switch filepath.Ext(path) {
		case ".gz":
			content, err = gzip.NewReader(file)
		case ".zst":
			content, err = zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
		}
		s.check(err)
		text, err := io.ReadAll(content)
		s.check(errors.Join(err, file.Close()))
		texts = append(texts, string(text))
	}
	return texts
}

func (s *site) wantExported(folder string, want ...string) {
	s.Helper()
	if got := s.exported(folder); !slices.Equal(got, want) {
		s.Fatalf("%s has %q, want %q", folder, got, want)
	}
	if left := s.glob(folder + "/.streamer/*"); len(left) > 0 {
		s.Fatalf("left behind: %v", left)
	}
}

func (s *site) wantIDs(got []string, count int) {
	s.Helper()
	want := strings.Fields(strings.NewReplacer(`{"id":`, "", "}", "").Replace(ids(0, count)))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		s.Fatalf("got %d rows with %d different ids, want %d", len(got), len(slices.Compact(got)), count)
	}
}

func TestExportKeepsEveryTypeInFiles(t *testing.T) {
	t.Parallel()
	s := allTypesSite(t)
	want := s.must("query", "all_types", ownColumns)
	for format, flags := range map[string][]string{"json": {"--compress", "zstd"}, "parquet": nil, "csv": {"--verbatim", "--compress", "gzip"}} {
		s.must(append([]string{"export", "all_types", ownColumns, "--format", format, "--to", s.path(format)}, flags...)...)
		if format == "csv" { // ingest takes a cell for text, and an empty one for null
			continue
		}
		back := newSite(t, "%s", testdata(t, "all_types.yaml"))
		if format == "parquet" { // where a timespan is microseconds and a dynamic value its text
			back.configure("%s", strings.NewReplacer("timespan: timespan", `timespan: {type: timespan, from: '.timespan | if . then "\(.)us" end'}`,
				"dynamic: dynamic", "dynamic: {type: dynamic, from: '.dynamic | if . then fromjson end'}").Replace(testdata(t, "all_types.yaml")))
		}
		back.must("ingest", "all_types", s.path(format+"/*"))
		if got := back.must("query", "all_types", ownColumns); got != want {
			t.Errorf("%s came back as\n%s\nwant\n%s", format, got, want)
		}
	}
	for _, row := range []string{
		`/4U=,true,2026-07-03,2026-07-03T19:32:03.000456Z,"{""a"":[1,null]}",0e984725-c51c-4bf4-9960-e1c80e27aba0,-2147483648,9007199254740993,` +
			`99999999999999.9999,x/y,41.27,-1.23,café,1.02:03:04.500000,-1234567890123456789012345678.0123456789`,
		`AA==,false,0001-01-01,9999-12-31T23:59:59.999999Z,text,00000000-0000-0000-0000-000000000000,2147483647,-9223372036854775808,0.0001,x/y,-1e-300,9999.99,"",-00:00:01,0.0000000001`,
		`,,,,,,,,,,,,,,`,
	} {
		s.must("export", "all_types", ownColumns+" | to_entries | sort_by(.key) | from_entries", "--verbatim", "--replace", "--to", s.path("sorted"))
		if got := s.exported("sorted")[0]; !strings.Contains(got, "\n"+row+"\n") {
			t.Errorf("no row %s in\n%s", row, got)
		}
	}
}

func TestExportSplitsFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	s.ingest("a", ids(0, 5))
	for headers, want := range map[string][]string{
		"all": {"id\n0\n1\n", "id\n2\n3\n", "id\n4\n"}, "first": {"id\n0\n1\n", "2\n3\n4\n"}, "none": {"0\n1\n2\n", "3\n4\n"},
	} {
		s.must("export", "a", "{id}", "--to", s.path(headers), "--size-limit", "7B", "--headers", headers, "--compress", "gzip")
		s.wantExported(headers, want...)
	}
	replace := []string{"export", "a", "{id, x: 1}", "--to", s.path("out"), "--replace", "--prefix", "day=1", "--format", "tsv"}
	s.must(append(replace, "--size-limit", "1B")...)
	s.want(`{"file":"day=1-00001.tsv","rows":1,"bytes":9,"cursor":2}`, append(replace, "--limit", "1")...)
	s.wantExported("out", "id\tx\n0\t1\n")

	s.must("export", "a", "--count", "--to", s.path("count"))
	s.wantExported("count", "count\n5\n")
	s.want("", "export", "a", "--after", "2", "--to", s.path("nothing"), "--format", "parquet")
	s.wantExported("nothing")

	s.must("export", "a", "--to", s.path("parquet"), "--format", "parquet", "--size-limit", "150B")
	back := newSite(t, idTable)
	back.must("ingest", "a", s.path("parquet/*"))
	if back.wantEachOnce("a", 5); len(s.glob("parquet/*.parquet")) != 3 {
		t.Errorf("got %v", s.glob("parquet/*"))
	}
}

func TestExportedCSVIsTextAndNoFormula(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {a: {columns: {s: string}}}")
	s.ingest("a", `{"s":"=1+1"} {"s":"@x"} {"s":"a;=b"} {"s":"q\"\n,"} {"s":""} {"s":null}`)
	s.must("export", "a", `{"-s": .s}`, "--to", s.path("out"))
	s.wantExported("out", "'-s\n'=1+1\n'@x\n\"a;=b\"\n\"q\"\"\n,\"\n\"\"\n\"\"\n")
	if rows, err := csv.NewReader(strings.NewReader(s.exported("out")[0])).ReadAll(); err != nil || len(rows) != 7 {
		t.Errorf("read %q: %v", rows, err)
	}
}

func TestExportFindsTheTypesOfWhatJQMakes(t *testing.T) {
	t.Parallel()
	s := allTypesSite(t)
	s.must("export", "all_types", `{small, long: (.long | tostring), n: .int, r: .real, exact: .medium, wide: .wide, at: .datetime, mixed: (.int // "none"), late: (if .bool then 9007199254740993 else 0.5 end), nothing: null, given: .small}`,
		"--format", "parquet", "--to", s.path("out"), "--column", "given=decimal(9,3)")
	text := s.exported("out")[0]
	file, err := parquet.OpenFile(strings.NewReader(text), int64(len(text)))
	s.check(err)
	got := map[string]string{}
	for _, f := range file.Schema().Fields() {
		got[f.Name()] = f.Type().String()
	}
	const want = "map[at:TIMESTAMP(isAdjustedToUTC=true,unit=MICROS) exact:DECIMAL(38,18) given:DECIMAL(9,3) late:DECIMAL(38,18) long:STRING mixed:STRING " +
		"n:INT64 nothing:STRING r:DOUBLE small:DECIMAL(6,2) wide:DECIMAL(38,10)]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

func TestAFailedExportLeavesNoFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	s.ingest("a", ids(0, 100))
	to := []string{"--to", s.path("out"), "--size-limit", "20B"}
	s.fails(exitFailed, "jq failed", append([]string{"export", "a", `if .id == 99 then error("no") end`}, to...)...)
	s.fails(exitFailed, "column x is long, and the value 49.5", append([]string{"export", "a", `{x: (if .id < 99 then 1 else .id / 2 end)}`, "--format=parquet", "--column=x=long"}, to...)...)
	s.wantExported("out")
}

func TestExportRefusesBadUsage(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	s.ingest("a", ids(0, 1))
	out := s.path("out")
	s.must("export", "a", "--to", s.path("first"), "--continuous", "n")
	for words, args := range map[string][]string{
		"to forget":           {"a"},
		"no table":            {"b", "--to", out},
		"inside the lake":     {"a", "--to", s.path("lake/a/data")},
		"looks like a file":   {"a", "--to", s.path("out.csv")},
		`did you mean "json"`: {"a", "--to", out, "--format", "jsonl"},
		"--prefix takes":      {"a", "--to", out, "--prefix", "../x"},
		"takes a name":        {"a", "--to", out, "--continuous", "a/b"},
		"does not go with":    {"a", "--to", out, "--continuous", "m", "--limit", "1"},
		"goes somewhere else": {"a", "--to", out, "--continuous", "n"},
		"start over":          {"a", "--to", "sqlite:" + s.path("x.db"), "--create", "--continuous", "n"},
		"into a database":     {"a", "--to", out, "--into", "t"},
		"are for files":       {"a", "--to", "sqlite:" + s.path("x.db"), "--format", "csv"},
		"only at cursor":      {"a", "--to", out, "--at", "99"},
		`no key "idd"`:        {"a", "--to", out, "--format", "parquet", "--column", "idd=int"},
		"case does not tell":  {"a", "{id, ID: 1}", "--to", out, "--format", "parquet"},
		"no continuous":       {"a", "--forget", "--continuous", "m"},
	} {
		s.fails(exitUsage, words, append([]string{"export"}, args...)...)
	}
	s.wantExported("out")
	s.must("export", "a", "--forget", "--continuous", "n")
	s.must("export", "a", ".id", "--to", out, "--continuous", "n")
	s.wantExported("out", "value\n0\n")
}

var errKilled = errors.New("killed")

// fuse lets some steps happen, and none after them. Each write has a step before it and one after, so it may take effect and fail.
type fuse struct {
	steps int
	// blow, if set, is called at that point instead, and the steps go on.
	blow func()
}

func (f *fuse) step() error {
	if f.steps--; f.steps == -1 && f.blow != nil {
		f.blow()
	} else if f.steps < 0 && f.blow == nil {
		return errKilled
	}
	return nil
}

func (f *fuse) around(write func() error) error {
	if err := f.step(); err != nil {
		return err
	}
	return errors.Join(write(), f.step())
}

type fusedStore struct {
	store.Store
	*fuse
}

func (s fusedStore) Create(ctx context.Context, key string) (w store.Writer, _ error) {
	err := s.around(func() (err error) { w, err = s.Store.Create(ctx, key); return err })
	return w, err
}

func (s fusedStore) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return s.around(func() error { return s.Store.PutIfAbsent(ctx, key, data) })
}

func (s fusedStore) Move(ctx context.Context, moves []store.Move) error {
	return s.around(func() error { return s.Store.Move(ctx, moves) })
}

func (s fusedStore) Delete(ctx context.Context, key string) error {
	return s.around(func() error { return s.Store.Delete(ctx, key) })
}

// At each write of a run in turn, the run dies, or sleeps while another runs. A consumer takes each file that appears.
func TestContinuousExportSurvivesAKillOrARivalAtEveryStep(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	var taken []string
	sent, e := 0, export.Export{Query: query.Query{Table: "a", At: -1}, Continuous: "n", Files: export.Files{Headers: "none", SizeLimit: 1}}
	send := func() { s.ingest("a", ids(sent, sent+2)); sent += 2 }
	run := func(f *fuse) error {
		lake, err := sink.Open(t.Context(), fusedStore{store.NewDisk(store.Folder(s.path("lake"))), f}, zap.NewNop())
		s.check(err)
		_, err = e.ToFiles(t.Context(), lake, export.Folder{Store: fusedStore{store.NewDisk(store.Folder(s.path("out"))), f}})
		for _, text := range s.exported("out") {
			id, _, _ := strings.Cut(text, ",")
			taken = append(taken, id)
		}
		for _, file := range s.glob("out/*.csv") {
			s.check(os.Remove(file))
		}
		return err
	}
	runWhole := func() { s.check(run(&fuse{steps: 1 << 30})) }
	for steps, blown := 0, true; blown; steps++ {
		send()
		killed := &fuse{steps: steps}
		if err := run(killed); err != nil && !errors.Is(err, errKilled) {
			t.Fatal(err)
		}
		blown = killed.steps < 0
		runWhole()
		s.wantIDs(taken, sent)

		send()
		s.check(run(&fuse{steps: steps, blow: func() { runWhole(); send(); runWhole() }}))
		s.wantIDs(taken, sent)
		s.wantExported("out")
	}
	if sent < 40 {
		t.Errorf("only %d rows were sent, so few steps were tried", sent)
	}
}

// exportAmidKills runs an export in pairs that are killed at seeded moments while rows arrive, then twice at once to the end.
func (s *site) exportAmidKills(args ...string) (rows int) {
	s.Helper()
	const batch = 1500
	random, args := rand.New(rand.NewPCG(6, 1)), append([]string{"export", "a", "{id}", "--continuous", "n"}, args...)
	var usual time.Duration
	for round := range 12 {
		s.ingest("a", ids(rows, rows+batch))
		rows += batch
		began, pair := time.Now(), []*process{s.start(args...), s.start(args...)}
		if round == 1 || round == 11 {
			pair[0].succeed()
			pair[1].succeed()
			usual = time.Since(began)
		}
		for _, p := range pair {
			time.Sleep(time.Duration(random.Float64() * 0.7 * float64(usual)))
			if code := p.signal(syscall.SIGKILL).wait(); code > 0 {
				s.Fatalf("exited %d", code)
			}
		}
	}
	entries := len(s.glob("lake/_streamer/journal/*"))
	if s.must(args...); len(s.glob("lake/_streamer/journal/*")) != entries {
		s.Error("a run with nothing to do wrote to the journal")
	}
	return rows
}

func TestContinuousExportToFilesAmidKills(t *testing.T) {
	t.Parallel()
	s := newSite(t, idTable)
	rows := s.exportAmidKills("--to", s.path("out"), "--headers", "none", "--size-limit", "2KB")
	s.wantIDs(strings.Fields(strings.Join(s.exported("out"), "")), rows)
}
