"""Reads `sparse<indices, values>`, which has the values at the indices and zero bits elsewhere."""

import re
import struct

from tosa_mx.formats import I64, NumberFormat
from tosa_mx.support.errors import Problem
from tosa_mx.text.elements import listed_items, number_decoder
from tosa_mx.text.hex_data import Decoder
from tosa_mx.text.problems import TextCode, bad_literal, problem_at

# The indices are a list of points, a flat list, or one number for every coordinate of one point.
_PARTS = re.compile(r"((?>\[\s*+\[.*?\]\s*+\])|\[[^\[\]]*+\]|[^\[\],]++)\s*+,\s*+(.++)", re.DOTALL)


def split_sparse(text: str, shape: tuple[int, ...], offset: int) -> tuple[list[int], str]:
    """Return the flat position of each index, and the text of the values."""
    if not (parts := _PARTS.fullmatch(text)):
        raise bad_literal(offset, "expected sparse<indices, values>")
    if not shape:
        message = "a sparse scalar is ambiguous: MLIR accepts one, but prints it without its value"
        raise problem_at(offset, TextCode.AMBIGUOUS, message, "write it with dense<...>")
    return [_position(point, shape, offset) for point in _points(parts[1], len(shape), offset)], parts[2]


def sparse_decoder(positions: list[int], values: Decoder, format: NumberFormat, count: int) -> Decoder:
    """Return a decoder for the whole tensor. `values` gives a code for each position, or one for all."""

    def decode() -> bytes:
        width, codes = format.code_bytes, values()
        step = width if len(codes) > width else 0
        data = bytearray(count * width)
        # If an index is repeated, MLIR uses its first value.
        for number, position in reversed(list(enumerate(positions))):
            data[position * width : (position + 1) * width] = codes[number * step : number * step + width]
        return bytes(data)

    return decode


def _points(text: str, rank: int, offset: int) -> list[list[int]]:
    lists, commas = text.count("["), text.count(",")
    if lists == 1 and not text[1:-1].strip():
        return []
    flat = lists == 1 and rank == 1
    try:
        items = listed_items(text, (commas + 1,) if flat else (max(lists - 1, 1), rank), offset)
    except Problem:
        message = f"a sparse constant needs a list of {rank} indices for each value"
        raise bad_literal(offset, message) from None
    numbers = list(struct.unpack(f"<{len(items)}q", number_decoder(items, I64, offset)()))
    if not lists:
        numbers *= rank
    return [numbers[at : at + rank] for at in range(0, len(numbers), rank)]


def _position(point: list[int], shape: tuple[int, ...], offset: int) -> int:
    position = 0
    for index, size in zip(point, shape, strict=True):
        if not 0 <= index < size:
            raise bad_literal(offset, f"the index {point} is outside {list(shape)}")
        position = position * size + index
    return position
