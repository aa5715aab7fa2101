"""DuckDB's side of each workload: `run` times it, `compare` checks streamer's rows against it."""

import os
import resource
import sys
import time

import duckdb

command, workload, source, folder = sys.argv[1:]

LOG_LINE = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d+) (\d+) "[^"]*" "([^"]*)"$'

VERSIONS = ["os_version", "app_version", "engine_version", "signature_version"]
WIDE = {"id": "varchar"}
for i in range(82):
    prefix, kind = [("label", "varchar"), ("count", "integer"), ("ratio", "double")][i % 3]
    WIDE[VERSIONS[i // 3] if i in (0, 3, 6, 9) else f"{prefix}_{i // 3 + 1}"] = kind

SPARSE = {f"{prefix}{i}": kind for i in range(100) for prefix, kind in [("s", "varchar"), ("n", "bigint"), ("r", "double")]}


def read_json(**columns):
    return f"read_json('{source}', format = 'newline_delimited', columns = {columns})"


# Each workload is a statement that parses the file once, if several tables need it, and a query for each table.
LOAD, TABLES = {
    "shop": (
        f"""create temp table e as
        select id, ts, type, service, "user".id as user_id, "user".country as country, session, url, agent, status, latency_ms, message, items
        from read_json('{source}', format = 'newline_delimited', columns = {{
            id: 'bigint', ts: 'timestamp', type: 'varchar', service: 'varchar', "user": 'struct(id bigint, country varchar)',
            session: 'varchar', url: 'varchar', agent: 'varchar', status: 'integer', latency_ms: 'double', message: 'varchar', items: 'json'}})""",
        {
            "events": "from e",
            "errors": f"""select id, ts, service, team, message
                from e left join read_csv('{folder}/examples/shop/services.csv', header = true) using (service) where status >= 500""",
            "order_items": """select id as order_id, ts, i.sku, i.qty, i.qty * i.price as total from (
                select id, ts, unnest(from_json(items, '[{"sku": "varchar", "qty": "integer", "price": "double"}]')) as i
                from e where type = 'order')""",
            "views": """select ts, user_id, split_part(url, '?', 1) as path, case when latency_ms > 200 then 'slow' else 'ok' end as speed
                from e where type = 'view'""",
        },
    ),
    "wide": (
        f"create temp table d as from read_csv('{source}', columns = {WIDE}, header = false, auto_detect = false)",
        {"devices": "from d", "versions": f"select {', '.join(VERSIONS)} from d"},
    ),
    "logs": (
        "select 1",
        {
            "requests": f"""select m.ip, strptime(m.time, '%d/%b/%Y:%H:%M:%S %z') as time, m.method, m.path,
                m.status::integer as status, m.bytes::bigint as bytes, m.agent from (
                select regexp_extract(line, '{LOG_LINE}', ['ip', 'time', 'method', 'path', 'status', 'bytes', 'agent']) as m
                from read_csv('{source}', columns = {{line: 'varchar'}}, delim = e'\\x01', quote = '', escape = '', header = false, auto_detect = false))""",
        },
    ),
    "small": (
        "select 1",
        {"readings": f"""select epoch_ms("at") as "at", sensor, value, ok from {read_json(at="bigint", sensor="varchar", value="double", ok="boolean")}"""},
    ),
    "large": (
        f"""create temp table d as from {read_json(id="bigint", ts="timestamp", title="varchar", body="varchar", spans="json")}""",
        {
            "documents": "from d",
            "summaries": """select id, characters, len(scores) as spans, len(list_filter(scores, lambda s: s.score > 0.9)) as sure from (
                select id, length(body) as characters, from_json(spans, '[{"score": "double"}]') as scores from d)""",
        },
    ),
    "messy": (
        "select 1",
        {
            "tickets": "select * exclude (agent), agent.team from "
            + read_json(
                id="bigint", ts="timestamp", customer="varchar", city="varchar", subject="varchar", url="varchar", state="varchar",
                priority="integer", amount="double", paid="boolean", agent="struct(team varchar)",
            )
        },
    ),
    "sparse": ("select 1", {"events": "from " + read_json(id="bigint", ts="timestamp", **SPARSE)}),
    "tenants": (
        "set partitioned_write_max_open_files = 1000",
        {
            "calls": "from "
            + read_json(id="bigint", ts="timestamp", tenant="varchar", user="bigint", action="varchar", resource="varchar", ms="double", note="varchar")
        },
    ),
    "idioms": (
        "create temp table s as from "
        + read_json(
            id="bigint", created="timestamp", seen="bigint", email="varchar", first="varchar", last="varchar", nick="varchar", agent="varchar", tags="varchar",
            labels="map(varchar, varchar)", usage="map(varchar, bigint)", cart="struct(cents bigint, sku varchar, qty bigint)[]",
        ),
        {
            "people": """select id, lower(email) as email, split_part(lower(email), '@', -1) as domain, first || ' ' || last as name,
                coalesce(nick, first) as nick, regexp_matches(agent, 'bot|crawler|spider', 'i') as bot,
                to_json(list_sort(list_distinct(string_split(upper(tags), ',')))) as tags,
                to_json(map_from_entries([{key: e.key[5:], value: e.value} for e in map_entries(labels) if starts_with(e.key, 'app_')])) as app,
                list_sum([i.qty * i.cents for i in cart])::bigint as cents, array_to_string([i.sku for i in list_sort(cart)], ' ') as skus,
                strftime(created, '%Y-%m-%d') as day, make_timestamp(seen * 1000000) as seen, (seen - epoch(created)::bigint) // 86400 as age_days from s""",
            "usage": """select id, e.key as meter, e.value as amount, total, most from (
                select id, unnest(map_entries(usage)) as e, list_sum(map_values(usage))::bigint as total, list_max(map_values(usage)) as most from s)
                where e.value >= 500""",
        },
    ),
    "twenty": (
        """create temp table e as select * exclude ("user"), "user".id as user_id, "user".country from """
        + read_json(
            id="bigint", ts="timestamp", type="varchar", service="varchar", user="struct(id bigint, country varchar)",
            session="varchar", url="varchar", status="integer", latency_ms="double", message="varchar",
        ),
        {
            **{f"country_{c.lower()}": f"select id, ts, user_id, url from e where country = '{c}'" for c in "DE US GB FR TR BR IN JP".split()},
            **{f"service_{i}": f"select id, ts, status, latency_ms, message from e where service = 'svc-{i}'" for i in range(4)},
            **{f"{kind}s": f"select ts, user_id, session from e where type = '{kind}'" for kind in ["view", "cart", "order"]},
            "errors": "select id, ts, service, message from e where status >= 500",
            "missing": "select ts, url from e where status = 404",
            "slow": "select id, service, latency_ms from e where latency_ms > 200 and status < 500",
            "timeouts": "select id, ts, service from e where contains(message, 'timeout')",
            "from_ads": "select ts, user_id, country from e where ends_with(url, 'ref=ad')",
        },
    ),
}[workload]
PARTITION_BY = {"tenants": "tenant"}.get(workload)

db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": f"{folder}/spill"})
db.execute("set preserve_insertion_order = false; set timezone = 'UTC'; set enable_progress_bar = false")
out = f"{folder}/duckdb"

if command == "run":
    if os.path.exists(out):  # moved aside, as streamer's lake is
        os.rename(out, f"{out}-{time.time_ns()}")
    os.mkdir(out)
    started, cpu = time.perf_counter(), time.process_time()
    db.execute(LOAD)
    for table, query in TABLES.items():
        layout = f", partition_by ({PARTITION_BY})" if PARTITION_BY else ""
        db.execute(f"copy ({query}) to '{out}/{table}.parquet' (format parquet, compression zstd, compression_level 1{layout})")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(time.perf_counter() - started, time.process_time() - cpu, peak)
else:
    for table in TABLES:
        files = f"{out}/{table}.parquet" + ("/*/*.parquet" if PARTITION_BY else "")
        columns = db.sql(f"describe from '{files}'").fetchall()
        row = ", ".join(f'"{name}"::{"VARCHAR" if kind == "JSON" else kind}' for name, kind, *_ in columns)
        digest = f"select count(*), sum(hash({row})) from "
        theirs = db.sql(f"{digest} '{files}'").fetchall()[0]
        ours = db.sql(f"{digest} '{folder}/lake/{table}/data/**/*.parquet'").fetchall()[0]
        if ours != theirs:
            sys.exit(f"{table} differs: streamer has {ours}, DuckDB {theirs} (rows, sum of their hashes)")
        print(f"equal     {table}: {ours[0]} rows")
    print(f"DuckDB {duckdb.__version__}")
