"""Counting and replaying dead letters, and what being watched costs a pipeline."""

from ..bench import Bench, ask
from ..daemon import Listener, daemon
from ..data import Input
from ..processes import Command, Failure, expect, measure
from ..report import Result, at_least, at_most, race, table_head, table_row
from ..shapes import NARROW, declared, with_bad_rows

MENDED = declared(quantity={"type": "string"})


def counted_by_daemon(command: Command, all_bad: Input) -> Result:
    """From the start of a daemon that has nothing to read, until its gauge has every letter."""
    with daemon(command) as (process, listener):
        process.wait_for(
            "it had counted them", lambda: listener.metric("dead_letters_open") == all_bad.rows
        )
        return Result(all_bad.rows, all_bad.bytes, process.usage())


def count_and_replay(bench: Bench, all_bad: Input) -> tuple[Result, Result, Result]:
    """Makes a dead letter of every row, then counts them and replays them under mended columns."""
    with bench.topic() as topic:
        bench.run_once(all_bad, topic)
        stats, answer = ask(bench.command("dlq stats", all_bad, topic))
        expect("dead letters counted", answer["total"], all_bad.rows)
        gauge = counted_by_daemon(bench.command("run", all_bad, topic), all_bad)
        replay = measure(bench.command("dlq replay", all_bad, topic, MENDED))
        expect("records replayed", topic.count(), all_bad.rows)
    rows, size = all_bad.rows, all_bad.bytes
    return gauge, Result(rows, size, stats), Result(rows, size, replay)


def watched(bench: Bench, input: Input) -> Result:
    listener = Listener()
    with listener.watched() as answers:
        result = bench.send(input, listener.settings)
    if not answers:
        raise Failure("the listener never answered")
    return result


def run(bench: Bench) -> None:
    with bench.file(with_bad_rows(1), bench.scaled(1_000_000)) as input:
        gauge, *results = count_and_replay(bench, input)
    table_head()
    table_row("the daemon's gauge", gauge)
    at_most("peak MiB", gauge.usage.peak_mib, 256)
    for name, result in zip(("dlq stats", "dlq replay"), results, strict=True):
        table_row(name, result)
        at_least("dead letters a second", result.rate, 100_000)
        at_most("peak MiB", result.usage.peak_mib, 256)

    with bench.file(NARROW, bench.rows) as input:
        alone, seen = race(
            bench.rounds,
            {
                "unwatched": lambda: bench.send(input),
                "scraped, with an open page": lambda: watched(bench, input),
            },
        )
    at_most("% of the rate lost to watching", 100 * (1 - seen.rate / alone.rate), 3)
