"""tailsift's settings, as flags or as lines of a configuration file."""

import json
from collections.abc import Mapping

Settings = Mapping[str, object]


def assignments(settings: Settings) -> list[str]:
    return [f"{key}={_toml(value)}" for key, value in settings.items()]


def flags(settings: Settings) -> list[str]:
    return [word for assignment in assignments(settings) for word in ("--set", assignment)]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{{','.join(assignments(value))}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
