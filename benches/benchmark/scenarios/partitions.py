"""Keys, headers and many files beside one plain file, on one broker."""

from ..bench import Bench
from ..contest import Job, new_contest


def run(bench: Bench) -> None:
    rows = bench.rows
    with new_contest(bench) as contest:
        plain = contest.tailsift("plain", Job(rows))
        keys = contest.tailsift(
            "keys over 12 partitions", Job(rows, partitions=12), {"key": "customer"}
        )
        headers = contest.tailsift("headers", Job(rows), {"output.headers": True})
        files = contest.tailsift(
            "2,000 files to 60 partitions", Job(rows, files=2000, partitions=60)
        )
        contest.run()
    for case, target in {keys: 0.8, headers: 0.7, files: 0.8}.items():
        contest.ratio(case, plain, target)
        contest.memory(case, 160)
