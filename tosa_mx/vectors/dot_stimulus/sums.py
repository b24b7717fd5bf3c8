"""Cases for the tree that adds a block's products, and for sums over several blocks.

Every row of the first operand meets every row of the second. `steps` has the cases for the total's adder.
"""

import itertools

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, block_count
from tosa_mx.designs.accumulator import LENGTH, ROW_BLOCKS, DotOperands, DotProduct
from tosa_mx.formats import F16, F32, NumberFormat
from tosa_mx.vectors.dot_stimulus.ports import headroom, lane_count, length_with_addend, operands_of
from tosa_mx.vectors.dot_stimulus.rows import (
    SIGNS,
    BlockTerms,
    ValueRows,
    finite_values,
    lowest_exponent,
    ones,
    sparse,
    stacked,
)
from tosa_mx.vectors.stimulus import Draws, binades

Both = tuple[ValueRows, ValueRows]

# Each place has the lane of a large term, that of the term that cancels it, and that of a small term.
# Nothing cancels the large term if the first two are the same.
_Place = tuple[int, int, int]
_PLACES = [(1, 3, 0), (1, 3, 2), (1, 3, 17), (1, 30, 2), (1, 30, 17), (28, 30, 0), (28, 30, 31)]
_PLACES += [(1, 1, 0), (1, 1, 2), (1, 1, 31)]
_LARGE_ELEMENTS = 6  # The search for three products that make a power of two tries this many of each type.
_SMALL_LANES = sorted({small for _, _, small in _PLACES})


def cancel(product: DotProduct, draws: Draws) -> DotOperands:
    """Cancel large terms. The second operand repeats itself, so only the first changes its sign."""
    half, count, blocks = lane_count(product) // 2, 40, block_count(length_with_addend(product))
    smallest = product.a.value_of(1)
    right = np.tile(draws.choice(finite_values(product.b), (12, half)), 2 * blocks)
    right[0] = np.resize([product.b.largest, product.b.value_of(1)], right.shape[1])
    left = draws.choice(finite_values(product.a), (count, blocks, 2, half))
    left[:4] = 0
    left[:4].reshape(4, -1)[:, :3] = (product.a.largest, smallest, -product.a.largest)[: left[0].size]
    exponents = draws.below(9, (count, blocks)) - 4
    for row in range(4):
        left[row] = np.roll(left[row], 30 * row)
    for row in range(4, count):
        if row % 2 or blocks == 1:  # Each block cancels, but for one small term.
            left[row, :, 1] = -left[row, :, 0]
            left[row, draws.below(blocks, 1), draws.below(2, 1), draws.below(half, 1)] = smallest
        else:  # Two blocks cancel each other, and the rest are smaller.
            first, second = draws.shuffled(np.arange(blocks))[:2]
            left[row, second] = -left[row, first]
            exponents[row] -= row
            exponents[row, [first, second]] = 0
    filling = (0, 0), (0, 0), (0, LANE_COUNT - 2 * half)
    a, b = (
        np.pad(rows.reshape(len(rows), blocks, -1), filling).reshape(len(rows), -1) for rows in (left, right)
    )
    return operands_of(
        product,
        ValueRows(a, exponents + headroom(product, product.a)),
        ValueRows(b, draws.below(5, (len(b), 1)) - 2 + headroom(product, product.b)),
        earlier_blocks=1,
    )


def _large_and_small(product: DotProduct, places: list[_Place], factors: list[float]) -> Both:
    """Return blocks with terms at each distance that the two formats allow. The large products are 1."""
    places = [place for place in places if max(place) < lane_count(product)] or [(1, 1, 0)]
    a, b = binades(product.a)[::-1], binades(product.b)[::-1]
    left = np.zeros((len(places), len(a), LANE_COUNT))
    for rows, (large, opposite, small) in zip(left, places, strict=True):
        rows[:, opposite], rows[:, large], rows[:, small] = -a[0], a[0], a
    smalls = np.outer(np.unique([*b[:: len(a)], b[-1]]), factors).reshape(-1)
    right = np.full((len(smalls), LANE_COUNT), b[0])
    right[:, _SMALL_LANES] = smalls[:, None]
    return (
        ValueRows(left.reshape(-1, LANE_COUNT), -product.a.max_exponent),
        ValueRows(right, -product.b.max_exponent),
    )


def distance(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a small term at each distance below a large one in the same block."""
    return operands_of(product, *_large_and_small(product, _PLACES, [1, -1, 1.5, -1.5]))


def distance_from_largest(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a small term at each distance below 1.5 times 1.5, whose leading bit is above its exponent."""
    a, b = _large_and_small(product, [(1, 3, 2), (1, 1, 2)], [1, -1])
    for rows in (a, b):
        rows.values[:, [1, 3]] *= 1.5
    return operands_of(product, a, b)


def tiny_terms(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a small term at each distance below a large one that is at the bottom of the result's range.

    The large term has either sign and each exponent there, so it is a tie of any subnormal partial sum.
    """
    a, b = _large_and_small(product, [(1, 1, 0), (1, 1, 2)], [1, -1])
    rows = np.vstack([b.values, -b.values])
    shifts = np.array([-20, *range(-27, -51, -1)])
    exponents = np.repeat(shifts, len(rows))[:, None] + b.exponents
    left = ValueRows(a.values, np.add(a.exponents, product.result.min_exponent + 26))
    return operands_of(product, left, ValueRows(np.tile(rows, (len(shifts), 1)), exponents))


def distance_blocks(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a small term in the second block, at each distance below large terms in the blocks around it."""
    both = (1.0, -1.0)
    larges: list[BlockTerms] = [(both, 0, 0), (1, -1, 0), (1, 0, -1), (0, both, 0), (0, 1, -1)]
    larges += [(1, 0, 0), (0, 1, 0)]
    rows = [(first, small, *rest) for first, *rest in larges for small in (1, -1, 1.5, -1.5)]
    depths = np.array([*range(72), *range(72, 241, 12)])
    lifts = np.maximum(depths - 120, 0)
    right = ones(lifts[:, None] - np.outer(depths, [0, 1, 0, 0]))
    return operands_of(product, sparse(rows, lane_count(product)), right, earlier_blocks=1)


def distance_blocks_from_largest(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a small term in another block than products whose leading bit is not at their exponent."""
    both = (1.0, -1.0)
    terms: list[BlockTerms] = [(x, small, y) for x, y in ((0, both), (1, -1)) for small in (1, -1.5)]
    rows = sparse(terms, lane_count(product))
    is_large = np.repeat([True, False, True, False], LANE_COUNT)
    left = [np.where(is_large, size, 1) * rows.values for size in (1.5, product.a.value_of(1))]
    exponents = -np.outer(np.arange(60), [0, 1, 0, 0])
    right = ValueRows(np.tile(np.where(is_large, 1.5, 1), (len(exponents), 1)), exponents)
    return operands_of(product, ValueRows(np.vstack(left), np.tile(rows.exponents, (2, 1))), right, 1)


def groups(product: DotProduct, draws: Draws) -> DotOperands:
    """Cancel two large terms at the start, so that a tiny one survives only from where their group ends."""
    left = np.eye(LENGTH)[2 : product.length] * product.a.value_of(1)
    left[:, :2] = binades(product.a)[-1], -binades(product.a)[-1]
    right = np.full((2, LENGTH), product.b.value_of(1))
    right[:, :2] = binades(product.b)[-1]
    right[1] *= -1
    exponents = [0, -30, -30, -30]
    return operands_of(product, ValueRows(left, exponents), ValueRows(right, exponents))


def ties(product: DotProduct, draws: Draws) -> DotOperands:
    """Build ties from the terms of three blocks. The second block holds what lies below the tie."""
    rows: list[BlockTerms] = []
    for precision in sorted({product.result.precision, F32.precision}):
        half = 2.0**-precision
        for sign, last, tie in itertools.product(SIGNS, (0, 2 * half), (half, -half, -half / 2)):
            rows += [(sign, half, sign * last, sign * tie), (sign * tie, half, sign * last, sign)]
    below = [(0, 0), *((depth, (-1) ** depth) for depth in range(1, 33))]
    below += itertools.product((1, 2, 16, 29, 30, 40, 64, 100), SIGNS)
    depths, signs = np.array(below).T
    passing = ones(np.outer(depths, [0, -1, 0, 0]), np.where([0, 1, 0, 0], signs[:, None], 1))
    a, b = _full_groups(product)
    left = stacked(sparse(rows, lane_count(product)), a)
    return operands_of(product, left, stacked(passing, b), _before_last_blocks(product))


def _before_last_blocks(product: DotProduct) -> int:
    """Return how many blocks go into any addend, so that the unit's rows end with the last block."""
    return max(ROW_BLOCKS - block_count(product.length or LENGTH), 1)


def _full_groups(product: DotProduct) -> Both:
    """Return rows with a small term in the second block, and products of one sign in the last lanes.

    A unit that keeps fewer bits than its total has rounds only when a full group carries like this.
    """
    a, b = (2 - 2.0 ** (1 - format.precision) for format in (product.a, product.b))
    rows = list(itertools.product((2, 4, 8, 16, 32, 64), SIGNS, (1, 1.5)))
    left = np.zeros((len(rows), LENGTH))
    for row, (count, sign, small) in zip(left, rows, strict=True):
        row[0] = row[-count:] = sign * a
        row[LANE_COUNT] = sign * small
    factors, depths = np.array(list(itertools.product((1, b), range(14, F32.precision)))).T
    right = np.where(np.arange(LENGTH) // LANE_COUNT == 1, 1, factors[:, None])
    return ValueRows(left), ValueRows(right, np.outer(depths.astype(int), [0, -1, 0, 0]))


def _shifted(product: DotProduct, rows: list[BlockTerms], exponents: list[int]) -> DotOperands:
    """Return operands that give the sum of each row, times each power of two, with either sign."""
    a, middle = sparse(rows, lane_count(product)), (min(exponents) + max(exponents)) // 2
    shifts, signs = np.array(list(itertools.product(exponents, SIGNS))).T[..., None]
    left = ValueRows(a.values, np.add(a.exponents, middle))
    return operands_of(product, left, ones(shifts - middle, signs), _before_last_blocks(product))


def _just_under_one() -> list[BlockTerms]:
    """Return sums that are less than 1 by each amount at which the rounding of bf16 or f32 changes."""
    gaps = [size * 2.0**-depth for depth in (7, 8, 9, 10, 23, 24, 25, 26) for size in (1, 1.5)]
    return [(1, 0, 0, -gap) for gap in gaps] + [(0.5, -gap, 0, 0.5) for gap in gaps]


def overflow(product: DotProduct, draws: Draws) -> DotOperands:
    """Bring sums and partial sums to either side of the largest f16, bf16 and f32."""
    rows = _just_under_one()
    rows += [(1,), (0, 0, 0, 1.5), ((0.5, 0.5),), (0.5, 0.5, -0.5), (0.5, -0.5, 0.5), (1.5, -1), (1, -1)]
    rows += [((1, -1), 2.0**-20), (2.0**40, -(2.0**40), 2.0**-10), ((2.0**40, -(2.0**40)),)]
    rows += [(0.75, 0.25, 2.0**-30)]
    return _shifted(product, rows, [15, 16, 127, 128, 129, 160])


def partial_overflow(product: DotProduct, draws: Draws) -> DotOperands:
    """Place terms at each spacing, of which two with one sign overflow, though the whole row does not.

    They show which neighbours a unit adds first, even where no partial sum is ever rounded.
    """
    length = product.length or LENGTH
    spacings = [spacing for spacing in (1, 2, 4, 8, 16, 32) if 3 * spacing < length]
    patterns = (1, 1, -1, -1), (1, 1, -1, 0), (1, -1, 1, -1), (1, -1, -1, 1), (-1, 0, 1, 1)
    left = np.zeros((len(spacings) * len(patterns), LENGTH))
    for row, (spacing, signs) in zip(left, itertools.product(spacings, patterns), strict=True):
        row[: 4 * spacing : spacing] = np.multiply(signs, 1.5)
    exponents, signs = np.array(list(itertools.product((F16.max_exponent, F32.max_exponent), SIGNS))).T
    return operands_of(product, ValueRows(left, 64), ones(exponents[:, None] - 64, signs[:, None]))


def underflow(product: DotProduct, draws: Draws) -> DotOperands:
    """Bring sums to either side of the smallest normal and subnormal f16, bf16 and f32."""
    rows = _just_under_one()[:16]
    rows += [(1,), (0, 0, 0, 1), (0, 0, 0, 1.5), (1, 0, 0, 0.25), (1, 0, 0, 2.0**-30), (1, 1, 1, 1)]
    rows += [(1.5, 0, 0, -1), ((1, 1),), (0, 0, 0, (1.5, -1)), (0.125, 0, 0, 1), (1, 0, 0, -1)]
    rows += [(1.5, -1, 0, 1)]
    return _shifted(product, rows, [-14, -15, -24, -25, *range(-124, -137, -1), *range(-147, -153, -1), -180])


def carries(product: DotProduct, draws: Draws) -> DotOperands:
    """Fill rows with the largest products of either sign. One row changes its sign halfway."""
    length = length_with_addend(product, 4 * LENGTH)

    def side(format: NumberFormat) -> ValueRows:
        values = finite_values(format)
        extremes = np.repeat([[values.max()], [values.min()]], length, axis=1)
        halves = extremes[:1] * np.where(np.arange(length) <= length // 2, 1, -1)
        return ValueRows(np.vstack([extremes, halves]), headroom(product, format))

    return operands_of(product, side(product.a), side(product.b), earlier_blocks=1)


def widest_group(product: DotProduct, draws: Draws) -> DotOperands:
    """Make a tie from three large products, and decide it with the smallest product in the fourth lane.

    The large products add up to the highest power of two that three can give, so a unit that takes four at a
    time meets its deepest sticky bit. The first block gives the total whose last place the tie is half of.
    """
    a, b = (np.unique(finite_values(format))[::-1][:_LARGE_ELEMENTS] for format in (product.a, product.b))
    terms = np.outer(a, b).reshape(-1)
    sums = terms[:, None, None] + terms[:, None] + terms
    best = np.where(np.frexp(sums)[0] == 0.5, sums, 0).argmax()
    a_indices, b_indices = np.divmod(np.unravel_index(best, sums.shape), len(b))
    left, right = np.zeros((4, 2 * LANE_COUNT)), np.zeros((2, 2 * LANE_COUNT))
    left[:, 0], right[:, 0] = 1.5, SIGNS
    for row, (sign, last_sign) in zip(left, itertools.product(SIGNS, SIGNS), strict=True):
        row[LANE_COUNT:][:4] = *(sign * a[a_indices]), last_sign * product.a.value_of(1)
    right[:, LANE_COUNT:][:, :4] = np.outer(SIGNS, [*b[b_indices], product.b.value_of(1)])
    tie_exponent = int(np.frexp(sums.flat[best])[1]) - 1
    rows = ValueRows(left, [product.result.precision, -tie_exponent])
    return operands_of(product, rows, ValueRows(right), earlier_blocks=1)


def largest_block(product: DotProduct, draws: Draws) -> DotOperands:
    """Add a block of the largest products, under the largest scales, to the smallest total."""
    lowest = lowest_exponent(product.result)

    def side(format: NumberFormat, first: tuple[float, ...], exponent: int) -> ValueRows:
        values = finite_values(format)
        rows = np.zeros((2, len(first), 2, LANE_COUNT))
        rows[:, :, 0, 0] = first
        rows[0, :, 1], rows[1, :, 1] = values.max(), values.min()
        return ValueRows(rows.reshape(-1, 2 * LANE_COUNT), [exponent, E8M0.bias * product.has_scales])

    a, b = side(product.a, SIGNS, lowest // 2), side(product.b, (1,), lowest - lowest // 2)
    return operands_of(product, a, b, earlier_blocks=1)
