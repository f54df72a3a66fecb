"""A lane's start beside an hour of progress records from 1,000 simulated hosts."""

import json
from collections.abc import Iterator
from statistics import median

from confluent_kafka import Producer

from ..bench import Bench
from ..daemon import start_seconds
from ..processes import Command, capture, expect
from ..report import at_most, figure
from ..topics import Topic

HOSTS_PER_PARTITION = 8
COMMITS_PER_HOST = 1800


def run(bench: Bench) -> None:
    hosts = max(bench.scaled(1000), 2 * HOSTS_PER_PARTITION)
    with bench.directory() as directory, bench.topic() as topic:
        input = bench.data.files(directory / "inbox", 1, 20)
        bench.run_once(input, topic, {"node": "own"})
        command = bench.command("run", input, topic, {"node": "own"})
        figure("seconds to start alone", median_start(bench, command))

        stored = last_values(topic)
        names = [f"host-{number}" for number in range(hosts)]
        # The first hosts found a small fleet, and have stayed in partition 0.
        homes = {name: number // HOSTS_PER_PARTITION for number, name in enumerate(names)}
        first_run = json.loads(stored["beginning"])
        producer = Producer({"bootstrap.servers": topic.brokers})
        for name, home in homes.items():
            key, value = f"{topic.name}/{name}", json.dumps(first_run | {"partition": home})
            producer.produce(topic.progress.name, stored["claim"], f"claim/{key}", partition=0)
            producer.produce(topic.progress.name, value, f"beginning/{key}/0", partition=0)
        producer.flush()
        figure("seconds for the start that leaves partition 0", start_seconds(command))

        # The lane has chosen the emptiest partition, and gets a full set of neighbours.
        own = json.loads(last_values(topic)["beginning"])["partition"]
        homes |= {f"neighbour-{number}": own for number in range(HOSTS_PER_PARTITION)}
        position = json.dumps(json.loads(stored["file"]) | {"path": "/elsewhere/a.csv"})
        for is_read in (True, False):
            chosen = {name: home for name, home in homes.items() if (home in (0, own)) == is_read}
            write_commits(topic, chosen, position, batches=not is_read)
        figure("millions of offsets in the topic", topic.progress.count_offsets() / 1e6)
        at_most(f"seconds to start beside {hosts:,} hosts", median_start(bench, command), 2)
        expect("records in Kafka", topic.count(), input.rows)

        for name, settings in (("with", {"start": "beginning"}), ("without", {})):
            other = bench.data.files(directory / name, 1, 20)
            command = bench.command("run", other, topic, {"node": name, **settings})
            figure(f"seconds for a new host's first run, {name} start", start_seconds(command))


def median_start(bench: Bench, command: Command) -> float:
    return median(start_seconds(command) for _ in range(bench.rounds))


def last_values(topic: Topic) -> dict[str, str]:
    """The real node's last record of each kind."""
    _, output = capture(topic.progress.consume("%k %s\n"))
    records = (record.split(" ", 1) for record in output.decode().splitlines())
    return {key.split("/")[0]: value for key, value in records if "/own" in key}


def commits(homes: dict[str, int]) -> Iterator[tuple[str, int]]:
    for _ in range(COMMITS_PER_HOST):
        yield from homes.items()


def write_commits(topic: Topic, homes: dict[str, int], position: str, batches: bool) -> None:
    """A commit is a position, and a tombstone in place of its marker. Without `batches`, each
    record is a batch of its own, as those of real commits are."""
    settings = {"compression.type": "lz4"} if batches else {"batch.num.messages": 1}
    producer = Producer(
        {"bootstrap.servers": topic.brokers, "queue.buffering.max.messages": 0, **settings}
    )
    for number, (name, home) in enumerate(commits(homes)):
        key = f"file/{topic.name}/{name}"
        producer.produce(topic.progress.name, position, f"{key}/1", partition=home)
        producer.produce(topic.progress.name, None, f"{key}/2", partition=home)
        if number % 100_000 == 0:
            producer.flush()
    producer.flush()
