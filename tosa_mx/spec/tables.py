"""The tables in `specs/`, as they are stored."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from tosa_mx import specs  # type: ignore[attr-defined]


@cache
def table(name: str) -> Any:
    return json.loads(Path(specs.__file__).with_name(f"{name}.json").read_bytes())


def specification_commit() -> str:
    return str(table("operators")["commit"])


@cache
def level_limit(level: str, name: str) -> int:
    """Return one of a level's limits, such as `max_rank`. `max_bytes` is derived from `max_log2_size`."""
    if name == "max_bytes":
        return (1 << level_limit(level, "max_log2_size")) - 1
    return int(table("operators")["levels"][level][name])
