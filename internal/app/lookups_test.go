package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/store"
	"streamer/internal/value"
	"streamer/policies"
)

// lookupSite is a folder with a config that has the lookup l, and the plan that a daemon would be running.
type lookupSite struct {
	*testing.T
	dir  string
	app  *App
	plan *policies.Plan
}

func newLookupSite(t *testing.T) *lookupSite {
	t.Parallel()
	return &lookupSite{T: t, dir: t.TempDir(), app: &App{Log: zap.NewNop()}}
}

func (s *lookupSite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *lookupSite) path(name string) string { return filepath.Join(s.dir, name) }

func (s *lookupSite) write(name, content string) string {
	s.Helper()
	s.check(os.WriteFile(s.path(name), []byte(content), 0o600))
	return s.path(name)
}

func (s *lookupSite) load(text string) *config.Config {
	s.Helper()
	c, err := config.Load(s.write("config.yaml", text))
	s.check(err)
	return c
}

func (s *lookupSite) start(text string) {
	s.Helper()
	var err error
	s.app.Config = s.load(text)
	s.plan, err = s.app.Compile(s.Context(), s.app.Config)
	s.check(err)
}

func (s *lookupSite) found(key string) string {
	s.Helper()
	record, err := s.plan.NewMachine().Lookup("l", value.String(key))
	s.check(err)
	return record.Get("v").Str()
}

// await refreshes until the key 1 has a value, with an error that has some words or with none.
func (s *lookupSite) await(want, words string) {
	s.Helper()
	var err error
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		s.plan, err = s.app.RefreshLookups(s.Context(), s.plan)
		if s.found("1") == want && (err == nil) == (words == "") && strings.Contains(fmt.Sprint(err), words) {
			return
		}
	}
	s.Fatalf("got %q and %v, want %q and %q", s.found("1"), err, want, words)
}

// staysFor requires the very same plan from each refresh.
func (s *lookupSite) staysFor(period time.Duration) {
	s.Helper()
	for deadline := time.Now().Add(period); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if plan, _ := s.app.RefreshLookups(s.Context(), s.plan); plan != s.plan {
			s.Fatal("the plan changed")
		}
	}
}

const fileLookup = "lookups: {l: {file: l.csv, match: k}}"

func TestAFileLookupFollowsItsFile(t *testing.T) {
	s := newLookupSite(t)
	s.write("l.csv", "k,v\n1,a\n")
	s.start(fileLookup)
	s.staysFor(50 * time.Millisecond)
	s.write("l.csv", "k,v\n1,b\n")
	s.await("b", "")
	s.write("l.csv", "k,v\n1,c,d\n")
	s.await("b", "l.csv:2: lookup l: the row has 3 fields")
	if _, err := s.app.Compile(s.Context(), s.load(fileLookup)); err != nil {
		t.Errorf("a broken lookup that has a snapshot held up a reload: %v", err)
	}
	s.write("l.csv", "")
	s.await("b", "the file is empty")
	s.check(os.Remove(s.path("l.csv")))
	s.await("b", "no such file")
	s.write("l.csv", "k,v\n")
	s.await("", "")
}

func TestSwappingALinkIsAChange(t *testing.T) {
	s := newLookupSite(t)
	for _, name := range []string{"a", "b"} { // alike in size and time
		s.check(errors.Join(os.Chtimes(s.write(name, "k,v\n1,"+name), time.Unix(1, 0), time.Unix(1, 0)), os.Symlink(name, s.path(name+".link"))))
	}
	s.check(os.Rename(s.path("a.link"), s.path("l.csv")))
	s.start(fileLookup)
	s.check(os.Rename(s.path("b.link"), s.path("l.csv")))
	s.await("b", "")
}

func TestAHalfWrittenFileIsNotRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is open for writing")
	}
	s := newLookupSite(t)
	s.write("l.csv", "k,v\n1,a\n")
	s.start(fileLookup)
	file, err := os.Create(s.path("l.csv"))
	s.check(err)
	fmt.Fprint(file, "k,v\n1,ha")
	s.staysFor(1500 * time.Millisecond)
	fmt.Fprint(file, "lf\n")
	s.check(file.Close())
	s.await("half", "")
}

func TestAReloadKeepsUnchangedLookups(t *testing.T) {
	s := newLookupSite(t)
	s.write("l.csv", "k,v\n1,a\n")
	s.start(fileLookup)
	s.await("a", "")
	for _, c := range []struct {
		text string
		same bool
	}{{"# moved\n" + fileLookup, true}, {"lookups: {l: {file: l.csv, match: v}}", false}, {fileLookup, true}} {
		plan, err := s.app.Compile(s.Context(), s.load(c.text))
		if s.check(err); (plan.Lookups()["l"] == s.plan.Lookups()["l"]) != c.same {
			t.Errorf("%q: want the same snapshot to be %v", c.text, c.same)
		}
	}
}

func TestALookupTooLargeForMemoryIsRefused(t *testing.T) {
	s, content := newLookupSite(t), []byte("k,v\n")
	for i := range 20_000 {
		content = fmt.Appendf(content, "%d,%01000d\n", i, i)
	}
	s.write("l.csv", string(content))
	refused := func() {
		_, err := s.app.Compile(s.Context(), s.load("memory: 128MiB\n"+fileLookup))
		if !errors.As(err, new(*config.Error)) || !strings.Contains(err.Error(), "lookup l does not fit: with memory at 128 MiB") {
			t.Fatalf("got %v", err)
		}
	}
	refused()
	s.start(fileLookup)
	refused()
}

func TestAURLLookup(t *testing.T) {
	s := newLookupSite(t)
	var content atomic.Value
	var requests atomic.Int64
	stuck := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		switch text := content.Load().(string); text {
		case "down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "stuck":
			<-stuck
			w.WriteHeader(http.StatusGatewayTimeout)
		case "cut":
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "k,v\n1,cu")
		case "b", "same tag":
			w.Header().Set("ETag", `"b"`)
			fmt.Fprintf(w, "k,v\n1,%.1s\n", text)
		default:
			fmt.Fprintf(w, "k,v\n1,%s\n", text)
		}
	}))
	defer server.Close()
	text := fmt.Sprintf(`lookups: {l: {url: "%s/l.csv?token=hunter2", match: k, every: 20ms}}`, server.URL)
	s.app.Config = s.load(text)
	_, err := s.app.CompileOffline(s.Context(), s.app.Config)
	_, _, jqErr := s.app.CompileJQ(s.Context(), ".a")
	if s.check(errors.Join(err, jqErr)); requests.Load() > 0 {
		t.Fatal("a lookup that was not needed was fetched")
	}
	content.Store("a")
	s.start(text)
	s.staysFor(200 * time.Millisecond)
	content.Store("down")
	s.await("a", "/l.csv: the server answered 503")
	content.Store("cut")
	s.await("a", "unexpected EOF")
	content.Store("stuck")
	s.staysFor(300 * time.Millisecond)
	content.Store("b")
	close(stuck)
	s.await("b", "")
	content.Store("same tag")
	s.staysFor(200 * time.Millisecond)
	if s.plan, err = s.app.ForceRefresh(s.Context(), s.plan, "l"); err != nil || s.found("1") != "s" {
		t.Errorf("a forced refresh gave %q, %v", s.found("1"), err)
	}
}

func TestABucketLookup(t *testing.T) {
	s := newLookupSite(t)
	s.app.OpenBucket = func(context.Context, string) (store.Store, error) { return store.NewDisk(store.Folder(s.dir)), nil }
	s.write("part-1.csv", "k,v\n2,a\n")
	s.start(`lookups: {l: {url: "s3://bucket/part-*.csv", match: k, every: 20ms}}`)
	s.write("part-2.csv", "k,v\n1,b\n")
	if s.await("b", ""); s.found("2") != "a" {
		t.Error("the first file's key is gone")
	}
}

func (s *lookupSite) ingest(text, records string) {
	s.Helper()
	writer := &App{Config: s.load(text), Log: s.app.Log}
	_, err := writer.Ingest(s.Context(), Ingest{Source: config.Source{Table: config.Choice{Name: "t"}}, Files: []string{s.write("rows.jsonl", records)}})
	s.check(err)
}

func TestATableLookupFollowsItsTable(t *testing.T) {
	for name, tables := range map[string]string{"raw": "tables: {t: {}}", "typed": "tables: {t: {columns: {k: dynamic, v: string, other: int}}}"} {
		t.Run(name, func(t *testing.T) {
			s := newLookupSite(t)
			s.start(tables + "\nlookups: {l: {table: t, match: k, fields: [v], every: 10ms}}")
			s.staysFor(50 * time.Millisecond)
			s.ingest(tables, `{"k":1,"v":"old"} {"k":1,"v":"a"} {"k":2,"v":"kept"} {"k":{},"v":"unusable"}`)
			s.await("a", "")
			s.staysFor(50 * time.Millisecond)
			s.check(os.RemoveAll(s.path("lake/t/data"))) // so only new rows can be read
			s.ingest(tables, `{"k":1.0,"v":"b","other":3}`)
			s.await("b", "")
			if record, _ := s.plan.NewMachine().Lookup("l", value.Int(2)); record.String() != `{"k":2,"v":"kept"}` {
				t.Errorf("the other key has %s", record)
			}
		})
	}
}

func TestATableLookupIsReadWholeForANewColumn(t *testing.T) {
	s := newLookupSite(t)
	s.ingest("tables: {t: {columns: {k: long, v: string}}}", `{"k":2,"v":"old"}`)
	s.start("lookups: {l: {table: t, match: k, every: 10ms}}")
	s.ingest("tables: {t: {columns: {k: long, v: string, price: real}}}", `{"k":1,"v":"a","price":1.5}`)
	s.await("a", "")
	if records, _ := s.plan.NewMachine().Lookup("l", value.Int(2)); records.String() != `{"k":2,"v":"old","price":null}` {
		t.Errorf("the old row is %s", records)
	}
	if _, err := s.app.Compile(s.Context(), s.load("lookups: {l: {table: t, match: key}}")); err == nil || !strings.Contains(err.Error(), `table t has no column "key"`) {
		t.Errorf("got %v", err)
	}
}
