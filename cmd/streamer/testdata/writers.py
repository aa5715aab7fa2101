"""Writes records with outside libraries: `files FOLDER`, or `messages FOLDER BROKER TOPIC REGISTRY`."""

import datetime as dt
import json
import sys
import uuid
from decimal import Decimal

command, folder, *rest = sys.argv[1:]
AT = dt.datetime(2026, 7, 3, 19, 32, 3, 456, dt.timezone.utc)
GUID = uuid.UUID("0e984725-c51c-4bf4-9960-e1c80e27aba0")
FULL = {
    "id": 9007199254740993, "name": "café", "day": dt.date(2026, 1, 1), "at": AT, "clock": dt.time(1, 2, 3, 500000),
    "local": dt.datetime(2026, 7, 3, 21, 0), "total": Decimal("-1.23"), "guid": GUID, "blob": b"\xff\x85", "ratio": 0.5,
    "items": [{"sku": "a", "sizes": [1, 2]}, {"sku": None, "sizes": []}], "tags": {"k": 1},
}
ROWS = [FULL, dict.fromkeys(FULL) | {"id": 0}]


def avro_schema():
    def logical(physical, name, **more):
        return {"type": physical, "logicalType": name, **more}

    item = {"type": "record", "name": "Item", "fields": [
        {"name": "sku", "type": ["null", "string"]}, {"name": "sizes", "type": {"type": "array", "items": "int"}}]}
    types = {
        "id": "long", "name": "string", "day": logical("int", "date"), "at": logical("long", "timestamp-micros"),
        "clock": logical("int", "time-millis"), "local": logical("long", "local-timestamp-millis"),
        "total": logical("bytes", "decimal", precision=6, scale=2), "guid": logical("string", "uuid"), "blob": "bytes",
        "ratio": "float", "items": {"type": "array", "items": item}, "tags": {"type": "map", "values": "int"},
    }
    return {"type": "record", "name": "Row", "fields": [{"name": name, "type": ["null", kind]} for name, kind in types.items()]}


PROTO = """syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
message Other { int32 n = 1; }
message Click {
  enum Kind { VIEW = 0; BUY = 1; }
  message Item { string sku = 1; }
  uint64 id = 1; Kind kind = 2; google.protobuf.Timestamp at = 3; google.protobuf.Duration took = 4; repeated Item items = 5;
  map<string, int32> tags = 6; optional string coupon = 7; google.protobuf.Int32Value count = 8; bytes blob = 9;
}"""

if command == "files":
    import fastavro
    import pyarrow as pa
    import pyarrow.parquet as pq

    for codec in ["null", "deflate"]:
        with open(f"{folder}/{codec}.avro", "wb") as file:
            fastavro.writer(file, avro_schema(), ROWS, codec=codec)
    schema = pa.schema({
        "id": pa.int64(), "name": pa.string(), "day": pa.date32(), "at": pa.timestamp("ns", "UTC"), "clock": pa.time32("ms"),
        "local": pa.timestamp("ms"), "total": pa.decimal128(6, 2), "guid": pa.uuid(), "blob": pa.binary(), "ratio": pa.float32(),
        "items": pa.list_(pa.struct({"sku": pa.string(), "sizes": pa.list_(pa.int8())})), "tags": pa.map_(pa.string(), pa.uint32()),
    })
    table = pa.Table.from_pylist([row | {"guid": row["guid"] and GUID.bytes} for row in ROWS], schema)
    pq.write_table(table, f"{folder}/snappy.parquet")
    pq.write_table(table, f"{folder}/zstd.parquet", compression="zstd", data_page_version="2.0", store_decimal_as_integer=True, row_group_size=1)
else:
    import grpc_tools.protoc
    from confluent_kafka import Producer
    from confluent_kafka.schema_registry import SchemaRegistryClient, record_subject_name_strategy
    from confluent_kafka.schema_registry.avro import AvroSerializer
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
    from confluent_kafka.serialization import MessageField, SerializationContext

    broker, topic, url = rest
    with open(f"{folder}/click.proto", "w") as file:
        file.write(PROTO)
    assert grpc_tools.protoc.main(["", f"-I{folder}", f"-I{grpc_tools.__path__[0]}/_proto", f"--python_out={folder}", "click.proto"]) == 0
    sys.path.append(folder)
    from click_pb2 import Click

    click = Click(id=2**64 - 1, kind=Click.BUY, at=AT, took=dt.timedelta(seconds=1.5), items=[{"sku": "a"}], tags={"k": 1}, count={"value": 0}, blob=b"\xff\x85")
    with open(f"{folder}/click.pb", "wb") as file:
        file.write(click.SerializeToString())
    registry, producer = SchemaRegistryClient({"url": url}), Producer({"bootstrap.servers": broker})
    context, by_record = SerializationContext(topic, MessageField.VALUE), {"subject.name.strategy": record_subject_name_strategy}
    key_schema = {"type": "record", "name": "Key", "fields": [{"name": "tenant", "type": "string"}]}
    key = AvroSerializer(registry, json.dumps(key_schema), conf=by_record)({"tenant": "x"}, SerializationContext(topic, MessageField.KEY))
    for row in ROWS:
        producer.produce(topic, AvroSerializer(registry, json.dumps(avro_schema()), conf=by_record)(row, context), key, headers={"table": "rows"})
    producer.produce(topic, ProtobufSerializer(Click, registry, by_record)(click, context), key, headers={"table": "clicks"})
    assert producer.flush(30) == 0
