"""The exact sums behind each result of a case, from which its coverage is read."""

from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, codes_of
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.formats import F64, span_bits
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, decode, digits, exact_sum, power_of_two


class Factor(NamedTuple):
    """One operand. Its arrays have the axes [batch, block, row, lane], and a short block is filled up."""

    codes: Array
    elements: Array
    scale_exponents: Array  # The last axis has length 1. A NaN scale has the exponent 128.
    is_in_row: Array  # It is false in the lanes that fill up a short block.

    @classmethod
    def of(cls, operand: Tensor, batch: int) -> "Factor":
        def by_block(rows: Array, width: int) -> Array:
            rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % width)])
            blocks = rows.reshape(*rows.shape[:2], -1, width).swapaxes(1, 2)
            return np.broadcast_to(blocks, (batch, *blocks.shape[1:]))

        codes, elements = by_block(codes_of(operand), LANE_COUNT), decode(operand.data, operand.format)
        exponents = np.zeros((*codes.shape[:3], 1), int)
        if operand.scales is not None:
            exponents = by_block(operand.scales, 1).astype(int) - E8M0.bias
        is_in_row = by_block(np.ones(operand.shape, bool), LANE_COUNT)
        return cls(codes, by_block(elements, LANE_COUNT), exponents, is_in_row)

    @property
    def has_nan_scale(self) -> Array:
        """A mask of the rows, with the axes [batch, row]."""
        return np.asarray((self.scale_exponents == NAN_SCALE - E8M0.bias).any(axis=(1, 3)))


class Sums(NamedTuple):
    """The arrays have the axes [batch, row of a, row of b], unless a comment gives others.

    A sum is rounded to odd, so it has the exact sum's exponent, and rounds to a result as that does.
    """

    a: Factor
    b: Factor
    addend: Array | None
    products: Array  # This is the sum without the addend, and may be an infinity or a NaN.
    is_finite: Array
    blocks_used: Array  # It has the axes [batch, block, row of a, row of b], and is true for a nonzero sum.
    total: Array  # This is the addend plus the blocks before the group.
    group: Array  # This is the last block whose sum is not zero.
    sum: Array
    parts: Array  # A further axis has numbers that add up to the sum exactly.


def sums_of(operands: DotOperands) -> Sums:
    """Return the exact sums of a case, with each split at its last block that is not zero."""
    a, b = (Factor.of(operand, operands.result_shape[0]) for operand in operands[:2])
    addend = None if operands.c is None else decode(operands.c.data, operands.c.format)
    blocks = _block_parts(a, b, span_bits(operands.b.format))
    block_sums = exact_sum(blocks)
    is_used = block_sums != 0
    last = is_used.shape[-1] - 1 - is_used[..., ::-1].argmax(axis=-1)[..., None]
    earlier = np.where((np.arange(is_used.shape[-1]) < last)[..., None], blocks, 0)

    specials = _special_sums(a, b)
    start = np.zeros(specials.shape) if addend is None else addend
    finite_start = np.where(np.isfinite(start), start, 0)[..., None]
    earlier, parts = (
        np.concatenate([finite_start, x.reshape(*start.shape, -1)], -1) for x in (earlier, blocks)
    )
    total, whole = exact_sum(earlier), exact_sum(parts)
    products = specials + (whole if addend is None else exact_sum(parts[..., 1:]))
    group = np.take_along_axis(block_sums, last, axis=-1)[..., 0]
    is_finite = np.isfinite(specials + start)
    return Sums(a, b, addend, products, is_finite, np.moveaxis(is_used, -1, 1), total, group, whole, parts)


def _block_parts(a: Factor, b: Factor, b_bits: int) -> Array:
    """Return parts that add up to each block's finite products, as [batch, row of a, row of b, block, part].

    The first operand is cut into digits that are short enough for float64 to multiply the matrices exactly.
    """
    left, right = (np.where(np.isfinite(factor.elements), factor.elements, 0) for factor in (a, b))
    bits = F64.fraction_bits - b_bits - LANE_COUNT.bit_length()
    pieces = [digit for digit, _ in digits(left, bits)] or [left]
    scales = power_of_two(a.scale_exponents + b.scale_exponents.swapaxes(2, 3))
    return np.moveaxis(np.stack([piece @ right.swapaxes(2, 3) * scales for piece in pieces], axis=-1), 1, 3)


def _special_sums(a: Factor, b: Factor) -> Array:
    """Return the sum of the products that are infinite or NaN, which is zero if there are none."""
    sums = np.where(a.has_nan_scale[:, :, None] | b.has_nan_scale[:, None, :], np.nan, 0)
    if np.isfinite(a.elements).all() and np.isfinite(b.elements).all():
        return sums
    plain = np.einsum("nkhl,nkwl->nhw", a.elements, b.elements)
    return np.asarray(sums + np.where(np.isfinite(plain), 0, plain))
