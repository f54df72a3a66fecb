"""Writes Parquet files with pyarrow and DuckDB: write_parquet.py KIND FOLDER."""

import datetime
import json
import random
import sys
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.parquet import encryption

RANDOM = random.Random(1)


def types(folder: Path) -> None:
    columns = {
        "i8": pa.array([-128, None], pa.int8()),
        "u32": pa.array([2**32 - 1, None], pa.uint32()),
        "u64": pa.array([2**64 - 1, None], pa.uint64()),
        "f16": pa.array([0.1, float("nan")], pa.float32()).cast(pa.float16()),
        "f32": pa.array([0.1, float("nan")], pa.float32()),
        "wide": pa.array([Decimal("-" + "9" * 50 + ".10"), None], pa.decimal256(60, 2)),
        "time": pa.array([1, None], pa.time64("ns")),
        "utc": pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
        "local": pa.array([-500, None], pa.timestamp("ms")),
        "waits": pa.array([[-1500], []], pa.list_(pa.duration("ms"))),
        "bytes": pa.array([b"\xff\x00", b""]),
        "kind": pa.array(['a"\n', None]).dictionary_encode(),
        "none": pa.nulls(2),
    }
    pq.write_table(pa.table(columns), folder / "arrow.parquet")
    last = pa.array([datetime.datetime.fromisoformat("9999-12-31T23:59:59.999999")])
    pq.write_table(
        pa.table([last, last], names=["at", "at"]),
        folder / "int96.parquet",
        use_deprecated_int96_timestamps=True,
    )
    query = """select 1.50::decimal(4, 2) small, -0.001::decimal(18, 3) long,
        date '2026-02-28' as day, '00112233-4455-6677-8899-aabbccddeeff'::uuid id,
        ('{"a":' || chr(10) || '[1.10]}')::json doc, 'b'::enum('a', 'b') letter,
        interval '14 months 3 days 500 milliseconds' span, map {1: {'x': true}} numbered"""
    duckdb.sql(query).write_parquet(str(folder / "duck.parquet"))


def bad_values(folder: Path) -> None:
    text = pa.array([b"a", b"b", b"\xff", b"x" * (17 << 20), b"e"]).view(pa.string())
    days = pa.array([0, 3_000_000, 0, 0, 0], pa.date32())
    pq.write_table(pa.table({"id": range(5), "day": days, "text": text}), folder / "a.parquet")


def value_of(kind: Any) -> Any:
    if RANDOM.random() < 0.15:
        return None
    if pa.types.is_map(kind):
        return {f"k{key}": value_of(kind.item_type) for key in range(RANDOM.randrange(3))}
    if pa.types.is_list(kind):
        return [value_of(kind.value_type) for _ in range(RANDOM.randrange(4))]
    if pa.types.is_struct(kind):
        return {field.name: value_of(field.type) for field in kind}
    number = RANDOM.randrange(-500, 500)
    return {"string": f"é{number}", "bool": number > 0, "double": number / 8}.get(str(kind), number)


def layouts(folder: Path, count: int = 1500, has_checksums: bool = True) -> None:
    item = pa.struct({"a": pa.list_(pa.list_(pa.int32())), "b": pa.string()})
    schema = pa.schema(
        {
            "n": pa.int64(),
            "s": pa.string(),
            "t": pa.string(),
            "f": pa.float64(),
            "b": pa.bool_(),
            "items": pa.list_(item),
            "map": pa.map_(pa.string(), item),
        }
    )
    rows = [{field.name: value_of(field.type) for field in schema} for _ in range(count)]
    table = pa.Table.from_pylist(rows, schema)
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    encodings = {
        "n": "DELTA_BINARY_PACKED",
        "s": "DELTA_BYTE_ARRAY",
        "t": "DELTA_LENGTH_BYTE_ARRAY",
        "f": "BYTE_STREAM_SPLIT",
    }
    for index, codec in enumerate(["none", "snappy", "gzip", "brotli", "lz4", "zstd"]):
        pq.write_table(
            table,
            folder / f"arrow-{codec}.parquet",
            compression=codec,
            row_group_size=700,
            data_page_size=2000,
            write_batch_size=200,
            dictionary_pagesize_limit=1000,
            data_page_version=["1.0", "2.0"][index % 2],
            use_dictionary=index < 3,
            column_encoding=None if index < 4 else encodings,
            use_compliant_nested_type=index > 0,
            write_page_checksum=has_checksums,
        )
    for version in ["v1", "v2"]:
        path = folder / f"duck-{version}.parquet"
        duckdb.from_arrow(table).query("rows", f"copy rows to '{path}' (parquet_version {version})")


def small(folder: Path) -> None:
    """Without checksums, damage reaches the decoders."""
    layouts(folder, 30, has_checksums=False)


class Keys(encryption.KmsClient):
    def wrap_key(self, key: bytes, _: str) -> str:
        return key.hex()


def damaged(folder: Path) -> None:
    path = folder / "checksum.parquet"
    table = pa.table({"text": ["some secret"]})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    good = path.read_bytes()
    path.write_bytes(good.replace(b"secret", b"secres", 1))
    (folder / "cut.parquet").write_bytes(good[:-20])
    (folder / "footer.parquet").write_bytes(good[:-8] + b"\x20\0\0\0PAR1")
    path = folder / "length.parquet"
    pq.write_table(pa.table({"text": ["secret", "b"]}), path, compression="none")
    path.write_bytes(path.read_bytes().replace(b"\x06\0\0\0secret", b"\x09\0\0\0secret", 1))
    # Each delta-packed list claims too few values, or wider ones than its page holds.
    for name, values, encoding, old, new in [
        ("suffixes", ["secret", "b"], "DELTA_BYTE_ARRAY", b"\4\2\x0c", b"\4\1\x0c"),
        ("widths", ["secret", "b"], "DELTA_LENGTH_BYTE_ARRAY", b"\x0c\x09\0", b"\x0c\x09\x08"),
        ("numbers", [6, 1], "DELTA_BINARY_PACKED", b"\4\2\x0c", b"\4\0\x0c"),
    ]:
        path = folder / f"{name}.parquet"
        options = {"compression": "none", "use_dictionary": False, "column_encoding": encoding}
        pq.write_table(pa.table({"delta": values}), path, **options)
        path.write_bytes(path.read_bytes().replace(old, new, 1))
    kind = pa.int8()
    for _ in range(120):
        kind = pa.struct({"a": kind})
    pq.write_table(pa.table({"a": pa.nulls(1, kind)}), folder / "deep.parquet", store_schema=False)
    factory = encryption.CryptoFactory(lambda _: Keys())
    for name in ["footer", "column"]:
        settings = encryption.EncryptionConfiguration(
            footer_key="a", column_keys={"b": ["text"]}, plaintext_footer=name == "column"
        )
        keys = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
        pq.write_table(table, folder / f"encrypted-{name}.parquet", encryption_properties=keys)


def wide(folder: Path) -> None:
    """Each column has a dictionary of 1 MiB, of which the rows use little."""
    words = pa.array([f"{number:x>1000}" for number in range(1000)] + ["a", "b", "c"])
    columns = {
        f"c{index}": pa.DictionaryArray.from_arrays(
            [1000 + (row + index) % 3 for row in range(300)], words
        )
        for index in range(400)
    }
    days = pa.array([3_000_000 * (row == 7) for row in range(300)], pa.date32())
    table = pa.table({"id": range(300), "day": days, **columns})
    pq.write_table(table, folder / "a.parquet", compression="zstd")


def large(folder: Path) -> None:
    count = 6000
    columns = {
        "ID": range(count),
        "padding": [RANDOM.randbytes(3000) for _ in range(count)],
        "Order Key": [f"k{row}" for row in range(count)],
        "is_test": [row >= 5000 for row in range(count)],
    }
    pq.write_table(
        pa.table(columns),
        folder / "a.parquet",
        row_group_size=3000,
        data_page_size=1000,
        write_batch_size=10,
        use_dictionary=False,
    )


def archive(folder: Path) -> None:
    with zipfile.ZipFile(folder / "a.zip", "w") as file:
        for member, ids in enumerate([range(2000), range(2000, 2010), range(2010, 4000)]):
            rows = "".join(f"{row},x{RANDOM.randbytes(5000).hex()}\n" for row in ids)
            method = zipfile.ZIP_DEFLATED if member else zipfile.ZIP_STORED
            file.writestr(f"{member}.csv", "id,padding\n" + rows, method, 1)


KINDS = [types, bad_values, layouts, small, damaged, wide, large, archive]
{kind.__name__: kind for kind in KINDS}[sys.argv[1]](Path(sys.argv[2]))
