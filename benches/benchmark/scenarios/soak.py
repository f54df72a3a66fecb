"""Half an hour of 20 pipelines with rotation, bad rows and a broker restart."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import TextIO

from ..bench import Bench
from ..daemon import daemon
from ..processes import Failure, Process, capture, expect, measure
from ..report import at_most, figure, line
from ..servers import Broker, free_ports
from ..settings import assignments
from ..shapes import NARROW, with_bad_rows
from ..topics import Topic

PIPELINES = 20
TICKS_A_SECOND = 10
ROWS_A_TICK = 10
ROTATION_TICKS = 200
SHAPE = with_bad_rows(100)


class Log:
    """A file that is appended to, and rotated by renaming and by copytruncate in turn."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir()
        self._path = directory / "feed.csv"
        self._path.write_text(NARROW.head)
        self._rotations = 0

    def append(self, text: str) -> None:
        with self._path.open("a") as file:
            file.write(text)

    def rotate(self) -> None:
        self._rotations += 1
        rotated = self._path.with_name(f"feed.csv.{self._rotations}")
        if self._rotations % 2:
            self._path.rename(rotated)
        else:
            shutil.copyfile(self._path, rotated)
        self._path.write_text(NARROW.head)


def configuration(topics: dict[str, Topic], brokers: str) -> str:
    lines = ["[kafka]", *assignments({"brokers": brokers})]
    for name, topic in topics.items():
        settings = {"source": name, "topic": topic.name, **SHAPE.settings}
        lines += [f"[pipelines.{name}]", *assignments(settings)]
    return "\n".join(lines)


def feed(
    bench: Bench, process: Process, logs: list[Log], rows: TextIO, ticks: int
) -> list[dict[str, float]]:
    """Writes the same rows to every log, and returns the daemon's resources at each tick."""
    samples = []
    start = time.monotonic()
    with ThreadPoolExecutor() as background:
        for tick in range(ticks):
            time.sleep(max(0, start + tick / TICKS_A_SECOND - time.monotonic()))
            text = "".join(islice(rows, ROWS_A_TICK))
            for number, log in enumerate(logs):
                log.append(text)
                if tick % ROTATION_TICKS == (number + 1) * ROTATION_TICKS // (PIPELINES + 1):
                    log.rotate()
            if tick == ticks // 2:
                restart = background.submit(bench.broker.restart)
            if process.child.poll() is not None:
                raise process.failure("ended")
            samples.append(process.resources())
        restart.result()
    return samples


def compare_resources(samples: list[dict[str, float]]) -> None:
    # The first sixth is left for buffers and pools to fill.
    sixth = len(samples) // 6
    for resource in samples[0]:
        early = median(sample[resource] for sample in samples[sixth : 2 * sixth])
        late = median(sample[resource] for sample in samples[-sixth:])
        at_most(f"{resource}: {late:.0f} late / {early:.0f} early", late / early, 1.1)


def await_rows(process: Process, name: str, topic: Topic, rows: int) -> None:
    # The metrics leave out a commit whose answer was lost with the broker.
    def count() -> int:
        return topic.count() + topic.dead_letters.count()

    try:
        process.wait_for(f"{name} had caught up", lambda: count() >= rows)
    except Failure:
        # The other pipelines fill the end of the log.
        own = [entry for entry in process.log().splitlines() if f'pipeline="{name}"' in entry]
        line("\n".join([f"{name} has {count():,} of {rows:,} rows, and logged:", *own[-10:]]))
        raise


def check(topic: Topic, rows: int) -> None:
    """The good rows and the bad ones, which are known by their ids, are each there once."""

    def ids(topic: Topic, before: bytes) -> list[int]:
        values = capture(topic.consume("%s\n"))[1].splitlines()
        return sorted(int(value.partition(before)[2].partition(b",")[0]) for value in values)

    bad = range(1, rows + 1, SHAPE.bad_every or rows)
    good = [number for number in range(1, rows + 1) if number not in bad]
    topic.expect(len(good), len(bad))
    expect("each record is there", ids(topic, b'"id":') == good, True)
    expect("each dead letter is there", ids(topic.dead_letters, b'"record":"') == [*bad], True)


def run(bench: Bench) -> None:
    ticks = bench.scaled(30 * 60) * TICKS_A_SECOND
    rows = ticks * ROWS_A_TICK
    with ExitStack() as stack:
        directory = stack.enter_context(bench.directory())
        # A lone broker of Kafka 4.4.0 can drop commit markers when it restarts (KAFKA-20734).
        broker = Broker(directory / "kafka", free_ports(Broker.PORTS), release="old-kafka")
        bench = replace(bench, broker=stack.enter_context(broker), brokers=broker.address)
        lines = stack.enter_context(bench.data.lines(SHAPE, rows).open())
        topics = {f"feed-{n}": stack.enter_context(bench.topic()) for n in range(PIPELINES)}
        logs = [Log(directory / name) for name in topics]
        file = directory / "tailsift.toml"
        file.write_text(configuration(topics, bench.broker.address))

        with daemon([bench.binary, "run", "-c", file]) as (process, _):
            samples = feed(bench, process, logs, lines, ticks)
            compare_resources(samples)
            for name, topic in topics.items():
                await_rows(process, name, topic, rows)
            figure("peak MiB", process.usage().peak_mib)

        for name, topic in topics.items():
            check(topic, rows)
            measure([bench.binary, "audit", "-c", file, "--pipeline", name])
        line(f"  the topics hold each of {rows * PIPELINES:,} rows once, and the audits pass")
