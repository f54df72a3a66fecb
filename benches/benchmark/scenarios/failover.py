"""How long a read_committed consumer pauses when one of three brokers goes away."""

import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from ..bench import Bench
from ..cluster import IDS, Cluster, three_brokers
from ..daemon import daemon
from ..data import Input
from ..report import figure
from ..shapes import NARROW
from ..topics import fresh_topic
from .latency import Tail

# The consumer finds a new leader at once, so that the rest of the pause is tailsift's.
QUICK_CONSUMER = {
    "topic.metadata.refresh.interval.ms": "200",
    "metadata.max.age.ms": "60000",
    "socket.timeout.ms": "1100",
    "socket.connection.setup.timeout.ms": "1000",
    "fetch.error.backoff.ms": "50",
    "reconnect.backoff.max.ms": "200",
    "log_level": "0",
}
SECONDS_AROUND = 1

Tails = dict[str, tuple[Tail, Consumer]]
Fault = Callable[[Cluster, int, Tails], dict[str, float]]


def longest_delays(tails: Tails, disturb: Callable[[], None]) -> dict[str, float]:
    """Appends to all files during `disturb`. Returns each one's longest delay in seconds."""
    over = Event()
    delays: dict[str, Future[list[float]]] = {}
    with ThreadPoolExecutor(len(tails)) as threads:
        try:
            for mark, (tail, consumer) in tails.items():
                delays[mark] = threads.submit(tail.delays, consumer, over.is_set)
            time.sleep(SECONDS_AROUND)
            disturb()
            time.sleep(SECONDS_AROUND)
        finally:
            over.set()
    return {mark: max(each.result()) / 1000 for mark, each in delays.items()}


def restart_all(cluster: Cluster, _: int, tails: Tails) -> dict[str, float]:
    def roll() -> None:
        for broker in cluster.brokers.values():
            broker.restart()
            cluster.await_in_sync()

    return longest_delays(tails, roll)


def lose(how: signal.Signals, cluster: Cluster, victim: int, tails: Tails) -> dict[str, float]:
    """The broker comes back only when every row has arrived without it."""
    broker = cluster.brokers[victim]

    def fail_over() -> None:
        broker.process.child.send_signal(how)
        cluster.await_failover(victim)

    try:
        return longest_delays(tails, fail_over)
    finally:
        if how == signal.SIGSTOP:
            broker.process.child.send_signal(signal.SIGCONT)
        else:
            broker.restart()
        cluster.await_in_sync()


FAULTS: dict[str, Fault] = {
    "rolling restart": restart_all,
    "leader killed": partial(lose, signal.SIGKILL),
    "leader frozen": partial(lose, signal.SIGSTOP),
    "coordinator killed": partial(lose, signal.SIGKILL),
    "coordinator frozen": partial(lose, signal.SIGSTOP),
}


@contextmanager
def tailing(bench: Bench, cluster: Cluster, leader: int) -> Iterator[tuple[Tail, Consumer]]:
    replicas = [leader, *(id for id in IDS if id != leader)]
    with (
        bench.directory() as inbox,
        fresh_topic(cluster.address, replicas=replicas) as topic,
        topic.consumer(QUICK_CONSUMER) as consumer,
    ):
        rest_of_row = bench.data.lines(NARROW, 1).read_text().partition(",")[2]
        tail = Tail(inbox / "tailed.csv", rest_of_row, bench.data.seed)
        with daemon(bench.command("run", Input(inbox, NARROW, 0, 0), topic)):
            consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING)])
            # These rows wait for the consumer to connect, so they do not count.
            tail.delays(consumer, lambda: True)
            yield tail, consumer
        topic.expect(tail.rows)


def run(bench: Bench) -> None:
    if not (names := list(filter(bench.selects, FAULTS))):
        return
    with bench.directory() as directory, three_brokers(directory) as cluster:
        for name in names:
            coordinator, controller = cluster.transaction_coordinator(), cluster.active_controller()
            leader = min(set(IDS) - {coordinator, controller})
            victim = coordinator if "coordinator" in name else leader
            # Kafka's own time to fail over varies, so all binaries meet the same fault together.
            with ExitStack() as running:
                tails = {
                    mark: running.enter_context(tailing(build, cluster, leader))
                    for mark, build in bench.builds().items()
                }
                delays = FAULTS[name](cluster, victim, tails)
            remark = "it was also the active controller" if victim == controller else ""
            for mark, seconds in delays.items():
                figure(f"{name}{mark}: longest pause in seconds", seconds, remark)
