"""Checks that a rival has committed the same tables and rows as streamer.

    compare.py LAKE RIVAL_FOLDER
"""

import sys
from pathlib import Path

import duckdb

lake, rival = map(Path, sys.argv[1:])
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("set timezone = 'UTC'; set enable_progress_bar = false")

# The Iceberg sink reorders the keys of JSON that it stores as text.
ITEMS = """from_json(items::varchar, '[{"sku": "varchar", "qty": "integer", "price": "double"}]')"""

tables = sorted(path.stem for path in rival.glob("*.files"))
written = sorted({path.relative_to(lake).parts[0] for path in lake.glob("*/data/**/*.parquet")})
if tables != written:
    sys.exit(f"streamer wrote {written}, {rival.name} {tables}")

for table in tables:
    ours = db.read_parquet(f"{lake}/{table}/data/**/*.parquet", hive_partitioning=False)
    theirs = db.read_parquet((rival / f"{table}.files").read_text().splitlines())
    columns = [(name, kind) for name, kind in zip(ours.columns, ours.types) if not name.startswith("_")]
    row = ", ".join(ITEMS if name == "items" else f'"{name}"::{kind}' for name, kind in columns)
    ours, theirs = (side.aggregate(f"count(*), sum(hash({row}))").fetchall()[0] for side in (ours, theirs))
    if ours != theirs:
        sys.exit(f"{table} differs: streamer has {ours}, {rival.name} {theirs} (rows, sum of their hashes)")
    print(f"equal     {table}: {ours[0]} rows")
