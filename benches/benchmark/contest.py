"""A race of each tailsift binary and the peers, in the cases that `--only` selects."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count

from .bench import Bench
from .data import Input
from .processes import Usage, expect
from .report import Result, at_least, at_most, figure, race
from .settings import Settings
from .shapes import NARROW, Shape
from .topics import Topic

Send = Callable[[Input, Topic], Usage]


@dataclass(frozen=True)
class Job:
    """The rows that a program is to send, and where to."""

    rows: int
    shape: Shape = NARROW
    # More than one are always narrow CSV.
    files: int = 1
    partitions: int = 1
    # Another address of the same brokers, for the program alone.
    through: str | None = None
    # Whether the records in Kafka are JSON, whose values can be compared.
    is_json: bool = True


class Contest:
    """The cases of one scenario and, after `run`, their median results."""

    def __init__(self, bench: Bench, cleanup: ExitStack) -> None:
        self._bench, self._cleanup = bench, cleanup
        self._digest = cache(bench.digest)
        self._inputs: dict[str, Input] = {}
        self._turns: dict[str, Callable[[], Result]] = {}
        self._results: dict[str, Result] = {}

    def tailsift(self, name: str, job: Job, *settings: Settings) -> str:
        """Adds a case for each binary, and returns `name`."""

        def send(build: Bench, input: Input, topic: Topic) -> Usage:
            return build.run_once(input, topic, *settings)

        if self._bench.selects(name):
            for mark, build in self._bench.builds().items():
                self._add(name + mark, partial(send, build), job, Topic.count)
        return name

    def peer(self, name: str, send: Send, job: Job) -> str:
        """Adds a case, and returns `name`."""
        if self._bench.selects(name):
            # Without transactions each offset is a record, and offsets are quicker to count.
            self._add(name, send, job, Topic.count_offsets)
        return name

    def _add(self, name: str, send: Send, job: Job, count_records: Callable[[Topic], int]) -> None:
        input, rounds = self._input(job), count()

        def turn() -> Result:
            with self._bench.topic(job.partitions) as topic:
                usage = send(input, replace(topic, brokers=job.through or topic.brokers))
                if next(rounds) == 0 and job.is_json:
                    expect("values in Kafka", topic.digest(), self._digest(input.rows))
                else:
                    expect("records in Kafka", count_records(topic), input.rows)
                return Result(input.rows, input.bytes, usage)

        self._turns[name] = turn

    def _input(self, job: Job) -> Input:
        key = repr((job.shape, job.rows, job.files))
        if key not in self._inputs:
            self._inputs[key] = self._cleanup.enter_context(
                self._bench.file(job.shape, job.rows)
                if job.files == 1
                else self._bench.files(job.files, job.rows // job.files)
            )
        return self._inputs[key]

    def run(self) -> None:
        if self._turns:
            results = race(self._bench.rounds, self._turns)
            self._results = dict(zip(self._turns, results, strict=True))

    def ratio(self, ours: str, other: str, target: float | None = None) -> None:
        """Prints the ratio of two cases' rates for each binary, if both cases ran."""
        for mark in self._bench.builds():
            first = self._results.get(ours + mark)
            second = self._results.get(other + mark) or self._results.get(other)
            if first and second:
                name, ratio = f"{ours}{mark} / {other}", first.rate / second.rate
                if target is None:
                    figure(name, ratio)
                else:
                    at_least(name, ratio, target)

    def memory(self, ours: str, target_mib: float) -> None:
        for mark in self._bench.builds():
            if result := self._results.get(ours + mark):
                at_most(f"{ours}{mark}: peak MiB", result.highest_peak_mib, target_mib)


@contextmanager
def new_contest(bench: Bench) -> Iterator[Contest]:
    """Its input files last until the block ends."""
    with ExitStack() as cleanup:
        yield Contest(bench, cleanup)
