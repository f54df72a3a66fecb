"""Every format, output and command that reads, at three sizes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .. import shapes
from ..bench import Bench, ask, delivered
from ..data import Input
from ..processes import Failure, expect
from ..report import Result, at_least, at_most, line, median_row, race, table_head
from ..servers import schema_registry
from ..settings import Settings
from ..shapes import DECLARED, NARROW, Shape
from .dlq import count_and_replay
from .outputs import KEYED, KEYED_PARTITIONS, avro_settings

FEW_ROWS = 100


@dataclass(frozen=True)
class Cell:
    shape: Shape
    run: Callable[[Input], Result]
    # Rows that cost many times the usual are fewer by this factor.
    weight: int = 1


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


def cells(bench: Bench, registry: str) -> dict[str, Cell]:
    def output(settings: Settings, partitions: int = 1) -> Cell:
        return Cell(NARROW, lambda input: bench.send(input, settings, partitions=partitions))

    send = bench.send
    return {
        "CSV": Cell(NARROW, send),
        "CSV, 200 columns": Cell(shapes.WIDE, send, shapes.WIDE_FACTOR),
        "CSV, quote-heavy": Cell(shapes.QUOTED, send),
        "CSV, non-ASCII": Cell(shapes.NON_ASCII, send),
        "CSV, UTF-16": Cell(shapes.UTF_16, send),
        "CSV, decimal commas and dates": Cell(shapes.EUROPEAN, send),
        "JSON Lines": Cell(shapes.JSON_LINES, send),
        "JSON Lines with columns": Cell(replace(shapes.JSON_LINES, settings=DECLARED), send),
        "JSON array": Cell(shapes.JSON_ARRAY, send),
        "fixed width": Cell(shapes.FIXED, send),
        "lines with a pattern": Cell(shapes.LOG, send),
        "gzip": Cell(shapes.GZIP, send),
        "zstd": Cell(shapes.ZSTD, send),
        "raw output": output({"output.type": "raw"}),
        "Avro output": output(avro_settings(registry)),
        # Each record carries its schema.
        "Connect output": replace(
            output({**shapes.ZONED, "output.type": "connect_json"}), weight=5
        ),
        "keyed": output(KEYED, KEYED_PARTITIONS),
        "with headers": output({"output.headers": True}),
        "rules on every column": output(shapes.RULES),
        "10% bad": Cell(shapes.with_bad_rows(10), send),
        "100% bad": Cell(shapes.with_bad_rows(1), send, 10),
        "preview": Cell(NARROW, bench.preview),
        "validate": Cell(NARROW, partial(validate, bench)),
        "infer": Cell(NARROW, partial(infer, bench)),
        "audit": Cell(NARROW, partial(audit, bench)),
        "dlq replay": Cell(shapes.with_bad_rows(1), lambda i: count_and_replay(bench, i)[2], 10),
    }


def run_cell(bench: Bench, name: str, cell: Cell) -> list[Result]:
    # A multiple of ten keeps the share of bad rows when the rows are repeated.
    rows = bench.scaled(100_000 // cell.weight) * 10
    results = []
    for count, times in [(FEW_ROWS, 1), (rows, 1), (rows, 10)]:
        with bench.file(cell.shape, count, times) as input:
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
        for name, cell in cells(bench, registry).items():
            try:
                _, small, large = run_cell(bench, name, cell)
            except Failure as failure:
                line(f"{name} FAILED: {failure}")
                failed.append(name)
                continue
            if name == "CSV":
                plain = large
            elif plain and not cell.shape.bad_every:
                at_least("bytes a second / plain CSV", large.byte_rate / plain.byte_rate, 1 / 3)
            at_most("time for ten times the input", large.usage.seconds / small.usage.seconds, 11)
            # A fifth is what the peak varies by between runs of one size.
            at_most(
                "memory for ten times the input", large.usage.peak_mib / small.usage.peak_mib, 1.2
            )
    if failed:
        raise Failure("; ".join(failed))
