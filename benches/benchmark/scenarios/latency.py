"""The time from an append to a read_committed consumer, alone and beside a huge file."""

import json
import random
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from ..bench import Bench
from ..daemon import daemon, wait_until_read
from ..processes import Failure, capture, expect
from ..report import at_most, figure
from ..shapes import NARROW

APPENDS_A_SECOND = 50
QUIET_APPENDS = 750
PATIENCE_SECONDS = 60


class Tail:
    """Appends rows to a file at random moments, and times their way to a consumer."""

    def __init__(self, path: Path, rest_of_row: str, seed: int) -> None:
        self._path, self._rest_of_row = path, rest_of_row
        self._random = random.Random(seed)
        self._under_way: dict[int, float] = {}
        self.rows = 0
        path.write_text(NARROW.head)

    def append(self) -> None:
        self.rows += 1
        with self._path.open("a") as file:
            self._under_way[self.rows] = time.perf_counter()
            file.write(f"{self.rows},{self._rest_of_row}")

    def delays(self, consumer: Consumer, is_enough: Callable[[], bool]) -> list[float]:
        """Appends until `is_enough`, and returns each row's delay in milliseconds."""
        delays: list[float] = []
        due, appending = time.perf_counter(), True
        while appending or self._under_way:
            now = time.perf_counter()
            if appending and now >= due:
                self.append()
                due += self._random.expovariate(APPENDS_A_SECOND)
                appending = len(delays) < 2 or not is_enough()
            if now - min(self._under_way.values(), default=now) > PATIENCE_SECONDS:
                raise Failure(f"an appended row did not arrive within {PATIENCE_SECONDS} s")
            if (message := consumer.poll(max(due - now, 0.001))) and not message.error():
                row = json.loads(message.value() or "")["id"]
                expect("the next row", row, min(self._under_way, default=None))
                delays.append(1000 * (time.perf_counter() - self._under_way.pop(row)))
        return delays


def show(name: str, delays: list[float], target: float) -> None:
    figure(f"{name}: median ms, of {len(delays):,} appends", median(delays))
    at_most(f"{name}: 99th percentile ms", quantiles(delays, n=100, method="inclusive")[98], target)


def run(bench: Bench) -> None:
    alone, beside = bench.selects("alone"), bench.selects("beside a load")
    if not alone and not beside:
        return
    with (
        bench.file(NARROW, bench.scaled(1_000_000), times=24 if beside else 0) as huge,
        bench.directory() as inbox,
        # Files take turns at the partitions, so the consumer need not read the huge one's.
        bench.topic(partitions=2) as topic,
        topic.consumer() as consumer,
    ):
        rest_of_row = bench.data.lines(NARROW, 1).read_text().partition(",")[2]
        tail = Tail(inbox / "tailed.csv", rest_of_row, bench.data.seed)
        with daemon(bench.command("run", replace(huge, source=inbox), topic)) as (
            process,
            listener,
        ):
            tail.append()
            wait_until_read(process, listener, 1)
            partition = int(capture(topic.consume("%p"))[1])
            consumer.assign([TopicPartition(topic.name, partition, OFFSET_BEGINNING)])
            # These rows wait for the consumer to connect, so they do not count.
            tail.delays(consumer, lambda: True)

            if alone:
                show("alone", tail.delays(consumer, lambda: tail.rows >= QUIET_APPENDS), 250)

            def is_loaded() -> bool:
                # Asking after every append would be a load of its own.
                return tail.rows % 10 == 0 and listener.metric("records_read_total") >= (
                    huge.rows + tail.rows - APPENDS_A_SECOND
                )

            if beside:
                Path(huge.source).rename(inbox / "huge.csv")
                name = f"beside a load of {huge.bytes / 1e9:.2f} GB"
                show(name, tail.delays(consumer, is_loaded), 300)
            wait_until_read(process, listener, huge.rows + tail.rows)
            at_most("peak MiB", process.usage().peak_mib, 160)
        topic.expect(huge.rows + tail.rows)
