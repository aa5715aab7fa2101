package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"streamer/internal/database"
	"streamer/internal/table"
	"streamer/internal/value"
)

// inSQLite returns the first column of a query's rows.
func (s *site) inSQLite(file, query string) string {
	s.Helper()
	db, err := database.Open(s.Context(), "sqlite:"+s.path(file))
	s.check(err)
	defer func() { s.check(db.Close()) }()
	var cells []string
	s.check(db.Each(s.Context(), query, nil, func(row value.Value) error {
		cells = append(cells, row.Members()[0].Value.String())
		return nil
	}))
	return strings.Join(cells, " ")
}

func (s *site) awaitRuns(status string, count int) {
	s.Helper()
	s.eventually(fmt.Sprint(count, " runs have ", status), func() bool {
		return strings.Count(s.must("jobs", "runs", "--status", status), `"job"`) >= count
	})
}

func TestExampleExchangeRates(t *testing.T) {
	t.Parallel()
	s, asked := newSite(t, ""), make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.RawQuery
		http.ServeFile(w, r, s.path(r.URL.Path))
	}))
	defer server.Close()
	s.useExample("exchange-rates", "${RATES_URL:-http://localhost:8000}", server.URL, "retries: 5", "start: 2020-03-01, end: 2020-03-05")
	s.says(`"trigger":"schedule: 0 4 * * * Europe/Istanbul","next":"2020-03-01T01:00:00Z"`, "jobs")
	daemon := s.start("run")
	s.awaitRows("rates", 2)
	daemon.stop()
	s.says("Nothing is owed", "jobs", "run", "--due")
	s.want(`["2027-01-02","TRY",51.204000] ["2027-01-02","USD",1.137500]`, "query", "rates", "[.day, .currency, .rate]")
	s.must("jobs", "run", "fetch_rates", "--param", "base=a&b=#c")
	if first, second := <-asked, <-asked; first != "base=EUR&day=2020-03-04" || !strings.HasPrefix(second, "base=a%26b%3D%23c&day=") {
		t.Errorf("the server was asked %s and %s", first, second)
	}
}

func TestExampleSensorExport(t *testing.T) {
	t.Parallel()
	p, start := newTopic(t, anyBroker(t), 3), time.Now().UTC().Truncate(time.Hour).Add(-4*time.Hour) // two partitions stay silent
	hour := func(n int) time.Time { return start.Add(time.Duration(n) * time.Hour) }
	p.readExample("sensor-export", "sensors", "2027-01-01T00:00:00Z", start.Format(time.RFC3339)+", end: "+hour(3).Format(time.RFC3339))
	send := func(hours ...int) {
		for _, n := range hours {
			p.produceText(fmt.Sprintf(`{"sensor":"s","ts":%q,"celsius":%d.5}`, hour(n).Format(time.RFC3339), n))
		}
	}
	wantLines := func(want string) {
		t.Helper()
		var lines []int
		for _, file := range p.glob("out/*/*.csv") {
			lines = append(lines, strings.Count(p.text(strings.TrimPrefix(file, p.dir)), "\n"))
		}
		if fmt.Sprint(lines) != want {
			t.Fatalf("the files have %v lines, want %s", lines, want)
		}
	}
	send(0, 0, 1)
	p.drain()
	send(2)
	p.says("is waiting for source readings", "jobs", "run", "--due")
	wantLines("[]")
	p.drain()
	send(3) // which is after the ends that the windows wait for
	p.must("jobs", "run", "--due")
	wantLines("[3 2 2]")
	send(1)
	p.drain()
	p.must("jobs", "run", "--due")
	wantLines("[3 3 2]")
	p.text("out/" + start.Format("2006-01-02/readings-20060102T150405Z") + "-00001.csv")
}

func TestExampleDimensionUpload(t *testing.T) {
	t.Parallel()
	s := newSite(t, "").useExample("dimension-upload", "1s", "50ms")
	daemons := []*process{s.start("run"), s.start("run")}
	want := func(skus string) {
		t.Helper()
		if s.wantRows(skus, "products", ".sku"); s.inSQLite("products.db", "select sku from products order by 1") != skus {
			t.Fatalf("the database lacks %s", skus)
		}
	}
	s.awaitRuns("succeeded", 1)
	want(`"A-1" "B-2"`)
	s.write("uploads/other.csv", "sku\nX")
	s.write("uploads/products-empty.csv", "")
	s.write("uploads/products.csv", "\ufeffSKU;Name;Price\r\nC-3;Cup;3\r\n")
	s.awaitRuns("succeeded", 2)
	want(`"C-3"`)
	s.write("uploads/products.csv", "sku,name,price\nD-4,Dish,2\n,Nameless,1\n")
	s.awaitRuns("failed", 1)
	want(`"C-3"`)
	s.says("uploads/products.csv:3: column sku (string)", "jobs", "runs", "load_products")
	for _, daemon := range daemons {
		daemon.stop()
	}
	s.want(`{"status":"succeeded","count":2} {"status":"failed","count":1}`, "query", "_job_runs", "--by", "status")
	s.must("verify")
}

func TestStorageEventsAndASharedTrigger(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
triggers: {drops: {storage: {url: in, settle: 20ms, events: [created, replaced, deleted]}}}
tables: {t: {columns: {id: long, file: string}}, one: {columns: {id: long}}, seen: {columns: {what: string}}}
jobs:
  load: {trigger: drops, steps: [{ingest: {to: t, records: '. + {file: $file.name}'}}]}
  note: {trigger: drops, steps: [{append: {from: one, to: seen, query: '{what: "\($file.event) \($file.key)"}'}}]}`)
	s.write("in/a/[1].json", `{"id":1}`)
	s.ingestIDs("one", 0, 1)
	s.must("jobs", "run", "--due")
	s.write("in/a/[1].json", `{"id":22}`)
	s.must("jobs", "run", "--due")
	s.must("jobs", "run", "load", "--file", "a/[1].json")
	s.fails(exitUsage, "not within the job's folder", "jobs", "run", "load", "--file", "../config.yaml")
	s.check(os.Remove(s.path("in/a/[1].json")))
	s.must("jobs", "run", "--due")
	s.says("Nothing is owed", "jobs", "run", "--due")
	s.want(`[1,"[1].json"] [22,"[1].json"] [22,"[1].json"]`, "query", "t", "[.id, .file]")
	s.want(`"created a/[1].json" "replaced a/[1].json" "deleted a/[1].json"`, "query", "seen", ".what")
}

func TestAManualJobsStepsSeeEachOtherAndCommitTogether(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
lookups: {names: {file: names.csv, match: id}}
tables: {a: {columns: {id: long}}, b: {columns: {id: long, name: string}}}
jobs:
  j:
    params: {name: , least: '0'}
    steps:
      - ingest: {file: 'in/$params.name.json', to: a}
      - refresh: names
      - append: {from: a, where: '.id >= ($params.least | tonumber)', query: '{id, name: lookup("names"; .id).name}', to: b, replace: true}
      - export: {from: b, to: 'sqlite:out.db', create: true}
      - export: {from: b, to: feed, continuous: all, format: json}
      - compact: a`)
	s.write("names.csv", "id,name\n2,two\n")
	s.write("in/x.json", ids(0, 3))
	s.fails(exitUsage, "needs the param name", "jobs", "run", "j")
	s.fails(exitUsage, `did you mean "least"`, "jobs", "run", "j", "--param", "name=x", "--param", "last=1")
	s.fails(exitFailed, "would lead elsewhere", "jobs", "run", "j", "--param", "name=../in/x")
	s.fails(exitFailed, "would lead elsewhere, or be a pattern", "jobs", "run", "j", "--param", "name=*")
	s.fails(exitFailed, "step 3 (append): 3 records would fail", "jobs", "run", "j", "--param", "name=x", "--param", "least=none")
	s.want(`{"count":0}`, "query", "a", "--count")
	s.says(`"tables":{"a":3,"b":1}`, "jobs", "run", "j", "--param", "name=x", "--param", "least=2")
	s.must("jobs", "run", "j", "--param", "name=x", "--param", "least=2")
	s.want(`"two" "two"`, "query", "b", ".name")
	if got := s.inSQLite("out.db", "select count(*) from b"); got != "3" || len(s.glob("feed/*.json*")) != 2 || len(s.glob("lake/a/data/*")) != 1 {
		t.Errorf("the database has %s rows; files: %v %v", got, s.glob("feed/*"), s.glob("lake/a/data/*"))
	}
	s.says(`"rows_added":{"_job_runs":1,"a":3,"b":1}`, "journal", "--command", "jobs")
	s.must("verify")
}

// checkWindowsThroughSQL copies windows into a database, and reads them back from it into another table.
func checkWindowsThroughSQL(t *testing.T, address string) {
	const columns = `{id: long, ts: datetime, day: date, price: "decimal(20,4)", ok: bool, bytes: binary, text: string, r: real}`
	s := newSite(t, `
tables: {a: {columns: %s}, b: {columns: %[1]s}}
jobs:
  j:
    trigger: {window: {every: 1h, start: 2020-01-01, end: '2020-01-01 02:00'}}
    params: {odd: "it's"}
    steps:
      - export: {from: a, time: ts, to: '%s', into: job_windows, create: true, replace: true}
      - ingest:
          database: '%[2]s'
          sql: select id, ts, day, price, ok, bytes, text, r from job_windows where ts >= $window.start and ts < $window.end and text <> $params.odd -- $file.name
          to: b`, columns, address)
	add := func(id int, at string) {
		s.ingest("a", fmt.Sprintf(`{"id":%d,"ts":"2020-01-01T%sZ","day":"2020-01-01","price":1234567890123456.7891,"ok":true,"bytes":"/4U=","text":"é","r":0.1}`, id, at))
	}
	add(0, "00:00:00")
	add(1, "01:00:00")
	s.must("jobs", "run", "--due")
	add(2, "00:59:59.999999")
	s.says("1 row came later than `late` allows", "jobs", "run", "--due")
	s.must("jobs", "run", "j", "--window", "2020-01-01T00:00:00Z")
	if there, back := s.rows("a", "del(._ingested_at, ._batch)"), s.rows("b", "del(._ingested_at, ._batch)"); !slices.Equal(there, back) {
		t.Errorf("%s came back as %s", there, back)
	}
}

func TestWindowsThroughSQLite(t *testing.T) {
	t.Parallel()
	checkWindowsThroughSQL(t, "sqlite:shop.db")
}

func TestBadJobsAreRefused(t *testing.T) {
	t.Parallel()
	const window = "trigger: {window: {every: 1h, start: 2027-01-01}}, "
	s := newSite(t, "")
	for job, want := range map[string]string{
		"steps: []": "needs steps",
		"trigger: {schedule: '61 * * * *'}, steps: [{compact: a}]":                       "is not a cron expression",
		"trigger: {schedule: '0 0 30 2 *'}, steps: [{compact: a}]":                       "never comes",
		"trigger: {schedule: {every: 1h, cron: '@daily'}}, steps: [{compact: a}]":        "needs one of every",
		"trigger: nightly, steps: [{compact: a}]":                                        `no trigger "nightly"`,
		"trigger: {storage: nowhere}, steps: [{compact: a}]":                             "there is no folder",
		"steps: [{compact: a, refresh: b}]":                                              "a step is one of",
		"steps: [{append: {from: a, to: b, time: ts}}]":                                  "only a window gives",
		window + "steps: [{append: {from: a, to: b, time: id}}]":                         "needs a datetime or date column",
		window + "steps: [{append: {from: a, to: a, time: ts}}]":                         "without end",
		window + "steps: [{export: {from: a, where: 'true', to: 'sqlite:x.db'}}]":        "twice",
		"steps: [{append: {from: a, to: b, summarize: {values: {n: summ(id)}}}}]":        `did you mean "sum"`,
		"steps: [{append: {from: a, to: b, summarize: {values: {n: sum(idd)}}}}]":        `did you mean "id"`,
		"steps: [{append: {from: a, to: b, query: $windw}}]":                             "$windw",
		`steps: [{export: {from: a, to: 'out/\($params.a'}}]`:                            "has no ) to end it",
		"steps: [{export: {from: a, to: out, into: t}}]":                                 "to export into a database",
		"steps: [{append: {from: a, to: b}}, {ingest: {file: x, to: b, replace: true}}]": "put this step first",
	} {
		s.configure("tables: {a: {columns: {id: long, ts: datetime}}, b: {}}\njobs: {j: {%s}}", job)
		s.fails(exitUsage, want, "check")
	}
}

func TestSlipsInJobsAreRefused(t *testing.T) {
	t.Parallel()
	const window = "trigger: {window: {every: 1h, start: 2020-01-01, end: '2020-01-01 02:00'}}, "
	const text = "tables: {a: {columns: {ts: datetime, city: string}}, b: {columns: {n: long}}}\njobs: {j: {%s steps: [{append: {from: a, to: b, %s}}]}}"
	s := newSite(t, "")
	for _, slip := range [][3]string{
		{window, "query: .", "every window would get all rows"},
		{window, "time: ts, replace: true", "wipe out the others"},
		{window, "time: ts, query: '{n: $window.begin}'", "there is no $window.begin"},
		{"params: {city: x},", "where: '.city == $params.town'", "there is no $params.town"},
		{"", "where: '.ts < $window.end'", "a manual trigger gives no $window"},
		{"", `where: '.city = "Bonn"'`, "compare with =="},
		{"", "summarize: {values: {total: count}}", `table b has no column "total"`},
		{"", "summarize: {values: {n: sum(city)}}", "city is text"},
		{"trigger: {schedule: '@daily'},", "time: ts", "a schedule neither waits"},
		{"", "query: .}}, {export: {from: a, to: out}}, {export: {from: a, to: out", "would write over"},
	} {
		s.configure(text, slip[0], slip[1])
		s.fails(exitUsage, slip[2], "check")
	}
	s.configure(text, window, "time: ts")
	s.ingest("a", `{"city":"x"}`)
	s.must("jobs", "run", "--due")
	s.configure(text, strings.Replace(window, "1h", "2h", 1), "time: ts")
	s.fails(exitUsage, "a new table or start: 2020-01-01T02:00:00Z", "check")
}

func TestParamsHaveTheKindOfTheirDefault(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
tables: {a: {columns: {id: long}}, b: {columns: {id: long, kinds: dynamic}}}
jobs:
  j:
    params: {min: 1, zip: 01234, quoted: '5', all: {default: false}}
    steps: [{append: {from: a, where: .id > $params.min, query: '{id, kinds: ($params | map(type))}', to: b}}]`)
	s.ingestIDs("a", 0, 12)
	s.must("jobs", "run", "j", "--param", "min=10")
	s.wantRows(`[11,["boolean","number","string","string"]]`, "b", "[.id, .kinds]")
	s.fails(exitUsage, "takes a number", "jobs", "run", "j", "--param", "min=ten")
}

func TestAnUploadWithAWrongOrLoneHeader(t *testing.T) {
	t.Parallel()
	s := newSite(t, "tables: {a: {columns: {id: long, price: real}}}\njobs: {j: {steps: [{ingest: {file: in.csv, to: a, replace: true}}]}}")
	s.write("in.csv", "id,Preis\n1,2\n")
	s.says(`"unknown_keys":["a.Preis"]`, "jobs", "run", "j")
	s.says("Preis", "tables")
	s.write("in.csv", "id,price\r\n")
	s.fails(exitFailed, "there are no records", "jobs", "run", "j")
	s.wantRows("1", "a", ".id")
}

func TestAParamFromTheEnvironmentIsNotStored(t *testing.T) {
	t.Setenv("KEY", "s3cret-key")
	s := newSite(t, "tables: {a: }\njobs: {j: {params: {key: '${KEY}'}, steps: [{ingest: {file: 'in-$params.key', to: a}}]}}")
	if stdout, stderr, code := s.try("", "jobs", "run", "j"); code != exitFailed || !strings.Contains(stdout, "in-[hidden]") || strings.Contains(stdout+stderr, "s3cret") {
		t.Errorf("exited %d: %s %s", code, stdout, stderr)
	}
	if found := s.traces("s3cret"); len(found) > 0 {
		t.Errorf("it is in %v", found)
	}
}

// sameAsDuckDB is set with the tag peers.
var sameAsDuckDB = func(*site) {}

func TestPastWindowsAppearOnceWithTwoDaemonsAndKills(t *testing.T) {
	t.Parallel()
	windows, start, random := 1000, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), rand.New(rand.NewPCG(3, 3))
	if testing.Short() {
		windows = 100
	}
	s := newSite(t, `
tables:
  items: {columns: {ts: datetime, sku: string, total: "decimal(9,2)"}}
  hours: {columns: {hour: datetime, sku: string, orders: long, revenue: "decimal(18,2)"}, compact: {every: 1s}}
  hours_copy: {columns: {hour: datetime, orders: long}, policies: [{source: hours, query: '{hour, orders}'}]}
jobs:
  hourly:
    trigger: {window: {every: 1h, start: 2020-01-01, end: '%s', max_concurrency: 16}}
    steps:
      - append:
          from: items
          time: ts
          summarize: {by: [sku], values: {orders: count, revenue: sum(total)}}
          query: '. + {hour: $window.start}'
          to: hours`, start.Add(time.Duration(windows)*time.Hour).Format(time.RFC3339))
	var lines strings.Builder
	orders, cents := map[string]int{}, map[string]int{}
	for i := range 10 * windows {
		at, sku, total := start.Add(time.Duration(i)*6*time.Minute), random.IntN(3), random.IntN(100_000)
		fmt.Fprintf(&lines, `{"ts":%q,"sku":"s%d","total":%d.%02d}`+"\n", at.Format(time.RFC3339), sku, total/100, total%100)
		key := fmt.Sprintf(`"%s","s%d"`, at.Format("2006-01-02T15:00:00.000000Z"), sku)
		orders[key], cents[key] = orders[key]+1, cents[key]+total
	}
	s.ingest("items", lines.String())
	daemons := []*process{s.start("run"), s.start("run")}
	for kill := 1; kill <= 6; kill++ {
		s.awaitRows(table.JobRuns, kill*windows/8)
		daemons[kill%2].signal(syscall.SIGKILL).wait()
		daemons[kill%2] = s.start("run")
	}
	s.awaitRows(table.JobRuns, windows)
	for _, daemon := range daemons {
		daemon.stop()
	}
	var want []string
	for key := range orders {
		want = append(want, fmt.Sprintf("[%s,%d,%d.%02d]\n", key, orders[key], cents[key]/100, cents[key]%100))
	}
	if slices.Sort(want); !slices.Equal(s.rows("hours", "[.hour, .sku, .orders, .revenue]"), want) || s.count("hours_copy") != len(want) {
		t.Errorf("hours has %d rows and its copy %d; want %d with the same totals", s.count("hours"), s.count("hours_copy"), len(want))
	}
	if runs := s.rows(table.JobRuns, "[.window_start, .status]"); len(runs) != windows || len(slices.Compact(runs)) != windows {
		t.Errorf("%d runs are recorded", len(runs))
	}
	s.must("verify")
	sameAsDuckDB(s)
}

func TestARetriedDeletionIsStillADeletion(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
tables: {seen: {columns: {what: string}}}
jobs:
  note:
    trigger: {storage: {url: in, settle: 20ms, events: [deleted], retry_after: 1s}}
    steps: [{ingest: {file: needed.json, to: seen, records: '{what: "\($file.event) \($file.key)"}'}}]`)
	s.write("in/a.json", "{}")
	s.must("jobs", "run", "--due")
	s.check(os.Remove(s.path("in/a.json")))
	s.fails(exitFailed, "needed.json", "jobs", "run", "--due")
	s.write("needed.json", "{}")
	s.eventually("the next try", func() bool { s.must("jobs", "run", "--due"); return s.count("seen") > 0 })
	s.want(`"deleted a.json"`, "query", "seen", ".what")
}

const hourlyCounts = `
tables: {events: {columns: {ts: datetime}}, hourly: {columns: {events: long}}}
jobs:
  hourly:
    trigger: {window: {every: 1h, start: 2020-01-01T00:00:00Z, end: 2020-01-01T01:00:00Z, late: 36500d, retry_after: 1s}}
    steps: [{append: {from: events, time: ts, summarize: {values: {events: count}}, query: '%s', to: hourly}}]`

func TestALateRowOutlastsARerunThatFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, fmt.Sprintf(hourlyCounts, "."))
	s.ingest("events", `{"ts":"2020-01-01T00:10:00Z"}`)
	s.must("jobs", "run", "--due")
	s.ingest("events", `{"ts":"2020-01-01T00:20:00Z"}`)
	s.configure(hourlyCounts, `error("broken")`)
	s.fails(exitFailed, "broken", "jobs", "run", "hourly", "--window", "2020-01-01T00:00:00Z")
	s.wantRows("1", "hourly", ".events")
	s.configure(hourlyCounts, ".")
	s.eventually("the next try", func() bool {
		s.must("jobs", "run", "--due")
		return s.must("query", "hourly", ".events") == "2"
	})
}

func TestARerunWithoutTheRunsRecordsDoublesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, fmt.Sprintf(hourlyCounts, "."))
	s.ingest("events", `{"ts":"2020-01-01T00:10:00Z"}`)
	s.must("jobs", "run", "--due")
	s.must("drop", "_job_runs", "--yes")
	s.fails(exitFailed, "earlier output cannot be found", "jobs", "run", "hourly", "--window", "2020-01-01T00:00:00Z")
	s.wantRows("1", "hourly", ".events")
}
