"""Arithmetic on bit patterns, from which stimulus is built.

A *magnitude* is a code without its sign. Magnitudes count a format's values upward from zero, so a
value's neighbours are one less and one more. All are int64 here.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.designs import values_of
from tosa_mx.formats import FloatFormat, NumberFormat
from tosa_mx.numerics import Array, code_dtype, encode, exponent_of, power_of_two, spacing

NEIGHBOURS = np.array([-1, 0, 1])


def magnitudes_below(values: ArrayLike, format: NumberFormat) -> Array:
    """Return the magnitude of the largest number that does not exceed each of these positive values."""
    values = np.minimum(values, format.largest)
    if not isinstance(format, FloatFormat):
        return np.asarray(values * 2.0**format.fraction_bits).astype(np.int64)
    exponents = np.maximum(exponent_of(values), format.min_exponent)
    steps = (values * power_of_two(format.fraction_bits - exponents)).astype(np.int64)
    return np.asarray(((exponents - format.min_exponent) << format.fraction_bits) + steps)


def nearest_codes(values: Array, format: NumberFormat) -> Array:
    """Return the signed code of the finite number that is nearest to each value."""
    return encode(values, format, saturate=True).view(code_dtype(format)).astype(np.int64)


def around(values: ArrayLike, format: NumberFormat, offsets: Array = NEIGHBOURS) -> Array:
    """Return the finite magnitudes at these offsets from each value, along a new last axis."""
    near: Array = magnitudes_below(values, format)[..., None] + offsets
    return near.clip(0, format.largest_code)


def signed(magnitudes: Array, negative: ArrayLike, format: NumberFormat) -> Array:
    """Return the code of each magnitude, which is negative where the mask says so."""
    if isinstance(format, FloatFormat):
        return np.asarray(magnitudes | (np.asarray(negative, np.int64) * format.sign_bit))
    return np.where(negative, -magnitudes, magnitudes)


def both_signs(magnitudes: Array, format: NumberFormat) -> Array:
    """Return the positive codes and then the negative ones, along the first axis."""
    return np.concatenate([magnitudes, signed(magnitudes, True, format)])


def single_bits(count: int) -> Array:
    return np.asarray(1 << np.arange(count))


def single_bits_of(format: NumberFormat) -> Array:
    """Return each bit of a float's fraction alone, or each bit of an integer but its sign."""
    return single_bits(format.fraction_bits if isinstance(format, FloatFormat) else format.bits - 1)


def binades(format: NumberFormat) -> Array:
    """Return the powers of two that the format has, from the smallest up."""
    return power_of_two(np.arange(int(exponent_of(format.value_of(1))), format.max_exponent + 1))


@cache
def levels(format: NumberFormat) -> Array:
    """Return every finite value from zero up. The format must have at most 16 bits."""
    return values_of(np.arange(format.largest_code + 1), format).astype(np.float64)


def ties(format: NumberFormat) -> Array:
    """Return the midpoints between neighbouring values. Ties to even rounds those at even indices down."""
    values = levels(format)
    return np.asarray((values[:-1] + values[1:]) / 2)


def near_ties(tie_values: Array, source: NumberFormat, result: NumberFormat, scale: float = 1) -> Array:
    """Return magnitudes of `source` that are one bit above or below a tie of `result`, for each bit."""
    levels_below = tie_values - spacing(tie_values, result) / 2
    centres = magnitudes_below(tie_values * scale, source)[:, None]
    reach = centres - magnitudes_below(levels_below * scale, source)[:, None]
    bits = single_bits_of(source)
    near = np.stack([centres + bits, centres - bits])[:, bits < reach]
    return np.asarray(near.reshape(-1).clip(0, source.largest_code))


def nan_magnitudes(format: FloatFormat) -> Array:
    """Return quiet and signalling NaNs: one for each payload bit alone, and one with every bit set."""
    highest = format.sign_bit - 1
    if not format.has_infinity:
        return np.array([highest])
    return np.append(format.largest_code + 1 + single_bits(format.fraction_bits), highest)
