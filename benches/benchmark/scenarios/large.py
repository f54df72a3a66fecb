"""The memory for 2 GB of each kind of file that is read as a stream, and for a tenth of that."""

from functools import partial

from ..bench import Bench
from ..packing import PACKERS, packed
from ..report import Result, at_most, race
from ..shapes import XML

# So many rows make 20 MB of CSV, and 20 MB of XML.
ROWS, XML_ROWS = 240_000, 80_000


def send(bench: Bench, kind: str, times: int) -> Result:
    file = (
        bench.file(XML, bench.scaled(XML_ROWS), times)
        if kind == "xml"
        else packed(bench, kind, bench.scaled(ROWS), times)
    )
    with file as input:
        return bench.send(input)


def run(bench: Bench) -> None:
    for kind in filter(bench.selects, ["xml", *PACKERS]):
        turn = partial(send, bench, kind)
        tenth, whole = race(1, {f"{kind}, a tenth": partial(turn, 10), kind: partial(turn, 100)})
        at_most(f"peak MiB for {whole.bytes / 1e9:.2f} GB", whole.usage.peak_mib, 200)
        at_most("memory for ten times the input", whole.usage.peak_mib / tenth.usage.peak_mib, 1.25)
