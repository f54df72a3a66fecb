"""One process with 100 idle pipelines, on one broker and on three, and the start of 1,000."""

import time
from pathlib import Path

from ..bench import Bench
from ..cluster import three_brokers
from ..daemon import daemon
from ..processes import Command, expect
from ..report import at_most, figure, line
from ..servers import Broker, free_ports
from ..settings import Settings, assignments

# The threads and the clients of the start have ended by then, and the files are finished.
WARM_UP_SECONDS = 30


def run(bench: Bench) -> None:
    if bench.selects("one broker"):
        with bench.directory() as directory, own_broker(directory) as broker:
            idle(bench, "one broker", broker.address, {})
            idle(bench, "one broker, shared sources", broker.address, {"shared": True})
    if bench.selects("three brokers"):
        with bench.directory() as directory, three_brokers(directory) as cluster:
            idle(bench, "three brokers", cluster.address, {})
    if bench.selects("start"):
        with bench.directory() as directory, own_broker(directory) as broker:
            start(bench, broker.address)


def own_broker(directory: Path) -> Broker:
    """Deleting hundreds of topics would keep the usual broker busy in the next scenario."""
    return Broker(directory / "broker", free_ports(Broker.PORTS))


def configure(
    bench: Bench, directory: Path, brokers: str, count: int, settings: Settings
) -> Command:
    """Each pipeline has its own topics, and a folder with one file."""
    lines = assignments({"kafka.brokers": brokers})
    for number in range(count):
        folder = directory / str(number)
        folder.mkdir()
        (folder / "a.csv").write_text(f"id,name\n{number},x\n")
        own = {"source": str(folder), "topic": f"{directory.name}-{number}", **settings}
        lines += [f"[pipelines.p{number}]", *assignments(own)]
    (directory / "tailsift.toml").write_text("\n".join(lines))
    return [bench.binary, "run", "-c", directory / "tailsift.toml"]


def idle(bench: Bench, name: str, brokers: str, settings: Settings) -> None:
    count, seconds = bench.scaled(100), bench.scaled(100)
    line(f"{count} idle pipelines, {name}")
    with (
        bench.directory() as directory,
        daemon(configure(bench, directory, brokers, count, settings)) as (process, listener),
    ):
        time.sleep(WARM_UP_SECONDS)
        expect("records published", listener.metric("records_published_total"), count)
        commits, before = listener.metric("commits_total"), process.usage()
        samples = []
        for _ in range(seconds * 5):
            samples.append(process.resources())
            time.sleep(0.2)
        after = process.usage()
        elapsed = after.seconds - before.seconds
        at_most("most threads", max(sample["threads"] for sample in samples), 49)
        at_most("most MiB", max(sample["MiB"] for sample in samples), 150)
        at_most("transactions a second", (listener.metric("commits_total") - commits) / elapsed, 2)
        figure("most descriptors", max(sample["descriptors"] for sample in samples))
        figure("% of a core", 100 * (after.cpu_seconds - before.cpu_seconds) / elapsed)


def start(bench: Bench, brokers: str) -> None:
    count = bench.scaled(1000)
    with bench.directory() as directory:
        command = configure(bench, directory, brokers, count, {})
        for name in ("start, creating their topics", "start again"):
            with daemon(command) as (process, _):
                usage = process.usage()
                at_most(f"seconds for {count:,} pipelines to {name}", usage.seconds, 30)
                time.sleep(WARM_UP_SECONDS / 2)
                figure("peak MiB", process.usage().peak_mib)
                figure("threads afterwards", process.resources()["threads"])
