"""Turns lark's errors into one-line messages that say what was found and what was expected."""

import re
import unicodedata

from lark import Lark, UnexpectedCharacters, UnexpectedToken
from lark.lexer import PatternStr

from tosa_mx.formats import FORMATS
from tosa_mx.ir import spell
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Problem
from tosa_mx.text.elements import HOW_TO_WRITE_NUMBERS
from tosa_mx.text.problems import TextCode, problem_at

_WORD = re.compile(r"[%@#!^]?[A-Za-z0-9_$.]{1,80}|.", re.DOTALL)
_FOREIGN_OPERATION = re.compile(r"(?!tosa\.)([A-Za-z_]\w*)\..+")
_MAX_EXPECTED_LISTED = 6
_TYPE_NAMES = {
    name.lower(): spell(format)
    for format in FORMATS.values()
    for name in (format.name, format.ml_dtype)
    if name
}
# How messages describe these terminals. Any other is shown as its text, or is covered by one of these.
_DESCRIPTIONS = {
    "TOSA_NAME": "an operation",
    "SCALAR_TYPE": "a type",
    "VALUE": "a %value",
    "SYMBOL": "a @symbol",
    "NUMBER": "a number",
    "NAME": "a name",
    "DATA": "the elements",
    "BLOCK_SHAPE": "BLOCK_SHAPE_32",
}


def explain(error: UnexpectedCharacters | UnexpectedToken, text: str, parser: Lark) -> Problem:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return problem_at(
            len(text.rstrip()),
            TextCode.SYNTAX,
            "the text ends early",
            "is the file cut short, or a '}' missing?",
        )
    offset = error.pos_in_stream or 0
    word = _WORD.match(text, offset)
    found = word[0] if word else ""
    if found == '"' and not re.compile(parser.get_terminal("STRING").pattern.value).match(text, offset):
        return problem_at(offset, TextCode.SYNTAX, "this string is never closed")
    if not (found.isascii() and found.isprintable()):
        name = unicodedata.name(found, f"U+{ord(found):04X}")
        remedy = "MLIR text is ASCII outside strings and comments; is this a model?"
        return problem_at(offset, TextCode.SYNTAX, f"unexpected character: {name}", remedy)
    terminals = error.interactive_parser.accepts()  # type: ignore[no-untyped-call]
    if "TOSA_NAME" in terminals and (foreign := _FOREIGN_OPERATION.fullmatch(found)):
        # Each dialect defines its own syntax, so the parser cannot skip the operation and continue.
        message = f"{found} belongs to another dialect, {foreign[1]}; only TOSA is read"
        return problem_at(
            offset, TextCode.OTHER_DIALECT, message, "convert it to TOSA, or take it out of the file"
        )
    expected = _describe(terminals, parser)
    message = f"unexpected {quoted(found)}" + (expected and f"; expected {expected}")
    return problem_at(offset, TextCode.SYNTAX, message, _remedy(found, terminals))


def _remedy(found: str, terminals: set[str]) -> str | None:
    """Return advice for a mistake that is common in hand-written models, or None."""
    if "DATA" in terminals:
        return HOW_TO_WRITE_NUMBERS
    if "SCALAR_TYPE" in terminals and found.lower() in _TYPE_NAMES:
        return f"write {_TYPE_NAMES[found.lower()]}"
    if "PLAIN_FUNCTION_TYPE" in terminals and "SCALAR_TYPE" not in terminals:
        return "write the signature as (operand types) -> result type"
    if "TOSA_NAME" in terminals and find_operator(f"tosa.{found.lower()}"):
        return f"write tosa.{found.lower()}"
    if found in ("#", "/"):
        return "a comment starts with //"
    return None


def _describe(terminals: set[str], parser: Lark) -> str:
    if {"NUMBER", "DENSE"} <= terminals:
        return "an attribute's value"
    named = [description for name, description in _DESCRIPTIONS.items() if name in terminals]
    patterns = (terminal.pattern for terminal in parser.terminals if terminal.name in terminals)
    literal = sorted(
        f"'{p.value}'" for p in patterns if isinstance(p, PatternStr) and not p.value.startswith("!")
    )
    *others, last = [*named, *literal][:_MAX_EXPECTED_LISTED] or [""]
    return f"{', '.join(others)} or {last}" if others else last
