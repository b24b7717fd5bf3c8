"""The definition of the block-scaled casts, in numpy. Each array here has one block to a row."""

from functools import cache

import numpy as np

from tosa_mx.formats import F32, BlockFormat, NumberFormat
from tosa_mx.numerics.chunks import CHUNK_ELEMENTS, slices
from tosa_mx.numerics.float_mode import keeps_subnormals
from tosa_mx.numerics.rounding import decode, encode
from tosa_mx.numerics.scale_rules import NAN_SCALE, scale_bytes
from tosa_mx.numerics.tensor import Array


def quantise(data: Array, source: NumberFormat, block: BlockFormat, rule: str) -> tuple[Array, Array]:
    """Return the codes and the scale bytes for blocks of floats."""
    codes, scales = np.empty(data.shape, np.uint8), np.empty(len(data), np.uint8)
    # Choosing scales takes many small calls, so each part is several chunks.
    for part in slices(len(data), 4 * CHUNK_ELEMENTS // block.size):
        values = decode(data[part], source)
        scales[part] = scale_bytes(_largest_magnitudes(values), block.value, rule)
        codes[part] = element_codes(values, scales[part], block)
    return codes, scales


def element_codes(values: Array, scales: Array, block: BlockFormat) -> Array:
    """Return the code of each value divided by its row's scale, rounded once."""
    with np.errstate(all="ignore"):
        quotients = values * (1 / decode(scales, block.scale))[:, None]  # exact, as scales are powers of two
    return encode(_fix_nan_signs(quotients, values, scales), block.value, saturate=True)


def scaled_values(codes: Array, scales: Array, block: BlockFormat) -> Array:
    """Return each element times its row's scale, exactly, as float64."""
    values = decode(codes, block.value)
    return _fix_nan_signs(values * decode(scales, block.scale)[:, None], values, scales)


def dequantise(codes: Array, scales: Array, block: BlockFormat, to: NumberFormat) -> Array:
    """Return each element times its row's scale, rounded once to `to`."""
    table, data = product_table(block, to), np.empty(codes.shape, to.storage)
    if block.value.is_fixed_point and block.value.bits == 8 and to is F32 and keeps_subnormals():
        # An mxint8 code is a multiple of the value of code 1, which f32 holds exactly under any scale.
        # Multiplying by that is faster than a table lookup.
        with np.errstate(all="ignore"):
            np.multiply(codes.view(np.int8), table[:, 1].take(scales)[:, None], out=data)
        return data
    for part in slices(len(codes), CHUNK_ELEMENTS // block.size):
        rows = scales[part, None].astype(np.uint16) << 8
        table.take(rows | codes[part], out=data[part], mode="clip")  # the default mode would copy
    return data


@cache
def product_table(block: BlockFormat, to: NumberFormat) -> Array:
    """Return all results of a cast from block-scaled: a row for each scale, and a column for each code."""
    every_byte = np.arange(256, dtype=np.uint8)
    return encode(scaled_values(np.tile(every_byte, (256, 1)), every_byte, block), to)


def _largest_magnitudes(values: Array) -> Array:
    # Bit patterns sort as magnitudes do, with NaN greatest, and numpy compares them faster than floats.
    largest: Array = np.maximum.reduceat(
        np.abs(values).view(np.int64).reshape(-1), np.arange(0, values.size, values.shape[1])
    )
    return largest.view(np.float64)


def _fix_nan_signs(results: Array, operands: Array, scales: Array) -> Array:
    """Fix the sign of each NaN that a NaN scale produces, since processors disagree on it.

    The result is a positive NaN, unless the operand was a NaN, which is kept.
    """
    rows = scales == NAN_SCALE
    if rows.any():
        results[rows] = np.where(np.isnan(operands[rows]), operands[rows], np.nan)
    return results
