"""Reads a design from TOML or JSON, checks it against the table of keys, and writes it as commented TOML.

Converters and accumulators share one reader and one writer. A table's title says whose keys it holds.
"""

import difflib
import json
import os
import re
import textwrap
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from tosa_mx.designs import accumulator, converter
from tosa_mx.designs.conversions import CastKind, Conversion, conversions
from tosa_mx.designs.converter.freedom import way_count
from tosa_mx.designs.globs import is_table_glob, matches
from tosa_mx.designs.keys import ANY, Key
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_DESIGN_BYTES, MAX_DESIGN_TABLES, MAX_DESIGN_WAYS
from tosa_mx.support.output import note_input

Title = tuple[str, ...]  # the parts of a table's title, such as ("accumulator", "*-to-bf16")
Tables = dict[Title, dict[str, Any]]  # the choices in each table, with the tables in the file's order

TOP: Title = ()
ACCUMULATOR: Title = ("accumulator",)
KIND_SCOPES = {str(kind.name).lower(): kind for kind in CastKind}
_HOLDS_TABLES = TOP, ACCUMULATOR
# tomllib takes time and memory that grow as the square of the parts in a dotted key.
_KEY_PART = r"""'[^'\n]*+'|"(?:[^"\\\n]|\\.)*+"|[\w-]++"""
_OVERLONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{32}}")


def is_of_dot_products(title: Title) -> bool:
    """Return whether the table holds an accumulator's keys, and not a converter's."""
    return title[:1] == ACCUMULATOR


def keys_of_table(title: Title) -> dict[str, Key]:
    """Return the keys that the table may hold."""
    return accumulator.KEYS if is_of_dot_products(title) else converter.KEYS


def covers(scope: str, conversion: Conversion) -> bool:
    """Return whether a table applies to the cast. A deprecated cast also has its replacement's name."""
    if scope in KIND_SCOPES:
        return conversion.kind is KIND_SCOPES[scope]
    return any(
        matches(name, scope) for name in (conversion.name, conversion.name.removeprefix("deprecated-"))
    )


def read_file(path: Path) -> Tables:
    """Return the checked tables of a TOML file."""
    try:
        with path.open("rb") as file:
            note_input(path, os.fstat(file.fileno()))
            data = file.read(MAX_DESIGN_BYTES + 1)
        if len(data) > MAX_DESIGN_BYTES:
            raise UsageError(f"it is larger than the limit of {MAX_DESIGN_BYTES} bytes")
        text = data.decode("utf-8-sig")
        if _OVERLONG_KEY.search(text):
            raise UsageError("it has a key of over 32 parts, and no table of a design is nested that deeply")
        return read_document(tomllib.loads(text))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {clip(str(error), 200)}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def read_document(document: Mapping[str, Any]) -> Tables:
    """Return the checked tables of a document, without the defaults that override nothing."""
    if not isinstance(document.get("accumulator", {}), Mapping):
        raise UsageError('accumulator must be a table of choices, such as sum = "aligned" and bits = 25')
    tables = dict(_read_table(TOP, document))
    casts = {title: table for title, table in tables.items() if not is_of_dot_products(title)}
    dots = {title: accumulator.checked(table) for title, table in tables.items() if title not in casts}
    if way_count({key for table in casts.values() for key in table if table[key] == ANY}) > MAX_DESIGN_WAYS:
        raise UsageError(
            f'the choices that are "any" combine in over {MAX_DESIGN_WAYS} ways; state more of them'
        )
    casts[TOP] = {key: value for key, value in casts[TOP].items() if value != converter.KEYS[key].default}
    casts = {title: table for title, table in casts.items() if table or title == TOP}
    return casts | ({} if dots == {ACCUMULATOR: {}} else dots)


def _read_table(title: Title, given: Mapping[str, Any]) -> Iterator[tuple[Title, dict[str, Any]]]:
    """Yield a table's own choices, and then those of each table inside it."""
    keys, choices, inner = keys_of_table(title), {}, {}
    for name, value in zip(map(str, given), given.values(), strict=True):
        if name in keys:
            choices[name] = keys[name].read(value)
        elif isinstance(value, Mapping) and title in _HOLDS_TABLES:
            inner[*title, name] = value
        else:
            raise UsageError(f"unknown key {quoted(name)}; {_hint_for(name, title)}")
    if len(inner.keys() - {ACCUMULATOR}) > MAX_DESIGN_TABLES:
        raise UsageError(f"a design may have at most {MAX_DESIGN_TABLES} tables")
    if title not in _HOLDS_TABLES:
        _check_scope(title, choices)
    yield title, choices
    for inner_title, table in inner.items():
        yield from _read_table(inner_title, table)


def _hint_for(unknown: str, title: Title) -> str:
    """Return advice for a user who wrote a key that the table does not have."""
    if unknown in accumulator.KEYS:
        return "it is a key of dot products, so put it in the [accumulator] table"
    if unknown in converter.KEYS:
        return "it is a key of casts, so put it above the [accumulator] table"
    close = difflib.get_close_matches(clip(unknown), keys_of_table(title), 1)
    return f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys_of_table(title))}"


def _check_scope(title: Title, choices: Collection[str]) -> None:
    """Refuse a table that matches nothing, or that has a key for another kind of cast."""
    scope = title[-1]
    if is_of_dot_products(title):
        if not (is_table_glob(scope) and any(matches(name, scope) for name in accumulator.dot_products())):
            raise UsageError(
                f"the accumulator for {quoted(scope)} matches no dot product; "
                f"it is a glob over names such as {next(iter(accumulator.dot_products()))}"
            )
        return
    kinds = {each.kind for each in conversions().values() if is_table_glob(scope) and covers(scope, each)}
    if not kinds:
        raise UsageError(
            f"the table {quoted(scope)} matches no conversion; a table is one of "
            f"{', '.join(KIND_SCOPES)}, accumulator, or a glob such as '*-to-mxf4E2M1FN'"
        )
    for key in choices:
        if not any(kind in converter.KEYS[key].kinds for kind in kinds):
            raise UsageError(f"{key} has no bearing on the conversions of the table {quoted(scope)}")


def document_of(tables: Tables) -> dict[str, Any]:
    """Return the tables as nested dictionaries, in the types that TOML and JSON share."""
    document: dict[str, Any] = {}
    for title, table in tables.items():
        place = document
        for part in title:
            place = place.setdefault(part, {})
        place |= {key: keys_of_table(title)[key].plain(value) for key, value in table.items()}
    return document


def toml_lines(tables: Tables, guesses: Collection[str]) -> Iterator[str]:
    """Yield the lines of a design file.

    `guesses` has the keys to mark, with "accumulator." before those of an accumulator, and "terms." after
    that for each inner level.
    """
    yield "# A tosa-mx design. A key that is left out is as in TOSA."
    for title, table in tables.items():
        if title:
            yield from ("", _heading(title))
        if not is_of_dot_products(title):
            yield from _converter_lines(table, guesses)
        elif table == accumulator.ANY_SUM:
            yield 'sum = "any"  # allows every way of summing that stays within TOSA\'s bound'
        else:
            yield from _level_lines(title, accumulator.Accumulator(**table), guesses)


def _heading(title: Title) -> str:
    return f"[{'.'.join(part if part.isalpha() else json.dumps(part) for part in title)}]"


def _converter_lines(table: Mapping[str, Any], guesses: Collection[str]) -> Iterator[str]:
    """Yield each choice below its meaning. The main keys come first, and the guesses last."""
    keys = [key for key in converter.KEYS.values() if key.name in table]
    for key in sorted(keys, key=lambda key: (key.name in guesses, not key.is_main)):
        yield from textwrap.wrap(key.meaning, 100, initial_indent="# ", subsequent_indent="# ")
        yield assignment(key.name, table[key.name]) + ("  # only a guess" if key.name in guesses else "")


def _level_lines(title: Title, level: accumulator.Accumulator, guesses: Collection[str]) -> Iterator[str]:
    """Yield a line for each choice of an accumulator's level, and then the tables of its inner levels."""
    path, departures = "accumulator." + "terms." * title.count("terms"), level.departures()
    # A reader wants to see a level's widths, even where they happen to be the defaults.
    widths = "length", "bits", "lowest_scale_sum", "highest_scale_sum", *["group"] * (not level.is_one_group)
    for name in sorted(level.choices(), key=lambda name: name != "length"):
        is_guess = path + name in guesses
        if name != "terms" and (name in departures or name in widths or is_guess):
            comment = "only a guess" if is_guess else accumulator.choice_words(level, name)
            yield f"{assignment(name, getattr(level, name), title):<26}  # {comment}"
    if isinstance(level.terms, accumulator.Accumulator):
        inner_title = *title, "terms"
        yield from ("", _heading(inner_title))
        yield from _level_lines(inner_title, level.terms, guesses)


def assignment(key: str, value: Any, title: Title = TOP) -> str:
    """Return a line of TOML. Values are our own words or finite numbers, which JSON writes as TOML does."""
    plain = keys_of_table(title)[key].plain(value)
    if isinstance(plain, dict):
        return f"{key} = {{ {', '.join(f'{byte} = {json.dumps(text)}' for byte, text in plain.items())} }}"
    return f"{key} = {json.dumps(plain)}"
