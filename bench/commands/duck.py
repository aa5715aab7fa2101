"""Runs the SQL on stdin in DuckDB or, given two queries with a NUL between them, checks that their rows are equal.

Its seconds and CPU seconds go to stderr.
"""

import sys
import time

import duckdb

db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": "spill"})
db.execute("set preserve_insertion_order = false; set timezone = 'UTC'; set enable_progress_bar = false")
scripts = sys.stdin.read().split("\0")
started, cpu = time.perf_counter(), time.process_time()

if len(scripts) == 1:
    db.execute(scripts[0])
else:
    columns = db.sql(f"describe {scripts[1]}").fetchall()
    row = ", ".join(f'"{name}"::{kind}' for name, kind, *_ in columns)
    got, want = (db.sql(f"select count(*), sum(hash({row})) from ({query})").fetchall()[0] for query in scripts)
    if got != want or got[0] == 0:
        sys.exit(f"streamer has {got}, and should have {want} (rows, sum of their hashes)")

print(time.perf_counter() - started, time.process_time() - cpu, file=sys.stderr)
