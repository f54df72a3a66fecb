"""Every format, stage, source, output and command that reads, at three sizes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import shapes
from ..bench import Bench, ask, delivered
from ..data import Input
from ..packing import PACKERS, WORKBOOKS, packed, workbooks
from ..processes import Failure, count_lines, expect, measure
from ..report import Result, at_least, at_most, line, median_row, race, table_head
from ..servers import s3_bucket, schema_registry, sshd, store_settings
from ..settings import Settings
from ..shapes import DECLARED, NARROW, Shape, declared
from .dlq import count_and_replay
from .outputs import KEYED, KEYED_PARTITIONS, avro_settings

FEW_ROWS = 100


# Makes an input of so many rows, so many times over.
Maker = Callable[[int, int], AbstractContextManager[Input]]


@dataclass(frozen=True)
class Cell:
    make: Maker
    run: Callable[[Input], Result]
    # Rows that cost many times the usual are fewer by this factor.
    weight: int = 1
    is_clean: bool = True


@contextmanager
def in_bucket(bench: Bench, rows: int, times: int) -> Iterator[Input]:
    with (
        bench.directory() as directory,
        s3_bucket(directory) as bucket,
        bench.file(NARROW, rows, times) as file,
    ):
        shape = replace(NARROW, settings=store_settings(bucket.port))
        yield replace(file, source=bucket.upload([Path(file.source)], "in"), shape=shape)


@contextmanager
def on_sftp_server(bench: Bench, rows: int, times: int) -> Iterator[Input]:
    with sshd() as server:
        file = bench.data.file(server.home, NARROW, rows, times)
        measure(["sync", file.source])
        shape = replace(NARROW, settings={**server.settings, "settle": "1s"})
        yield replace(file, source=server.url(server.port, Path(file.source)), shape=shape)


def route(bench: Bench, input: Input) -> Result:
    with bench.topic() as paid, bench.topic() as unpaid:
        routes = [{"when": {"paid": False}, "topic": unpaid.name}]
        usage = bench.run_once(input, paid, DECLARED, {"routes": routes})
        expect("records on both topics", paid.count() + unpaid.count(), input.rows)
    return Result(input.rows, input.bytes, usage)


def list_letters(bench: Bench, all_bad: Input) -> Result:
    with bench.topic() as topic:
        bench.run_once(all_bad, topic)
        command = bench.command("dlq list --json", all_bad, topic)
        expect("dead letters listed", count_lines(command), all_bad.rows)
        return Result(all_bad.rows, all_bad.bytes, measure(command))


def validate(bench: Bench, input: Input) -> Result:
    usage, answer = ask(bench.file_command("validate", input))
    expect("records validated", answer["read"], input.rows)
    return Result(input.rows, input.bytes, usage)


def infer(bench: Bench, input: Input) -> Result:
    usage, answer = ask(bench.file_command("infer", input))
    expect("records profiled", answer["records"], input.rows)
    types = [column["type"] for column in answer["columns"]]
    expect("types inferred", types, [column.type for column in shapes.COLUMNS])
    return Result(input.rows, input.bytes, usage)


def audit(bench: Bench, input: Input) -> Result:
    with bench.topic() as topic:
        bench.run_once(input, topic)
        usage, answer = ask(bench.command("audit", input, topic))
    expect("records audited", answer["records"], input.rows)
    return Result(input.rows, input.bytes, usage)


def formats(bench: Bench) -> dict[str, Cell]:
    def send(shape: Shape, weight: int = 1) -> Cell:
        return Cell(partial(bench.file, shape), bench.send, weight, not shape.bad_every)

    return {
        "CSV": send(NARROW),
        "CSV, 200 columns": send(shapes.WIDE, shapes.WIDE_FACTOR),
        "CSV, quote-heavy": send(shapes.QUOTED),
        "CSV, non-ASCII": send(shapes.NON_ASCII),
        "CSV, UTF-16": send(shapes.UTF_16),
        "CSV, decimal commas and dates": send(shapes.EUROPEAN),
        "CSV, 10% bad": send(shapes.with_bad_rows(10)),
        "CSV, 100% bad": send(shapes.with_bad_rows(1), 10),
        "JSON Lines": send(shapes.JSON_LINES),
        "JSON Lines with columns": send(replace(shapes.JSON_LINES, settings=DECLARED)),
        "JSON Lines, optional keys": send(shapes.OPTIONAL_KEYS),
        "JSON Lines, shuffled keys": send(shapes.SHUFFLED_KEYS),
        "JSON Lines, 5,000 inferred keys": send(shapes.MANY_KEYS),
        "JSON array": send(shapes.JSON_ARRAY),
        "XML": send(shapes.XML),
        "fixed width": send(shapes.FIXED),
        "lines with a pattern": send(shapes.LOG),
        "records of several lines": send(shapes.MULTI_LINE),
        "container log, CRI": send(shapes.CRI),
        "container log, Docker": send(shapes.DOCKER),
        "preset combined": send(shapes.COMBINED),
        "preset syslog": send(shapes.SYSLOG),
        "preset logfmt": send(shapes.LOGFMT),
        "csv.gz": send(shapes.GZIP),
        "csv.zst": send(shapes.ZSTD),
        **{kind: Cell(partial(packed, bench, kind), bench.send) for kind in PACKERS},
        **{kind: Cell(partial(workbooks, bench, kind), bench.send, 5) for kind in WORKBOOKS},
    }


def stages_and_outputs(bench: Bench, registry: str) -> dict[str, Cell]:
    narrow = partial(bench.file, NARROW)

    def send(*settings: Settings, partitions: int = 1) -> Cell:
        return Cell(narrow, lambda input: bench.send(input, *settings, partitions=partitions))

    def protect(how: str) -> Cell:
        return send(declared(customer={"protect": how}), {"protect_key": "a key for the benchmark"})

    return {
        "raw output": send({"output.type": "raw"}),
        "Avro output": send(avro_settings(registry)),
        # Each record carries its schema.
        "Connect output": replace(send(shapes.ZONED, {"output.type": "connect_json"}), weight=5),
        "keyed": send(KEYED, partitions=KEYED_PARTITIONS),
        "with headers": send({"output.headers": True}),
        "rules on every column": send(shapes.RULES),
        # No row is left out, so the count can be checked.
        "skip_when": send(DECLARED, {"skip_when": {"quantity": {"min": 501}}}),
        "tombstone_when": send(DECLARED, {"key": "id", "tombstone_when": {"country": "PL"}}),
        "routes": Cell(narrow, partial(route, bench)),
        "timestamp": send(shapes.ZONED, {"timestamp": "placed"}),
        "template": send({"columns": [{"name": "ref", "value": "{country}-{id}"}]}),
        "protect, hash": protect("hash"),
        "protect, last4": protect("last4"),
        "accept": send({"accept.max_bad": 0}),
    }


def sources_and_commands(bench: Bench) -> dict[str, Cell]:
    narrow, all_bad = partial(bench.file, NARROW), partial(bench.file, shapes.with_bad_rows(1))
    return {
        "from S3": Cell(partial(in_bucket, bench), bench.send),
        "from SFTP": Cell(partial(on_sftp_server, bench), bench.send),
        "preview": Cell(narrow, bench.preview),
        "validate": Cell(narrow, partial(validate, bench)),
        "infer": Cell(narrow, partial(infer, bench)),
        "audit": Cell(narrow, partial(audit, bench)),
        "dlq list": Cell(all_bad, partial(list_letters, bench), 10, is_clean=False),
        "dlq replay": Cell(all_bad, lambda i: count_and_replay(bench, i)[2], 10, is_clean=False),
    }


def run_cell(bench: Bench, name: str, cell: Cell) -> list[Result]:
    # A multiple of ten keeps the share of bad rows when the rows are repeated.
    rows = bench.scaled(100_000 // cell.weight) * 10
    results = []
    for count, times in [(FEW_ROWS, 1), (rows, 1), (rows, 10)]:
        with cell.make(count, times) as input:
            results.append(median_row(name, [cell.run(input) for _ in range(bench.rounds)]))
    return results


def start_up(bench: Bench) -> None:
    with bench.file(NARROW, FEW_ROWS) as input:

        def first_run() -> Result:
            with bench.topic(create=False) as topic:
                return delivered(input, topic, bench.run_once(input, topic))

        preview, once = race(
            3 * bench.rounds,
            {"preview": lambda: bench.preview(input), "run --once, making its topics": first_run},
        )
    at_most("preview: ms", 1000 * preview.usage.seconds, 20)
    at_most("run --once: ms", 1000 * once.usage.seconds, 1000)


def run(bench: Bench) -> None:
    start_up(bench)
    table_head()
    failed = []
    plain = None
    with bench.directory() as directory, schema_registry(directory) as registry:
        cells = formats(bench) | stages_and_outputs(bench, registry) | sources_and_commands(bench)
        for name in filter(bench.selects, cells):
            try:
                _, small, large = run_cell(bench, name, cells[name])
            except Failure as failure:
                line(f"{name} FAILED: {failure}")
                failed.append(name)
                continue
            if name == "CSV":
                plain = large
            elif plain and cells[name].is_clean:
                share = max(large.byte_rate / plain.byte_rate, large.rate / plain.rate)
                at_least("bytes or records a second / plain CSV", share, 1 / 3)
            at_most("time for ten times the input", large.usage.seconds / small.usage.seconds, 11)
            # A fifth is what the peak varies by between runs of one size.
            at_most(
                "memory for ten times the input", large.usage.peak_mib / small.usage.peak_mib, 1.2
            )
    if failed:
        raise Failure("; ".join(failed))
