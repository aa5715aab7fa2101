"""Reads a Delta table with Spark, and prints one line for each filter: a JSON list of the rows that it got.

    spark.py TABLE_FOLDER SQL_FILTER...

Each row is JSON text, with its values spelled as `streamer query` spells them.
"""

import json
import os
import sys
import tempfile

from pyspark.sql import SparkSession, functions

folder, *filters = sys.argv[1:]
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


def spelled(field):
    column = functions.col(f"`{field.name}`")
    if field.dataType.typeName() == "timestamp":
        column = functions.date_format(column, "yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'")
    return column.alias(field.name)


with tempfile.TemporaryDirectory() as scratch:
    settings = {
        "spark.jars": os.environ["STREAMER_PEERS"] + "/delta/*.jar",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.jsonGenerator.ignoreNullFields": "false",
        "spark.sql.warehouse.dir": scratch,
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "2",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    table = spark.read.format("delta").load(folder)
    for condition in filters:
        rows = table.where(condition).select([spelled(field) for field in table.schema])
        print(json.dumps(rows.toJSON().collect()))
    spark.stop()
