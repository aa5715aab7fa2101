"""The shop workload on Spark Structured Streaming and Delta, exactly once. rivals.go gives the arguments and output.

An argument before those says how the derived tables are made. With `cached`, one query writes all tables from its cached batch.
With `chained`, a query for each reads the Delta table of events.
"""

import os
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from pyspark.sql import SparkSession, functions

method, broker, folder, tables, *passes = sys.argv[1:]
folder, tables = Path(folder), tables.split(",")
jars, cores = Path(os.environ["STREAMER_PEERS"]), len(os.sched_getaffinity(0))
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"

SETTINGS = {
    "spark.jars": ",".join(str(jar) for part in ("delta", "spark-kafka") for jar in jars.glob(f"{part}/*.jar")),
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-Xms4g -XX:+UseParallelGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.warehouse.dir": f"{folder}/warehouse",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": cores,
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.hadoop.parquet.compression.codec.zstd.level": 1,
    "spark.databricks.delta.snapshotPartitions": 1,
    # Work that streamer does, and that Spark can be spared.
    "spark.databricks.delta.stats.collect": "false",
    "spark.databricks.delta.writeChecksumFile.enabled": "false",
}
KAFKA = {
    "kafka.bootstrap.servers": broker,
    "startingOffsets": "earliest",
    "kafka.max.poll.records": 10_000,
    "kafka.max.partition.fetch.bytes": 8 << 20,
    "kafka.receive.buffer.bytes": -1,
}
EVENT = """id long, ts string, type string, service string, user struct<id: long, country: string>, session string,
    url string, agent string, status int, latency_ms double, message string, items string"""

spark = SparkSession.builder.master(f"local[{cores}]").config(map=SETTINGS).getOrCreate()
jvm = Path(f"/proc/{spark.sparkContext._gateway.proc.pid}")
teams = dict(spark.read.csv(f"{folder.parent}/examples/shop/services.csv", header=True).collect())
team = functions.create_map(*(functions.lit(text) for pair in teams.items() for text in pair))

POLICIES = {
    "errors": lambda events: events.where("status >= 500").select("id", "ts", "service", team[events.service].alias("team"), "message"),
    "order_items": lambda events: events.where("type = 'order'")
    .selectExpr("id", "ts", "inline(from_json(items, 'array<struct<sku: string, qty: int, price: double>>'))")
    .selectExpr("id as order_id", "ts", "sku", "qty", "qty * price as total"),
    "views": lambda events: events.where("type = 'view'").selectExpr(
        "ts", "user_id", "substring_index(url, '?', 1) as path", "if(latency_ms > 200, 'slow', 'ok') as speed"
    ),
}


def read_events(topic):
    messages = spark.readStream.format("kafka").options(subscribe=topic, **KAFKA).load()
    return messages.select(functions.from_json(messages.value.cast("string"), EVENT).alias("e")).selectExpr(
        "e.id", "timestamp(e.ts) as ts", "e.type", "e.service", "e.user.id as user_id", "e.user.country",
        "e.session", "e.url", "e.agent", "e.status", "e.latency_ms", "e.message", "e.items",
    )


def writer(rows, table):
    """With no bound on a batch, the whole backlog is one batch and one commit."""
    return rows.writeStream.trigger(availableNow=True).option("checkpointLocation", f"{folder}/checkpoints/{table}")


def start(rows, table):
    return writer(rows, table).format("delta").start(f"{folder}/{table}")


def busy_seconds(*queries):
    """From the start of the first batch to the end of the last, which leaves out starting and stopping the queries."""
    spans = []
    for query in queries:
        query.awaitTermination()
        for batch in query.recentProgress:
            began = datetime.fromisoformat(batch.timestamp.replace("Z", "+00:00")).timestamp()
            if batch.numInputRows:
                spans += [began, began + batch.durationMs["triggerExecution"] / 1000]
    return max(spans) - min(spans)


def fan_out(events, batch):
    def write(table):
        rows = POLICIES[table](events) if table in POLICIES else events
        rows.write.format("delta").mode("append").options(txnAppId="shop", txnVersion=batch).save(f"{folder}/{table}")

    events.persist()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, tables))
    events.unpersist()


def drain(topic):
    derived = [table for table in tables if table in POLICIES]
    if derived and method == "cached":
        return busy_seconds(writer(read_events(topic), "events").foreachBatch(fan_out).start())
    seconds = busy_seconds(start(read_events(topic), "events"))
    if derived:
        events = spark.readStream.format("delta").load(f"{folder}/events")
        seconds += busy_seconds(*[start(POLICIES[table](events), table) for table in derived])
    return seconds


def cpu_seconds():
    user, system = (jvm / "stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") + time.process_time()


for topic in passes:
    shutil.rmtree(folder, ignore_errors=True)
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    cpu = cpu_seconds()
    seconds = drain(topic.split(":")[0])
    print(seconds, cpu_seconds() - cpu, int(re.search(r"VmHWM:\s*(\d+)", (jvm / "status").read_text())[1]) / 1024, flush=True)

for table in tables:
    files = spark.read.format("delta").load(f"{folder}/{table}").inputFiles()
    (folder / f"{table}.files").write_text("\n".join(re.sub("^file:/*", "/", file) for file in files))
spark.stop()
