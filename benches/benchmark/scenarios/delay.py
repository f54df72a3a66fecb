"""One file to a broker that is 20 ms of round trip away."""

from dataclasses import replace

from ..bench import Bench, delivered
from ..report import Result, at_least, figure, race
from ..shapes import NARROW

ROUND_TRIP = 0.020
PARTITIONS = 12


def run(bench: Bench) -> None:
    with bench.file(NARROW, bench.rows) as input, bench.broker.far_away(ROUND_TRIP) as far:

        def send(brokers: str, order: str) -> Result:
            with bench.topic(PARTITIONS) as topic:
                usage = bench.run_once(input, replace(topic, brokers=brokers), {"order": order})
                return delivered(input, topic, usage)

        loopback, spread, in_order = race(
            bench.rounds,
            {
                "loopback": lambda: send(bench.broker.address, "file"),
                '20 ms, order = "none"': lambda: send(far, "none"),
                "20 ms, default order": lambda: send(far, "file"),
            },
        )
    at_least('order = "none" / loopback', spread.rate / loopback.rate, 0.5)
    figure("default order / loopback", in_order.rate / loopback.rate)
