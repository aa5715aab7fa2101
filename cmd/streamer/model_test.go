package main

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var modelSeed = flag.Uint64("model-seed", 1, "the seed of the test against a model")

// checkOutside compares what outside readers get with what query gives. With the tag peers it has deltalake do so.
var checkOutside = func(*site, string) {}

// model is a lake as sets of ids.
type model struct {
	*site
	random *rand.Rand
	next   int
	// events has, for each id, whether it was ingested as old enough to expire. unseen has those that copy's policy has not run on.
	events, copied, unseen map[int]bool
	enabled                bool
	// followed is the ids up to cursor that a job has read.
	cursor   string
	followed map[int]bool
}

func (m *model) configure() {
	m.site.configure(`
batching: {max_records: 5}
tables:
  events: {columns: {id: long, third: {type: int, from: .id %% 3}}, partition_by: [third], order_by: [id desc], retention: 30d, keep_replaced: 1s}
  copy: {columns: {id: long}, policies: [{source: events, query: '{id}', enabled: %t}]}`, m.enabled)
}

// do runs a command after killing it once or twice, at a random moment.
func (m *model) do(args ...string) {
	m.Helper()
	for range m.random.IntN(3) {
		victim := m.start(args...)
		for wanted := m.entries() + m.random.IntN(2); !victim.done() && m.entries() <= wanted && len(m.glob("lake/_streamer/staging/*")) <= m.random.IntN(40); {
			time.Sleep(200 * time.Microsecond)
		}
		victim.signal(syscall.SIGKILL).wait()
	}
	m.must(args...)
}

func (m *model) entries() int { return len(m.glob("lake/_streamer/journal/*")) }

func (m *model) ingest() {
	var lines strings.Builder
	isOld := m.random.IntN(3) == 0
	for end := m.next + 1 + m.random.IntN(20); m.next < end; m.next++ {
		fmt.Fprintf(&lines, `{"id":%d}`+"\n", m.next)
		if m.events[m.next] = isOld; m.enabled {
			m.copied[m.next] = true
		} else {
			m.unseen[m.next] = true
		}
	}
	args := []string{"ingest", "events", m.write(fmt.Sprint(m.next, ".json"), lines.String()), "--if-not-exists", fmt.Sprint(m.next)}
	if isOld {
		args = append(args, "--creation-time", "2020-01-01")
	}
	m.do(args...)
}

func (m *model) step() {
	switch m.random.IntN(8) {
	case 0, 1, 2:
		m.ingest()
	case 3:
		m.do("compact", []string{"events", "copy"}[m.random.IntN(2)])
	case 4:
		m.do("run", "--drain")
		maps.DeleteFunc(m.events, func(_ int, isOld bool) bool { return isOld })
	case 5:
		remainder := m.random.IntN(11)
		condition := fmt.Sprint(".id % 11 == ", remainder)
		m.do("purge", "events", condition, "copy", condition, "--yes", []string{"--now", "--erase-after=1ms"}[m.random.IntN(2)])
		for _, ids := range []map[int]bool{m.events, m.copied} {
			maps.DeleteFunc(ids, func(id int, _ bool) bool { return id%11 == remainder })
		}
	default:
		m.enabled = !m.enabled
		if m.configure(); m.enabled {
			m.do("backfill", "copy")
			for id := range m.events {
				if m.unseen[id] {
					m.copied[id] = true
				}
			}
			clear(m.unseen)
		}
	}
}

func (m *model) wantIDs(want []int, args ...string) {
	m.Helper()
	var got []int
	for _, text := range strings.Fields(m.must(append([]string{"query"}, args...)...)) {
		id, _ := strconv.Atoi(text)
		got = append(got, id)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		m.Fatalf("-model-seed %d: query %v\n got %v\nwant %v", *modelSeed, args, got, want)
	}
}

func (m *model) compare() {
	m.Helper()
	stored, now := slices.Sorted(maps.Keys(m.events)), m.must("cursor")
	m.wantIDs(stored, "events", ".id")
	m.wantIDs(slices.Sorted(maps.Keys(m.copied)), "copy", ".id")
	m.wantIDs(slices.DeleteFunc(slices.Clone(stored), func(id int) bool { return m.followed[id] }), "events", ".id", "--after", m.cursor, "--at", now)
	if m.random.IntN(4) == 0 {
		m.cursor, m.followed = now, map[int]bool{}
		for _, id := range stored {
			m.followed[id] = true
		}
	}
}

func TestALakeAgreesWithAModel(t *testing.T) {
	t.Parallel()
	m := &model{site: newSite(t, ""), random: rand.New(rand.NewPCG(*modelSeed, 0)), cursor: "0", events: map[int]bool{}, copied: map[int]bool{}, unseen: map[int]bool{}}
	m.env = []string{"PEER_DELTA_ONLY=1"} // replaced files stay in the folder
	m.configure()
	m.ingest()
	steps := 60
	if testing.Short() {
		steps = 20
	}
	for step := 1; step <= steps; step++ {
		m.step()
		if m.compare(); step%10 == 0 {
			m.must("verify")
			checkOutside(m.site, "events")
			checkOutside(m.site, "copy")
		}
	}
}
