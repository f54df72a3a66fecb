"""Usage: check_dashboard.py FILE

Loads a dashboard into Grafana's published model and writes it out again. Prints each field that
did not survive, since the model does not know it, and each panel that lacks a description or unit.
"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard


def compare(ours, theirs, place):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key, value in ours.items():
            compare(value, theirs.get(key), f"{place}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            compare(*pair, f"{place}[{index}]")
    elif ours != theirs:
        print(f"{place} is {theirs!r} in the model")


register_default_plugins()
written = json.loads(Path(sys.argv[1]).read_text())
compare(written, json.loads(JSONEncoder().encode(Dashboard.from_json(written))), "dashboard")
for panel in written["panels"]:
    if panel["type"] == "row":
        continue
    if not (panel.get("description") and panel["fieldConfig"]["defaults"].get("unit")):
        print(f"{panel['title']} lacks a description or a unit")
