"""Usage: parse_sql.py DIALECT STATEMENT

Parses exactly one CREATE TABLE, and prints the name and the rest of each column.
"""

import json
import sys

import sqlglot

dialect, text = sys.argv[1:]
[statement] = sqlglot.parse(text, dialect=dialect)
assert isinstance(statement, sqlglot.exp.Create), statement
columns = statement.this.expressions
rests = [" ".join(part.sql(dialect) for part in [one.kind, *one.constraints]) for one in columns]
print(json.dumps({column.name: rest for column, rest in zip(columns, rests, strict=True)}))
