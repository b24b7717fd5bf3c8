"""Reads the bits of numbers that are held as floats."""

import numpy as np

from tosa_mx.designs import codes_of
from tosa_mx.designs.accumulator import leading_bit
from tosa_mx.formats import F64, NumberFormat
from tosa_mx.numerics import Array, Tensor, encode


def significant_bits(values: Array) -> Array:
    """Return how many bits each value has from its highest set bit to its lowest, such as 2 for 1.5 or 6."""
    significands = np.ldexp(abs(np.frexp(values)[0]), F64.precision).astype(np.int64)
    lowest_set_bits = significands & -significands
    trailing_zeros = leading_bit(lowest_set_bits)  # This is the exponent of each.
    return np.asarray(F64.precision - trailing_zeros)


def last_bit(values: Array) -> Array:
    """Return the exponent of each value's lowest bit that is set, such as -1 for 1.5."""
    return np.asarray(leading_bit(values) - significant_bits(values) + 1)


def finite_and_nonzero(values: Array) -> Array:
    """Return the values that are left when zeros, infinities and NaNs are taken out."""
    return np.asarray(values[np.isfinite(values) & (values != 0)])


def codes_in(format: NumberFormat, values: Array) -> Array:
    """Return the code of each value in a number format, as an int64."""
    return codes_of(Tensor(format, encode(values, format))).astype(np.int64)
