"""The time from an append to a consumer, while a large rotated log is compressed."""

import time
from dataclasses import replace
from pathlib import Path

from confluent_kafka import OFFSET_END, TopicPartition

from ..bench import Bench
from ..daemon import daemon, wait_until_read
from ..processes import started
from ..report import at_most, figure
from ..settings import Settings
from ..shapes import NARROW
from .latency import Tail

QUIET_APPENDS = 250
# Long enough for the archive to be compared with what was read, and read to its end.
SECONDS_AFTER_GZIP = 12
ORDERS: dict[str, Settings] = {"side by side": {}, "in order": {"file_order": "modified"}}


def run(bench: Bench) -> None:
    for name, settings in ORDERS.items():
        compress_beside_appends(bench, name, settings)


def compress_beside_appends(bench: Bench, name: str, settings: Settings) -> None:
    with (
        bench.file(NARROW, bench.scaled(1_000_000), times=6) as log,
        bench.directory() as inbox,
        bench.topic() as topic,
        topic.consumer() as consumer,
    ):
        live, rotated = inbox / "app.csv", inbox / "app.csv.1"
        Path(log.source).rename(live)
        command = bench.command("run", replace(log, source=inbox), topic, settings)
        with daemon(command) as (process, listener):
            wait_until_read(process, listener, log.rows)
            consumer.assign([TopicPartition(topic.name, 0, OFFSET_END)])
            consumer.poll(2)
            live.rename(rotated)
            rest_of_row = bench.data.lines(NARROW, 1).read_text().partition(",")[2]
            tail = Tail(live, rest_of_row, bench.data.seed)
            tail.delays(consumer, lambda: True)
            usual = max(tail.delays(consumer, lambda: tail.rows >= QUIET_APPENDS))

            with started("gzip", ["gzip", "-1", rotated]) as gzip:
                delays = tail.delays(consumer, lambda: not rotated.exists())
                gzip.finish()
            end = time.monotonic() + SECONDS_AFTER_GZIP
            delays += tail.delays(consumer, lambda: time.monotonic() > end)
            figure(f"{name}: longest ms before", usual)
            what = f"{name}: longest ms, beside gzip of {log.bytes / 1e6:.0f} MB"
            at_most(what, max(delays), 250)
        topic.expect(log.rows + tail.rows)
