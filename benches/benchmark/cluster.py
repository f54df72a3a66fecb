"""Three brokers with three replicas of everything, as in the system tests."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._metadata import ClusterMetadata, PartitionMetadata

from .processes import Failure
from .servers import SCRIPTS, Broker, free_ports

IDS = (1, 2, 3)


class Cluster:
    def __init__(self, directory: Path) -> None:
        first_port = free_ports(Broker.PORTS * len(IDS))
        ports = {id: first_port + Broker.PORTS * (id - 1) for id in IDS}
        voters = ",".join(f"{id}@127.0.0.1:{port + 1}" for id, port in ports.items())
        shared = (SCRIPTS / "kafka-cluster.properties").read_text()
        self.brokers = {
            id: Broker(
                directory / str(id),
                port,
                f"{shared}controller.quorum.voters={voters}\nnode.id={id}\n",
            )
            for id, port in ports.items()
        }
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def transaction_coordinator(self) -> int:
        """Its topic has one partition, so one broker coordinates all transactions."""
        view = self._await_view("a coordinator", IDS[0], lambda _: True)
        return int(view.topics["__transaction_state"].partitions[0].leader)

    def active_controller(self) -> int:
        state = self.brokers[IDS[0]].directory / "data/__cluster_metadata-0/quorum-state"
        return int(json.loads(state.read_text())["leaderId"])

    def await_failover(self, lost: int) -> None:
        self._await_view(
            "new leaders",
            lost % len(IDS) + 1,
            lambda view: all(each.leader not in (lost, -1) for each in _partitions(view)),
        )

    def await_in_sync(self) -> None:
        def is_in_sync(view: ClusterMetadata) -> bool:
            sizes = {len(view.brokers), *(len(each.isrs) for each in _partitions(view))}
            return sizes == {len(IDS)}

        # A broker that has been away has an old view.
        for id in IDS:
            self._await_view("all replicas to be in sync", id, is_in_sync)

    def _await_view(
        self, what: str, id: int, holds: Callable[[ClusterMetadata], bool]
    ) -> ClusterMetadata:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            # A client that has learnt of the other brokers might ask one of those.
            admin = AdminClient({"bootstrap.servers": self.brokers[id].address, "log_level": 0})
            with suppress(KafkaException):
                if holds(view := admin.list_topics(timeout=2)):
                    return view
            time.sleep(0.25)
        raise Failure(f"timed out waiting for {what}")


def _partitions(view: ClusterMetadata) -> list[PartitionMetadata]:
    return [each for topic in view.topics.values() for each in topic.partitions.values()]


@contextmanager
def three_brokers(directory: Path) -> Iterator[Cluster]:
    cluster = Cluster(directory)
    with ExitStack() as running:
        for broker in cluster.brokers.values():
            running.callback(broker.kill)
            broker.spawn()
        for broker in cluster.brokers.values():
            broker.await_started()
        cluster.await_in_sync()
        # The first transactional producer makes the brokers choose a coordinator.
        settings = {"bootstrap.servers": cluster.address, "transactional.id": "first"}
        Producer({**settings, "log_level": 0}).init_transactions(60)
        yield cluster
