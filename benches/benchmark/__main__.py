"""The command line: which scenarios to run, on what, and at which size."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from . import report
from .bench import FULL_ROWS, Bench
from .data import Data
from .processes import Failure
from .scenarios import SCENARIOS
from .servers import REPOSITORY, Broker


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:8} {module.__doc__}" for name, module in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        prog="benches/run",
        epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all but soak")
    parser.add_argument("--binary", type=Path, help="default: a fresh release build")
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
    if options.binary and not os.access(options.binary, os.X_OK):
        parser.error(f"{options.binary} is not a program")
    return options


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=REPOSITORY, check=True)
    return REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/tailsift"


def run_scenario(name: str, bench: Bench) -> bool:
    report.heading(f"{name}: {SCENARIOS[name].__doc__}")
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
    binary = (options.binary or build()).resolve()
    # Leaving by an exception stops the servers and deletes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cache = Path(os.environ["TAILSIFT_CACHE"]) / "benchmark"
    cache.mkdir(exist_ok=True)
    report.machine(options.seed, options.rows, options.rounds)
    with (
        TemporaryDirectory(prefix="run-", dir=cache) as scratch,
        Broker(Path(scratch) / "kafka") as broker,
    ):
        data = Data(cache / "data", options.seed)
        bench = Bench(binary, broker, data, Path(scratch), options.rows, options.rounds)
        bench.warm_up()
        names = options.scenarios or [name for name in SCENARIOS if name != "soak"]
        passed = [run_scenario(name, bench) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
