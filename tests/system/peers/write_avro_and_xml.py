"""Writes Avro files with fastavro and XML with ElementTree: write_avro_and_xml.py WHAT FOLDER."""

import datetime as dt
import io
import sys
import uuid
import zlib
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import fastavro
import pyarrow

SYNC = b"0123456789abcdef"
ID = {"type": "record", "name": "Row", "fields": [{"name": "id", "type": "long"}]}


def avro(schema: Any, rows: Any, codec: str = "null") -> bytes:
    out = io.BytesIO()
    fastavro.writer(out, schema, rows, codec, sync_interval=500, sync_marker=SYNC)
    return out.getvalue()


def long(number: int) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, "long", number)
    return out.getvalue()


def header(schema: Any, codec: str = "null") -> bytes:
    return avro(schema, []).replace(b"codec\x08null", b"codec" + long(len(codec)) + codec.encode())


def block(count: int, data: bytes) -> bytes:
    return long(count) + long(len(data)) + data + SYNC


def compressed(codec: str, data: bytes) -> bytes:
    """fastavro needs further packages for these two codecs."""
    if codec == "zstandard":
        return bytes(pyarrow.compress(data, "zstd"))
    return bytes(pyarrow.compress(data, "snappy")) + zlib.crc32(data).to_bytes(4, "big")


def logical(base: str, name: str, **more: Any) -> dict[str, Any]:
    return {"type": base, "logicalType": name, **more}


def record(name: str, **fields: Any) -> dict[str, Any]:
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def types() -> dict[str, bytes]:
    moment = dt.datetime(2026, 3, 14, 1, 2, 3, 456000, dt.UTC)
    columns = {
        "null": ("null", None),
        "truth": ("boolean", True),
        "order id": ("long", -(2**63)),
        "float": ("float", 0.1),
        "double": ("double", 1e300),
        "nan": ("double", float("nan")),
        "text": ("string", '007 "é"\n'),
        "bytes": ("bytes", b"\xff\x00"),
        "fixed": ({"type": "fixed", "name": "a.Two", "size": 2}, b"ab"),
        "again": ("a.Two", b"cd"),
        "enum": ({"type": "enum", "name": "Size", "symbols": ["S", "M"]}, "M"),
        "union": (["null", "string", "int"], 7),
        "array": ({"type": "array", "items": ["null", "int"]}, [1, None]),
        "map": ({"type": "map", "values": "int"}, {"a": 1, "b": 2}),
        "list": (record("b.Node", next=["null", "Node"]), {"next": {"next": None}}),
        "price": (logical("bytes", "decimal", precision=9, scale=2), Decimal("-0.50")),
        "wide": (
            {**logical("fixed", "decimal", precision=40, scale=1, size=17), "name": "Wide"},
            Decimal("123456789012345678901234567890123456789.0"),
        ),
        "uuid": (logical("string", "uuid"), uuid.UUID(int=1)),
        "uuid16": ({**logical("fixed", "uuid", size=16), "name": "Id"}, bytes(range(16))),
        "date": (logical("int", "date"), dt.date(1969, 12, 31)),
        "time3": (logical("int", "time-millis"), moment.time()),
        "time6": (logical("long", "time-micros"), 1),
        "at3": (logical("long", "timestamp-millis"), moment),
        "at6": (logical("long", "local-timestamp-micros"), -1),
        "at9": (logical("long", "timestamp-nanos"), 1),
        "span": (
            {**logical("fixed", "duration", size=12), "name": "Span"},
            b"".join(part.to_bytes(4, "little") for part in (1, 2, 3500)),
        ),
        "other": (logical("int", "unknown"), 5),
    }
    schema = record("Row", **{name: kind for name, (kind, _) in columns.items()})
    odd = record("Row", day=logical("int", "date"), text="string")
    return {
        "types.avro": avro(schema, [{name: value for name, (_, value) in columns.items()}]),
        "plain.avro": avro(["null", "string"], ["a", None]),
        "empty.avro": avro(ID, []),
        "odd.avro": header(odd)
        + block(2, long(2**30) + long(0) + long(0) + long(1) + b"\xff")
        + block(2, long(0) + long(17 << 20) + b"x" * (17 << 20) + long(0) + long(0)),
    }


def tables() -> dict[str, bytes]:
    """Each file has the next thousand ids."""
    files = {}
    for codec in ["null", "deflate", "bzip2", "xz", "snappy", "zstandard"]:
        ids = range(1000 * len(files), 1000 * len(files) + 1000)
        if codec in ["snappy", "zstandard"]:
            halves = [b"".join(map(long, half)) for half in (ids[:500], ids[500:])]
            blocks = [block(500, compressed(codec, half)) for half in halves]
            files[f"{codec}.avro"] = header(ID, codec) + b"".join(blocks)
        else:
            files[f"{codec}.avro"] = avro(ID, ({"id": n} for n in ids), codec)
    for encoding in ["utf-8", "utf-16", "iso-8859-1", "shift_jis"]:
        root = ElementTree.Element("{urn:shop}export")
        for n in range(1000 * len(files), 1000 * len(files) + 1000):
            order = ElementTree.SubElement(root, "{urn:shop}order", id=str(n))
            ElementTree.SubElement(order, "{urn:shop}note").text = 'é表 <&> "a"\nb'
        ElementTree.indent(root)
        files[f"{encoding}.xml"] = ElementTree.tostring(root, encoding, xml_declaration=True)
    return files


def damaged() -> dict[str, bytes]:
    good, nulls = avro(ID, [{"id": 1}]), {"type": "array", "items": "null"}
    snappy = header(ID, "snappy")
    zeros = compressed("zstandard", bytes(1 << 20))
    return {
        "sync": good + block(1, long(2))[:-1] + b"!",
        "cut": good + block(1, long(2))[:-1],
        "claim": good + long(1) + long(1 << 40),
        "extra": header(ID) + block(1, long(1) + long(2)),
        "header": good[:4] + long(1) + long(1 << 40),
        "codec": header(ID, "lzo"),
        "checksum": snappy + block(1, compressed("snappy", long(1))[:-1] + b"!"),
        "snappy": snappy + block(1, b"\xff\xff\xff\xff\x0f" + bytes(8)),
        "bomb": header(ID, "zstandard") + block(1, zeros * 4096),
        "string": header("string") + block(1, long(1 << 40)),
        "branch": header(["null", "int"]) + block(1, long(2)),
        "rows": header(record("Row")) + block(1 << 40, b""),
        "items": header(nulls) + block(1, long(1 << 40) + long(0)),
        "keys": header({"type": "array", "items": record("Row", **{"n" * 1024: "null"})})
        + block(1, long(400_000) + long(0)),
        "endless": header(record("Row", next="Row")) + block(1, b""),
    }


if __name__ == "__main__":
    make = {"types": types, "tables": tables, "damaged": damaged}[sys.argv[1]]
    for name, content in make().items():
        Path(sys.argv[2], name).write_bytes(content)
