package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamer/internal/peers"
)

// traces lists the files and folders of the lake that have some text in their name, bytes or compressed pages.
func (s *site) traces(text string) (found []string) {
	s.Helper()
	s.check(filepath.WalkDir(s.path("lake"), func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(path, text) || peers.Holds(content, text) {
			found = append(found, strings.TrimPrefix(path, s.dir))
		}
		return err
	}))
	return found
}

const people = `
batching: {max_records: 2}
tables:
  events: {columns: {id: long, who: string}, compact: {}, retention: 30d}
  by_person: {columns: {id: long, who: string}, partition_by: [who], policies: [{source: events, query: .}]}
  counts: {columns: {id: long}, policies: [{source: by_person, query: '{id}'}]}
`

// The person sorts last, so that they are in the statistics too.
const (
	person   = "zz-person-4711"
	isPerson = `.who == "` + person + `"`
)

func (s *site) ingestPeople() {
	var lines strings.Builder
	for id := range 320 {
		fmt.Fprintf(&lines, `{"id":%d,"who":%q}`+"\n", id, []string{person, "a", "b", "c"}[id%4])
	}
	s.ingest("events", lines.String())
}

func TestAPurgedPersonIsInNoFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, people)
	s.must("ingest", "events", "--inline", `{"id":-1,"who":"`+person+`","`+person+`":1}`, "--creation-time", "2020-01-01")
	s.ingestPeople()
	s.offer("events", `{"id":"x","who":"\u007a`+person[1:]+`"}`+"\n"+`{"broken":"`+person+"\n"+`{"id":"y"}`)
	s.must("run", "--drain") // which leaves expired and replaced files
	dead, _ := os.ReadFile(s.glob("lake/events/data/*")[0])
	s.write("lake/_streamer/staging/00000000-0000-7000-8000-000000000000-0.staged", string(dead))
	before := strings.Join(s.traces(person), " ")
	for _, place := range []string{"/staging/", "/journal/", "/manifests/", "/snapshots/", "events/data/", "checkpoint.parquet", "by_person/_delta_log/", "_failures/data/", "who=" + person} {
		if !strings.Contains(before, place) {
			t.Fatalf("the person is not in %s to begin with", place)
		}
	}
	for _, words := range []string{`"table":"by_person","rows":81`, "table events, upstream", "table counts, downstream", "_failures, whose payloads", "give --yes"} {
		s.fails(exitUsage, words, "purge", "by_person", isPerson)
	}
	s.fails(exitUsage, "must give true or false", "purge", "events", `.who = "`+person+`"`, "--yes")
	s.says("took out 163 rows", "purge", "events", "select("+isPerson+")", "by_person", isPerson, "--contains", person, "--now", "--yes")
	if after := s.traces(person); len(after) > 0 {
		t.Errorf("the person is still in %v", after)
	}
	s.want(`{"who":"a","count":80} {"who":"b","count":80} {"who":"c","count":80}`, "query", "events", "--by", "who")
	s.want(`{"count":240}`, "query", "by_person", "--count")
	s.want(`{"count":1}`, "failures", "--count")
	s.fails(exitUsage, "is erased, so it cannot be undone", "purge", "--undo")
	s.ingestIDs("events", 0, 1)
	s.must("verify")
}

func TestPurgeCanBeUndoneUntilItIsErased(t *testing.T) {
	t.Parallel()
	s := newSite(t, people)
	s.ingestPeople()
	s.must("compact", "events")
	before, cursor := s.rows("events", "."), s.must("cursor")
	s.must("purge", "events", isPerson, "--yes")
	for _, file := range s.glob("lake/events/data/*") {
		if content, _ := os.ReadFile(file); peers.Holds(content, person) {
			t.Errorf("a reader of the folder still finds the person in %s", file)
		}
	}
	s.must("purge", "events", ".id == 0 or .id == 1", "--yes")
	s.must("run", "--drain")
	s.want(`{"count":239}`, "query", "events", "--count")
	s.fails(exitUsage, "has found rows in them", "purge", "--undo", strings.Split(s.must("purge", "--list"), `"`)[3])
	s.must("purge", "--undo")
	s.must("purge", "--undo")
	if !slices.Equal(s.rows("events", "."), before) || s.must("query", "events", "--after", cursor) != "" {
		t.Error("the rows did not come back as they were")
	}
	s.must("purge", "events", isPerson, "by_person", isPerson, "--erase-after", "1s", "--yes")
	daemon := s.start("run").await("is erased")
	if daemon.stop(); len(s.traces(person)) > 0 {
		t.Errorf("the person is still in %v", s.traces(person))
	}
	s.must("verify")
}

func TestPurgeErasesFilesFromBeforeARebuild(t *testing.T) {
	t.Parallel()
	const text = "tables: {events: {columns: {who: string}}, copy: {columns: {%s: string}, policies: [{source: events, query: '{%[1]s: .who}'}]}}"
	s := newSite(t, text, "old")
	s.ingestPeople()
	s.configure(text, "who")
	s.must("rebuild", "copy")
	s.must("purge", "events", isPerson, "copy", isPerson, "--now", "--yes")
	if after := s.traces(person); len(after) > 0 {
		t.Errorf("the person is still in %v", after)
	}
}

func TestUndoDoesNotBringBackWhatWasDropped(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {events: {columns: {id: long}}}")
	s.ingestIDs("events", 0, 3, "--tag", "bad")
	s.must("purge", "events", ".id == 1", "--yes")
	dropped := s.next()
	s.must("drop", "events", "--tag", "bad", "--yes")
	s.fails(exitUsage, "streamer restore events "+dropped, "purge", "--undo")
	s.must("restore", "events", dropped)
	s.must("purge", "--undo")
	s.wantEachOnce("events", 3)
}
