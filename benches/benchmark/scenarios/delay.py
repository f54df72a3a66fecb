"""One file to a broker that is 3 ms and 20 ms of round trip away, beside the peers."""

from dataclasses import replace

from .. import peers
from ..bench import Bench
from ..contest import Job, new_contest
from ..shapes import JSON_LINES


def run(bench: Bench) -> None:
    # With these rows, each peer runs for about five seconds.
    race_at(bench, milliseconds=3, peer_rows=bench.rows // 2, times_kcat=4)
    race_at(bench, milliseconds=20, peer_rows=bench.rows // 4, times_kcat=8)


def race_at(bench: Bench, milliseconds: int, peer_rows: int, times_kcat: float) -> None:
    at = f"{milliseconds} ms"
    with bench.broker.far_away(milliseconds / 1000) as far, new_contest(bench) as contest:
        job = Job(peer_rows, through=far)
        ours = contest.tailsift(f"{at}, tailsift", replace(job, rows=bench.rows))
        unordered = contest.tailsift(
            f"{at}, unordered", replace(job, rows=bench.rows, partitions=12), {"order": "none"}
        )
        contest.tailsift(f"{at}, start and stop", replace(job, rows=100))
        kcat = contest.peer(f"{at}, kcat", peers.kcat, replace(job, shape=JSON_LINES))
        duckdb = contest.peer(f"{at}, DuckDB piped to kcat", peers.duckdb_and_kcat, job)
        bento = contest.peer(f"{at}, Bento", peers.bento, replace(job, rows=bench.rows // 4))
        contest.run()
    contest.ratio(ours, kcat, times_kcat)
    contest.ratio(ours, duckdb)
    contest.ratio(ours, bento)
    contest.ratio(unordered, ours)
