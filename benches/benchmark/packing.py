"""Turns a generated file into another kind of file, with the program that users have for it."""

import io
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import fastavro
import openpyxl  # type: ignore[import-untyped]
import pyarrow.csv  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from .bench import Bench
from .data import Input
from .processes import measure
from .shapes import NARROW

PASSPHRASE = "a passphrase for the benchmark"
# Writes the rows of a CSV file to a target, a number of times over.
Packer = Callable[[Path, Path, int], None]


def parquet(source: Path, target: Path, times: int) -> None:
    table = pyarrow.csv.read_csv(source)
    with pyarrow.parquet.ParquetWriter(target, table.schema) as writer:
        for _ in range(times):
            writer.write_table(table)


def avro(source: Path, target: Path, times: int) -> None:
    """The blocks of a file can be repeated, which is far quicker than encoding them again."""
    table = pyarrow.csv.read_csv(source)
    types: dict[str, str | dict[str, str]] = {
        "int64": "long",
        "bool": "boolean",
        "date32[day]": {"type": "int", "logicalType": "date"},
        "timestamp[s]": {"type": "long", "logicalType": "local-timestamp-millis"},
    }
    fields = [{"name": f.name, "type": types.get(str(f.type), str(f.type))} for f in table.schema]
    marker, written = bytes(range(16)), io.BytesIO()
    schema = {"type": "record", "name": "row", "fields": fields}
    fastavro.writer(written, schema, table.to_pylist(), sync_marker=marker)
    header, blocks = written.getvalue().split(marker, 1)
    with target.open("wb") as file:
        file.writelines([header, marker, *[blocks] * times])


def xlsx(source: Path, target: Path, times: int) -> None:
    table, workbook = pyarrow.csv.read_csv(source), openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(table.column_names)
    for row in table.to_pylist() * times:
        sheet.append(list(row.values()))
    workbook.save(target)


def from_libreoffice(source: Path, target: Path, times: int) -> None:
    workbook = target.with_suffix(".xlsx")
    xlsx(source, workbook, times)
    profile = f"-env:UserInstallation={(source.parent / 'office').as_uri()}"
    kind = ["--convert-to", target.suffix[1:], "--outdir"]
    measure(["soffice", profile, "--headless", *kind, target.parent, workbook])


def zip_archive(source: Path, target: Path, times: int) -> None:
    head, rows = source.read_bytes().split(b"\n", 1)
    with (
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(source.name, "w", force_zip64=True) as member,
    ):
        member.writelines([head, b"\n", *[rows] * times])


def through(script: str) -> Packer:
    """`script` turns the file `$1` into the file `$2`. It has the folder `$3` to itself."""

    def pack(source: Path, target: Path, times: int) -> None:
        head, rows = source.read_bytes().split(b"\n", 1)
        folder = source.parent / "packing"
        folder.mkdir(mode=0o700)
        with (folder / source.name).open("wb") as whole:
            whole.writelines([head, b"\n", *[rows] * times])
        measure(["bash", "-ec", script, "pack", folder / source.name, target, folder])
        shutil.rmtree(folder)

    return pack


def in_streams(*compressor: str) -> Packer:
    """Compresses the rows once and repeats the result, as the parallel compressors' files look."""

    def pack(source: Path, target: Path, times: int) -> None:
        with target.open("wb") as file:
            measure(["head", "-n", "1", source], compressor, stdout=file)
            start = file.tell()
            measure(["tail", "-n", "+2", source], compressor, stdout=file)
        with target.open("ab") as file:
            file.writelines([target.read_bytes()[start:]] * (times - 1))

    return pack


PACKERS: dict[str, Packer] = {
    "parquet": parquet,
    "avro": avro,
    "zip": zip_archive,
    "tar.zst": through('tar -C "$3" -c "${1##*/}" | zstd -1 -q -o "$2"'),
    "csv.gpg": through(
        f"""gpg --homedir "$3" --batch --no-autostart --quiet --passphrase '{PASSPHRASE}' \
            --s2k-count 65536 -z 0 --output "$2" --symmetric "$1" """
    ),
    "csv.lz4": through('lz4 -q "$1" "$2"'),
    "csv.xz": in_streams("xz", "-1"),
    "csv.bz2": in_streams("bzip2"),
}
WORKBOOKS: dict[str, Packer] = {"xlsx": xlsx, "ods": from_libreoffice, "xls": from_libreoffice}
# A sheet of xls ends at 65,536 rows.
SHEET_ROWS = 50_000


@contextmanager
def packed(bench: Bench, extension: str, rows: int, times: int = 1) -> Iterator[Input]:
    """The narrow rows in a file of that kind. Its `bytes` are those of the rows as CSV."""
    with bench.file(NARROW, rows) as table:
        target = Path(table.source).with_name(f"packed.{extension}")
        (PACKERS | WORKBOOKS)[extension](Path(table.source), target, times)
        measure(["sync", target])
        settings = {"decrypt.passphrase": PASSPHRASE} if extension.endswith("gpg") else {}
        yield Input(target, replace(NARROW, settings=settings), rows * times, table.bytes * times)


@contextmanager
def workbooks(bench: Bench, extension: str, rows: int, times: int = 1) -> Iterator[Input]:
    """A folder with as many copies of one workbook as the rows need."""
    with packed(bench, extension, min(rows, SHEET_ROWS)) as one, bench.directory() as folder:
        copies = rows // one.rows * times
        for number in range(copies):
            shutil.copy(one.source, folder / f"{number}.{extension}")
        yield Input(folder, one.shape, one.rows * copies, one.bytes * copies)
