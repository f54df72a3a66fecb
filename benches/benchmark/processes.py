"""Starts programs, and finds out what they cost."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO

Command = Sequence[str | Path]
CACHE = Path(os.environ["TAILSIFT_CACHE"])


class Failure(Exception):
    """A program failed or delivered the wrong records, so there is nothing to report."""


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Failure(f"{what}: expected {expected}, found {found}")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mib: float


class Process:
    """A program that is running."""

    def __init__(self, name: str, child: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
        self.name, self.child, self._log = name, child, log
        self._start = time.perf_counter()

    def log(self) -> str:
        # A plain read would move the offset that the program writes at.
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.name} {what}; its log ends:\n{self.log()[-2000:]}")

    def wait_for(self, what: str, condition: Callable[[], object], seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self.child.poll() is not None:
                raise self.failure(f"ended before {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"took over {seconds} s until {what}")
            time.sleep(0.05)

    def finish(self, statuses: Collection[int] = (0,)) -> None:
        if self.child.wait() not in statuses:
            raise self.failure(f"ended with status {self.child.returncode}")

    def terminate(self) -> None:
        self.child.terminate()
        self.finish()

    def usage(self) -> Usage:
        """What it has used so far."""
        seconds = time.perf_counter() - self._start
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(") ")[2].split()
        ticks = int(fields[11]) + int(fields[12])
        return Usage(seconds, ticks / os.sysconf("SC_CLK_TCK"), self._status("VmHWM") / 1024)

    def resources(self) -> dict[str, float]:
        """What it holds now."""
        return {
            "MiB": self._status("VmRSS") / 1024,
            "descriptors": sum(1 for _ in Path(f"/proc/{self.child.pid}/fd").iterdir()),
            "threads": self._status("Threads"),
        }

    def _status(self, field: str) -> int:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.partition(f"\n{field}:")[2].split()[0])


@contextmanager
def started(
    name: str,
    command: Command,
    stdin: IO[bytes] | int | None = subprocess.DEVNULL,
    stdout: IO[bytes] | int | None = None,
) -> Iterator[Process]:
    """Runs `command` until the block ends. Output with nowhere else to go is its log."""
    with (
        TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=stdin, stdout=stdout or log, stderr=log, process_group=0
        ) as child,
    ):
        try:
            yield Process(name, child, log)
        finally:
            if child.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)


def measure(
    *commands: Command,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
    statuses: Collection[int] = (0,),
) -> Usage:
    """Runs `commands` as a pipeline, and adds up what they used."""
    with ExitStack() as stack:
        # A child's peak memory starts at its parent's, so a small program must be the parent.
        receipt = Path(stack.enter_context(NamedTemporaryFile()).name)
        timed: Command = ["time", "--quiet", "--append", "--output", receipt, "--format=%U %S %M"]
        processes: list[Process] = []
        start = time.perf_counter()
        for command in commands:
            source = processes[-1].child.stdout if processes else subprocess.DEVNULL
            sink = stdout if command is commands[-1] else subprocess.PIPE
            name = Path(command[0]).name
            processes.append(stack.enter_context(started(name, [*timed, *command], source, sink)))
        for process in reversed(processes):
            process.finish(statuses)
        seconds = time.perf_counter() - start
        figures = [map(float, line.split()) for line in receipt.read_text().splitlines()]
    user, system, kib = map(sum, zip(*figures, strict=True))
    return Usage(seconds, user + system, kib / 1024)


def capture(*commands: Command, statuses: Collection[int] = (0,)) -> tuple[Usage, bytes]:
    """As `measure`, and also gives the output."""
    with TemporaryFile() as output:
        usage = measure(*commands, stdout=output, statuses=statuses)
        output.seek(0)
        return usage, output.read()


def count_lines(command: Command) -> int:
    return int(capture(command, ["wc", "--lines"])[1])
