"""The parts from which the rows of a dot product's operands are built."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.designs import E8M0, LANE_COUNT, block_count, every_value
from tosa_mx.designs.accumulator import LENGTH, ROW_BLOCKS
from tosa_mx.formats import MX, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, encode, exponent_of

NAN_EXPONENT = NAN_SCALE - E8M0.bias
SIGNS = (1, -1)

BlockTerms = tuple[float | tuple[float, ...], ...]  # Each block has one term, or a few of the same size.


class ValueRows(NamedTuple):
    """The rows of an operand, before they have a format. The last block of a row may be short."""

    values: Array
    exponents: ArrayLike = 0  # These are the scales' exponents, and are broadcast to one for each block.

    def tensor(self, format: NumberFormat) -> Tensor:
        """Return the nearest elements, under their scales. The NaNs take the format's NaN codes in turn."""
        values = self.values[None]
        codes = encode(values, format, saturate=True)
        is_infinite, is_nan = np.isinf(values), np.isnan(values)
        codes[is_infinite] = encode(values[is_infinite], format)
        codes[is_nan] = np.resize(every_nan_code(format), is_nan.sum())
        shape = *values.shape[:2], block_count(values.shape[2])
        scales = np.broadcast_to(np.add(self.exponents, E8M0.bias), shape)
        assert scales.min() >= 0 and scales.max() <= NAN_SCALE
        return Tensor(MX[format], codes, scales.astype(np.uint8, order="C"))


def finite_values(format: NumberFormat) -> Array:
    values = every_value(format)
    return np.asarray(values[np.isfinite(values)])


def every_nan_code(format: NumberFormat) -> Array:
    return np.flatnonzero(np.isnan(every_value(format)))


def has_infinity(format: NumberFormat) -> bool:
    return bool(np.isinf(every_value(format)).any())


def lowest_exponent(format: NumberFormat) -> int:
    """Return the exponent of the format's smallest positive number."""
    return int(exponent_of(format.value_of(1)))


def ones(exponents: ArrayLike, signs: ArrayLike = 1) -> ValueRows:
    """Return rows that let the other operand's terms through, with a scale and a sign for each block."""
    exponents, signs = np.broadcast_arrays(exponents, signs, np.empty((1, ROW_BLOCKS)))[:2]
    return ValueRows(np.repeat(signs, LANE_COUNT, axis=1).astype(float), exponents)


def stacked(*parts: ValueRows) -> ValueRows:
    """Return the rows of all the parts, one after another."""
    blocks = block_count(parts[0].values.shape[1])
    exponents = [np.broadcast_to(part.exponents, (len(part.values), blocks)) for part in parts]
    return ValueRows(np.vstack([part.values for part in parts]), np.vstack(exponents))


def sparse(rows: Sequence[BlockTerms], lanes: int) -> ValueRows:
    """Return rows that hold these terms in their first `lanes`. A term is 1 or 1.5 times a power of two."""
    values, exponents = np.zeros((len(rows), ROW_BLOCKS, LANE_COUNT)), np.zeros((len(rows), ROW_BLOCKS), int)
    pairs = max(lanes // 2, 1)
    for row, blocks in enumerate(rows):
        for block, terms in enumerate(blocks):
            fractions, exponent = np.frexp(np.atleast_1d(terms))
            first = 2 * ((3 * row + 5 * block) % pairs)  # It is even, so that two terms share any group.
            values[row, block, first : first + len(fractions)] = 2 * fractions
            exponents[row, block] = exponent[0] - 1
    return ValueRows(values.reshape(len(rows), LENGTH), exponents)
