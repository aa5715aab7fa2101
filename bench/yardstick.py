"""DuckDB's side of each workload: `run` times it, `compare` checks streamer's rows against it."""

import os
import resource
import shutil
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
}[workload]

db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": f"{folder}/spill"})
db.execute("set preserve_insertion_order = false; set timezone = 'UTC'; set enable_progress_bar = false")
out = f"{folder}/duckdb"

if command == "run":
    shutil.rmtree(out, ignore_errors=True)
    os.mkdir(out)
    started, cpu = time.perf_counter(), time.process_time()
    db.execute(LOAD)
    for table, query in TABLES.items():
        db.execute(f"copy ({query}) to '{out}/{table}.parquet' (compression zstd, compression_level 1)")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(time.perf_counter() - started, time.process_time() - cpu, peak)
else:
    for table in TABLES:
        columns = db.sql(f"describe from '{out}/{table}.parquet'").fetchall()
        row = ", ".join(f'"{name}"::{"VARCHAR" if kind == "JSON" else kind}' for name, kind, *_ in columns)
        digest = f"select count(*), sum(hash({row})) from "
        theirs = db.sql(f"{digest} '{out}/{table}.parquet'").fetchall()[0]
        ours = db.sql(f"{digest} '{folder}/lake/{table}/data/**/*.parquet'").fetchall()[0]
        if ours != theirs:
            sys.exit(f"{table} differs: streamer has {ours}, DuckDB {theirs} (rows, sum of their hashes)")
        print(f"equal     {table}: {ours[0]} rows")
    print(f"DuckDB {duckdb.__version__}")
