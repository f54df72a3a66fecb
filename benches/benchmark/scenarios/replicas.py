"""The cases of `partitions`, on three brokers with three replicas."""

from dataclasses import replace

from ..bench import Bench
from ..cluster import three_brokers
from . import partitions


def run(bench: Bench) -> None:
    with bench.directory() as directory, three_brokers(directory) as cluster:
        on_three = replace(bench, brokers=cluster.address)
        # Each broker must have been both a leader and a follower.
        on_three.warm_up(partitions=3)
        partitions.run(on_three)
