"""The cost of accept, and how closely rate_limit holds for a read_committed consumer."""

import time
from bisect import bisect_left
from itertools import accumulate

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from ..bench import Bench
from ..daemon import daemon
from ..report import at_least, at_most, race
from ..settings import Settings
from ..shapes import DECLARED, NARROW

ACCEPT: Settings = {"accept.max_bad": "5%"}
WINDOW_SECONDS = 5
LIMITED_SECONDS = 15
LIMITS = {"100 KiB": 100 << 10, "1 MiB": 1 << 20, "20 MiB": 20 << 20}


def accept(bench: Bench) -> None:
    with bench.file(NARROW, bench.rows) as input:
        plain, checked = race(
            bench.rounds,
            {
                "without accept": lambda: bench.send(input, DECLARED),
                "with accept": lambda: bench.send(input, DECLARED, ACCEPT),
            },
        )
    at_most("time with accept / without", plain.rate / checked.rate, 4 / 3)
    at_most("MiB with accept / without", checked.highest_peak_mib / plain.highest_peak_mib, 1.1)


def rate_limit(bench: Bench, name: str, limit: int) -> None:
    times: list[float] = []
    sizes: list[int] = []
    with (
        bench.file(NARROW, 3_000_000) as input,
        bench.topic() as topic,
        topic.consumer() as consumer,
    ):
        consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING)])
        with daemon(bench.command("run", input, topic, DECLARED, {"rate_limit": name})):
            while not times or times[-1] < times[0] + LIMITED_SECONDS:
                if messages := consumer.consume(5000, 0.01):
                    times.append(time.perf_counter())
                    sizes.append(sum(map(len, messages)))
    totals = [0, *accumulate(sizes)]
    # The consumer needs its first second to connect and catch up.
    starts = (times[0] + 1 + step / 100 for step in range(100 * (LIMITED_SECONDS - 6)))
    shares = [
        (totals[bisect_left(times, start + WINDOW_SECONDS)] - totals[bisect_left(times, start)])
        / (WINDOW_SECONDS * limit)
        for start in starts
    ]
    at_least(f"{name}: the emptiest 5 s / the limit", min(shares), 0.9)
    at_most(f"{name}: the fullest 5 s / the limit", max(shares), 1.1)


def run(bench: Bench) -> None:
    if bench.selects("accept"):
        accept(bench)
    for name, limit in LIMITS.items():
        if bench.selects(f"rate_limit {name}"):
            rate_limit(bench, name, limit)
