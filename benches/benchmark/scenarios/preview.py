"""CSV to typed JSON Lines with no Kafka, beside DuckDB."""

from functools import partial

from ..bench import Bench
from ..data import Input
from ..peers import duckdb_to_json
from ..processes import count_lines, expect, measure
from ..report import Result, at_least, at_most, race
from ..shapes import NARROW, QUOTED, WIDE, WIDE_FACTOR, with_bad_rows


def duckdb(input: Input) -> Result:
    return Result(input.rows, input.bytes, measure(duckdb_to_json(input)))


def run(bench: Bench) -> None:
    rows = bench.scaled(2_000_000)
    for name, shape, count in [
        ("narrow", NARROW, rows),
        ("wide", WIDE, rows // WIDE_FACTOR),
        ("quote-heavy", QUOTED, rows),
    ]:
        with bench.file(shape, count) as input:
            expect("records from DuckDB", count_lines(duckdb_to_json(input)), count)
            ours, theirs = race(
                bench.rounds,
                {
                    f"tailsift, {name}": partial(bench.preview, input),
                    f"DuckDB, {name}": partial(duckdb, input),
                },
            )
        at_least("tailsift / DuckDB", ours.rate / theirs.rate, 2)

    with bench.file(NARROW, rows) as clean_file, bench.file(with_bad_rows(2), rows) as bad_file:
        clean, bad = race(
            bench.rounds,
            {
                "clean": lambda: bench.preview(clean_file),
                "every second row bad": lambda: bench.preview(bad_file),
            },
        )
    at_most("time with bad rows / clean", bad.usage.seconds / clean.usage.seconds, 3)
