"""CSV and JSON Lines to Kafka with default settings, beside the peers."""

from collections.abc import Callable
from dataclasses import replace

from .. import peers
from ..bench import Bench, delivered
from ..data import Input
from ..processes import Usage, expect
from ..report import Result, at_least, at_most, race
from ..shapes import JSON_LINES, NARROW
from ..topics import Topic


def run(bench: Bench) -> None:
    rows = bench.rows // 4 * 4
    # syslog-ng would take most of the benchmark's time, and its rate does not depend on the size.
    few_rows = rows // 10
    digests = {count: bench.digest(count) for count in (rows, few_rows)}

    def checked(
        send: Callable[[Input, Topic], Usage], input: Input, partitions: int = 1
    ) -> Callable[[], Result]:
        def turn() -> Result:
            with bench.topic(partitions) as topic:
                usage = send(input, topic)
                expect("values in Kafka", topic.digest(), digests[input.rows])
                return Result(input.rows, input.bytes, usage)

        return turn

    def unparsed(input: Input) -> Result:
        with bench.topic() as topic:
            return delivered(input, topic, peers.kcat(input, topic))

    with (
        bench.file(NARROW, rows) as csv_file,
        bench.file(NARROW, few_rows) as short_file,
        bench.file(replace(NARROW, head=""), rows) as headless_file,
        bench.file(JSON_LINES, rows) as json_file,
        bench.directory() as directory,
    ):
        quarters = bench.data.files(directory / "quarters", 4, rows // 4)
        csv, jsonl, four, kcat, kcat_unparsed, duckdb, syslog_ng = race(
            bench.rounds,
            {
                "tailsift, CSV": checked(bench.run_once, csv_file),
                "tailsift, JSON Lines": checked(bench.run_once, json_file),
                "tailsift, 4 files to 4 partitions": checked(bench.run_once, quarters, 4),
                "kcat, ready-made JSON": checked(peers.kcat, json_file),
                "kcat, unparsed CSV": lambda: unparsed(headless_file),
                "DuckDB piped to kcat": checked(peers.duckdb_and_kcat, csv_file),
                "syslog-ng": checked(peers.syslog_ng, short_file),
            },
        )
    at_least("CSV / kcat with ready-made JSON", csv.rate / kcat.rate, 1.1)
    at_least("CSV / DuckDB piped to kcat", csv.rate / duckdb.rate, 2)
    at_least("CSV / syslog-ng", csv.rate / syslog_ng.rate, 8)
    at_least("JSON Lines / kcat with ready-made JSON", jsonl.rate / kcat.rate, 0.9)
    at_least("JSON Lines / DuckDB piped to kcat", jsonl.rate / duckdb.rate, 1.5)
    at_least("JSON Lines / syslog-ng", jsonl.rate / syslog_ng.rate, 8)
    at_least("4 files / kcat with unparsed CSV", four.rate / kcat_unparsed.rate, 1)
    at_most("peak MiB", max(result.usage.peak_mib for result in (csv, jsonl, four)), 160)
