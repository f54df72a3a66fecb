"""Avro beside plain JSON, and keyed files in order beside those in any order."""

from ..bench import Bench
from ..report import at_least, race
from ..servers import schema_registry
from ..settings import Settings
from ..shapes import DECLARED, NARROW, ZONED

KEYED: Settings = {"key": "customer"}
KEYED_PARTITIONS = 12
MANY_FILES = 2000


def avro_settings(registry: str) -> Settings:
    return {**ZONED, "output.type": "avro", "output.schema_registry.url": registry}


def run(bench: Bench) -> None:
    with (
        bench.directory() as directory,
        schema_registry(directory) as registry,
        bench.file(NARROW, bench.rows) as input,
    ):
        # The registry takes a second over its first schema.
        with bench.file(NARROW, 100) as few_rows:
            bench.send(few_rows, avro_settings(registry))
        files = bench.data.files(directory / "files", MANY_FILES, max(bench.rows // MANY_FILES, 1))
        plain, avro, in_order, side_by_side = race(
            bench.rounds,
            {
                "JSON": lambda: bench.send(input, DECLARED),
                "Avro": lambda: bench.send(input, avro_settings(registry)),
                f"JSON, keyed, {MANY_FILES:,} files in order": lambda: bench.send(
                    files, DECLARED, KEYED, partitions=KEYED_PARTITIONS
                ),
                f"JSON, keyed, {MANY_FILES:,} files in any order": lambda: bench.send(
                    files, DECLARED, KEYED, {"file_order": "any"}, partitions=KEYED_PARTITIONS
                ),
            },
        )
    at_least("Avro / JSON", avro.rate / plain.rate, 0.9)
    at_least("keyed files in order / in any order", in_order.rate / side_by_side.rate, 0.9)
