"""Writes and reads Avro and Protobuf with their own libraries, for Gale to agree with.

Usage: other_side.py STEP [BROKERS REGISTRY]. It runs in a folder that has the schemas.
"""

import io
import json
import os
import struct
import sys
import urllib.request
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import grpc_tools
from confluent_kafka import Consumer, Producer, TopicPartition
from google.protobuf import json_format
from grpc_tools import _protoc_compiler

SCHEMA = json.loads(Path("order.avsc").read_text())
AT = datetime(1969, 12, 31, 23, 59, 58, 250000, UTC)
ORDER = {
    "id": -(2**63),
    "at": AT,
    "day": date(2024, 2, 29),
    "price": Decimal("-0.05"),
    "ratio": 0.5,
    "state": "PAID",
    "tags": ["é", ""],
    "counts": {"a": -1},
    "digest": b"\x00\xff",
    "either": "text",
    "chain": {"ok": True, "next": {"ok": False, "next": None}},
    "note": "first",
}
MESSAGE = {
    "id": "-5",
    "at": "1969-12-31T23:59:58.250Z",
    "price": {"cents": "-250", "currency": "NOK"},
    "ratio": 0.1,
    "state": "PAID",
    "sizes": [-1, 300],
    "lines": [{"item": "é", "serial": str(2**64 - 1)}, {}],
    "names": {"-7": "x"},
    "coupon": "",
    "extra": {"a": [1.5, None, {"b": True}]},
    "gift": False,
    "account": 9,
    "digest": "AP8=",
}


def earlier(rename):
    """The schema before `note` was added, or while it had another name."""
    old = [{"name": rename, "type": "string"}] if rename else []
    fields = [{"name": "gone", "type": {"type": "map", "values": "double"}}, *old]
    return {**SCHEMA, "fields": fields + SCHEMA["fields"][:-1]}


def avro(schema, record):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return out.getvalue()


def order_class():
    known = Path(grpc_tools.__file__).parent / "_proto"
    files = ["shop/money.proto", "shop/order.proto"]
    command = ["protoc", "-I.", f"-I{known}", "--python_out=.", *files]
    assert _protoc_compiler.run_main([it.encode() for it in command]) == 0
    sys.path.insert(0, os.getcwd())
    from shop.order_pb2 import Order

    return Order


def registry(path, body=None):
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    content = body and json.dumps(body).encode()
    request = urllib.request.Request(sys.argv[3] + path, content, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def framing(subject, text, **more):
    added = registry(f"/subjects/{subject}/versions", {"schema": text, **more})
    return struct.pack(">bI", 0, added["id"])


def write_files():
    for codec in ("null", "deflate", "snappy"):
        with open(f"in/{codec}.avro", "wb") as out:
            rows = [{**ORDER, "gone": {"a": 1.0}, "id": n} for n in range(3000)]
            fastavro.writer(out, earlier(None), rows, codec, sync_interval=2000)


def read_files():
    rows = []
    for path in Path("out").glob("*.avro"):
        with open(path, "rb") as file:
            rows += fastavro.reader(file)
    rows.sort(key=lambda it: it["id"])
    assert rows == [{**ORDER, "id": n // 3, "note": "none"} for n in range(9000)], rows[:1]


def produce():
    producer, old = Producer({"bootstrap.servers": sys.argv[2]}), {**ORDER, "gone": {}}
    key = framing("avro-key", '"long"') + avro("long", 7)
    for schema, record in [(earlier(None), old), (earlier("remark"), {**old, "remark": "old"})]:
        value = framing("avro-value", json.dumps(schema)) + avro(schema, record)
        producer.produce("avro", value, key)
    whole = framing("avro-value", json.dumps(SCHEMA)) + avro(SCHEMA, ORDER)
    for value in (whole[:-1], b"\0\0\0\x10\0abc", b"\0\x80\0\0\0a", b"{}", whole):
        producer.produce("avro", value, key)

    money = "shop/money.proto"
    framing("money", Path(money).read_text(), schemaType="PROTOBUF")
    references = [{"name": money, "subject": "money", "version": 1}]
    text, order = Path("shop/order.proto").read_text(), order_class()
    # `Order` is the file's second message.
    head = framing("proto-value", text, schemaType="PROTOBUF", references=references) + b"\2\2"
    for value in (json_format.ParseDict(MESSAGE, order()).SerializeToString(), b"\x0f", b""):
        producer.produce("proto", head + value)
    producer.produce("proto", head[:5] + b"\0")
    assert producer.flush(60) == 0


def consume(topic, count):
    consumer = Consumer({"bootstrap.servers": sys.argv[2], "group.id": "other"})
    consumer.assign([TopicPartition(topic, 0, 0)])
    messages = consumer.consume(count, 120)
    consumer.close()
    return messages


def unframed(message):
    zero, number = struct.unpack(">bI", message[:5])
    assert zero == 0
    return registry(f"/schemas/ids/{number}"), message[5:]


def check():
    def read(message):
        entry, payload = unframed(message)
        return fastavro.schemaless_reader(io.BytesIO(payload), json.loads(entry["schema"]))

    found = [(read(it.key()), read(it.value())) for it in consume("avro-out", 3)]
    expected = [(ORDER["id"], {**ORDER, "note": it}) for it in ("none", "old", "first")]
    assert found == expected, found

    order = order_class()
    for message, expected in zip(consume("proto-out", 2), [MESSAGE, {}], strict=True):
        entry, payload = unframed(message.value())
        assert payload[:2] == b"\2\2" and "message Order" in entry["schema"], entry
        # A key's bytes choose its partition, so they must be those that Protobuf itself writes.
        assert payload[2:] == json_format.ParseDict(expected, order()).SerializeToString(), payload

    entry, payload = unframed(consume("json-out", 1)[0].value())
    assert json.loads(entry["schema"])["properties"].keys() == json.loads(payload).keys(), entry


globals()[sys.argv[1]]()
