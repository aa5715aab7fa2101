package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/jobs"
	"streamer/internal/ops"
	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
)

// bench is a lake and a config on a fake clock.
type bench struct {
	*testing.T
	dir string
}

func onFakeClock(t *testing.T, start string, test func(*bench)) {
	t.Helper()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t, dir}
		b.sleepUntil(start)
		test(b)
	})
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) time(text string) time.Time {
	at, err := time.Parse("2006-01-02T15:04", "2027-"+text)
	b.check(err)
	return at
}

func (b *bench) sleepUntil(text string) { time.Sleep(time.Until(b.time(text))) }

func (b *bench) write(name, text string) {
	b.check(os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
}

func (b *bench) app() *App {
	b.Helper()
	c, err := config.Load(filepath.Join(b.dir, "config.yaml"))
	b.check(err)
	return &App{Config: c, Log: zap.NewNop()}
}

func (b *bench) scheduler() *jobs.Scheduler {
	b.Helper()
	s, err := b.app().OpenScheduler(b.Context())
	b.check(err)
	return s
}

func (b *bench) runDue() map[string]string {
	b.Helper()
	s := b.scheduler()
	waiting, err := s.RunDue(b.Context(), s.Plan().Config().JobNames())
	b.check(err)
	return waiting
}

// daemon runs a scheduler until a time.
func (b *bench) daemon(until string) {
	ctx, cancel := context.WithDeadline(b.Context(), b.time(until))
	defer cancel()
	b.scheduler().Run(ctx)
}

// sell ingests a sale for each "TIME AMOUNT".
func (b *bench) sell(sales ...string) {
	b.Helper()
	var lines strings.Builder
	for _, sale := range sales {
		at, amount, _ := strings.Cut(sale, " ")
		fmt.Fprintf(&lines, `{"ts":"2027-%s:00Z","amount":%s}`+"\n", at, amount)
	}
	_, err := b.app().Ingest(b.Context(), Ingest{Source: config.Source{Table: config.Choice{Name: "sales"}}, Files: []string{"-"}, Stdin: strings.NewReader(lines.String())})
	b.check(err)
}

func (b *bench) want(want, name, jq string) {
	b.Helper()
	a, q := b.app(), query.Query{Table: name, At: -1}
	lake, err := a.OpenLake(b.Context())
	b.check(err)
	q.Expr, q.Machine, err = a.CompileJQ(b.Context(), jq)
	b.check(err)
	var got []string
	b.check(q.Run(b.Context(), lake, func(v value.Value) error {
		got = append(got, strings.Clone(v.Str()))
		return nil
	}))
	if slices.Sort(got); strings.Join(got, ", ") != want {
		b.Fatalf("%s has\n %s\nwant\n %s", name, strings.Join(got, ", "), want)
	}
}

func (b *bench) operate(do func(*ops.Operator) error) {
	b.Helper()
	s := b.scheduler()
	b.check(do(s.Operator(s.Plan())))
}

const nightly = `
tables: {t: {}}
jobs: {j: {enabled: %t, steps: [{compact: t}], trigger: {schedule: {cron: '30 2 * * *', timezone: Europe/Berlin}}}}`

func TestAScheduleThroughClockChangesDowntimeAndAPause(t *testing.T) {
	const runs = `"\(.window_end[5:16]) at \(.started[5:16])"`
	onFakeClock(t, "03-27T23:50", func(b *bench) {
		b.write("config.yaml", fmt.Sprintf(nightly, true))
		b.daemon("03-28T02:00")
		b.want("03-28T01:00 at 03-28T01:00", table.JobRuns, runs)
		b.sleepUntil("10-31T00:00")
		b.daemon("10-31T02:00")
		b.want("03-28T01:00 at 03-28T01:00, 10-30T00:30 at 10-31T00:00, 10-31T00:30 at 10-31T00:30", table.JobRuns, runs)
		b.write("config.yaml", fmt.Sprintf(nightly, false))
		b.sleepUntil("11-01T01:29")
		b.daemon("11-01T01:31")
		b.write("config.yaml", fmt.Sprintf(nightly, true))
		b.runDue()
		b.runDue()
		b.want("10-31T00:30 to 11-01T01:30 at 11-01T01:31", table.JobRuns, `select(.started > "2027-11") | "\(.window_start[5:16]) to " + `+runs)
	})
}

const hourly = `
tables:
  sales: {columns: {ts: datetime, amount: "decimal(9,2)"}, %s}
  hours: {columns: {hour: datetime, n: long, sum: "decimal(12,2)"}}
  days: {columns: {n: long, sum: "decimal(12,2)"}}
  doubled: {columns: {hour: datetime, n: long}, policies: [{source: hours, query: '{hour, n: (.n * 2)}', enabled: %t}]}
jobs:
  daily:
    trigger: {window: {every: 3h, start: 2027-01-01, end: '2027-01-01 03:00'}}
    steps: [{append: {from: hours, time: hour, summarize: {values: {n: sum(n), sum: sum(sum)}}, to: days}}]
  hourly:
    trigger: {window: {every: 1h, start: 2027-01-01, end: '2027-01-01 03:00', delay: 5m, late: 2h, max_concurrency: 3}}
    steps:
      - append: {from: sales, time: ts, summarize: {values: {n: count, sum: sum(amount)}}, query: '. + {hour: $window.start}', to: hours}
`

const totals = `"\(.hour[11:13] // "all"): \(.n) \(.sum)"`

func TestLateRowsReplaceAWindowsOutput(t *testing.T) {
	onFakeClock(t, "01-01T02:04", func(b *bench) {
		b.write("config.yaml", fmt.Sprintf(hourly, "", false))
		b.sell("01-01T00:00 0.10", "01-01T00:59 0.20", "01-01T01:00 5", "01-01T02:00 7")
		b.runDue()
		b.want("00: 2 0.30", "hours", totals)
		b.sleepUntil("01-01T02:05")
		b.runDue()
		b.want("00: 2 0.30, 01: 1 5.00", "hours", totals)

		// Derived rows are found again after a backfill and a compaction.
		b.write("config.yaml", fmt.Sprintf(hourly, "", true))
		b.operate(func(o *ops.Operator) error {
			_, err := o.Backfill(b.Context(), "doubled")
			return errors.Join(err, o.Compact(b.Context(), "hours", true), o.Compact(b.Context(), table.JobRuns, true))
		})
		b.sell("01-01T00:30 1")
		b.sleepUntil("01-01T03:01")
		if waiting := b.runDue(); waiting["daily"] != "job hourly" {
			t.Errorf("waiting for %v", waiting)
		}
		b.want("00: 3 1.30, 01: 1 5.00", "hours", totals)
		b.want("00: 6 null, 01: 2 null", "doubled", totals)

		b.daemon("01-01T03:06")
		b.want("all: 5 13.30", "days", totals)
		b.sell("01-01T00:31 100", "01-01T01:31 10")
		b.daemon("01-01T03:07")
		b.want("00: 3 1.30, 01: 2 15.00, 02: 1 7.00", "hours", totals)
		b.want("all: 6 23.30", "days", totals)
		s := b.scheduler()
		if late := jobs.List(s.Plan().Config(), s.Lake.Journal.State())[1].TooLate; late != 1 {
			t.Errorf("%d rows count as too late", late)
		}
		record, err := s.RunNow(b.Context(), jobs.Request{Job: "hourly", Window: b.time("01-01T00:00")})
		if b.runDue(); err != nil || record.Status != jobs.Succeeded {
			t.Fatal(record, err)
		}
		b.want("00: 8 null, 01: 4 null, 02: 2 null", "doubled", totals)
		b.want("all: 7 123.30", "days", totals)
	})
}

func TestAWindowWhoseInputHasExpiredIsRefused(t *testing.T) {
	onFakeClock(t, "01-01T01:10", func(b *bench) {
		b.write("config.yaml", fmt.Sprintf(hourly, "retention: 1h", true))
		b.sell("01-01T00:10 1", "01-01T01:05 2")
		b.runDue()
		b.sleepUntil("01-01T02:20")
		b.operate(func(o *ops.Operator) error { return o.Expire(b.Context(), "sales") })
		b.sell("01-01T00:20 4")
		b.runDue()
		b.want("00: 1 1.00", "hours", totals)
		b.want("00: 1 of the 1 rows that the window had in sales have ex, 01: rows of sales from the window's time have expired or", table.JobRuns,
			`select(.status == "failed") | "\(.window_start[11:13]): \(.error[:52])"`)
		_, err := b.scheduler().RunNow(b.Context(), jobs.Request{Job: "hourly", Window: b.time("01-01T00:00"), Force: true})
		b.check(err)
		b.want("00: 1 4.00", "hours", totals)
	})
}

const chained = `
tables:
  sales: {columns: {ts: datetime, amount: long}}
  hours: {columns: {ts: datetime, amount: long}}
  days: {columns: {amount: long}}
jobs:
  hourly:
    enabled: %t
    trigger: {window: {every: 1h, start: 2027-01-01, retries: 0}}
    steps: [{append: {from: sales, time: ts, summarize: {values: {amount: sum(amount)}}, query: '%s | select(.amount > 0) | .ts = $window.start', to: hours}}]
  daily:
    trigger: {window: {every: 2h, start: 2027-01-01}}
    steps: [{append: {from: hours, time: ts, summarize: {values: {amount: sum(amount)}}, to: days}}]`

const amounts = ".amount | tostring"

func (b *bench) purge(name, jq string) (id string) {
	b.operate(func(o *ops.Operator) error {
		expr, err := o.Plan.Parse(config.JQ{Text: jq}, false)
		b.check(err)
		record, err := o.NewPurge([]ops.PurgeTarget{{Table: name, Expr: expr}}).Commit(b.Context(), time.Hour)
		id = record.ID
		return err
	})
	return id
}

func TestRowsThatLeaveHaveAWindowRunAgain(t *testing.T) {
	onFakeClock(t, "01-01T02:10", func(b *bench) {
		b.write("config.yaml", fmt.Sprintf(chained, true, "."))
		b.sell("01-01T00:10 5", "01-01T01:10 2", "01-01T01:20 1")
		b.runDue()
		b.want("8", "days", amounts)
		b.sell("01-01T00:20 -5")
		b.runDue()
		b.want("3", "days", amounts)
		b.purge("sales", ".amount == 1")
		b.daemon("01-01T02:11")
		b.want("2", "days", amounts)

		id := b.purge("days", "true")
		b.sell("01-01T01:30 10")
		b.runDue()
		s := b.scheduler()
		if err := s.Operator(s.Plan()).Undo(b.Context(), id); err == nil || !strings.Contains(err.Error(), "run their window again") {
			t.Errorf("undoing gave %v", err)
		}
		b.want("12", "days", amounts)
	})
}

func TestAWindowWaitsForPausedAndFailedOnesUpstream(t *testing.T) {
	onFakeClock(t, "01-01T02:10", func(b *bench) {
		b.write("config.yaml", fmt.Sprintf(chained, false, "."))
		b.sell("01-01T00:10 5", "01-01T01:10 2")
		b.runDue()
		b.write("config.yaml", fmt.Sprintf(chained, true, "(select(.amount > 2) // error)"))
		if waiting := b.runDue(); !strings.Contains(waiting["daily"], "hourly --window 2027-01-01T01:00:00Z") {
			t.Errorf("waiting for %v", waiting)
		}
		b.want("", "days", amounts)
		byHand := func(start string) {
			_, err := b.scheduler().RunNow(b.Context(), jobs.Request{Job: "hourly", Window: b.time(start)})
			b.check(err)
		}
		b.write("config.yaml", fmt.Sprintf(chained, true, "."))
		byHand("01-01T01:00")
		b.runDue()
		b.want("7", "days", amounts)
	})
}

func TestRetries(t *testing.T) {
	onFakeClock(t, "01-01T02:00", func(b *bench) {
		b.write("config.yaml", `
tables: {t: {columns: {id: long}}}
jobs:
  j:
    trigger: {window: {every: 1h, start: 2027-01-01, retries: 2, retry_after: 1m}}
    steps: [{ingest: {file: always.json, to: t}}, {ingest: {file: '\($window.start[11:13]).json', to: t}}]`)
		b.write("always.json", `{"id":0}`)
		b.daemon("01-01T02:01")
		b.want("", "t", `"\(.id)"`)
		b.write("01.json", `{"id":1}`)
		b.daemon("01-01T02:10")
		b.want("0, 1", "t", `"\(.id)"`)
		b.want("00 failed 1 02:00, 00 failed 2 02:01, 00 failed 3 02:02, 01 failed 1 02:00, 01 succeeded 2 02:01", table.JobRuns,
			`"\(.window_start[11:13]) \(.status) \(.attempt) \(.started[11:16])"`)
	})
}
