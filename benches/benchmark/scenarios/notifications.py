"""A new object whose key sorts first among a million, announced through SQS to three instances."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

import boto3  # type: ignore[import-untyped]
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from ..bench import Bench
from ..daemon import daemon
from ..data import Input
from ..processes import Failure, expect, started
from ..report import at_most, figure
from ..servers import ACCESS_KEY, CURL, SECRET_KEY, free_ports, store_settings, succeeds
from ..shapes import NARROW
from ..simulated_bucket import NAME, SimulatedBucket, simulated_bucket
from .bucket import ROWS_EACH, copy_position

INSTANCES = 3
LANES = 6
UPLOADS = 30
PAGE_SECONDS = 0.1
PATIENCE_SECONDS = 60
# A request of an instance that has lost its lanes can take one more message while it waits.
LONG_POLL_SECONDS = 20

Announce = Callable[[str], None]


def run(bench: Bench) -> None:
    count = bench.scaled(1_000_000)
    content = NARROW.head.encode() + bench.data.lines(NARROW, ROWS_EACH).read_bytes()
    input = Input(f"s3://{NAME}/exports/", NARROW, ROWS_EACH, len(content))
    with (
        simulated_bucket(content) as bucket,
        sqs_queue() as (url, announce),
        bench.topic() as topic,
        topic.consumer() as consumer,
        ExitStack() as running,
    ):
        settings = {**store_settings(bucket.port), "lanes": LANES, "notifications": url}
        bench.run_once(input, topic, settings)
        copy_position(topic.progress, count)
        bucket.objects, bucket.page_seconds, bucket.downloads = count, PAGE_SECONDS, 0
        consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING)])
        await_object(consumer)

        command = bench.command("run", input, topic, settings)
        instances = [running.enter_context(daemon(command)) for _ in range(INSTANCES)]
        process, listeners = instances[0][0], [listener for _, listener in instances]
        process.wait_for(
            "the lanes were shared",
            lambda: all(each.metric("lanes_owned") == LANES / INSTANCES for each in listeners),
        )
        time.sleep(LONG_POLL_SECONDS)
        for phase, is_listing in (("while listing", True), ("between listings", False)):
            if not is_listing:
                process.wait_for("the listings had ended", bucket.is_quiet, seconds=900)
            listed = bucket.keys_listed
            delays = [upload(bucket, announce, consumer) for _ in range(UPLOADS)]
            figure(f"{phase}: keys listed meanwhile", bucket.keys_listed - listed)
            figure(f"{phase}: median seconds, of {UPLOADS} objects", median(delays))
            at_most(f"{phase}: most seconds, among {count:,}", max(delays), 2)
        expect("objects fetched", bucket.downloads, 2 * UPLOADS)
        topic.expect(ROWS_EACH * (1 + 2 * UPLOADS))


def upload(bucket: SimulatedBucket, announce: Announce, consumer: Consumer) -> float:
    """The seconds from a new object until a consumer has all its records."""
    began = time.perf_counter()
    announce(bucket.add_first())
    await_object(consumer)
    return time.perf_counter() - began


def await_object(consumer: Consumer) -> None:
    if len(consumer.consume(ROWS_EACH, PATIENCE_SECONDS)) < ROWS_EACH:
        raise Failure(f"an object did not arrive within {PATIENCE_SECONDS} s")


@contextmanager
def sqs_queue() -> Iterator[tuple[str, Announce]]:
    """A queue in moto, and a function that sends it S3's event for a key."""
    port = str(free_ports())
    endpoint = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port]
    with started("moto", [*command]) as server:
        server.wait_for("it was ready", lambda: succeeds([*CURL, f"{endpoint}/moto-api/"]))
        sqs = boto3.client(
            "sqs",
            endpoint_url=endpoint,
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )
        url = sqs.create_queue(QueueName=f"benchmark-{port}")["QueueUrl"]

        def announce(key: str) -> None:
            place = {"bucket": {"name": NAME}, "object": {"key": key}}
            event = {"Records": [{"eventName": "ObjectCreated:Put", "s3": place}]}
            sqs.send_message(QueueUrl=url, MessageBody=json.dumps(event))

        yield url, announce
