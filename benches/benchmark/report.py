"""Lets contestants take turns, and prints figures beside their targets."""

import os
import platform
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .processes import Failure, Usage


@dataclass(frozen=True)
class Result:
    records: int
    bytes: int
    usage: Usage
    # Of a median turn: the most memory that any turn took.
    highest_peak_mib: float = 0

    @property
    def rate(self) -> float:
        return self.records / self.usage.seconds

    @property
    def byte_rate(self) -> float:
        return self.bytes / self.usage.seconds


def race(rounds: int, contestants: Mapping[str, Callable[[], Result]]) -> list[Result]:
    """Gives each a turn in every round. Prints and returns the median turn of each, in order."""
    turns: dict[str, list[Result]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            try:
                turns[name].append(contestant())
            except Failure as failure:
                raise Failure(f"{name}: {failure}") from failure
    table_head()
    return [median_row(name, results) for name, results in turns.items()]


def median_row(name: str, turns: list[Result]) -> Result:
    """Prints and returns the median turn."""
    turns = sorted(turns, key=lambda result: result.rate)
    median = turns[(len(turns) - 1) // 2]
    spread = (turns[-1].rate - turns[0].rate) / median.rate
    table_row(name, median, f"{spread:.0%}" if len(turns) > 1 else "")
    return replace(median, highest_peak_mib=max(turn.usage.peak_mib for turn in turns))


def line(text: str) -> None:
    print(text, flush=True)


def heading(text: str) -> None:
    line(f"\n== {text}")


def machine(seed: int, rows: int, rounds: int) -> None:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    line(
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, load {os.getloadavg()[0]:.1f}; "
        f"--seed {seed} --rows {rows} --rounds {rounds}"
    )


def _columns(name: str, *cells: str) -> None:
    line((f"{name:40}" + "".join(f"{cell:>11}" for cell in cells)).rstrip())


def table_head() -> None:
    _columns("", "records", "seconds", "records/s", "per CPU-s", "MB/s", "peak MiB", "spread")


def table_row(name: str, result: Result, spread: str = "") -> None:
    usage = result.usage
    _columns(
        name,
        f"{result.records:,}",
        f"{usage.seconds:.3f}",
        f"{result.rate:,.0f}",
        # The kernel counts in hundredths of a second.
        f"{result.records / usage.cpu_seconds:,.0f}" if usage.cpu_seconds >= 0.05 else "",
        f"{result.byte_rate / 1e6:,.1f}",
        f"{usage.peak_mib:,.0f}",
        spread,
    )


def figure(name: str, value: float, verdict: str = "") -> None:
    digits = 0 if value >= 100 else 2
    line(f"  {name:60}{value:>11,.{digits}f}  {verdict}".rstrip())


def at_least(name: str, value: float, target: float) -> None:
    figure(name, value, f"{'met' if value >= target else 'MISSED'}: at least {target:,.6g}")


def at_most(name: str, value: float, target: float) -> None:
    figure(name, value, f"{'met' if value <= target else 'MISSED'}: at most {target:,.6g}")
