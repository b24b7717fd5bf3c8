"""Loads lark's parser from stored tables, because building them takes longer than most checks.

After editing the grammar, store new ones with `python3 dev.py tables`.
"""

import json
import zlib
from pathlib import Path
from typing import Any, cast

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

from tosa_mx import grammar  # type: ignore[attr-defined]

GRAMMAR = Path(grammar.__file__).with_name("tosa.lark")
TABLES = GRAMMAR.with_name("tables.json")
_SETTINGS = {"start": "file", "parser": "lalr"}


def load_parser(**options: object) -> lark.Lark:
    """Return the parser. Its tables are rebuilt if the grammar, the settings or lark's version changed.

    lark's own `cache=True` would unpickle a file from the shared temporary folder.
    """
    stored = json.loads(TABLES.read_bytes(), object_hook=_with_integer_keys)
    if stored["made_from"] != origin():
        return _build_parser(**options)
    return cast(lark.Lark, lark.Lark._load_from_dict(stored["data"], stored["memo"], **options))  # type: ignore[no-untyped-call]


def store_tables() -> None:
    data, memo = _build_parser().memo_serialize([TerminalDef, Rule])
    stored = {"made_from": origin(), "data": data, "memo": memo}
    TABLES.write_text(json.dumps(stored, separators=(",", ":")) + "\n")


def origin() -> dict[str, object]:
    checksum = zlib.crc32(GRAMMAR.read_text("utf-8").encode())
    return {"grammar": checksum, "settings": _SETTINGS, "lark": lark.__version__}


def _build_parser(**options: object) -> lark.Lark:
    return lark.Lark(GRAMMAR.read_text("utf-8"), **_SETTINGS, **options)


def _with_integer_keys(record: dict[str, Any]) -> dict[Any, Any]:
    """Restore the integer keys of lark's states, tokens and rules, which JSON stores as strings."""
    is_numbered = next(iter(record), "").isdigit()
    return dict(zip(map(int, record), record.values(), strict=True)) if is_numbered else record
