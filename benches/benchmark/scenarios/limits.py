"""Input that tempts a reader to hold all of it: memory, and how the time grows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..bench import Bench, ask
from ..data import Input, writing
from ..processes import expect
from ..report import Result, at_most, race
from ..shapes import JSON_ARRAY, Shape

PIECE_BYTES = 500_000
# Fewer quotes than fit in a record would be a valid header.
LEAST_PIECES = 40


@dataclass(frozen=True)
class Repetition:
    """A file that is one piece over and over."""

    shape: Shape
    piece: bytes
    # Otherwise they are one dead letter together.
    pieces_are_records: bool = False
    head_records: int = 0


REPETITIONS = {
    "a line with no end": Repetition(
        Shape("endless.csv", "", head="a,b\n1,x\n2,"), b"x" * PIECE_BYTES, head_records=1
    ),
    "only quotes": Repetition(Shape("quotes.csv", ""), b'"' * PIECE_BYTES),
    "a thousandfold gzip": Repetition(
        Shape("bomb.log.gz", "", compressor=("gzip",)), b"x" * (PIECE_BYTES - 1) + b"\n", True
    ),
}


def repeated(bench: Bench, repetition: Repetition, tenths: int) -> Result:
    shape, pieces = repetition.shape, tenths * max(bench.scaled(400), LEAST_PIECES)
    records, dead_letters = (
        (pieces, 0) if repetition.pieces_are_records else (repetition.head_records, 1)
    )
    with bench.directory() as directory, bench.topic() as topic:
        input = Input(directory / shape.file_name, shape, records, pieces * PIECE_BYTES)
        with writing(directory / shape.file_name, shape.compressor) as file:
            file.write(shape.head.encode())
            file.writelines([repetition.piece] * pieces)
        # A file with no header to be found fails, which is the right outcome for it.
        usage, summary = ask(bench.command("run --once", input, topic), statuses=(0, 1))
        expect("records published", summary["published"], records)
        topic.expect(records, dead_letters)
        return Result(records + dead_letters, input.bytes, usage)


def array(bench: Bench, tenths: int) -> Result:
    with bench.file(JSON_ARRAY, bench.scaled(1_100_000), tenths) as input:
        return bench.send(input)


def run(bench: Bench) -> None:
    cases: dict[str, Callable[[int], Result]] = {"a JSON array": partial(array, bench)}
    cases |= {name: partial(repeated, bench, each) for name, each in REPETITIONS.items()}
    for name, case in cases.items():
        tenth, whole = race(1, {f"{name}, a tenth": partial(case, 1), name: partial(case, 10)})
        at_most(f"peak MiB for {whole.bytes / 1e9:.2f} GB", whole.usage.peak_mib, 256)
        at_most("time for ten times the input", whole.usage.seconds / tenth.usage.seconds, 11)
