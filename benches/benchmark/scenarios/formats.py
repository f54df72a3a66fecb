"""Parquet, zip, xlsx and XML, each beside its peer."""

from functools import partial

from .. import peers
from ..bench import Bench, delivered
from ..data import Input
from ..packing import packed
from ..processes import Command, count_lines, expect, measure
from ..report import Result, at_least, race
from ..shapes import GZIP, NARROW, XML


def printing(input: Input, command: Command) -> Result:
    return Result(input.rows, input.bytes, measure(command))


def parquet(bench: Bench) -> None:
    def duckdb_and_kcat(input: Input) -> Result:
        with bench.topic() as topic:
            return delivered(input, topic, peers.duckdb_and_kcat(input, topic))

    with packed(bench, "parquet", bench.rows) as input:
        sent, piped, previewed, written = race(
            bench.rounds,
            {
                "tailsift, Parquet to Kafka": partial(bench.send, input),
                "DuckDB piped to kcat": partial(duckdb_and_kcat, input),
                "tailsift, preview of Parquet": partial(bench.preview, input),
                "DuckDB writing JSON": partial(printing, input, peers.duckdb_to_json(input)),
            },
        )
    at_least("tailsift / DuckDB piped to kcat", sent.rate / piped.rate, 3)
    at_least("preview / DuckDB", previewed.rate / written.rate, 1.5)


def zip_archive(bench: Bench) -> None:
    with packed(bench, "zip", bench.rows) as archive, bench.file(GZIP, bench.rows) as compressed:
        cases = {"zip": partial(bench.send, archive), "gzip": partial(bench.send, compressed)}
        zipped, gzipped = race(bench.rounds, cases)
    at_least("zip / gzip", zipped.rate / gzipped.rate, 0.9)


def xlsx(bench: Bench) -> None:
    with packed(bench, "xlsx", bench.scaled(200_000)) as input:
        command = peers.calamine_to_json(input)
        expect("records from python-calamine", count_lines(command), input.rows)
        ours, theirs = race(
            bench.rounds,
            {
                "tailsift, preview of xlsx": partial(bench.preview, input),
                "python-calamine writing JSON": partial(printing, input, command),
            },
        )
    at_least("tailsift / python-calamine", ours.rate / theirs.rate, 2)


def xml(bench: Bench) -> None:
    with bench.file(XML, bench.rows // 4) as document, bench.file(NARROW, bench.rows) as table:
        cases = {"XML": partial(bench.send, document), "CSV": partial(bench.send, table)}
        marked_up, plain = (each.bytes / each.usage.seconds for each in race(bench.rounds, cases))
    at_least("XML / CSV, in bytes per second", marked_up / plain, 1 / 3)


def run(bench: Bench) -> None:
    for name, case in {"parquet": parquet, "zip": zip_archive, "xlsx": xlsx, "xml": xml}.items():
        if bench.selects(name):
            case(bench)
