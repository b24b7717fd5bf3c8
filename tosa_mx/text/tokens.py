"""Reads the values of single tokens: strings and numbers."""

import re

from lark import Token

from tosa_mx.formats import BOOL, FloatFormat, NumberFormat
from tosa_mx.ir import round_decimal
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.limits import MAX_NUMBER_LENGTH, MAX_STRING_LENGTH
from tosa_mx.text.problems import TextCode, bad_literal, problem_at

_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_NAMED_ESCAPES = {b'"': b'"', b"\\": b"\\", b"n": b"\n", b"t": b"\t"}


def start(token: Token) -> int:
    return token.start_pos or 0


def unquote(token: Token, skip: int = 0) -> str:
    """Return a name or a string, unquoted and without its first `skip` characters.

    Escaped bytes that are not valid UTF-8 become surrogates.
    """
    if len(token) > MAX_STRING_LENGTH:
        message = f"a string is longer than the limit of {MAX_STRING_LENGTH:,}"
        raise problem_at(start(token), TextCode.LIMIT, message)
    if token[skip] != '"':
        return token[skip:]
    text = token[skip + 1 : -1]
    if "\\" not in text:
        return text

    def unescape(match: re.Match[bytes]) -> bytes:
        if len(match[1]) == 2:
            return bytes.fromhex(match[1].decode())
        if match[1] not in _NAMED_ESCAPES:
            remedy = r"the escapes are \", \\, \n, \t and two hex digits"
            raise bad_literal(start(token), "unknown escape in a string", remedy)
        return _NAMED_ESCAPES[match[1]]

    try:
        return _ESCAPE.sub(unescape, text.encode(errors="surrogateescape")).decode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise bad_literal(start(token), "a string is not valid Unicode") from None


def check_length(text: str, offset: int) -> None:
    if len(text) > MAX_NUMBER_LENGTH:
        message = f"a number is longer than the limit of {MAX_NUMBER_LENGTH} characters"
        raise problem_at(offset, TextCode.LIMIT, message)


def integer(text: str, offset: int) -> int:
    check_length(text, offset)
    if "." in text:
        raise bad_literal(offset, f"expected an integer, found {clip(text)}")
    return int(text, 16 if "x" in text else 10)


def size(text: str, offset: int) -> int:
    value = integer(text, offset)
    if not 0 <= value < (1 << 63):
        raise bad_literal(offset, f"the size {clip(text)} is out of range")
    return value


def code_of(text: str, format: NumberFormat, offset: int) -> int:
    """Return the code of a number, `true` or `false` in `format`."""
    if text in ("true", "false"):
        if format is not BOOL:
            raise bad_literal(offset, f"{text} is an i1, not {format}")
        return int(text == "true")
    if isinstance(format, FloatFormat):
        return _float_code(text, format, offset)
    value = integer(text, offset)
    # A signless integer may be written as signed or as unsigned: in i8, 255 and -1 are the same.
    if not format.minimum <= value < (1 << format.bits):
        raise bad_literal(offset, f"{clip(text)} does not fit in {format}")
    return value % (1 << format.bits)


def _float_code(text: str, format: FloatFormat, offset: int) -> int:
    check_length(text, offset)
    if "x" in text:
        if text[0] == "-" or int(text, 16) >> format.bits:
            raise bad_literal(offset, f"{clip(text)} is not a bit pattern of {format}")
        return int(text, 16)
    if "." not in text:
        raise bad_literal(offset, f"{format} needs a float, not {clip(text)}", f"write {clip(text)}.0")
    if text[0] == "-" and not format.signed:
        raise bad_literal(offset, f"{format} cannot hold the negative number {clip(text)}")
    return round_decimal(text, format)
