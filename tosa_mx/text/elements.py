"""Reads constants that are written as numbers. They are validated at once, and decoded on demand."""

import math
import re
import sys
from array import array
from collections.abc import Mapping
from functools import cache

from tosa_mx.formats import F32, I8, FloatFormat, NumberFormat
from tosa_mx.ir import round_decimal
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Problem
from tosa_mx.support.limits import MAX_NUMBER_LENGTH
from tosa_mx.text.hex_data import Decoder
from tosa_mx.text.problems import bad_literal
from tosa_mx.text.tokens import check_length, code_of

HOW_TO_WRITE_NUMBERS = (
    "a float needs a dot after a digit, as in 0.5 or -1.0e3; write NaN or infinity as its bits, in hex"
)

_COMMENT = re.compile(r"//[^\n\r]*")
_NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]+|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)|true|false")
_DECIMALS = re.compile(r"(?:-?[0-9]++\.[0-9]*+(?:[eE][-+]?[0-9]++)?(?:,|\Z))*+")
_BYTE_STRING = re.compile(r'"(0x[0-9A-Fa-f]{2})"')
_SPACE = " \t\r\n"
_ITEM = re.compile(rf"[^\[\],{_SPACE}][^\[\],]*+")
_NO_SPACE = str.maketrans("", "", _SPACE)
_F32_TIE_MASK = (1 << 28) - 1  # these bits of a double are zero when it lies midway between two f32


def without_comments(text: str) -> str:
    return (_COMMENT.sub("", text) if "//" in text else text).strip(_SPACE)


def listed_items(text: str, shape: tuple[int, ...], offset: int) -> list[str]:
    """Return the text of each element of a splat, or of nested lists, which must have this shape."""
    count = math.prod(shape)
    if count and (listed := text.count(",") + 1) > 2 * count:  # Refuse a huge list before splitting it.
        raise _wrong_count(count, listed, offset)
    items = [item.rstrip(_SPACE) for item in _ITEM.findall(text)]
    brackets = _ITEM.sub("_", text).translate(_NO_SPACE)
    if brackets == "_" or not (count or items):
        return items
    if len(items) != count:
        raise _wrong_count(count, len(items), offset)
    expected = "_"
    for size in reversed(shape):
        expected = f"[{','.join([expected] * size)}]"
        if len(expected) > len(brackets):
            break
    if brackets != expected:
        raise bad_literal(offset, f"the lists do not nest as the shape {list(shape)} does")
    return items


def without_types(
    items: list[str], format: NumberFormat, offset: int, aliases: Mapping[str, object]
) -> list[str]:
    """Return the elements without the type, such as `: f32`, that each has in a type-first constant."""
    expected = I8 if format.is_fixed_point else format
    numbers = []
    for item in items:
        number, colon, written = (part.strip(_SPACE) for part in item.partition(":"))
        if colon and written != expected.name and aliases.get(written) is not expected:
            raise bad_literal(offset, f"the element {quoted(item)} should have the type {expected}")
        numbers.append(number)
    return numbers


def number_decoder(items: list[str], format: NumberFormat, offset: int) -> Decoder:
    @cache
    def encode(item: str) -> bytes:
        if format.is_fixed_point and (byte := _BYTE_STRING.fullmatch(item)):
            item = byte[1]
        if not _NUMBER.fullmatch(item):
            check_length(item, offset)
            raise bad_literal(offset, f"{quoted(item)} is not a number", HOW_TO_WRITE_NUMBERS)
        return code_of(item, format, offset).to_bytes(format.code_bytes, "little")

    if isinstance(format, FloatFormat) and format.signed and _all_decimals(items, joined := ",".join(items)):
        # Decoding these cannot fail, so it can wait until the data is needed.
        if format is F32:
            return lambda: _f32_data(joined.split(","))
        return lambda: b"".join(map(encode, joined.split(",")))
    data = b"".join(map(encode, items))
    return lambda: data


def _wrong_count(count: int, listed: int, offset: int) -> Problem:
    return bad_literal(offset, f"the type has {count} elements, but {listed} are listed")


def _all_decimals(items: list[str], joined: str) -> bool:
    return bool(items) and max(map(len, items)) <= MAX_NUMBER_LENGTH and bool(_DECIMALS.fullmatch(joined))


def _f32_data(decimals: list[str]) -> bytes:
    """Return the f32 bytes of decimal numbers.

    For speed, each is rounded to a double and then to f32. The few for which rounding twice could be wrong
    are then rounded again, exactly.
    """
    doubles = array("d", map(float, decimals))
    singles = array("f", doubles)
    codes = array("I", singles.tobytes())
    for index, bits in enumerate(array("Q", doubles.tobytes())):
        # A zero may be a flushed subnormal, if another library has turned on flush-to-zero.
        if (not bits & _F32_TIE_MASK or not singles[index]) and singles[index] != doubles[index]:
            codes[index] = round_decimal(decimals[index], F32)
    if sys.byteorder == "big":
        codes.byteswap()
    return codes.tobytes()
