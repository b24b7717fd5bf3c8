"""Builds the rows that make a unit take given steps. A step adds the sum of one block to the total.

Each step becomes a row of the operand whose format has the wider range. The other operand has two rows of
fixed weights, of which one is the negative of the other, so that every step is taken with both signs.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, values_of
from tosa_mx.designs.accumulator import LENGTH, DotOperands, DotProduct
from tosa_mx.formats import span_bits
from tosa_mx.numerics import Array, exponent_of, power_of_two
from tosa_mx.vectors.dot_stimulus.ports import addend_of, operands_of, swapped
from tosa_mx.vectors.dot_stimulus.rows import ValueRows, lowest_exponent
from tosa_mx.vectors.stimulus import Draws, magnitudes_below

Pieces = tuple[float, ...]  # These add up to a number. Each has only a few bits.

_PIECE_BITS = 8

# The second operand has its largest power of two in the main lanes, and its smallest number in the fine one.
# Most sums need no other lanes, so they are within one group of any unit that takes 4 products at a time.
# The rest of the block has 1.5 times the largest power, for the sums that one product cannot reach.
_MAIN_LANES, _FINE_LANE, _FIRST_SPARE_LANE = (0, 2, 3), 1, 4


class Level(IntEnum):
    """The size of a block's sum before it is scaled, which is where it lies in a fixed-point adder."""

    LOW = 0  # Its last bit is the smallest product.
    HIGH = 1  # Its leading bit is the product of the largest powers of two, or higher if it is that long.
    FULL = 2  # It needs most of the lanes.


class Step(NamedTuple):
    total: Pieces
    group: Pieces
    level: Level = Level.HIGH


class _Block(NamedTuple):
    """One block of the rows, for all the steps."""

    elements: Array  # These are the first operand's, with a row for each step.
    a_exponents: Array
    b_exponent: int
    is_exact: Array  # It is false for a step whose sum the formats cannot give.


def operands_for(steps: Sequence[Step], product: DotProduct, draws: Draws) -> DotOperands:
    """Return operands that take each of the steps that the unit's formats and ports allow."""
    if span_bits(product.a) < span_bits(product.b):
        return swapped(partial(operands_for, steps), product, draws)
    totals = _matrix([step.total for step in steps])
    groups = _largest_first(_matrix([step.group for step in steps]))
    *earlier, last = _pieces_by_block(product, totals, groups)
    levels = np.array([step.level for step in steps])
    last_lanes = min((product.length or LENGTH) - LANE_COUNT * len(earlier), LANE_COUNT)
    if not product.has_scales:
        factors = power_of_two(_shifts_without_scales(product, totals, last, levels, last_lanes))[:, None]
        totals, last, earlier = totals * factors, last * factors, [pieces * factors for pieces in earlier]
    blocks = [_block(product, pieces, Level.HIGH, LANE_COUNT) for pieces in earlier]
    blocks.append(_block(product, last, levels, last_lanes))
    kept = np.logical_and.reduce([block.is_exact for block in blocks])
    kept[0] |= not kept.any()  # A case needs a row, and any row has a right result.
    a = ValueRows(
        np.hstack([block.elements[kept] for block in blocks]),
        np.stack([block.a_exponents[kept] for block in blocks], axis=1),
    )
    signs, weights = np.array([1, -1]), np.tile(_weights(product), len(blocks))
    operands = operands_of(
        product, a, ValueRows(np.outer(signs, weights), [each.b_exponent for each in blocks])
    )
    if not product.has_addend:
        return operands
    return operands._replace(c=addend_of(product, np.outer(totals[kept].sum(axis=1), signs)))


def _matrix(numbers: Sequence[Pieces]) -> Array:
    """Return a row of pieces for each number, filled up with zeros."""
    width = max(map(len, numbers))
    return np.array([pieces + (0.0,) * (width - len(pieces)) for pieces in numbers], float)


def _largest_first(pieces: Array) -> Array:
    ordered = np.take_along_axis(pieces, np.argsort(-np.abs(pieces), axis=1, kind="stable"), axis=1)
    return ordered[:, : max(ordered.any(axis=0).sum(), 1)]


def _pieces_by_block(product: DotProduct, totals: Array, groups: Array) -> list[Array]:
    """Return the pieces of each block. Where the unit's rows are too short, pieces share a block."""
    if product.has_addend:
        return [groups]
    length = product.length or LENGTH
    if length <= LANE_COUNT:
        return [_largest_first(np.hstack([totals, groups]))]
    spare_blocks = max(length // LANE_COUNT - 1, 1)  # A short last block is used only if it must be.
    shares = np.array_split(totals, min(spare_blocks, totals.shape[1]), axis=1)
    return [*map(_largest_first, shares), groups]


def _weights(product: DotProduct) -> Array:
    """Return a block of the second operand."""
    weights = np.full(LANE_COUNT, 2.0**product.b.max_exponent)
    weights[_FINE_LANE] = product.b.value_of(1)
    weights[_FIRST_SPARE_LANE:] *= 1.5
    return weights


def _leading_exponents(pieces: Array) -> Array:
    return np.where(pieces[:, 0] == 0, 0, exponent_of(pieces[:, 0]))


def _unscaled_exponents(product: DotProduct, pieces: Array, levels: Array | Level, lanes: int) -> Array:
    """Return the exponent that each block's first piece should have before it is scaled."""
    fractions, exponents = np.frexp(pieces)
    digits = np.ldexp(fractions, _PIECE_BITS).astype(np.int64)
    last_bits = exponents - _PIECE_BITS + exponent_of(digits & -digits)
    leading = _leading_exponents(pieces)
    spans = np.where(pieces == 0, 0, leading[:, None] - last_bits).max(axis=1)
    low = lowest_exponent(product.a) + lowest_exponent(product.b) + spans
    high = product.a.max_exponent + product.b.max_exponent
    capacity = _weights(product)[:lanes].sum() * 1.5 * 2.0**product.a.max_exponent
    full = exponent_of(capacity / np.maximum(np.abs(pieces[:, 0]) / power_of_two(leading), 1))
    return np.asarray(np.maximum(np.choose(levels, [low, high, full]), low))


def _shifts_without_scales(
    product: DotProduct, totals: Array, pieces: Array, levels: Array, lanes: int
) -> Array:
    """Return the power of two by which each whole step moves, so that its last block needs no scale."""
    low, high, full = (_unscaled_exponents(product, pieces, level, lanes) for level in Level)
    leading, total = _leading_exponents(pieces), exponent_of(totals).max(axis=1)
    # A step rises no further than its result can, and one at either end of the result's range stays there.
    room = np.maximum(product.result.max_exponent - 1 - np.maximum(leading, total), 0)
    room[total <= product.result.min_exponent] = 0
    usual = np.clip(np.minimum(np.maximum(high, leading), leading + room), low, full)
    return np.asarray(np.choose(levels, [low, usual, full]) - leading)


def _block(product: DotProduct, pieces: Array, levels: Array | Level, lanes: int) -> _Block:
    """Return the block that gives each row of pieces in its first lanes, at the level that is asked for."""
    reach = E8M0.bias * product.has_scales
    scale_sums = _leading_exponents(pieces) - _unscaled_exponents(product, pieces, levels, lanes)
    # All steps share the second operand's scale, so it gives only what the most extreme of them needs.
    extreme = int(scale_sums[np.abs(scale_sums).argmax()])
    b_exponent = int(np.clip(extreme - np.clip(extreme, -reach, reach), -reach, reach))
    a_exponents = (scale_sums - b_exponent).clip(-reach, reach)
    elements, is_exact = _elements(product, pieces * power_of_two(-a_exponents - b_exponent)[:, None], lanes)
    return _Block(elements, a_exponents, b_exponent, is_exact)


def _elements(product: DotProduct, pieces: Array, lanes: int) -> tuple[Array, Array]:
    """Return elements whose products with the weights add up to the pieces, and where that is exact."""
    weights, rows = _weights(product), np.arange(len(pieces))
    elements, left = np.zeros((len(pieces), LANE_COUNT)), pieces.copy()

    def toward_zero(numbers: Array) -> Array:
        return np.asarray(np.sign(numbers) * values_of(magnitudes_below(abs(numbers), product.a), product.a))

    if lanes > _FINE_LANE:  # The fine lane takes the last piece, if it can take all of it.
        last = np.maximum(np.count_nonzero(left, axis=1) - 1, 0)
        wanted = left[rows, last] / weights[_FINE_LANE]
        elements[:, _FINE_LANE] = np.where(toward_zero(wanted) == wanted, wanted, 0)
        left[rows, last] -= elements[:, _FINE_LANE] * weights[_FINE_LANE]

    # The spare lanes take the bulk of a first piece that is too large for two main lanes.
    large = 1.5 * 2.0**product.a.max_exponent
    counts = np.minimum(abs(left[:, 0]) // (large * weights[-1]), max(lanes - _FIRST_SPARE_LANE, 0))
    counts[abs(left[:, 0]) <= 2 * large * weights[0]] = 0
    is_used = np.arange(LANE_COUNT - _FIRST_SPARE_LANE) < counts[:, None]
    elements[:, _FIRST_SPARE_LANE:] = np.where(is_used, np.sign(left[:, :1]) * large, 0)
    left[:, 0] -= np.sign(left[:, 0]) * counts * large * weights[-1]

    for lane in _MAIN_LANES:
        if lane < lanes:
            first = (left != 0).argmax(axis=1)
            elements[:, lane] = toward_zero(left[rows, first] / weights[lane])
            left[rows, first] -= elements[:, lane] * weights[lane]
    return elements, np.asarray(~left.any(axis=1))
