"""Reads a table with outside readers, and prints one line of JSON for each: its name and the rows that it got.

    readers.py LAKE TABLE [COLUMN OPERATOR PYTHON_EXPRESSION]

LAKE is a folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX. The rest is a filter, which lets a reader use statistics.
"""

import base64
import datetime
import decimal
import json
import math
import os
import sys

import deltalake
import duckdb
import pyarrow
import pyarrow.dataset
import pyarrow.fs

lake, name, *condition = sys.argv[1:]
location = f"{lake}/{name}"
operand = eval(condition[2], {"datetime": datetime, "decimal": decimal}) if condition else None
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("set timezone = 'UTC'")


def plain(v):
    if isinstance(v, datetime.datetime):
        return v.astimezone(datetime.UTC).replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"
    if isinstance(v, datetime.date):
        return v.isoformat()
    if isinstance(v, decimal.Decimal):
        return format(v, "f")
    if isinstance(v, bytes):
        return base64.b64encode(v).decode()
    return repr(v) if isinstance(v, float) and not math.isfinite(v) else v


def show(reader, table):
    columns = [c for c in table.column_names if not c.startswith("_")]
    rows = [json.dumps({c: plain(row[c]) for c in columns}, sort_keys=True, ensure_ascii=False) for row in table.select(columns).to_pylist()]
    print(json.dumps({"reader": reader, "rows": sorted(rows)}))


def with_duckdb(source):
    where = f'where "{condition[0]}" {condition[1]} ?' if condition else ""
    return pyarrow.table(db.sql(f"from {source} {where}", params=[operand] if condition else None))


options = None
if lake.startswith("s3://"):
    options = {"endpoint_url": os.environ["PEER_S3_ENDPOINT"], "allow_http": "true"}
    bucket = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["PEER_S3_ENDPOINT"], region="us-east-1")
    show("pyarrow on the folder", pyarrow.dataset.dataset(location[len("s3://") :] + "/data", filesystem=bucket, partitioning="hive").to_table())
elif lake.startswith("az://"):
    options = {"account_name": os.environ["AZURE_STORAGE_ACCOUNT"], "account_key": os.environ["AZURE_STORAGE_KEY"]}
    options |= {"endpoint": os.environ["PEER_AZURE_ENDPOINT"], "allow_http": "true"}
elif not os.environ.get("PEER_DELTA_ONLY"):
    show("DuckDB on the folder", with_duckdb(f"read_parquet('{location}/data/**/*.parquet', union_by_name = true)"))

delta = deltalake.DeltaTable(location, storage_options=options)
show("deltalake with pyarrow", delta.to_pyarrow_table(filters=[(condition[0], condition[1], operand)] if condition else None))
if not condition:
    show("deltalake with DataFusion", pyarrow.table(deltalake.QueryBuilder().register("t", delta).execute("select * from t").read_all()))
sys.stdout.flush()
os._exit(0)  # the readers' threads can hang or abort at exit
