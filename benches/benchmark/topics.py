"""A run's topics: making them, consuming them and deleting them."""

import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from .data import Digest, digest
from .processes import Command, Failure, count_lines, expect, started

# With librdkafka's defaults, a consumer that has fallen 100,000 records behind rests for a second.
CONSUMING = [
    "isolation.level=read_committed",
    "fetch.wait.max.ms=10",
    "queued.min.messages=10000000",
    "queued.max.messages.kbytes=1000000",
]


def kcat_properties(properties: list[str]) -> list[str]:
    return [word for setting in properties for word in ("-X", setting)]


@dataclass(frozen=True)
class Topic:
    brokers: str
    name: str

    @property
    def dead_letters(self) -> "Topic":
        return Topic(self.brokers, f"{self.name}.dlq")

    @property
    def progress(self) -> "Topic":
        return Topic(self.brokers, f"{self.name}.progress")

    @property
    def history(self) -> "Topic":
        return Topic(self.brokers, f"{self.name}.history")

    def kcat(self, *arguments: str) -> Command:
        return ["kcat", "-q", "-b", self.brokers, "-t", self.name, *arguments]

    def consume(self, template: str) -> Command:
        """The command that prints all committed records."""
        return self.kcat("-C", "-e", "-f", template, *kcat_properties(CONSUMING))

    def count(self) -> int:
        return count_lines(self.consume("\n"))

    def count_offsets(self) -> int:
        """Aborted records and commit markers have offsets too."""
        with self.consumer() as consumer:
            partitions = consumer.list_topics(self.name, 60).topics[self.name].partitions
            places = (TopicPartition(self.name, number) for number in partitions)
            return sum(consumer.get_watermark_offsets(place, 60)[1] for place in places)

    def expect(self, records: int, dead_letters: int = 0) -> None:
        found = self.count(), self.dead_letters.count()
        expect("records and dead letters in Kafka", found, (records, dead_letters))

    def digest(self) -> Digest:
        with started("kcat", self.consume("%s\n"), stdout=subprocess.PIPE) as kcat:
            assert kcat.child.stdout
            found = digest(f"/dev/fd/{kcat.child.stdout.fileno()}")
            kcat.finish()
            return found

    def consumer(self, extras: Mapping[str, str] | None = None) -> "closing[Consumer]":
        settings = dict(setting.split("=") for setting in CONSUMING)
        settings |= {"group.id": self.name, "enable.auto.commit": "false", **(extras or {})}
        return closing(Consumer({"bootstrap.servers": self.brokers, **settings}))


def _admin(brokers: str) -> AdminClient:
    """A client for one job. A lasting one would complain when the broker is restarted."""
    return AdminClient({"bootstrap.servers": brokers, "log_level": 3})


def _create(topic: Topic, wanted: list[NewTopic]) -> None:
    admin = _admin(topic.brokers)
    for creation in admin.create_topics(wanted).values():
        creation.result()
    # The broker answers before it leads the partitions, and that wait is no contestant's.
    pending = [TopicPartition(new.topic, n) for new in wanted for n in range(new.num_partitions)]
    deadline = time.monotonic() + 60
    with topic.consumer() as consumer:
        while pending:
            try:
                consumer.get_watermark_offsets(pending[-1], timeout=60)
                pending.pop()
            except KafkaException as error:
                if time.monotonic() > deadline:
                    raise Failure(f"the broker does not serve a new topic: {error}") from error
                time.sleep(0.05)


@contextmanager
def fresh_topic(
    brokers: str, partitions: int = 1, create: bool = True, replicas: list[int] | None = None
) -> Iterator[Topic]:
    """A data topic and its two companions. Without `create`, making them is left to tailsift.

    With `replicas`, each partition is on those brokers, and the first of them leads it.
    """

    def new(topic: Topic, count: int, config: dict[str, str]) -> NewTopic:
        if replicas:
            return NewTopic(topic.name, count, replica_assignment=[replicas] * count, config=config)
        return NewTopic(topic.name, count, config=config)

    topic = Topic(brokers, f"benchmark-{uuid.uuid4().hex[:8]}")
    wanted = [
        # The rows of `shaping` have times of their own, which are older than the usual retention.
        new(topic, partitions, {"retention.ms": "-1"}),
        new(topic.dead_letters, 1, {}),
        new(topic.progress, 1, {"cleanup.policy": "compact"}),
    ]

    if create:
        _create(topic, wanted)
    try:
        yield topic
    finally:
        admin = _admin(brokers)
        names = [*(each.topic for each in wanted), topic.history.name]
        for deletion in admin.delete_topics(names).values():
            # A topic is missing if tailsift did not need it, or failed before it made it.
            deletion.exception()
