"""What every scenario works with."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import peers
from .data import Data, Digest, Input, digest
from .processes import Command, Failure, Usage, capture, count_lines, expect, measure
from .report import Result
from .servers import Broker
from .settings import Settings, flags
from .shapes import JSON_LINES, Shape
from .topics import Topic, fresh_topic

FULL_ROWS = 4_000_000


class Selection:
    """The cases that `--only` chooses."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._cases: dict[str, bool] = {}

    def __call__(self, case: str) -> bool:
        return self._cases.setdefault(case, bool(self._pattern.search(case)))

    def expect_a_match(self) -> None:
        if self._cases and not any(self._cases.values()):
            raise Failure("--only matches none of these cases:\n" + "\n".join(self._cases))


@dataclass(frozen=True)
class Bench:
    binaries: list[Path]
    selects: Selection
    broker: Broker
    # Where new topics go: the address of `broker`, unless a scenario has a cluster of its own.
    brokers: str
    data: Data
    scratch: Path
    rows: int
    rounds: int

    @property
    def binary(self) -> Path:
        [binary] = self.binaries
        return binary

    def builds(self) -> dict[str, "Bench"]:
        """A bench for each binary, under the mark that follows the names of its figures."""
        if len(self.binaries) == 1:
            return {"": self}
        numbered = enumerate(self.binaries, 1)
        return {f" #{number}": replace(self, binaries=[binary]) for number, binary in numbered}

    def scaled(self, full_size: int) -> int:
        """A size that is `full_size` by default, and follows `--rows`."""
        return max(1, full_size * self.rows // FULL_ROWS)

    @contextmanager
    def directory(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)

    @contextmanager
    def file(self, shape: Shape, rows: int, times: int = 1) -> Iterator[Input]:
        with self.directory() as directory:
            file = self.data.file(directory, shape, rows, times)
            # Otherwise the kernel writes it out while a program is being timed.
            with Path(file.source).open("rb") as written:
                os.fsync(written)
            yield file

    @contextmanager
    def files(self, count: int, rows_each: int) -> Iterator[Input]:
        with self.directory() as directory:
            files = self.data.files(directory / "files", count, rows_each)
            for path in Path(files.source).iterdir():
                with path.open("rb") as written:
                    os.fsync(written)
            yield files

    def digest(self, rows: int) -> Digest:
        """What the first `rows` narrow rows must amount to."""
        return digest(self.data.lines(JSON_LINES, rows))

    def topic(self, partitions: int = 1, create: bool = True) -> AbstractContextManager[Topic]:
        return fresh_topic(self.brokers, partitions, create)

    def warm_up(self, partitions: int = 1) -> None:
        """Has the broker's JVM compile its hot paths, so that the first turn is like the rest."""
        rows = self.scaled(1_000_000) * partitions
        with self.file(JSON_LINES, rows) as file, self.topic(partitions) as topic:
            peers.kcat(file, topic)
            topic.expect(file.rows)

    def command(self, words: str, input: Input, topic: Topic, *extras: Settings) -> Command:
        """A tailsift command that works on the pipeline from `input` to `topic`."""
        pipeline: Command = [input.source, "--brokers", topic.brokers, "--topic", topic.name]
        settings = [flag for each in (input.shape.settings, *extras) for flag in flags(each)]
        return [self.binary, *words.split(), *pipeline, *settings]

    def file_command(self, words: str, input: Input) -> Command:
        """A tailsift command that needs no Kafka."""
        return [self.binary, *words.split(), input.source, *flags(input.shape.settings)]

    def run_once(self, input: Input, topic: Topic, *extras: Settings) -> Usage:
        return measure(self.command("run --once", input, topic, *extras))

    def send(self, input: Input, *extras: Settings, partitions: int = 1) -> Result:
        """Has tailsift send `input` to new topics, and counts what arrived."""
        with self.topic(partitions) as topic:
            return delivered(input, topic, self.run_once(input, topic, *extras))

    def preview(self, input: Input) -> Result:
        """Times `preview`, then counts its records in a run that is not timed."""
        command = [*self.file_command("preview", input), "--dead-letters", os.devnull]
        usage = measure(command)
        good_rows = input.rows - input.shape.bad_rows(input.rows)
        expect("records previewed", count_lines(command), good_rows)
        return Result(input.rows, input.bytes, usage)


def delivered(input: Input, topic: Topic, usage: Usage) -> Result:
    """The result of a run, provided that Kafka holds every row."""
    bad_rows = input.shape.bad_rows(input.rows)
    topic.expect(input.rows - bad_rows, bad_rows)
    return Result(input.rows, input.bytes, usage)


def ask(command: Command, statuses: Collection[int] = (0,)) -> tuple[Usage, Any]:
    """Times a tailsift command that reports, and parses its answer."""
    usage, output = capture([*command, "--json"], statuses=statuses)
    return usage, json.loads(output)
