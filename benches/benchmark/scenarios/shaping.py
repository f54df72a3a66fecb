"""A filter, two routes, a template and a timestamp, beside the plain job and beside Bento."""

from collections.abc import Callable, Sequence

from .. import peers
from ..bench import Bench
from ..data import Input
from ..processes import Failure, Usage, expect
from ..report import Result, at_least, figure, race
from ..settings import Settings
from ..shapes import COLUMNS, DECLARED, NARROW
from ..topics import Topic

# `topic`, and those of the two routes.
Topics = Sequence[Topic]


def settings(topics: Topics, hashes: bool) -> Settings:
    extras: dict[str, Settings] = {
        "placed": {"time_zone": "UTC"},
        "customer": {"protect": "hash"} if hashes else {},
    }
    columns = [{"name": c.name, "type": c.type, **extras.get(c.name, {})} for c in COLUMNS]
    return {
        "columns": [*columns, {"name": "ref", "value": "{country}-{id}"}],
        "skip_when": {"quantity": {"max": 10}},
        "routes": [
            {"when": {"country": ["DE", "FR"], "price": {"min": 500}}, "topic": topics[1].name},
            {"when": {"paid": False}, "topic": topics[2].name},
        ],
        "timestamp": "placed",
        "protect_key": "a key for the benchmark",
    }


def bloblang(topics: Topics) -> str:
    """Bento's Kafka output cannot set a message's time, so it does that much less."""
    return f"""
        root.ref = root.country + "-" + root.id.string()
        meta topic = if ["DE", "FR"].contains(root.country) && root.price >= 500 {{
            "{topics[1].name}"
        }} else if !root.paid {{ "{topics[2].name}" }} else {{ "{topics[0].name}" }}
        root = if root.quantity <= 10 {{ deleted() }}"""


def run(bench: Bench) -> None:
    counts: dict[int, list[int]] = {}

    def routed(input: Input, send: Callable[[Topics], Usage]) -> Result:
        with bench.topic() as first, bench.topic() as second, bench.topic() as third:
            usage = send([first, second, third])
            found = [topic.count() for topic in (first, second, third)]
            if first.dead_letters.count() or not all(found):
                raise Failure(f"there are dead letters, or a topic is empty: {found}")
        expect("records on each topic", found, counts.setdefault(input.rows, found))
        return Result(input.rows, input.bytes, usage)

    def tailsift(input: Input, hashes: bool = False) -> Result:
        return routed(input, lambda to: bench.run_once(input, to[0], settings(to, hashes)))

    with bench.file(NARROW, bench.rows) as input, bench.file(NARROW, bench.rows // 4) as quarter:
        # This gives the counts that Bento must reach.
        tailsift(quarter)
        plain, shaped, hashed, bento = race(
            bench.rounds,
            {
                "no stage": lambda: bench.send(input, DECLARED),
                "shaped": lambda: tailsift(input),
                "shaped, with a hashed column": lambda: tailsift(input, hashes=True),
                "Bento, shaped": lambda: routed(
                    quarter, lambda to: peers.bento(quarter, to[0], bloblang(to))
                ),
            },
        )
    at_least("shaped / no stage", shaped.rate / plain.rate, 0.75)
    at_least("shaped / Bento", shaped.rate / bento.rate, 8)
    figure("with a hashed column / no stage", hashed.rate / plain.rate)
