"""CSV and JSON Lines to Kafka with default settings, beside the peers."""

from dataclasses import replace

from .. import peers
from ..bench import Bench
from ..contest import Job, new_contest
from ..shapes import JSON_LINES, NARROW


def run(bench: Bench) -> None:
    rows = bench.rows // 4 * 4
    headless = Job(rows, replace(NARROW, head=""), is_json=False)
    with new_contest(bench) as contest:
        csv = contest.tailsift("tailsift, CSV", Job(rows))
        jsonl = contest.tailsift("tailsift, JSON Lines", Job(rows, JSON_LINES))
        four = contest.tailsift("tailsift, 4 files", Job(rows, files=4, partitions=4))
        kcat = contest.peer("kcat, ready-made JSON", peers.kcat, Job(rows, JSON_LINES))
        unparsed = contest.peer("kcat, unparsed CSV", peers.kcat, headless)
        duckdb = contest.peer("DuckDB piped to kcat", peers.duckdb_and_kcat, Job(rows))
        # These two would take most of the time, and their rates do not depend on the size.
        bento = contest.peer("Bento", peers.bento, Job(rows // 4))
        syslog_ng = contest.peer("syslog-ng", peers.syslog_ng, Job(rows // 10))
        contest.run()
    contest.ratio(csv, kcat, 2)
    contest.ratio(csv, duckdb, 3.5)
    contest.ratio(csv, bento)
    contest.ratio(csv, syslog_ng, 8)
    contest.ratio(jsonl, kcat, 0.9)
    contest.ratio(jsonl, duckdb, 1.5)
    contest.ratio(jsonl, syslog_ng, 8)
    contest.ratio(four, unparsed, 1)
    contest.memory(csv, 100)
    contest.memory(jsonl, 160)
    contest.memory(four, 160)
