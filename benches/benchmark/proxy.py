"""Runs `programs/proxy.rs`, which adds a round trip's delay and does not limit bandwidth."""

from collections.abc import Iterator
from contextlib import contextmanager

from .processes import CACHE, Command, Process, started


@contextmanager
def delaying_proxy(port: int, target_port: int, round_trip: float) -> Iterator[Process]:
    numbers = port, target_port, round(round_trip * 1e6)
    command: Command = [CACHE / "proxy/proxy", *map(str, numbers)]
    with started("the proxy", command) as proxy:
        proxy.wait_for("it was ready", lambda: "listening" in proxy.log())
        yield proxy
