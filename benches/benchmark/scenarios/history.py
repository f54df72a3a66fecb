"""A long history of moved files: starting, `files list PATH` and the status page's search."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from confluent_kafka import Producer

from ..bench import Bench, ask
from ..daemon import Listener, daemon, start_seconds
from ..processes import Command, Failure, capture, expect
from ..report import at_most, figure
from ..settings import Settings, flags
from ..topics import Topic

PARTNERS = 20
SPAN = timedelta(days=7)


def run(bench: Bench) -> None:
    count = bench.scaled(1_000_000)
    with bench.directory() as directory, bench.topic() as topic:
        input = bench.data.files(directory / "inbox", 1, 20)
        inbox = Path(input.source)
        moving: Settings = {"after": "move", "move_to": str(directory / "done")}
        bench.run_once(input, topic, moving)
        command = bench.command("run", input, topic, moving)
        without = median(start_seconds(command) for _ in range(bench.rounds))

        fill(topic.history, inbox, count)
        with_history = median(start_seconds(command) for _ in range(bench.rounds))
        figure("seconds to start without a history", without)
        at_most(f"seconds more with {count:,} files", with_history - without, 1)

        wanted = name(count // 3)
        pipeline = ["--brokers", topic.brokers, "--topic", topic.name]
        settings = flags({"source": str(inbox), **moving})
        listing: Command = [bench.binary, "files", "list", wanted, *pipeline, *settings]
        turns = [ask(listing) for _ in range(bench.rounds)]
        expect("the listed file", turns[0][1]["path"], f"{inbox}/{wanted}")
        at_most("seconds for files list PATH", median(usage.seconds for usage, _ in turns), 3)
        figure("its peak MiB", max(usage.peak_mib for usage, _ in turns))

        with daemon(command) as (process, listener):
            before, start = process.resources()["MiB"], time.perf_counter()
            process.wait_for(
                "it had read the history", lambda: search(listener, topic, wanted)["is_complete"]
            )
            figure("seconds until the first search is complete", time.perf_counter() - start)
            for what, text, total in (("one file", wanted, 1), ("the newest", "", count + 1)):
                start = time.perf_counter()
                expect("files found", search(listener, topic, text)["total"], total)
                at_most(f"seconds for the page to find {what}", time.perf_counter() - start, 1)
            figure("MiB that the search adds", process.resources()["MiB"] - before)


def search(listener: Listener, topic: Topic, text: str) -> Any:
    answer = listener.get(f"/files.json?pipeline={topic.name}&q={text}")
    if answer is None:
        raise Failure("the search did not answer")
    return json.loads(answer)


def name(number: int) -> str:
    return f"p{number % PARTNERS:02}/orders_{number:07}.csv"


def fill(history: Topic, inbox: Path, count: int) -> None:
    """Repeats the entries that tailsift wrote for its one file, for `count` other files."""
    templates = entries(history)
    expect("the events of a file", [entry["event"] for entry in templates], ["finished", "moved"])
    producer = Producer(
        {
            "bootstrap.servers": history.brokers,
            "compression.type": "lz4",
            "queue.buffering.max.messages": 0,
        }
    )
    numbers, began = random.Random(1), datetime.now(UTC) - SPAN
    for number in range(count):
        path = f"{inbox}/{name(number)}"
        moment = (began + SPAN * (number / count)).isoformat()
        own = dict.fromkeys(("time", "modified", "arrived", "loaded"), moment) | {
            "id": f"{numbers.getrandbits(64):016x}",
            "path": path,
            "content": {"length": numbers.getrandbits(20), "checksum": numbers.getrandbits(64)},
        }
        for template in templates:
            value = json.dumps(template | own, separators=(",", ":"))
            producer.produce(history.name, value, path, partition=0)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def entries(history: Topic) -> list[dict[str, Any]]:
    _, output = capture(history.consume("%s\n"))
    return [json.loads(line) for line in output.splitlines()]
