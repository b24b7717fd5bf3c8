"""Exact sums of finite float64 numbers, far from overflow and underflow.

A sum that float64 cannot hold is *rounded to odd*: to the neighbour whose last bit is set. Rounding that to a
narrower format, in any direction, is the same as rounding the exact sum.
"""

from collections.abc import Iterator

import numpy as np

from tosa_mx.formats import F64
from tosa_mx.numerics.tensor import Array


def add_to_odd(a: Array, b: Array) -> Array:
    """Return `a + b`, rounded to odd. Infinities and NaNs add as usual."""
    with np.errstate(invalid="ignore"):
        total = np.asarray(a + b)
        b_part = total - a
        lost = (a - (total - b_part)) + (b - b_part)  # exactly what the rounding took: Knuth's two-sum
        inexact = np.abs(lost) > 0
    toward_zero = total.view(np.int64) - (inexact & (np.signbit(lost) != np.signbit(total)))
    return np.asarray(toward_zero | inexact).view(np.float64)


def digits(rows: Array, bits: int) -> Iterator[tuple[Array, Array]]:
    """Yield arrays that add up to `rows`, largest first, each with a column that holds the unit of each row.

    Each element is an integer multiple of its row's unit, and at most `2**bits` units in magnitude.
    """
    while (largest := np.abs(rows).max(axis=-1, keepdims=True)).any():
        unit = np.ldexp(1.0, np.frexp(largest)[1] - bits)
        digit = np.rint(rows / unit) * unit
        yield digit, unit
        rows = rows - digit


def exact_sum(terms: Array) -> Array:
    """Return the exact sum along the last axis, rounded to odd. A sum of zero is +0."""
    bits = F64.fraction_bits - terms.shape[-1].bit_length()  # so that the digits of a row add up exactly
    sums = [(digit.sum(axis=-1), unit[..., 0]) for digit, unit in digits(terms, bits)]
    total = np.zeros(terms.shape[:-1])
    below = sums.pop()[0] + 0.0 if sums else total
    if not sums:
        return np.asarray(below)
    for digit, unit in reversed(sums):
        # What is left below after the carry is half a unit at most, so it cannot cancel this digit.
        carry = np.rint(below / unit) * unit
        total, below = add_to_odd(below - carry, total), digit + carry
    return add_to_odd(below, total)
