"""The command line: which scenarios to run, on what, and at which size."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .bench import FULL_ROWS, Bench, Selection
from .data import Data
from .processes import CACHE, Failure
from .scenarios import RUN_ONCE, SCENARIOS, WITH_CASES
from .servers import REPOSITORY, Broker, free_ports


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:10} {module.__doc__}" for name, module in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="benches/run",
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all but soak")
    parser.add_argument(
        "--binary",
        type=Path,
        action="append",
        default=[],
        help="repeat it to compare binaries (default: a fresh release build)",
    )
    parser.add_argument(
        "--only", default="", metavar="PATTERN", help="a regular expression for the cases to run"
    )
    parser.add_argument("--seed", type=int, default=1, help="of the data (default: 1)")
    parser.add_argument(
        "--rows", type=int, default=FULL_ROWS, help="all sizes follow it (default: %(default)s)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns for each (default: 3)")
    options = parser.parse_args()
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"no scenario {unknown[0]!r}: choose from {', '.join(SCENARIOS)}")
    if options.rows < 20_000 or options.rounds < 1 or options.seed < 0:
        parser.error("the least values are --rows 20000, --rounds 1 and --seed 0")
    for binary in options.binary:
        if not os.access(binary, os.X_OK):
            parser.error(f"{binary} is not a program")
    if options.only and not (options.scenarios and set(options.scenarios) <= set(WITH_CASES)):
        parser.error(f"--only needs scenarios from these: {', '.join(WITH_CASES)}")
    try:
        options.only = re.compile(options.only, re.IGNORECASE)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    return options


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=REPOSITORY, check=True)
    return REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/tailsift"


def run_scenario(name: str, mark: str, bench: Bench) -> bool:
    report.heading(f"{name}{mark}: {SCENARIOS[name].__doc__}")
    start = time.monotonic()
    try:
        SCENARIOS[name].run(bench)
    except Failure as failure:
        report.line(f"FAILED: {failure}")
        return False
    report.line(f"({time.monotonic() - start:.0f} s)")
    return True


def main() -> int:
    options = parse_options()
    binaries = [binary.resolve() for binary in options.binary or [build()]]
    selection = Selection(options.only)
    # Leaving by an exception stops the servers and deletes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cache = CACHE / "benchmark"
    cache.mkdir(exist_ok=True)
    report.machine(options.seed, options.rows, options.rounds)
    with (
        TemporaryDirectory(prefix="run-", dir=cache) as scratch,
        Broker(Path(scratch) / "kafka", free_ports(Broker.PORTS)) as broker,
    ):
        data = Data(cache / "data", options.seed)
        size = options.rows, options.rounds
        bench = Bench(binaries, selection, broker, broker.address, data, Path(scratch), *size)
        for mark, each in bench.builds().items():
            report.line(f"tailsift{mark} is {each.binary}")
        bench.warm_up()
        names = options.scenarios or [name for name in SCENARIOS if name != "soak"]
        passed = [
            run_scenario(name, mark, each)
            for name in names
            for mark, each in ({"": bench} if name in RUN_ONCE else bench.builds()).items()
        ]
    selection.expect_a_match()
    return 0 if all(passed) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
