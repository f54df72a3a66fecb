"""The other programs that can do the job, each set up to be as fast as it can."""

import json
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from confluent_kafka import TopicPartition

from .data import Input
from .processes import CACHE, Command, Usage, measure, started
from .shapes import NAMES
from .topics import Topic, kcat_properties

PRODUCING = [
    "compression.type=lz4",
    "enable.idempotence=true",
    "linger.ms=20",
    # Otherwise the producer often waits on a timer, for up to a second, before it starts.
    "enable.sparse.connections=false",
]


def kcat(file: Input, topic: Topic) -> Usage:
    """Sends each line as it is."""
    return measure([*topic.kcat("-P", *kcat_properties(PRODUCING)), "-l", file.source])


def duckdb_to_json(file: Input) -> Command:
    """The command that prints a CSV or Parquet file as typed JSON Lines."""
    table = "read_parquet(?)" if Path(file.source).suffix == ".parquet" else "read_csv(?)"
    script = f"""
import duckdb, sys
duckdb.execute("SET enable_progress_bar = false")
duckdb.execute(
    "COPY (FROM {table}) TO '/dev/stdout' (FORMAT json, USE_TMP_FILE false)", sys.argv[1:]
)"""
    return [sys.executable, "-c", script, file.source]


def calamine_to_json(file: Input) -> Command:
    """The command that prints a workbook as JSON Lines."""
    script = """
import json, sys, python_calamine
rows = python_calamine.CalamineWorkbook.from_path(sys.argv[1]).get_sheet_by_index(0).iter_rows()
names = next(rows)
encode = json.JSONEncoder(separators=(",", ":"), default=lambda time: time.isoformat()).encode
sys.stdout.writelines(encode(dict(zip(names, row))) + "\\n" for row in rows)"""
    return [sys.executable, "-c", script, file.source]


def duckdb_and_kcat(file: Input, topic: Topic) -> Usage:
    return measure(duckdb_to_json(file), topic.kcat("-P", *kcat_properties(PRODUCING)))


def bento(file: Input, topic: Topic, shaping: str = "") -> Usage:
    """Several batches are under way at once, so it does not keep the file's order.

    `shaping` is Bloblang that runs on the typed record, and must set the metadata `topic`.
    """
    types = {"id": "int64", "quantity": "int64", "price": "number", "weight": "number"}
    casts = [f"root.{name} = this.{name}.{cast}()" for name, cast in types.items()]
    mutation = "\n".join([*casts, "root.paid = this.paid.bool()", shaping])
    configuration = {
        "http": {"enabled": False},
        "logger": {"level": "warn"},
        "metrics": {"none": {}},
        "input": {"csv": {"paths": [str(file.source)], "batch_count": 1500}},
        "pipeline": {"processors": [{"mutation": mutation}]},
        "output": {
            "kafka_franz": {
                "seed_brokers": [topic.brokers],
                "topic": "${! @topic }" if shaping else topic.name,
                "compression": "lz4",
                "max_in_flight": 64,
                "max_buffered_records": 100_000,
            }
        },
    }
    with NamedTemporaryFile("w", suffix=".yaml") as written:
        json.dump(configuration, written)
        written.flush()
        # Collecting garbage less often costs memory and saves time.
        return measure(["env", "GOGC=400", CACHE / "bento/bento", "--config", written.name])


def syslog_ng(file: Input, topic: Topic) -> Usage:
    """It never exits, so it is timed until the topic's end offset says that it is done."""
    properties = " ".join('"{}" => "{}"'.format(*setting.split("=")) for setting in PRODUCING)
    columns = " ".join(f'"{name}"' for name in NAMES)
    configuration = f"""@version: current
        log {{
            source {{
                file("{file.source}" flags(no-parse) log-fetch-limit(10000) log-iw-size(100000));
            }};
            parser {{ csv-parser(columns({columns}) delimiters(",")); }};
            filter {{ "$id" ne "id" }};
            destination {{
                kafka-c(bootstrap-servers("{topic.brokers}") topic("{topic.name}")
                    message("$(format-json {" ".join(f"{name}=${name}" for name in NAMES)})")
                    config({properties}));
            }};
            flags(flow-control);
        }};"""
    with TemporaryDirectory() as state, topic.consumer() as consumer:
        Path(state, "cfgfile").write_text(configuration)
        places = [f"--{n}={state}/{n}" for n in ("cfgfile", "persist-file", "pidfile", "control")]
        command = ["/usr/sbin/syslog-ng", "--foreground", "--stderr", "--no-caps", *places]

        def is_done() -> bool:
            _, end = consumer.get_watermark_offsets(TopicPartition(topic.name, 0))
            return end >= file.rows

        with started("syslog-ng", command) as process:
            process.wait_for("it had sent everything", is_done)
            return process.usage()
