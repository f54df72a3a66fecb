"""From S3: a large object, small ones, a slow store, and a million objects on record."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

from confluent_kafka import Producer

from ..bench import Bench
from ..daemon import daemon
from ..data import Input
from ..processes import capture, expect
from ..proxy import delaying_proxy
from ..report import at_least, at_most, figure, race
from ..servers import free_ports, s3_bucket, store_settings
from ..shapes import NARROW
from ..simulated_bucket import NAME, key, simulated_bucket
from ..topics import Topic

ROUND_TRIP = 0.030
ROWS_EACH = 20


def run(bench: Bench) -> None:
    transfer(bench)
    long_history(bench)


def transfer(bench: Bench) -> None:
    count, slow_port = bench.scaled(4_000), free_ports()
    with (
        bench.directory() as directory,
        s3_bucket(directory / "s3") as bucket,
        delaying_proxy(slow_port, bucket.port, ROUND_TRIP),
        bench.file(NARROW, bench.rows) as file,
    ):
        files = bench.data.files(directory / "small", count, ROWS_EACH)
        large = replace(file, source=bucket.upload([Path(file.source)], "large"))
        small = replace(files, source=bucket.upload([*Path(files.source).iterdir()], "small"))
        disk, near, far, many = race(
            bench.rounds,
            {
                "a file on disk": lambda: bench.send(file),
                "one object": lambda: bench.send(large, store_settings(bucket.port)),
                "one object, 30 ms away": lambda: bench.send(large, store_settings(slow_port)),
                "small objects, 30 ms away": lambda: bench.send(small, store_settings(slow_port)),
            },
        )
    at_least("one object / a file on disk", near.rate / disk.rate, 0.7)
    at_least("30 ms away / near", far.rate / near.rate, 0.5)
    at_least(f"small objects a second, of {count:,}", count / many.usage.seconds, 500)


def long_history(bench: Bench) -> None:
    count = bench.scaled(1_000_000)
    content = NARROW.head.encode() + bench.data.lines(NARROW, ROWS_EACH).read_bytes()
    input = Input(f"s3://{NAME}/exports/", NARROW, ROWS_EACH, len(content))
    with simulated_bucket(content) as bucket, bench.topic() as topic:
        store = store_settings(bucket.port)
        bench.run_once(input, topic, store)
        copy_position(topic.progress, count)
        bucket.objects, bucket.keys_listed, bucket.downloads = count, 0, 0

        with daemon(bench.command("run", input, topic, store)) as (process, listener):
            at_most(f"{count:,} on record: seconds until ready", process.usage().seconds, 15)
            process.wait_for("it had listed them", lambda: bucket.keys_listed >= count)
            process.wait_for(
                "it showed them", lambda: listener.metric("files", '"finished"') == count
            )
            figure("seconds until all are listed", process.usage().seconds)
            at_most("peak MiB", process.usage().peak_mib, 400)
        expect("finished objects fetched again", bucket.downloads, 0)
        topic.expect(ROWS_EACH)


def copy_position(progress: Topic, count: int) -> None:
    """Records `count` objects as finished, from the position that tailsift stored for the first."""
    notes = capture(progress.consume("%k %s\n"))[1].decode().splitlines()
    name, _, position = [note for note in notes if note.startswith("file/")][-1].partition(" ")
    expect("the first object's state", json.loads(position)["state"], "finished")
    scope = name.rpartition("/")[0]
    producer = Producer({"bootstrap.servers": progress.brokers, "compression.type": "lz4"})
    for number in range(1, count):
        value = position.replace(key(0), key(number))
        # The low bits of an id choose its lane, and come from the path.
        id = number << 16 | crc64(f"s3://{NAME}/{key(number)}".encode()) & 0xFFFF
        producer.produce(progress.name, value.encode(), f"{scope}/{id:016x}".encode(), partition=0)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def crc64(data: bytes) -> int:
    """CRC-64/NVME."""
    crc = ones = 2**64 - 1
    for byte in data:
        crc = crc_of_byte((crc ^ byte) & 0xFF) ^ crc >> 8
    return crc ^ ones


@cache
def crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ 0x9A6C9329AC4BC9B5 * (crc & 1)
    return crc
