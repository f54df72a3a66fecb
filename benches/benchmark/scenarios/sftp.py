"""From SFTP: a large file beside OpenSSH's client, near and 20 ms away, and large folders."""

import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..bench import Bench
from ..processes import Command, count_lines, expect, measure
from ..proxy import delaying_proxy
from ..report import Result, at_least, at_most, figure, race
from ..servers import Sshd, free_ports, sshd
from ..settings import flags
from ..shapes import NARROW

ROUND_TRIP = 0.020
# Long lines take next to no parsing, which leaves the transfer to be compared.
LINE_BYTES = 4096
AS_LINES = {"format.type": "lines", "output.type": "raw"}


def run(bench: Bench) -> None:
    far_port = free_ports()
    with sshd() as server, delaying_proxy(far_port, server.port, ROUND_TRIP):
        ports = {"near": server.port, "20 ms away": far_port}
        transfer(bench, server, ports)
        publish(bench, server, ports)
        listing(bench, server, ports)


def preview(bench: Bench, server: Sshd, source: str) -> Command:
    return [bench.binary, "preview", source, *flags(server.settings), *flags(AS_LINES)]


def timed(command: Command, records: int, size: int) -> Result:
    return Result(records, size, measure(command))


def transfer(bench: Bench, server: Sshd, ports: dict[str, int]) -> None:
    path, lines = server.home / "large.txt", bench.scaled(250_000)
    generator = random.Random(bench.data.seed)
    with path.open("w") as file:
        for _ in range(lines):
            print(generator.randbytes(LINE_BYTES // 2).hex()[1:], file=file)
    size = path.stat().st_size
    for place, port in ports.items():
        command = preview(bench, server, server.url(port, path))
        expect("lines read", count_lines(command), lines)
        ours, theirs = race(
            bench.rounds,
            {
                f"{place}, tailsift": partial(timed, command, lines, size),
                f"{place}, sftp": partial(timed, server.download(port, path), lines, size),
            },
        )
        at_least(f"{place}, tailsift / sftp", ours.byte_rate / theirs.byte_rate, 0.8)
    path.unlink()


def publish(bench: Bench, server: Sshd, ports: dict[str, int]) -> None:
    file = bench.data.file(server.home, NARROW, bench.rows)
    settings = {**server.settings, "settle": "1s"}
    contestants = {"to Kafka, from the disk": partial(bench.send, file)}
    for place, port in ports.items():
        remote = replace(file, source=server.url(port, Path(file.source)))
        contestants[f"to Kafka, {place}, 1 s to settle"] = partial(bench.send, remote, settings)
    race(bench.rounds, contestants)


def listing(bench: Bench, server: Sshd, ports: dict[str, int]) -> None:
    counts = bench.scaled(10_000), 10 * bench.scaled(10_000)
    for count in counts:
        folder = server.home / str(count)
        folder.mkdir()
        for number in range(count):
            (folder / f"{number:07}.txt").write_text("line\n")
    for place, port in ports.items():
        contestants = {}
        for count in counts:
            # All files are listed and sorted before the first is read.
            source = server.url(port, server.home / str(count) / "*.txt")
            command = [*preview(bench, server, source), "--limit", "1"]
            expect("lines read", count_lines(command), 1)
            contestants[f"{place}, listing {count:,}"] = partial(timed, command, count, 0)
        few, many = race(bench.rounds, contestants)
        figure(f"{place}, names a second", many.rate)
        at_most(f"{place}, ten times the files: time", many.usage.seconds / few.usage.seconds, 12)
