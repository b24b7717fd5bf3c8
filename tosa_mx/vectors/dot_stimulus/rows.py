"""The parts that stimulus is built from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.designs import E8M0, LANE_COUNT, every_value
from tosa_mx.designs.accumulator import LENGTH, ROW_BLOCKS
from tosa_mx.formats import MX, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, encode

NAN_EXPONENT = NAN_SCALE - E8M0.bias

BlockTerms = tuple[float | tuple[float, ...], ...]  # for each block of a row, a term or a few of one size


class ValueRows(NamedTuple):
    """An operand, before it has a format."""

    values: Array
    exponents: ArrayLike = 0  # of the scales; broadcast to one for each block

    def tensor(self, format: NumberFormat) -> Tensor:
        """Each value becomes the nearest element. NaNs take the format's NaN codes in turn."""
        values = self.values[None]
        codes = np.where(np.isinf(values), encode(values, format), encode(values, format, saturate=True))
        codes[np.isnan(values)] = np.resize(every_nan_code(format), np.isnan(values).sum())
        scales = np.broadcast_to(np.add(self.exponents, E8M0.bias), MX[format].scale_shape(values.shape))
        assert scales.min() >= 0 and scales.max() <= NAN_SCALE
        return Tensor(MX[format], codes, scales.astype(np.uint8, order="C"))


def finite_values(format: NumberFormat) -> Array:
    values = every_value(format)
    return np.asarray(values[np.isfinite(values)])


def every_nan_code(format: NumberFormat) -> Array:
    return np.flatnonzero(np.isnan(every_value(format)))


def has_infinity(format: NumberFormat) -> bool:
    return bool(np.isinf(every_value(format)).any())


def powers(format: NumberFormat) -> Array:
    """The powers of two that are elements, from the largest down."""
    return np.ldexp(1.0, np.arange(format.max_exponent, np.frexp(format.value_of(1))[1] - 2, -1))


def ones(exponents: ArrayLike, signs: ArrayLike = 1) -> ValueRows:
    """Rows that pass the other operand's terms through, with each block scaled and signed."""
    exponents, signs = np.broadcast_arrays(exponents, signs, np.empty((1, ROW_BLOCKS)))[:2]
    return ValueRows(np.repeat(signs, LANE_COUNT, axis=1).astype(float), exponents)


def stacked(*parts: ValueRows) -> ValueRows:
    """Their rows, one after another."""
    exponents = [np.broadcast_to(part.exponents, (len(part.values), ROW_BLOCKS)) for part in parts]
    return ValueRows(np.vstack([part.values for part in parts]), np.vstack(exponents))


def sparse(rows: Sequence[BlockTerms]) -> ValueRows:
    """Each term is 1 or 1.5 times a power of two."""
    values, exponents = np.zeros((len(rows), ROW_BLOCKS, LANE_COUNT)), np.zeros((len(rows), ROW_BLOCKS), int)
    for row, blocks in enumerate(rows):
        for block, terms in enumerate(blocks):
            fractions, exponent = np.frexp(np.atleast_1d(terms))
            first = (6 * row + 10 * block) % LANE_COUNT  # even, so that a pair shares any group
            values[row, block, first : first + len(fractions)] = 2 * fractions
            exponents[row, block] = exponent[0] - 1
    return ValueRows(values.reshape(len(rows), LENGTH), exponents)
