"""Writes the manual's lists of design keys from the table in the code: `python tools/key_tables.py`."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tosa_mx.designs import CastKind, Key, Stage, accumulator, converter

DOCS = Path(__file__).resolve().parents[1] / "docs"
_GENERATED = re.compile(r"<!-- (main keys|converter keys|accumulator keys) -->\n.*?<!-- end -->", re.DOTALL)

# Several keys take each of these sets of words. The manual lists a set once, and then calls it by its name.
_SHARED_WORDS = {
    "rounding mode": set(converter.KEYS["rounding"].words),
    "narrow type": set(converter.KEYS["inputs_through"].words) - {"exact"},
}


def _values(key: Key, *, spell_out: bool) -> str:
    """Return a key's values, with the default first. The manual says once which keys may also be "any"."""
    words = [word for word in key.words if word != key.default]
    others = [key.reader.wanted.removeprefix("a whole number from ")] if key.reader else []
    for name, shared in _SHARED_WORDS.items():
        if not spell_out and shared <= {key.default, *words}:
            words = [word for word in words if word not in shared]
            others.append(f"another {name}" if key.default in shared else f"a {name}")
    listed = ", ".join(
        f"`{each if isinstance(each, str) else json.dumps(key.plain(each))}`"
        for each in (key.default, *words)
    )
    return "; or ".join([listed, *others])


def _entries(keys: Iterable[Key], *, spell_out: bool = False) -> str:
    """Return a list with an item for each key."""
    return "".join(
        f"- **`{key.name}`** ({_values(key, spell_out=spell_out)}). {key.meaning}\n".replace(" * ", " \\* ")
        for key in keys
    )


def _by_kinds(keys: list[Key], heading: str, *, spell_out: bool = False) -> Iterator[str]:
    """Yield a list for each set of kinds of cast that some keys apply to, under a heading in that format."""
    for kinds in dict.fromkeys(key.kinds for key in keys):
        tables = ", ".join(f"`[{str(kind.name).lower()}]`" for kind in kinds)
        title = heading.format("every cast" if kinds == ~CastKind(0) else tables)
        yield f"{title}\n\n{_entries((key for key in keys if key.kinds == kinds), spell_out=spell_out)}"


def _by_stage(keys: Collection[Key]) -> Iterator[str]:
    """Yield a section for each stage that has keys."""
    for stage in Stage:
        if in_stage := [key for key in keys if key.stage is stage]:
            yield f"### {stage.value}\n\n{_entries(in_stage)}"


def pages() -> dict[Path, str]:
    """Return the text that each page with a generated list should have."""
    in_order = [key for stage in Stage for key in converter.KEYS.values() if key.stage is stage]
    main, others = [key for key in in_order if key.is_main], [key for key in in_order if not key.is_main]
    lists = {
        "main keys": "\n".join(_by_kinds(main, "For {}:", spell_out=True)),
        "converter keys": "\n".join(_by_kinds(others, "### For {}")),
        "accumulator keys": "\n".join(_by_stage(accumulator.KEYS.values())),
    }
    return {
        path: _GENERATED.sub(
            lambda match: f"<!-- {match[1]} -->\n\n{lists[match[1]]}\n<!-- end -->",
            path.read_text(encoding="utf-8"),
        )
        for path in (DOCS / "designs.md", DOCS / "design-keys.md")
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
