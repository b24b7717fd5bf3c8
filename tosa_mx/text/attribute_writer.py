"""Writes attributes and constants as MLIR text, in spellings that preserve every bit."""

import math
import re
from binascii import hexlify
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from tosa_mx.formats import BOOL, F8E8M0FNU, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.ir import (
    UNIT,
    Attribute,
    Attributes,
    Constant,
    DenseArray,
    FunctionType,
    OpaqueAttribute,
    Scalar,
    Symbol,
    TargetEnvironment,
    codes_in,
    spell,
    string_literal,
)
from tosa_mx.support.errors import cannot_convert

_LONGEST_LIST = 64  # Longer constants are written in hex.
_HEX_CHUNK = 1 << 16  # bytes
_BARE_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")

# A piece of a line is either text, or data that stands for its hex digits. The digits are made only as they
# are written, so that the text of a model's weights is never held in memory.
Piece = str | memoryview


def encoded(pieces: Iterable[Piece]) -> Iterator[bytes]:
    """Yield the text of the pieces as UTF-8, a little at a time."""
    for piece in pieces:
        if isinstance(piece, str):
            yield piece.encode(errors="surrogateescape")
        else:
            yield from (
                hexlify(piece[at : at + _HEX_CHUNK]).upper() for at in range(0, len(piece), _HEX_CHUNK)
            )


def joined(pieces: Iterable[Piece]) -> str:
    return b"".join(encoded(pieces)).decode(errors="surrogateescape")


def word(name: str) -> str:
    """Return an attribute's key or a symbol's name, in quotes if it needs them."""
    return name if _BARE_WORD.fullmatch(name) else string_literal(name)


def dictionary(attributes: Attributes) -> str:
    entries = []
    # This is a loop because a generator would use one more stack frame for each level of nesting.
    for key, value in attributes.items():
        entries.append(word(key) if value == UNIT else f"{word(key)} = {attribute(value)}")
    return "{" + ", ".join(entries) + "}"


def attribute(value: Attribute) -> str:
    match value:
        case bool() | int():
            return str(value).lower()
        case str():
            return string_literal(value)
        case Scalar(format, code):
            return _number(format, code) + ("" if format is BOOL else f" : {spell(format)}")
        case DenseArray(format, values):
            numbers = ", ".join(_number(format, scalar.code) for scalar in values)
            return f"array<{spell(format)}{': ' if values else ''}{numbers}>"
        case Symbol(name):
            return f"@{word(name)}"
        case OpaqueAttribute(text):
            return text
        case TargetEnvironment(version, level, profiles, extensions):
            return (
                f"#tosa.target_env<specification_version = {string_literal(version)}, "
                f"level = {string_literal(level)}, "
                f"profiles = [{', '.join(map(word, profiles))}], "
                f"extensions = [{', '.join(map(word, extensions))}]>"
            )
        case Constant():
            return joined(constant_pieces(value))
        case tuple():
            return f"[{', '.join(map(attribute, value))}]"
        case Mapping():
            return dictionary(value)
        case FunctionType():
            return str(value)
    return spell(value)


def _number(format: NumberFormat, code: int) -> str:
    if format is BOOL:
        return "true" if code else "false"
    if format.is_fixed_point:
        return f'"0x{code:02X}"'  # the one spelling that both MLIR and Arm's serializer read
    if not isinstance(format, FloatFormat):
        return str(format.integer_of(code))
    value = format.value_of(code)
    if not math.isfinite(value):
        return f"0x{code:0{format.code_bytes * 2}X}"
    # Nine significant digits are enough to distinguish any two floats of up to 32 bits.
    return _with_decimal_point(
        f"{value:.9g}" if format.bits <= 32 and format is not F8E8M0FNU else repr(value)
    )


def _with_decimal_point(decimal: str) -> str:
    digits, e, exponent = decimal.partition("e")
    return decimal if "." in digits else f"{digits}.0{e}{exponent}"


@cache
def _scale(code: int) -> str:
    # In a list of scales, MLIR reads hex as the bits of a double, so 0xFF would become 2^-127.
    return "0x7FF8000000000000" if code == F8E8M0FNU.nan_code else _number(F8E8M0FNU, code)


def constant_pieces(constant: Constant) -> list[Piece]:
    if constant.resource is not None:  # The source did not hold this resource's data, so nothing is lost.
        return [f"dense_resource<{word(constant.resource)}> : {constant.type}"]
    data, format = memoryview(codes_in(constant)), constant.format
    width = format.code_bytes
    if data[width:] == data[:-width]:  # Each element equals the one before it.
        data = data[:width]
    if isinstance(element := constant.type.element, BlockFormat) and constant.scales is not None:
        if element.scale is not F8E8M0FNU:
            raise cannot_convert(f"MLIR text has no way to list scales of {element.scale}")
        # Arm's serializer corrupts block-scaled floats that are written as a list, so write hex.
        scales = ", ".join(map(_scale, constant.scales))
        return ['dense<"0x', data, f'"> : {str(constant.type).removesuffix(">>")}, {{{scales}}}>>']
    if not constant.type.size:
        return [f"dense<> : {constant.type}"]
    # In hex, LLVM 22 packs eight booleans into a byte and later releases do not, so they stay a list.
    if len(data) > _LONGEST_LIST * width and not format.is_fixed_point and format is not BOOL:
        return ['dense<"0x', data, f'"> : {constant.type}']
    codes = (int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width))
    items = list(map(cache(lambda code: _number(format, code)), codes))
    if len(items) > 1:
        for size in reversed(constant.type.static_shape or ()):
            items = [f"[{', '.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return [f"dense<{items[0]}> : {constant.type}"]
