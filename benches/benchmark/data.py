"""Makes seeded input files and keeps them for later runs."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import duckdb

from .processes import Failure, started
from .shapes import COLUMNS, NARROW, Shape

SQL_TYPES = {"integer": "BIGINT", "number": "DOUBLE"}


@dataclass(frozen=True)
class Input:
    """A file, a directory or a URL, and what it holds."""

    source: Path | str
    shape: Shape
    rows: int
    # Before compression.
    bytes: int


@dataclass(frozen=True)
class Digest:
    """Equal for two sets of rows with the same values, in any order and notation."""

    rows: int
    checksum: int


def digest(json_lines: Path | str) -> Digest:
    types = {column.name: SQL_TYPES.get(column.type, column.type) for column in COLUMNS}
    query = f"""
        SELECT count(*), sum(hash({", ".join(types)}))
        FROM read_json(?, format = 'newline_delimited', columns = {types})"""
    try:
        with _database() as database:
            [(rows, checksum)] = database.execute(query, [str(json_lines)]).fetchall()
    except duckdb.InvalidInputException as error:
        raise Failure(f"a record is not what was sent: {error}") from error
    return Digest(rows, checksum)


def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect().execute("SET enable_progress_bar = false")


@contextmanager
def writing(path: Path, compressor: tuple[str, ...] = ()) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        if not compressor:
            yield file
            return
        with started(compressor[0], compressor, subprocess.PIPE, file) as process:
            assert process.child.stdin
            with process.child.stdin as pipe:
                yield pipe
            process.finish()


class Data:
    def __init__(self, directory: Path, seed: int) -> None:
        self._directory, self.seed = directory, seed
        directory.mkdir(exist_ok=True)

    def lines(self, shape: Shape, rows: int) -> Path:
        """The rows alone, in UTF-8."""
        values = ", ".join(f"{column.value} AS {column.name}" for column in COLUMNS)
        script = f"""
            CREATE MACRO draw(i, salt, n) AS
                (hash(hash(i * 16 + salt) // 2 + {self.seed}) % n)::INT;
            COPY (SELECT '{shape.separator}' || {shape.line}
                  FROM (SELECT i, {values} FROM range({rows}) AS numbers(i)))
            TO ? (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')"""
        path = self._directory / hashlib.sha256(script.encode()).hexdigest()[:16]
        if not path.exists():
            partial = path.with_suffix(f".{os.getpid()}")
            with _database() as database:
                database.execute(script, [str(partial)])
            partial.rename(path)
        return path

    def file(self, directory: Path, shape: Shape, rows: int, times: int = 1) -> Input:
        """Writes a file that has the same rows `times` over, which is quicker than making more."""
        path, size = directory / shape.file_name, 0
        with writing(path, shape.compressor) as file:
            for text in self._pieces(shape, rows, times):
                size += file.write(text.encode(shape.encoding))
        return Input(path, shape, rows * times, size)

    def _pieces(self, shape: Shape, rows: int, times: int) -> Iterator[str]:
        yield shape.head
        for turn in range(times):
            with self.lines(shape, rows).open(encoding="utf-8", newline="") as lines:
                if turn == 0:
                    lines.read(len(shape.separator))
                while text := lines.read(1 << 20):
                    yield text
        yield shape.tail

    def files(self, directory: Path, count: int, rows_each: int) -> Input:
        """Fills a new directory with narrow files, no two of which share a row."""
        directory.mkdir()
        size = 0
        with self.lines(NARROW, count * rows_each).open() as lines:
            for number in range(count):
                text = NARROW.head + "".join(islice(lines, rows_each))
                size += (directory / f"{number:07}.csv").write_text(text)
        return Input(directory, NARROW, count * rows_each, size)
