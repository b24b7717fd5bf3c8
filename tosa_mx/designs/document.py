"""A design as a document: checked as it is read from TOML or JSON, and written as commented TOML."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from tosa_mx.designs.accumulator import Accumulators
from tosa_mx.designs.conversions import CastKind, Conversion, conversions
from tosa_mx.designs.converter.choices import KEYS, TOSA
from tosa_mx.designs.converter.freedom import way_count
from tosa_mx.designs.globs import is_table_glob, matches
from tosa_mx.designs.keys import ANY, Changes
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_DESIGN_BYTES, MAX_DESIGN_TABLES, MAX_DESIGN_WAYS
from tosa_mx.support.output import note_input

# The choices of each scope. A later scope overrides an earlier one.
Tables = dict[str, dict[str, Any]]
EVERYWHERE = ""
ACCUMULATOR = "accumulator"  # the table of dot products, which has keys of its own and covers no cast
KIND_SCOPES = {str(kind.name).lower(): kind for kind in CastKind}

# These are written even where they are TOSA's, so that a saved file shows the main things to choose.
_ALWAYS_WRITTEN = (
    *("scale_rule", "scale_offset", "lowest_scale", "highest_scale", "zero_block_scale", "nan_scale"),
    *("infinity_scale", "subnormal_inputs", "rounding", "subnormal_results", "negative_zero", "overflow"),
    "integer_range",
)


def covers(scope: str, conversion: Conversion) -> bool:
    """A deprecated cast is the same arithmetic as the one that replaced it, and answers to both names."""
    if scope == EVERYWHERE or scope in KIND_SCOPES:
        return scope == EVERYWHERE or conversion.kind is KIND_SCOPES[scope]
    names = conversion.name, conversion.name.removeprefix("deprecated-")
    return any(matches(name, scope) for name in names)


def read_file(path: Path) -> Tables:
    try:
        with path.open("rb") as file:
            note_input(path, os.fstat(file.fileno()))
            data = file.read(MAX_DESIGN_BYTES + 1)
        if len(data) > MAX_DESIGN_BYTES:
            raise UsageError(f"it is larger than the limit of {MAX_DESIGN_BYTES} bytes")
        return read_document(tomllib.loads(data.decode("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {clip(str(error), 200)}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def read_document(document: Mapping[str, Any]) -> Tables:
    if ACCUMULATOR in document:
        casts = {key: value for key, value in document.items() if key != ACCUMULATOR}
        return read_document(casts) | {ACCUMULATOR: Accumulators().changed(document[ACCUMULATOR]).table()}
    scopes = [key for key, value in document.items() if isinstance(value, Mapping) and key not in KEYS]
    if len(scopes) > MAX_DESIGN_TABLES:
        raise UsageError(f"a design may have at most {MAX_DESIGN_TABLES} tables")
    tables = {EVERYWHERE: _read_choices({key: document[key] for key in document if key not in scopes})}
    for scope in scopes:
        covered = [each for each in conversions().values() if is_table_glob(scope) and covers(scope, each)]
        if not covered:
            raise UsageError(
                f"the table {quoted(scope)} matches no conversion; a table is one of "
                f"{', '.join(KIND_SCOPES)}, {ACCUMULATOR}, or a glob such as '*-to-mxf4E2M1FN'"
            )
        tables[scope] = _read_choices(document[scope])
        for key in tables[scope]:
            if not any(each.kind in KEYS[key].kinds for each in covered):
                raise UsageError(f"{key} has no bearing on the conversions of the table {quoted(scope)}")
    open_keys = {key for table in tables.values() for key, value in table.items() if value == ANY}
    if way_count(open_keys) > MAX_DESIGN_WAYS:
        raise UsageError(
            f'the choices that are "any" combine in over {MAX_DESIGN_WAYS} ways; state more of them'
        )
    return tables


def _read_choices(given: Changes) -> dict[str, Any]:
    return {key: _read_choice(key, value) for key, value in given.items()}


def _read_choice(key: str, given: Any) -> Any:
    if key not in KEYS:
        close = difflib.get_close_matches(clip(key), KEYS, 1)
        hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(KEYS)}"
        raise UsageError(f"unknown key {quoted(key)}; {hint}")
    choice = KEYS[key]
    if isinstance(given, str | bool) and (given in choice.words or (given == ANY and choice.may_be_any)):
        return given
    if choice.reader is None or (value := choice.reader.read(given)) is None:
        raise UsageError(f"{key} cannot be {clip(repr(given))}; it is {_allowed_values(key)}")
    return value


def _allowed_values(key: str) -> str:
    choice = KEYS[key]
    options = [json.dumps(word) for word in choice.words]
    options += [json.dumps(ANY)] if choice.may_be_any else []
    options += [choice.reader.wanted] if choice.reader else []
    return options[0] if len(options) == 1 else f"{', '.join(options[:-1])} or {options[-1]}"


def document_of(tables: Tables) -> dict[str, Any]:
    """In the types that TOML and JSON share."""
    plain = {
        scope: deepcopy(table) if scope == ACCUMULATOR else {key: _plain(key, table[key]) for key in table}
        for scope, table in tables.items()
    }
    return plain.pop(EVERYWHERE) | plain


def _plain(key: str, value: Any) -> Any:
    reader = KEYS[key].reader
    return value if reader is None or isinstance(value, str) else reader.write(value)


def toml_lines(tables: Tables) -> Iterator[str]:
    yield "# A tosa-mx design. A key that is left out is as in TOSA, and a table overrides what is above it."
    for scope, table in tables.items():
        if scope == ACCUMULATOR:
            yield from ("", *Accumulators().changed(table).toml().splitlines())
            continue
        if scope == EVERYWHERE:
            table = {key: getattr(TOSA, key) for key in _ALWAYS_WRITTEN} | table
        else:
            yield from ("", f"[{scope if scope in KIND_SCOPES else json.dumps(scope)}]")
        for key in (key for key in KEYS if key in table):
            if scope == EVERYWHERE:
                yield from ("", f"# {KEYS[key].meaning}", f"# It is {_allowed_values(key)}.")
            remark = "" if scope == EVERYWHERE else f"  # {KEYS[key].meaning}"
            yield f"{assignment(key, table[key])}{remark}"


def assignment(key: str, value: Any) -> str:
    """A line of TOML. Values hold only our own words and finite numbers, which JSON writes as TOML does."""
    plain = _plain(key, value)
    if isinstance(plain, dict):
        return f"{key} = {{ {', '.join(f'{byte} = {json.dumps(text)}' for byte, text in plain.items())} }}"
    return f"{key} = {json.dumps(plain)}"
