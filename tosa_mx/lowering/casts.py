"""Writes the two block casts in the arithmetic of TOSA 1.0.

TOSA cannot read the bits of a float, so exponents are found by comparing. Every step is exact in f32: it
compares, selects, looks up a table, takes a floor, adds small integers, or multiplies by a power of two.
No step relies on a rounding that a compiler could fold away, and no table holds a subnormal factor.
Codes and scale bytes are held as f32 numbers here, so that a model needs the integer profile only if it
stores them.
"""

import math
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import F8E8M0FNU, F32, I8, I32, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.ir import TensorType, Value
from tosa_mx.lowering.emitter import Emitter, shape_of
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, cast, decode, encode, limit_of

_BYTES = np.arange(256)
_ROW = 16  # The scale byte is found in a square table: first its row, and then its place in that row.
_JUST_BELOW_HALF = 0.5 - 2.0 ** -(F32.precision + 1)


class Quantised(NamedTuple):
    """The results of a cast to a block-scaled type, all as f32."""

    elements: Value  # the number that each code stands for, before it is scaled
    codes: Value  # as the number of the i8 that has the code's bits
    scale_bytes: Value  # from 0 to 255


def quantise(emitter: Emitter, value: Value, block: BlockFormat, rule: str) -> Quantised:
    """Emit the cast of a float tensor to a block-scaled type."""
    shape = shape_of(value)
    blocks = _in_blocks(emitter, emitter.cast(value, F32), block.size)
    scale_bytes = _scale_bytes(emitter, blocks, block.value, rule)
    quotients = _scaled(emitter, blocks, scale_bytes, power=-1)
    if isinstance(block.value, FloatFormat):
        elements, codes = _round_to_float(emitter, quotients, block.value)
    else:
        unit = block.value.value_of(1)
        integers = emitter.apply("mul", quotients, 1 / unit)
        integers = emitter.apply("maximum", integers, block.value.minimum)
        codes = _round_to_integer(emitter, emitter.apply("minimum", integers, block.value.maximum))
        elements = emitter.apply("mul", codes, unit)

    # Every element under a NaN scale gets the code of a positive NaN, as no operator reads a NaN's sign.
    nan_code = _nan_code(block.value)
    is_nan = emitter.apply("equal", scale_bytes, NAN_SCALE)
    return Quantised(
        emitter.reshape(emitter.apply("select", is_nan, block.value.value_of(nan_code), elements), shape),
        emitter.reshape(emitter.apply("select", is_nan, nan_code, codes), shape),
        emitter.reshape(scale_bytes, block.scale_shape(shape)),
    )


def dequantise(emitter: Emitter, elements: Value, scale_bytes: Value, block_size: int) -> Value:
    """Emit the product of each element and its scale, which f32 holds exactly unless it overflows."""
    blocks = _in_blocks(emitter, elements, block_size)
    products = _scaled(emitter, blocks, _in_blocks(emitter, scale_bytes, 1), power=1)
    return emitter.reshape(products, shape_of(elements))


def round_for_cast(emitter: Emitter, numbers: Value, format: FloatFormat) -> Value:
    """Round f32 numbers to the values of an fp8 format, or to infinity if they overflow it.

    That leaves a cast to the format nothing to round. Compilers emulate the cast, and IREE 3.14 rounds some
    numbers wrongly at either end of the range.
    """
    limit, magnitudes = limit_of(format, "tosa"), emitter.apply("abs", numbers)
    is_in_range = emitter.apply("greater_equal" if limit.inclusive else "greater", limit.value, magnitudes)
    rounded, _ = _round_to_float(emitter, numbers, format)
    return emitter.apply("select", is_in_range, rounded, emitter.apply("mul", numbers, math.inf))


def decode_codes(emitter: Emitter, codes: Value, format: NumberFormat) -> Value:
    """Emit the f32 numbers that `numbers_of` gives for a tensor of i8 codes."""
    positions = emitter.apply("sub", _in_blocks(emitter, emitter.cast(codes, F32), 1), I8.minimum)
    every_code = (_BYTES + I8.minimum).astype(np.uint8) & ((1 << format.bits) - 1)
    table = numbers_of(Tensor(format, every_code))
    return emitter.reshape(_look_up(emitter, table[:, None], positions), shape_of(codes))


def encode_fp8(emitter: Emitter, numbers: Value, format: FloatFormat) -> Value:
    """Emit the i8 codes of f32 numbers that are values of an fp8 format."""
    apply = emitter.apply
    # The code of an infinity follows that of the largest value, to which rounding saturates it.
    is_infinite = apply("greater", apply("abs", numbers), format.largest)
    codes = apply("add", _round_to_float(emitter, numbers, format)[1], apply("select", is_infinite, 1, 0))
    return emitter.cast(apply("select", apply("equal", numbers, numbers), codes, _nan_code(format)), I8)


def numbers_of(tensor: Tensor) -> Array:
    """Return the decoded values of a tensor as f32. A tensor of scales gives its bytes instead."""
    return tensor.data.astype(np.float32) if tensor.element is F8E8M0FNU else cast(tensor, F32).data


def store_scales(emitter: Emitter, scale_bytes: Value) -> Value:
    """Emit the i8 that has the bits of each scale byte."""
    excess = emitter.apply("select", emitter.apply("greater", scale_bytes, I8.maximum), len(_BYTES), 0)
    return emitter.cast(emitter.apply("sub", scale_bytes, excess), I8)


def _nan_code(format: NumberFormat) -> int:
    return int(encode(np.array([math.nan]), format)[0])


def _in_blocks(emitter: Emitter, value: Value, size: int) -> Value:
    """Reshape a tensor to [1, blocks, size], which is the shape that GATHER gives."""
    return emitter.reshape(value, (1, math.prod(shape_of(value)) // size, size))


def _look_up(emitter: Emitter, table: Array, positions: Value) -> Value:
    """Emit the row of a table for each of the f32 `positions`, whose shape is [1, count, 1]."""
    count = shape_of(positions)[1]
    indices = emitter.cast(emitter.reshape(positions, (1, count)), I32)
    type_ = TensorType((1, count, table.shape[1]), F32)
    return emitter.add("gather", [emitter.constant(table[None]), indices], type_)


def _row_maxima(emitter: Emitter, rows: Value) -> Value:
    return emitter.add("reduce_max", [rows], TensorType((*shape_of(rows)[:2], 1), F32), axis=2)


def _scale_bytes(emitter: Emitter, blocks: Value, format: NumberFormat, rule: str) -> Value:
    """Emit the scale byte of each block, which is the last byte whose bound its largest magnitude exceeds."""
    largest = _row_maxima(emitter, emitter.apply("abs", blocks))

    def last_exceeded(bounds: Value) -> Value:
        places = emitter.constant(np.arange(_ROW).reshape(1, 1, _ROW))
        is_exceeded = emitter.apply("greater", largest, bounds)
        return _row_maxima(emitter, emitter.apply("select", is_exceeded, places, 0))

    table = _bounds(format, rule).reshape(_ROW, _ROW)
    row = last_exceeded(emitter.constant(table[:, 0].reshape(1, 1, _ROW)))
    place = last_exceeded(_look_up(emitter, table, row))
    found = emitter.apply("add", emitter.apply("mul", row, _ROW), place)
    return emitter.apply("select", emitter.apply("equal", largest, largest), found, NAN_SCALE)


def _bounds(format: NumberFormat, rule: str) -> Array:
    """Return, for each scale byte, the largest f32 magnitude for which a smaller byte will do."""
    limit = limit_of(format, rule)
    exact = np.ldexp(limit.value, _BYTES - 1 - F8E8M0FNU.bias)
    nearest = encode(exact, F32, saturate=True)
    is_too_large = decode(nearest, F32) > exact if limit.inclusive else decode(nearest, F32) >= exact
    bounds = decode((nearest.view(np.int32) - is_too_large).view(np.float32), F32)
    bounds[0] = 0  # No byte is smaller, and the search gives the first byte whatever its bound is.
    bounds[NAN_SCALE] = F32.largest  # A finite block stops at the byte before.
    bounds[limit.infinity_scale + 1 :] = math.inf
    return bounds


def _scaled(emitter: Emitter, blocks: Value, scale_bytes: Value, power: int) -> Value:
    """Multiply each block by its scale raised to `power`, which is 1 or -1.

    This takes two factors, because 2**-127 is subnormal in f32, and some devices would read it as zero.
    """
    exponents = power * (_BYTES - F8E8M0FNU.bias)
    for part in (exponents // 2, exponents - exponents // 2):
        factors = np.where(_BYTES == NAN_SCALE, math.nan, np.ldexp(1.0, part))
        blocks = emitter.apply("mul", blocks, _look_up(emitter, factors[:, None], scale_bytes))
    return blocks


def _round_to_float(emitter: Emitter, numbers: Value, format: FloatFormat) -> tuple[Value, Value]:
    """Round numbers to a narrow float format, with saturation. Return the results and their codes."""
    apply, smallest = emitter.apply, format.value_of(1)
    # A binary search halves each magnitude until it is a count of its own last places. It keeps the value
    # of that last place, and the code from which the count starts.
    count = apply("mul", apply("minimum", apply("abs", numbers), format.largest), 1 / smallest)
    last_place: Value | float = smallest
    first_code: Value | float = 0
    for bit in reversed(range((format.max_exponent - format.min_exponent).bit_length())):
        halvings = 1 << bit
        is_large = apply("greater_equal", count, 2.0 ** (format.fraction_bits + halvings))
        count = apply("mul", count, apply("select", is_large, 2.0**-halvings, 1))
        last_place = apply("mul", last_place, apply("select", is_large, 2.0**halvings, 1))
        first_code = apply("add", first_code, apply("select", is_large, halvings << format.fraction_bits, 0))
    count = _round_to_integer(emitter, count)

    # Only its reciprocal tells -0 from +0.
    is_negative = apply("greater", 0, apply("minimum", numbers, apply("reciprocal", numbers)))
    sign_bit = I8.integer_of(format.sign_bit)
    elements = apply("mul", apply("mul", count, last_place), apply("select", is_negative, -1, 1))
    return elements, apply("add", apply("add", first_code, count), apply("select", is_negative, sign_bit, 0))


def _round_to_integer(emitter: Emitter, numbers: Value) -> Value:
    """Round numbers to the nearest integer, with ties to even. A result of zero is positive."""
    apply = emitter.apply
    below = apply("floor", numbers)
    half = apply("mul", below, 0.5)
    is_odd = apply("greater", half, apply("floor", half))
    goes_up = apply("greater", apply("sub", numbers, below), apply("select", is_odd, _JUST_BELOW_HALF, 0.5))
    return apply("add", below, apply("select", goes_up, 1, 0))
