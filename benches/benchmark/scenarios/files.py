"""Many small files: taking them in, watching them and restarting."""

import os
import time
from pathlib import Path

from ..bench import Bench
from ..daemon import daemon, wait_until_read
from ..processes import Process, expect
from ..report import at_least, at_most, figure
from ..shapes import NARROW

ROWS_EACH = 20
# Long enough to include a full listing, which is rare while file events work.
IDLE_SECONDS = 60
SCRAPED_SECONDS = 10


def run(bench: Bench) -> None:
    count = bench.scaled(100_000)
    with bench.directory() as directory, bench.topic() as topic:
        input = bench.data.files(directory / "inbox", count, ROWS_EACH)
        inbox = Path(input.source)
        staged = inbox.rename(directory / "staged")
        inbox.mkdir()
        os.sync()
        command = ["prlimit", "--nofile=1024", *bench.command("run", input, topic)]

        with daemon(command) as (process, listener):
            start = time.perf_counter()
            staged.rename(inbox / "arrived")
            wait_until_read(process, listener, input.rows)
            at_least(f"files a second, of {count:,}", count / (time.perf_counter() - start), 10_000)
            figure("peak MiB", process.usage().peak_mib)

            process.wait_for(
                "the files had settled", lambda: listener.metric("files_finished_total") >= count
            )
            at_most(
                "watching: % of a core", cpu_share(process, max(bench.scaled(IDLE_SECONDS), 5)), 2
            )
            at_most("watching: MiB", process.resources()["MiB"], 150)
            with listener.watched():
                share = cpu_share(process, SCRAPED_SECONDS)
            figure("watching, scraped and with an open page: % of a core", share)

        late_row = bench.data.lines(NARROW, input.rows + 1).read_text().splitlines()[-1]
        with max((inbox / "arrived").iterdir()).open("a") as file:
            print(late_row, file=file)
        with daemon(command) as (process, listener):
            wait_until_read(process, listener, 1)
            at_most("restart: seconds until an appended row is sent", process.usage().seconds, 3)
            process.wait_for(
                "the file had settled", lambda: listener.metric("files", '"finished"') >= count
            )
        expect("values in Kafka", topic.digest(), bench.digest(input.rows + 1))


def cpu_share(process: Process, seconds: int) -> float:
    before = process.usage()
    time.sleep(seconds)
    after = process.usage()
    return 100 * (after.cpu_seconds - before.cpu_seconds) / (after.seconds - before.seconds)
