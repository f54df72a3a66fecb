"""Writes a table of JSON lines in the format that the name of the target gives.

The names of the columns give their types. A target named `duckdb.*` is written by DuckDB.
"""

import csv
import json
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import fastavro
import openpyxl
import pyarrow
import pyarrow.parquet

# For each column: how its text is read, and its types in Arrow and in Avro.
COLUMNS = {
    "id": (int, pyarrow.int64(), "long"),
    "count": (int, pyarrow.int64(), "long"),
    "ratio": (float, pyarrow.float64(), "double"),
    "amount": (
        Decimal,
        pyarrow.decimal128(14, 2),
        {"type": "bytes", "logicalType": "decimal", "precision": 14, "scale": 2},
    ),
    "name": (str, pyarrow.string(), "string"),
    "paid": (bool, pyarrow.bool_(), "boolean"),
    "day": (date.fromisoformat, pyarrow.date32(), {"type": "int", "logicalType": "date"}),
    "at": (
        datetime.fromisoformat,
        pyarrow.timestamp("ms"),
        {"type": "long", "logicalType": "local-timestamp-millis"},
    ),
}


def text(value):
    return value if isinstance(value, str) else json.dumps(value)


def write(source, target):
    written = [json.loads(line) for line in source.read_bytes().splitlines()]
    names = list(written[0])
    rows = [
        {name: None if value is None else COLUMNS[name][0](value) for name, value in row.items()}
        for row in written
    ]
    if target.suffix == ".parquet":
        schema = pyarrow.schema([(name, COLUMNS[name][1]) for name in names])
        table = pyarrow.Table.from_pylist(rows, schema)
        if target.stem == "duckdb":
            duckdb.from_arrow(table).write_parquet(str(target))
        else:
            pyarrow.parquet.write_table(table, target, row_group_size=7_000)
    elif target.suffix == ".avro":
        fields = [{"name": name, "type": ["null", COLUMNS[name][2]]} for name in names]
        with target.open("wb") as file:
            schema = {"type": "record", "name": "row", "fields": fields}
            fastavro.writer(file, schema, rows, codec="deflate")
    elif target.suffix == ".xlsx":
        workbook = openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for cells in [names, *(list(row.values()) for row in rows)]:
            sheet.append(cells)
        workbook.save(target)
    elif target.suffix == ".xml":
        root = ElementTree.Element("rows")
        for row in written:
            element = ElementTree.SubElement(root, "row")
            for name, value in row.items():
                if value is not None:
                    ElementTree.SubElement(element, name).text = text(value)
        ElementTree.ElementTree(root).write(target, "utf-8", xml_declaration=True)
    else:
        with target.open("w", newline="", encoding="utf-8") as file:
            lines = csv.writer(file)
            lines.writerow(names)
            for row in written:
                lines.writerow("" if value is None else text(value) for value in row.values())


for name in sys.argv[2:]:
    write(Path(sys.argv[1]), Path(name))
