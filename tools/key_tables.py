"""Writes the manual's tables of design keys from the table in the code: `python tools/key_tables.py`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tosa_mx.designs import ANY, CastKind, Key, Stage, accumulator, converter

DOCS = Path(__file__).resolve().parents[1] / "docs"
_GENERATED = re.compile(r"<!-- (main keys|converter keys|accumulator keys) -->\n.*?<!-- end -->", re.DOTALL)


def _values(key: Key) -> str:
    """Return a key's values, with the default first."""
    listed = dict.fromkeys([key.default, *key.words, *[ANY] * key.may_be_any])
    words = ", ".join(
        f"`{each if isinstance(each, str) else json.dumps(key.plain(each))}`" for each in listed
    )
    return f"{words}; or {key.reader.wanted}" if key.reader else words


def _meaning(key: Key) -> str:
    """Return a key's meaning, and say when it has an effect."""
    sentences = [key.meaning.replace("*", "\\*")]
    if key.kinds != ~CastKind(0):
        sentences.append(f"It applies to {', '.join(f'`[{str(kind.name).lower()}]`' for kind in key.kinds)}.")
    if key.needs:
        sentences.append(f"Its effect depends on {' and '.join(f'`{other}`' for other in key.needs)}.")
    return " ".join(sentences)


def _table(keys: Iterable[Key]) -> str:
    rows = "".join(f"| `{key.name}` | {_values(key)} | {_meaning(key)} |\n" for key in keys)
    return f"| Key | Values | Meaning |\n|---|---|---|\n{rows}"


def _by_stage(table: dict[str, Key]) -> Iterator[str]:
    for stage in Stage:
        if keys := [key for key in table.values() if key.stage is stage]:
            yield f"### {stage.value}\n\n{_table(keys)}"


def pages() -> dict[Path, str]:
    """Return the text that each page with a generated table should have."""
    tables = {
        "main keys": _table(key for key in converter.KEYS.values() if key.is_main),
        "converter keys": "\n".join(_by_stage(converter.KEYS)),
        "accumulator keys": "\n".join(_by_stage(accumulator.KEYS)),
    }
    return {
        path: _GENERATED.sub(
            lambda match: f"<!-- {match[1]} -->\n\n{tables[match[1]]}\n<!-- end -->",
            path.read_text(encoding="utf-8"),
        )
        for path in (DOCS / "designs.md", DOCS / "design-keys.md")
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
