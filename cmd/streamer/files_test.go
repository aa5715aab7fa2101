package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

const priceTable = "tables: {prices: {columns: {item_id: long, name: string, price: real}}}"

func inUTF16(text string) string {
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	return string(wide)
}

func zipped(name, text string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	w, _ := archive.Create(name)
	_, _ = w.Write([]byte(text))
	_ = archive.Close()
	return out.String()
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	const clean = "item_id,name,price\n1,\"café, \"\"au\"\"\nlait\",2.5\n2,tea,\n"
	for name, text := range map[string]string{
		"clean.csv":      clean,
		"bom.CSV":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"utf16.csv":      inUTF16(clean),
		"unended.csv":    strings.TrimSpace(clean),
		"semicolons.csv": " Price ;Item ID;NAME\n2.5;1;\"café, \"\"au\"\"\nlait\"\n;2;tea\n",
		"spaced.csv":     "item_id, name, price\n1, \"café, \"\"au\"\"\nlait\", 2.5\n2, tea,  \n",
		"title.csv":      "Price list,,\nJanuary\n\n" + clean + ",,\n\n",
		"joined.csv":     strings.Replace(clean, "2,tea", "item_id,name,price\n2,tea", 1),
		"escapes.tsve":   "item_id\tname\tprice\n1\tcafé, \"au\"\\nlait\t2.5\n2\ttea\t\n",
		"small.csv.gz":   gzipped(clean),
		"archive.zip":    zipped("inner/prices.csv", clean),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, priceTable)
			s.must("ingest", "prices", s.write(name, text))
			s.want(`[1,"café, \"au\"\nlait",2.5] [2,"tea",null]`, "query", "prices", "[.item_id, .name, .price]")
		})
	}
}

func TestBadCSVRowsCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	s := newSite(t, priceTable)
	s.fails(exitFailed, "bad.csv:3", "ingest", "prices", s.write("bad.csv", "item_id,name,price\n0,a,1\n9,b\n1,c,1\n9,d,1,1\n9,\"e,1\n2,f,1\n"))
	s.want("0 1 2", "query", "prices", ".item_id")
	s.want(`"3" "5" "6"`, "failures", `.origin | split(":") | last`)
}

func TestWhatIsAmbiguousNamesItsSetting(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ column, text, setting, decided, flag, want string }{
		{"real", "v\n\"1,234\"", "decimal_mark", "{type: real, decimal_mark: ','}", "--header", "1.234"},
		{"long", "v\n\"1,234\"", "decimal_mark", "{type: long, decimal_mark: .}", "--header", "1234"},
		{"date", "v\n03/04/2027", "format", "{type: date, format: '%d/%m/%Y'}", "--header", `"2027-04-03"`},
		{"string", "v\ncaf\xe9", "--encoding", "string", "--encoding=windows-1252", `"café"`},
		{"{type: real, decimal_mark: ','}", "v\n0.123", "decimal_mark", "real", "--header", "0.123"},
		{"long", "7", "--no-header", "long", "--no-header", "7"},
	} {
		const config = "tables: {t: {columns: {v: %s}}}"
		s := newSite(t, config, c.column)
		s.fails(exitFailed, c.setting, "ingest", "t", s.write("t.csv", c.text))
		s.configure(config, c.decided)
		s.must("ingest", "t", s.path("t.csv"), c.flag)
		s.want(c.want, "query", "t", ".v")
	}
}

func TestOrdinalsConstantsAndWholeRecords(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
tables:
  picked: {columns: {c: {type: int, ordinal: 2}, a: {type: string, ordinal: 0}, region: {type: string, from: '"eu"'}}}
  blobs: {columns: {content: binary}}
  hits: {columns: {cs-uri: string, sc-status: int}}`)
	s.must("ingest", "picked", "--format", "psv", "--inline", "x|y|3|z")
	s.want(`[3,"x","eu"]`, "query", "picked", "[.c, .a, .region]")
	s.must("ingest", "blobs", "--format", "raw", s.write("blob", "\x1f\x8b\xff\n"))
	s.want(`"H4v/Cg=="`, "query", "blobs", ".content")
	s.must("ingest", "hits", "--format", "w3clogfile", "--inline", "#Version: 1\n#Fields: cs-uri sc-status\n/a 200\n#Fields: sc-status cs-uri\n404 -\n")
	s.want(`["/a",200] [null,404]`, "query", "hits", `[."cs-uri", ."sc-status"]`)
}

func TestDataIsNotTakenForAHeaderOrATitle(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ table, text, want string }{
		{"{}", ",price\nx,1\ny,2", `[{"column_0":"x","price":"1"}] [{"column_0":"y","price":"2"}]`},
		{"{columns: {n: {type: string, ordinal: 0}, v: {type: string, ordinal: 1}}}", "a,1\nb,N", `["a","1"] ["b","N"]`},
		{"{columns: {grade: string}}", "grade\nA\n\"\"\n\ngrade", `["A"] [""] ["grade"]`},
	} {
		s := newSite(t, "tables: {t: %s}", c.table)
		s.must("ingest", "t", s.write("t.csv", c.text))
		s.want(c.want, "query", "t", "[.record, .n, .v, .grade | values]")
	}
	s := newSite(t, "tables: {t: {}}")
	s.fails(exitFailed, "may be a title", "ingest", "t", s.write("t.csv", "name\nAl\nSmith; J"))
	s.want(`{"table":"t","rows":2}`, "ingest", "t", s.path("t.csv"), "--header")
}

func TestAnIngestCanBeCorrected(t *testing.T) {
	t.Parallel()
	const rows = 300_000
	s, whole := newSite(t, "tables: {t: {columns: {id: long}}}"), gzipped(numberedRows(0, rows))
	s.fails(exitFailed, "_failures", "ingest", "t", "--inline", "id", "--if-not-exists", "once")
	args := []string{"ingest", "t", s.write("t.csv.gz", whole[:len(whole)/2]), "--if-not-exists", "once"}
	s.fails(exitFailed, "records that are committed", args...)
	s.write("t.csv.gz", whole)
	s.fails(exitFailed, "--if-changed", args...)
	s.must(append(args, "--if-changed", "continue")...)
	s.must(args...)
	s.wantEachOnce("t", rows)
}

func TestAWatchedFileThatGoesHalfReadIsAFailure(t *testing.T) {
	t.Parallel()
	s := newSite(t, watchedFolder)
	s.write("in/day.csv", numberedRows(0, 5_000_000))
	daemon := s.start("run")
	s.awaitRows("t", 1)
	daemon.signal(syscall.SIGKILL).wait()
	s.check(os.Remove(s.path("in/day.csv")))
	for range 2 {
		s.must("run", "--drain")
	}
	s.want(fmt.Sprintf(`"first %d records"`, s.count("t")), "failures", `.error | scan("first .* records")`)
}

func TestCaptureFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {t: {columns: {id: long, at: {type: datetime, from: $meta.timestamp}, region: {type: string, from: $meta.headers.region}}}}")
	var file bytes.Buffer
	w, err := ocf.NewWriter(&file, avro.MustParse(`{"type": "record", "name": "EventData", "namespace": "Microsoft.ServiceBus.Messaging", "fields": [
		{"name": "SequenceNumber", "type": "long"}, {"name": "EnqueuedTimeUtc", "type": "string"},
		{"name": "Properties", "type": {"type": "map", "values": ["long", "string"]}}, {"name": "Body", "type": ["null", "bytes"]}]}`))
	s.check(err)
	s.check(w.Encode(map[string]any{
		"SequenceNumber": 41, "EnqueuedTimeUtc": "1/2/2027 3:04:05 PM", "Properties": map[string]any{"region": "west"}, "Body": []byte(`{"records":[{"id":1},{"id":2}]}`),
	}))
	s.check(w.Close())
	s.must("ingest", "t", s.write("05.avro", file.String()), "--records", ".records[]")
	s.want(`[1,"2027-01-02T15:04:05.000000Z","west"] [2,"2027-01-02T15:04:05.000000Z","west"]`, "query", "t", "[.id, .at, .region]")
}

func TestIngestFromGlobsAndAddresses(t *testing.T) {
	t.Parallel()
	s := newSite(t, "%s", eventTables)
	server := httptest.NewServer(http.FileServer(http.Dir(s.dir)))
	defer server.Close()
	s.write("in/a/0.json", `{"id":0}`)
	s.write("in/b/c/1.json", `{"id":1}`)
	s.write("2.csv.gz", gzipped("id\n2"))
	s.wantHidden("hidden-word", s.start("ingest", "events", "in/**/*.json", server.URL+"/2.csv.gz?sig=hidden-word").succeed())
	missing := s.start("ingest", "events", server.URL+"/3.csv?sig=hidden-word").await("404")
	if s.wantHidden("hidden-word", missing); missing.wait() != exitFailed {
		t.Error("a missing file is no failure")
	}
	s.fails(exitUsage, "no file matches", "ingest", "events", s.path("2.csv.gz"), s.path("*.none"))
	s.wantEachOnce("events", 3)
}

func TestTags(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
tables:
  a: {columns: {id: long}}
  heir: {columns: {id: long}, policies: [{source: a, query: ., propagate: true}]}
  other: {columns: {id: long}, policies: [{source: a, query: .}]}`)
	for range 2 {
		s.must("ingest", "a", "--inline", `{"id":0}`, "--tag", "blue", "--if-not-exists", "monday", "--creation-time", "2020-05-06")
	}
	for table, inherits := range map[string]bool{"a": true, "heir": true, "other": false} {
		s.wantEachOnce(table, 1)
		if listed := s.must("extents", table); strings.Contains(listed, `"created":"2020-05-06T00:00:00.000000Z","tags":["blue","monday"]`) != inherits {
			t.Errorf("%s has %s", table, listed)
		}
	}
}

func numberedRows(from, to int) string {
	text := []byte("id\n")
	for id := from; id < to; id++ {
		text = fmt.Appendln(text, id)
	}
	return string(text)
}

func TestATagCountsOnlyOnceItsFileIsComplete(t *testing.T) {
	t.Parallel()
	const rows = 100_000
	s := newSite(t, "batching: {max_records: 500}\ntables: {t: {columns: {id: long}}}")
	args := []string{"ingest", "t", s.write("t.csv.gz", gzipped(numberedRows(0, rows))), "--if-not-exists", "once"}
	killed := s.start(args...)
	s.awaitRows("t", 1)
	if killed.signal(syscall.SIGKILL).wait(); s.count("t") == rows {
		t.Log("the ingest finished before the kill")
	}
	s.configure("tables: {t: {columns: {id: long}}}")
	first, second := s.start(args...), s.start(args...)
	first.succeed()
	second.succeed()
	s.must(args...)
	s.wantEachOnce("t", rows)
}

const watchedFolder = `
batching: {max_records: 300, max_age: 50ms}
sources: {t: {files: {url: in, prefix: day, suffix: .csv, settle: 200ms, every: 50ms}}}
tables: {t: {columns: {id: long}}}`

func TestWatchedFilesAreIngestedOnce(t *testing.T) {
	t.Parallel()
	const files, rows = 12, 1000
	s := newSite(t, watchedFolder)
	for _, ignored := range []string{"other.csv", "day.txt", "day/.hidden.csv", "day/_temporary/0.csv"} {
		s.write("in/"+ignored, numberedRows(0, 1))
	}
	s.write("in/day-empty.csv", "")
	instances := []*process{s.start("run"), s.start("run")}
	for i := range files {
		// The last files replace the first.
		s.check(os.Rename(s.write("next", numberedRows(i*rows, (i+1)*rows)), s.path(fmt.Sprintf("in/day/%d.csv", i%8))))
		if s.awaitRows("t", i*rows+1); i%3 == 0 {
			instances[i%2].signal(syscall.SIGKILL).wait()
			instances[i%2] = s.start("run")
		}
	}
	s.must("run", "--drain")
	for _, instance := range instances {
		instance.signal(syscall.SIGKILL).wait()
	}
	s.must("run", "--drain")
	s.wantEachOnce("t", files*rows)
}

func TestWatchedFilesThatAreUnfinishedOrDamaged(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says whether a file is open")
	}
	s := newSite(t, watchedFolder)
	open, err := os.OpenFile(s.write("in/day1.csv", "id\n0\n1"), os.O_APPEND|os.O_WRONLY, 0)
	s.check(err)
	s.check(os.Chtimes(open.Name(), time.Time{}, time.Now().Add(-time.Hour)))
	s.write("in/day2.csv", gzipped("id\n5")[:12])
	s.must("run", "--drain")
	_, err = open.WriteString("0\n")
	s.check(err)
	s.check(open.Close())
	s.must("run", "--drain")
	s.want("0 10", "query", "t", ".id")
	s.want("true", "failures", `.error | contains("cut short")`)
}
