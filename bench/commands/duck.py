"""Runs one statement in DuckDB, or checks that two queries give the same rows. Its seconds and CPU seconds go to stderr."""

import sys
import time

import duckdb

db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": "spill"})
db.execute("set preserve_insertion_order = false; set timezone = 'UTC'; set enable_progress_bar = false")
started, cpu = time.perf_counter(), time.process_time()

if len(sys.argv) == 2:
    db.execute(sys.argv[1])
else:
    columns = db.sql(f"describe {sys.argv[2]}").fetchall()
    row = ", ".join(f'"{name}"::{kind}' for name, kind, *_ in columns)
    got, want = (db.sql(f"select count(*), sum(hash({row})) from ({query})").fetchall()[0] for query in sys.argv[1:])
    if got != want or got[0] == 0:
        sys.exit(f"streamer has {got}, and should have {want} (rows, sum of their hashes)")

print(time.perf_counter() - started, time.process_time() - cpu, file=sys.stderr)
