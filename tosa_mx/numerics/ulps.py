"""Exponents and units in the last place, for float64 arrays that hold the values of narrower formats."""

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.formats import F64, FloatFormat, NumberFormat
from tosa_mx.numerics.tensor import Array


def power_of_two(exponents: ArrayLike) -> Array:
    """Return 2 to each exponent, which must be within the range of normal float64 numbers."""
    return np.asarray((np.asarray(exponents, np.int64) + F64.bias) << F64.fraction_bits).view(np.float64)


def exponent_of(values: ArrayLike) -> Array:
    """Return floor(log2 |value|). Zero gives -1023, and an infinity or NaN gives 1024."""
    bits = np.asarray(np.abs(values), np.float64).view(np.int64)
    return np.asarray((bits >> F64.fraction_bits) - F64.bias)


def spacing(values: Array, format: NumberFormat) -> Array:
    """Return the unit in the last place at each value, as if the format's exponent had no upper limit."""
    if not isinstance(format, FloatFormat):
        return np.full(np.shape(values), 2.0**-format.fraction_bits)
    return power_of_two(np.maximum(exponent_of(values), format.min_exponent) - format.fraction_bits)


def normal_min(format: NumberFormat) -> float:
    """Return the smallest normal number. For fixed point, the specification takes that to be one step."""
    return 2.0 ** (format.min_exponent if isinstance(format, FloatFormat) else -format.fraction_bits)


def flushed(values: Array, format: NumberFormat) -> Array:
    """Replace each value below the format's normal numbers by a zero of the same sign."""
    if not isinstance(format, FloatFormat):
        return values
    return np.where(np.abs(values) < normal_min(format), np.copysign(0, values), values)
