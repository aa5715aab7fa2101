package main

import (
	"fmt"
	"strings"
	"time"
)

// trial is one command, and DuckDB's way to do the same. Both run in a folder of their own.
type trial struct {
	name, config string
	prepare      func(dir string) error
	args         []string
	// sql is empty if DuckDB cannot do it.
	sql string
	// got and want are queries whose rows must be equal. Without them both sides must print as many lines, and with sameText the same ones.
	got, want string
	sameText  bool
}

const (
	flatEvents = `
tables:
  events:
    columns: {id: long, ts: datetime, type: string, service: string, user_id: long, country: string, session: string,
      url: string, agent: string, status: int, latency_ms: real, message: string, items: dynamic}
`
	viewsTable = `
  views:
    columns: {ts: datetime, user_id: long, path: string, speed: string}
`
	viewsJQ  = `select(.type == "view") | {ts, user_id, path: (.url | split("?")[0]), speed: (if .latency_ms > 200 then "slow" else "ok" end)}`
	viewsSQL = `select ts, user_id, split_part(url, '?', 1) as path, case when latency_ms > 200 then 'slow' else 'ok' end as speed
		from ` + stored + ` where type = 'view'`

	totalsJob = `
  totals:
    columns: {service: string, events: long, statuses: long, slowest: real}
jobs:
  totals:
    %s
    steps:
      - append: {from: events, to: totals, %s summarize: {by: [service], values: {events: count, statuses: sum(status), slowest: max(latency_ms)}}}
`
	totalsSQL = `select service, count(*) as events, sum(status)::bigint as statuses, max(latency_ms) as slowest from ` + stored

	// These are the files of the lakes that trials start from.
	batched = `'../batched/lake/events/data/*.parquet'`
	stored  = `'../stored/lake/events/data/*.parquet'`
	small   = `'../small/lake/events/data/*.parquet'`

	items  = `struct(sku varchar, qty integer, price double)[]`
	fields = `id: 'bigint', ts: 'timestamptz', type: 'varchar', service: 'varchar', session: 'varchar', url: 'varchar', agent: 'varchar',
		status: 'integer', latency_ms: 'double', message: 'varchar'`
	flatten = `select id, ts, type, service, "user".id as user_id, "user".country as country, session, url, agent, status, latency_ms, message,
		items::json as items from `
)

// nestedEvents takes the events as they are generated.
var nestedEvents = strings.NewReplacer("user_id: long", "user_id: {type: long, from: .user.id}", "country: string", "country: {type: string, from: .user.country}").Replace(flatEvents)

func readJSON(file string) string {
	return fmt.Sprintf(`read_json('%s', format = 'newline_delimited', columns = {%s, "user": 'struct(id bigint, country varchar)', items: 'json'})`, file, fields)
}

func trials() []trial {
	const policy = "    policies: [{source: events, query: '" + viewsJQ + "'}]\n"
	user := firstUser()
	return []trial{
		ingest("json", "events.jsonl", nestedEvents, jsonFile, flatten+readJSON("events.jsonl")),
		ingest("gzip", "events.jsonl.gz", nestedEvents, gzipFile, flatten+readJSON("events.jsonl.gz")),
		ingest("csv", "events.csv", strings.Replace(flatEvents, "items: dynamic", "items: {type: dynamic, from: .items | fromjson}", 1),
			copyOfStored("* exclude (_ingested_at, _batch) replace (strftime(ts, '%Y-%m-%dT%H:%M:%S.%gZ') as ts)"),
			"from read_csv('events.csv', types = {"+fields+", user_id: 'bigint', country: 'varchar', items: 'json'})"),
		ingest("parquet", "events.parquet", nestedEvents,
			copyOfStored(`* exclude (_ingested_at, _batch, user_id, country) replace (items::json::`+items+` as items), {id: user_id, country: country} as "user"`),
			flatten+"'events.parquet'"),
		ingest("avro", "events.avro", nestedEvents, avroFile, ""),

		query("count", true, "select count(*) as count from "+stored, "--count"),
		query("count-by", true, "select country, count(*) as count from "+stored+" group by country", "--count", "--by", "country"),
		query("filter", true, fmt.Sprintf("select id, url from %s where user_id = %d", stored, user), fmt.Sprintf("select(.user_id == %d) | {id, url}", user)),
		query("all", false, "select * replace (items::json as items) from "+stored),
		query("limit", false, "from "+stored+" limit 10", "--limit", "10"),

		fills("backfill", "views", flatEvents+viewsTable+policy, viewsSQL, "backfill", "views"),
		fills("rebuild", "views", flatEvents+viewsTable+policy, viewsSQL, "rebuild", "views").after("backfill", "views"),
		fills("append", "views", flatEvents+viewsTable, viewsSQL, "append", "views", "--from", "events", viewsJQ),
		fills("compact", "events", flatEvents, "from "+batched, "compact", "events").from(batchedLake),
		fills("compact-ordered", "events", flatEvents+"    order_by: [user_id, ts desc]\n", "from "+stored+" order by user_id, ts desc", "compact", "events"),
		fills("compact-small", "events", flatEvents, "from "+small, "compact", "events").from(smallLake),
		fills("purge", "events", flatEvents, fmt.Sprintf("from %s where user_id <> %d", stored, user), "purge", "events", fmt.Sprint(".user_id == ", user), "--yes", "--now"),

		export("csv", "csv", "from read_csv('%s', types = {"+fields+"})"),
		export("json", "jsonl", "from read_json('%s', columns = {"+fields+", user_id: 'bigint', country: 'varchar', items: 'json'})"),
		export("parquet", "parquet", "from '%s'"),

		fills("job-summarize", "totals", flatEvents+fmt.Sprintf(totalsJob, "", ""), totalsSQL+" group by service", "jobs", "run", "totals"),
		windows(),
	}
}

// windows has DuckDB, too, query each hour and write a file for it.
func windows() trial {
	trigger := fmt.Sprintf("trigger: {window: {every: 1h, start: '%s', end: '%s'}}", start.Format(time.RFC3339), start.Add(span).Format(time.RFC3339))
	t := fills("job-windows", "totals", flatEvents+fmt.Sprintf(totalsJob, trigger, "time: ts,"), "", "jobs", "run", "--due")
	t.sql, t.want = "", "from 'duckdb-*.parquet'"
	for from := start; from.Before(start.Add(span)); from = from.Add(time.Hour) {
		t.sql += fmt.Sprintf("copy (%s where ts >= '%s' and ts < '%s' group by service) to 'duckdb-%d.parquet' (compression zstd, compression_level 1);",
			totalsSQL, from.Format(time.RFC3339), from.Add(time.Hour).Format(time.RFC3339), from.Unix())
	}
	return t
}

// events gives rows in a form that does not depend on how JSON was spelled.
func events(query string) string {
	return "select * replace (items::json::" + items + " as items) from (select columns(lambda name: name[1] <> '_') from (" + query + "))"
}

func toParquet(query string) string {
	return "copy (" + query + ") to 'duckdb.parquet' (compression zstd, compression_level 1)"
}

func tableFiles(name string) string { return "from 'lake/" + name + "/data/*.parquet'" }

func ingest(name, file, config string, write func(path string) error, query string) trial {
	t := trial{
		name: "ingest-" + name, config: config, args: []string{"ingest", "events", file}, got: events(tableFiles("events")), want: events("from 'duckdb.parquet'"),
		prepare: func(dir string) error { return write(dir + "/" + file) },
	}
	if query != "" {
		t.sql = toParquet(query)
		return t
	}
	t.want, t.prepare = events("from "+stored), func(dir string) error {
		if err := storedLake.make(dir); err != nil {
			return err
		}
		return write(dir + "/" + file)
	}
	return t
}

func query(name string, sameText bool, query string, args ...string) trial {
	return trial{
		name: "query-" + name, config: flatEvents, prepare: storedLake.link, args: append([]string{"query", "events"}, args...),
		sql: "copy (" + query + ") to '/dev/stdout' (format json)", sameText: sameText,
	}
}

// fills is a command that leaves a table with the rows of a query.
func fills(name, table, config, query string, args ...string) trial {
	return trial{name: name, config: config, prepare: storedLake.link, args: args, sql: toParquet(query), got: tableFiles(table), want: "from 'duckdb.parquet'"}
}

func (t trial) from(l lake) trial {
	t.prepare = l.link
	return t
}

// after has another command run first, untimed.
func (t trial) after(args ...string) trial {
	first := t.prepare
	t.prepare = func(dir string) (err error) {
		if err = first(dir); err == nil {
			_, err = streamer(dir, nil, nil, args...)
		}
		return err
	}
	return t
}

// export takes a query with %s for the files.
func export(format, extension, reader string) trial {
	t := trial{
		name: "export-" + format, config: flatEvents, prepare: storedLake.link, args: []string{"export", "events", "--to", "out", "--format", format},
		sql: fmt.Sprintf("copy (select * replace (items::json as items) from %s) to 'duckdb.%s'", stored, extension),
		got: events(fmt.Sprintf(reader, "out/*."+extension)), want: events(fmt.Sprintf(reader, "duckdb."+extension)),
	}
	if format == "parquet" {
		t.sql = toParquet("from " + stored)
	}
	return t
}
