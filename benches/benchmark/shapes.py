"""The kinds of input: for each, the SQL that makes a line of it and the settings that read it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from .settings import Settings


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    # SQL over the row's number `i` and `draw(i, salt, n)`, a seeded number below n.
    value: str
    width: int
    rules: Settings


def _pick(salt: int, words: str) -> str:
    return f"{words.split()}[1 + draw(i, {salt}, {len(words.split())})]"


WORDS = "urgent fragile gift repeat bulk sample return express standard pallet"
FOREIGN_WORDS = "größer żółty naïve καλημέρα посылка 速達便 배송 ação þungur 📦📦"
COUNTRIES = "DE FR GB US JP BR IN PL"
NOTE = f"{_pick(10, WORDS)} || ' ' || {_pick(11, WORDS)}"
COLUMNS = [
    Column("id", "integer", "i + 1", 9, {"min": 1}),
    Column("customer", "string", "'C' || (100000 + draw(i, 1, 900000))", 8, {"pattern": r"^C\d+$"}),
    Column("country", "string", _pick(2, COUNTRIES), 3, {"one_of": COUNTRIES.split()}),
    Column("quantity", "integer", "1 + draw(i, 3, 500)", 4, {"min": 1, "max": 500}),
    Column("price", "number", "(draw(i, 4, 100000) / 100)::DECIMAL(6, 2)", 7, {"min": 0}),
    Column("weight", "number", "(draw(i, 5, 50000) / 1000)::DECIMAL(6, 3)", 7, {"max": 50}),
    Column("paid", "boolean", "draw(i, 6, 4) > 0", 6, {}),
    Column("due", "date", "DATE '2026-01-01' + draw(i, 7, 730)::INT", 11, {"min": "2026-01-01"}),
    Column(
        "placed",
        "timestamp",
        "strftime(TIMESTAMP '2026-01-01' + to_seconds(draw(i, 8, 30000000)), '%Y-%m-%dT%H:%M:%S')",
        20,
        {},
    ),
    Column("note", "string", NOTE, 18, {"min_length": 1, "max_length": 40}),
]
NAMES = [column.name for column in COLUMNS]


def declared(**extras: Settings) -> Settings:
    """The `columns` setting, with more keys for the columns named in `extras`."""
    return {
        "columns": [{"name": c.name, "type": c.type, **extras.get(c.name, {})} for c in COLUMNS]
    }


DECLARED = declared()
# Avro and Connect hold a timestamp as an instant.
ZONED = declared(placed={"time_zone": "UTC"})
RULES = declared(**{column.name: {"required": True, **column.rules} for column in COLUMNS})


@dataclass(frozen=True)
class Shape:
    file_name: str
    # SQL over `i` and the columns.
    line: str
    head: str = ""
    # Starts every line but the first.
    separator: str = ""
    tail: str = ""
    encoding: str = "utf-8"
    compressor: tuple[str, ...] = ()
    settings: Settings = field(default_factory=dict)
    # One row in so many does not fit its types.
    bad_every: int | None = None

    def bad_rows(self, rows: int) -> int:
        return len(range(0, rows, self.bad_every)) if self.bad_every else 0


def _joined(delimiter: str, values: Iterable[str]) -> str:
    return f"concat_ws('{delimiter}', {', '.join(values)})"


def _csv(file_name: str, delimiter: str = ",", **values: str) -> Shape:
    """The ten columns, those in `values` written differently."""
    line = _joined(delimiter, (values.get(name, name) for name in NAMES))
    return Shape(file_name, line, head=delimiter.join(NAMES) + "\n")


def _quoted(value: str) -> str:
    return f"""'"' || {value} || '"'"""


def with_bad_rows(every: int) -> Shape:
    quantity = f"if(i % {every} = 0, 'ten', quantity::TEXT)"
    shape = _csv(f"bad-every-{every}.csv", quantity=quantity)
    return replace(shape, settings=DECLARED, bad_every=every)


NARROW = _csv("narrow.csv")
GZIP = replace(NARROW, file_name="narrow.csv.gz", compressor=("gzip", "--fast"))
ZSTD = replace(NARROW, file_name="narrow.csv.zst", compressor=("zstd",))
UTF_16 = replace(NARROW, file_name="utf-16.csv", head="\ufeff" + NARROW.head, encoding="utf-16-le")
NON_ASCII = _csv(
    "non-ascii.csv", note=_joined(" ", (_pick(salt, FOREIGN_WORDS) for salt in (10, 11, 12)))
)
QUOTED = _csv(
    "quoted.csv",
    **{name: _quoted(name) for name in NAMES[:-1]},
    note=_quoted("""note || if(draw(i, 12, 4) = 0, chr(10), ' ') || 'says ""yes"", twice'"""),
)
EUROPEAN = replace(
    _csv(
        "european.csv",
        ";",
        price="replace(price::TEXT, '.', ',')",
        weight="replace(weight::TEXT, '.', ',')",
        due="strftime(due, '%d.%m.%Y')",
        placed="strftime(placed::TIMESTAMP, '%d.%m.%Y %H:%M:%S')",
    ),
    settings=declared(due={"format": "%d.%m.%Y"}, placed={"format": "%d.%m.%Y %H:%M:%S"}),
)

WIDE_FACTOR = 20
WIDE = Shape(
    "wide.csv",
    _joined(
        ",",
        (
            column.value.replace("draw(i,", f"draw(i * {WIDE_FACTOR} + {copy},")
            for copy in range(WIDE_FACTOR)
            for column in COLUMNS
        ),
    ),
    head=",".join(f"{name}_{copy}" for copy in range(WIDE_FACTOR) for name in NAMES) + "\n",
)

_BARE_TYPES = ("integer", "number", "boolean")
_MEMBERS = [
    f"""'"{c.name}":' || {c.name if c.type in _BARE_TYPES else _quoted(c.name)}""" for c in COLUMNS
]


def _object(members: str) -> str:
    return f"'{{' || {members} || '}}'"


JSON_LINES = Shape("narrow.jsonl", _object(_joined(",", _MEMBERS)))
# Each key but the first is missing from a quarter of the records.
_SOMETIMES = (f"if(draw(i + 7, {n}, 4) > 0, {each}, NULL)" for n, each in enumerate(_MEMBERS[1:]))
OPTIONAL_KEYS = Shape(
    "optional.jsonl", _object(_joined(",", [_MEMBERS[0], *_SOMETIMES])), settings=DECLARED
)
# As from a program that writes out a hash map.
_RANKED = ", ".join(f"(10 + draw(i + 7, {n}, 90)) || {each}" for n, each in enumerate(_MEMBERS))
SHUFFLED_KEYS = Shape(
    "shuffled.jsonl",
    _object(f"array_to_string([ranked[3:] FOR ranked IN list_sort([{_RANKED}])], ',')"),
    settings=DECLARED,
)
# Each record has five of 5,000 keys.
_RARE = (f"""'"metric_{n}_' || draw(i, {n}, 1000) || '":' || quantity""" for n in range(5))
MANY_KEYS = Shape(
    "many-keys.jsonl", _object(_joined(",", [_MEMBERS[0], *_RARE])), settings={"infer": True}
)
JSON_ARRAY = Shape("array.json", JSON_LINES.line, head="[", separator=",", tail="]\n")
XML = Shape(
    "narrow.xml",
    "'<row>' || " + _joined("", (f"'<{n}>' || {n} || '</{n}>'" for n in NAMES)) + " || '</row>'",
    head='<?xml version="1.0"?>\n<rows>\n',
    tail="</rows>\n",
)

_PLACES: dict[str, Settings] = {
    column.name: {"start": 1 + sum(c.width for c in COLUMNS[:index]), "width": column.width}
    for index, column in enumerate(COLUMNS)
}
FIXED = Shape(
    "fixed.txt",
    _joined("", (f"rpad({column.name}::TEXT, {column.width}, ' ')" for column in COLUMNS)),
    settings={"format.type": "fixed", **declared(**_PLACES)},
)
LOG = Shape(
    "pattern.log",
    _joined(" ", NAMES),
    settings={
        "format.type": "lines",
        "format.pattern": "^" + "".join(rf"(?<{name}>\S+) " for name in NAMES[:-1]) + "(?<note>.*)",
    },
)
MULTI_LINE = Shape(
    "trace.log",
    "concat_ws(' ', placed, customer, note) || repeat(chr(10) || '  at ' || note, draw(i, 12, 4))",
    settings={"format.type": "lines", "format.record_start": r"^\d{4}-"},
)
CRI = Shape(
    "cri.log",
    f"placed || '.123456789Z stdout F ' || {JSON_LINES.line}",
    settings={"format.container": "cri"},
)
DOCKER = Shape(
    "docker.log",
    f"json_object('log', {JSON_LINES.line} || chr(10), 'stream', 'stdout', 'time', placed || 'Z')",
    settings={"format.container": "docker"},
)
COMBINED = Shape(
    "access.log",
    """format('10.0.{}.7 - {} [{} +0000] "GET /orders/{} HTTP/1.1" 200 {} "-" "{}"', quantity // 2,
        customer, strftime(placed::TIMESTAMP, '%d/%b/%Y:%H:%M:%S'), id, quantity, note)""",
    settings={"format.preset": "combined"},
)
SYSLOG = Shape(
    "sys.log",
    """format('<34>1 {}Z {} shop {} - [order@1 id="{}"] {}',
        placed, customer, quantity, id, note)""",
    settings={"format.preset": "syslog"},
)
LOGFMT = Shape(
    "logfmt.log",
    _joined(" ", (f"'{name}=' || {_quoted(name) if name == 'note' else name}" for name in NAMES)),
    settings={"format.preset": "logfmt"},
)
