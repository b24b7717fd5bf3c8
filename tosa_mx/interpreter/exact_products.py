"""Corrects the float64 product of two block-scaled operands, so that it rounds as the exact one does.

Each single product is exact in float64, and none overflows, so only a finite sum can be wrong. Three tests,
each costlier than the last, prove nearly all sums right. The rest are recomputed from parts of the operands
that have so few bits that BLAS sums them exactly.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import F64, NumberFormat, span_bits
from tosa_mx.numerics import Array, Tensor, code_dtype, digits, encode, exact_sum, slices

# The size of an operand's tile. Split into digits, it takes up to 16 times as many elements.
_TILE_ELEMENTS = 1 << 19
_TILE_ROWS = 256
_TERMS_AT_ONCE = 1 << 21


def may_be_inexact(a: Tensor, b: Tensor, length: int) -> bool:
    """Return whether both operands are block-scaled, and a sum of `length` products may round in float64."""
    if a.scales is None or b.scales is None:
        return False
    spread = int(np.ptp(a.scales)) + int(np.ptp(b.scales))
    return spread + span_bits(a.format) + span_bits(b.format) + length.bit_length() > F64.precision


class Factors(NamedTuple):
    """One operand of a matrix product, whose rows are computed on demand."""

    rows: Callable[[slice], Array]
    precision: int  # the greatest number of significant bits in an element


class _Tile(NamedTuple):
    values: Array
    norms: Array
    units: Array  # every element of a row is a multiple of this


def make_exact(total: Array, a: Factors, b: Factors, bias: Array, format: NumberFormat) -> None:
    """Recompute, in place, each sum in `total` that might round to `format` differently from the exact sum.

    On entry `total[i, j]` is the float64 dot product of row i of `a` and row j of `b`, plus `bias[j]`. The
    addition of the bias must have been rounded to odd.
    """
    length = b.rows(slice(1)).shape[1]
    step = min(max(_TILE_ELEMENTS // length, 1), _TILE_ROWS)
    for columns in slices(total.shape[1], 4 * step):
        right = _tile(b, columns)
        for rows in slices(total.shape[0], step):
            left, sums = _tile(a, rows), total[rows, columns]
            doubtful = _doubtful(sums, left, right, format)
            i, j = np.flatnonzero(doubtful.any(axis=1)), np.flatnonzero(doubtful.any(axis=0))
            for part in slices(len(j), step):
                exact = _exact_product(left.values[i], right.values[j[part]], bias[columns][j[part]])
                box = np.ix_(i, j[part])
                sums[box] = np.where(doubtful[box], exact, sums[box])


def _tile(factors: Factors, rows: slice) -> _Tile:
    values = factors.rows(rows)
    squares = np.vecdot(values, values)
    # An Inf or a NaN can be ignored, since it makes its sums non-finite unless it lies over padding.
    if not np.isfinite(squares).all():
        values = _finite(values)
        squares = np.vecdot(values, values)
    # Find each row's smallest nonzero magnitude. With the sign shifted out, bit patterns sort as magnitudes
    # do, and subtracting 1 wraps zero around to the end.
    patterns = values.view(np.uint64) << 1
    patterns -= 1
    smallest = ((patterns.min(axis=1) + 1) >> 1).view(np.float64)
    return _Tile(values, np.sqrt(squares), np.ldexp(1.0, np.frexp(smallest)[1] - factors.precision))


def _doubtful(sums: Array, a: _Tile, b: _Tile, format: NumberFormat) -> Array:
    """Return a mask of the sums that might round to `format` differently from the exact sums.

    The product of two rows' norms bounds every partial sum of their dot product.
    """
    doubtful: Array = np.outer(a.norms / a.units, b.norms / b.units) > 2.0**F64.fraction_bits
    doubtful &= np.isfinite(sums)
    i, j = np.nonzero(doubtful)
    near = sums[i, j]
    # This bound is twice the worst rounding error of any order of summation.
    error = (a.values.shape[1] * a.norms[i] * b.norms[j] + 2 * np.abs(near)) * math.ulp(1.0)
    low, high = (encode(end, format).view(code_dtype(format)) for end in (near - error, near + error))
    doubtful[i, j] = low != high
    return doubtful


def _exact_product(a: Array, b: Array, bias: Array) -> Array:
    """Return `a @ b.T + bias`, computed exactly and rounded to odd."""
    bits = (F64.precision - a.shape[1].bit_length()) // 2
    left, right = ([digit for digit, _ in digits(rows, bits)] for rows in (a, b))
    total = np.empty((len(a), len(b)))
    for rows in slices(len(a), max(_TERMS_AT_ONCE // (len(left) * len(right) * len(b)), 1)):
        terms = [x[rows] @ y.T for x in left for y in right]
        terms.append(np.broadcast_to(_finite(bias), terms[0].shape))
        total[rows] = exact_sum(np.moveaxis(np.stack(terms), 0, -1))
    return total


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)
