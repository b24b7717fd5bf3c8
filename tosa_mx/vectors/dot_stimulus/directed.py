"""Operands that each aim at one part of a unit. Every row of the first meets every row of the second."""

import itertools

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, LANES, every_value
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import F32, FloatFormat, NumberFormat
from tosa_mx.vectors.dot_stimulus.rows import (
    LENGTH,
    NAN_EXPONENT,
    ROW_BLOCKS,
    BlockTerms,
    ValueRows,
    every_nan_code,
    finite_values,
    has_infinity,
    ones,
    powers,
    sparse,
    stacked,
)
from tosa_mx.vectors.stimulus import Draws

Both = tuple[ValueRows, ValueRows]
_SIGNS = (1, -1)

# The lanes of a large term, of the one that cancels it if any, and of a small term.
_PLACES = [(1, 3, 0), (1, 3, 2), (1, 3, 17), (1, 30, 2), (1, 30, 17), (28, 30, 0), (28, 30, 31)]
_PLACES += [(1, 1, 0), (1, 1, 2), (1, 1, 31)]
_SMALL_LANES = sorted({small for _, _, small in _PLACES})


def products(product: DotProduct, draws: Draws) -> Both:
    """The elements of a row are of one size, so that no product hides under another."""

    def side(format: NumberFormat) -> ValueRows:
        codes = np.arange(1 << format.bits)[:, None]
        fraction = draws.below(1 << min(format.precision - 1, 3), LANE_COUNT)
        values = every_value(format)[codes ^ fraction ^ (draws.below(2, LANE_COUNT) << (format.bits - 1))]
        return ValueRows(np.where(np.isfinite(values), values, 0), draws.below(5, codes.shape) - 2)

    return side(product.a), side(product.b)


def lanes(product: DotProduct, draws: Draws) -> Both:
    a, b = (values[values != 0] for values in map(finite_values, (product.a, product.b)))
    lone = np.vstack([np.eye(LENGTH), np.diag(draws.choice(a, LENGTH))])
    dense = np.vstack([np.ones(LENGTH), draws.choice(b, (2, LENGTH))])
    return ValueRows(lone, draws.below(7, (len(lone), ROW_BLOCKS)) - 3), ValueRows(
        dense, draws.below(7, (3, ROW_BLOCKS)) - 3
    )


def cancel(product: DotProduct, draws: Draws) -> Both:
    """The second operand repeats itself, so a term is cancelled by negating the first in a matching lane."""
    half, count = LANE_COUNT // 2, 40
    a, b = finite_values(product.a), finite_values(product.b)
    right = np.tile(draws.choice(b, (12, half)), 2 * ROW_BLOCKS)
    right[0] = np.resize([product.b.largest, product.b.value_of(1)], LENGTH)
    left = draws.choice(a, (count, ROW_BLOCKS, 2, half))
    left[:4] = 0
    left[:4, 0, 0, :3] = product.a.largest, product.a.value_of(1), -product.a.largest
    exponents = draws.below(9, (count, ROW_BLOCKS)) - 4
    for row in range(4, count):
        if row % 2:  # within each block
            left[row, :, 1] = -left[row, :, 0]
            left[row, draws.below(ROW_BLOCKS, 1), draws.below(2, 1), draws.below(half, 1)] = (
                product.a.value_of(1)
            )
        else:
            first, second = draws.shuffled(np.arange(ROW_BLOCKS))[:2]
            left[row, second] = -left[row, first]
            exponents[row] -= row
            exponents[row, [first, second]] = 0
    for row in range(4):
        left[row] = np.roll(left[row], 30 * row)
    return ValueRows(left.reshape(count, LENGTH), exponents), ValueRows(
        right, draws.below(5, (len(right), 1)) - 2
    )


def _large_and_small(product: DotProduct, places: list[tuple[int, int, int]], factors: list[float]) -> Both:
    """Terms in one block, at each distance that the two formats allow. The largest products come to 1."""
    a, b = powers(product.a), powers(product.b)
    left = np.zeros((len(places), len(a), LANE_COUNT))
    for rows, (large, opposite, small) in zip(left, places, strict=True):
        rows[:, opposite], rows[:, large], rows[:, small] = -a[0], a[0], a
    smalls = np.outer(np.unique([*b[:: len(a)], b[-1]]), factors).reshape(-1)
    right = np.full((len(smalls), LANE_COUNT), b[0])
    right[:, _SMALL_LANES] = smalls[:, None]
    return ValueRows(left.reshape(-1, LANE_COUNT), -product.a.max_exponent), ValueRows(
        right, -product.b.max_exponent
    )


def distance(product: DotProduct, draws: Draws) -> Both:
    return _large_and_small(product, _PLACES, [1, -1, 1.5, -1.5])


def distance_from_largest(product: DotProduct, draws: Draws) -> Both:
    """A product of two significands of 1.5 is above 2, so its leading bit is not at the exponents' sum."""
    a, b = _large_and_small(product, _PLACES[1:2] + _PLACES[-2:-1], [1, -1])
    for rows in (a, b):
        rows.values[:, [1, 3]] *= 1.5
    return a, b


def distance_blocks(product: DotProduct, draws: Draws) -> Both:
    """The small term is in the second block."""
    both = (1.0, -1.0)
    larges: list[BlockTerms] = [
        (both, 0, 0),
        (1, -1, 0),
        (1, 0, -1),
        (0, both, 0),
        (0, 1, -1),
        (1, 0, 0),
        (0, 1, 0),
    ]
    rows = [(first, small, *rest) for first, *rest in larges for small in (1, -1, 1.5, -1.5)]
    depths = np.array([*range(72), *range(72, 241, 12)])
    lifts = np.maximum(depths - 120, 0)
    return sparse(rows), ones(lifts[:, None] - np.outer(depths, [0, 1, 0, 0]))


def distance_blocks_from_largest(product: DotProduct, draws: Draws) -> Both:
    """The large products have their leading bit above the exponents' sum, or with a subnormal, below it."""
    both = (1.0, -1.0)
    rows = sparse([(first, small, third) for first, third in ((0, both), (1, -1)) for small in (1, -1.5)])
    is_large = np.repeat([True, False, True, False], LANE_COUNT)
    left = [np.where(is_large, size, 1) * rows.values for size in (1.5, product.a.value_of(1))]
    exponents = -np.outer(np.arange(60), [0, 1, 0, 0])
    right = np.tile(np.where(is_large, 1.5, 1), (len(exponents), 1))
    return ValueRows(np.vstack(left), np.tile(rows.exponents, (2, 1))), ValueRows(right, exponents)


def groups(product: DotProduct, draws: Draws) -> Both:
    """Two large terms cancel at the start. A small one survives from where their group ends."""
    left = np.eye(LENGTH)[2:] * product.a.value_of(1)
    left[:, :2] = powers(product.a)[0], -powers(product.a)[0]
    right = np.full((2, LENGTH), product.b.value_of(1))
    right[:, :2] = powers(product.b)[0]
    right[1] *= -1
    return ValueRows(left, [0, -30, -30, -30]), ValueRows(right, [0, -30, -30, -30])


def ties(product: DotProduct, draws: Draws) -> Both:
    """The second block holds what lies below the tie."""
    rows: list[tuple[float, ...]] = []
    for precision in sorted({product.result.precision, F32.precision}):
        half = 2.0**-precision
        for sign, last, tie in itertools.product(_SIGNS, (0, 2 * half), (half, -half, -half / 2)):
            rows += [(sign, half, sign * last, sign * tie), (sign * tie, half, sign * last, sign)]
    below = [(0, 0), *((depth, (-1) ** depth) for depth in range(1, 33))]
    below += itertools.product((1, 2, 16, 29, 30, 40, 64, 100), _SIGNS)
    depths, signs = np.array(below).T
    passing = ones(np.outer(depths, [0, -1, 0, 0]), np.where([0, 1, 0, 0], signs[:, None], 1))
    a, b = _full_groups(product)
    return stacked(sparse(rows), a), stacked(passing, b)


def _full_groups(product: DotProduct) -> Both:
    """A small term in the second block, and products of one sign in the last lanes of the row.

    A unit that keeps fewer bits than its total has rounds only when a full group carries like this.
    """
    a, b = (2 - 2.0 ** (1 - format.precision) for format in (product.a, product.b))
    rows = list(itertools.product((2, 4, 8, 16, 32, 64), _SIGNS, (1, 1.5)))
    left = np.zeros((len(rows), LENGTH))
    for row, (count, sign, small) in zip(left, rows, strict=True):
        row[0] = row[-count:] = sign * a
        row[LANE_COUNT] = sign * small
    factors, depths = np.array(list(itertools.product((1, b), range(14, F32.precision)))).T
    right = np.where(np.arange(LENGTH) // LANE_COUNT == 1, 1, factors[:, None])
    return ValueRows(left), ValueRows(right, np.outer(depths.astype(int), [0, -1, 0, 0]))


def scales(product: DotProduct, draws: Draws) -> Both:
    """Every scale byte on the first operand, against a few on the second."""
    exponents = np.arange(-E8M0.bias, E8M0.bias + 1)[:, None]
    left = np.zeros((len(exponents), LANE_COUNT))
    left[np.arange(len(left)), np.arange(len(left)) % LANE_COUNT] = 1.5
    left = np.vstack([left, left[:3] * product.a.largest / 1.5, left[-3:] * product.a.value_of(1) / 1.5])
    elements = [1, -product.b.largest, product.b.value_of(1)]
    values, few = np.array([*itertools.product(elements, (-127, 0, 127)), (1, -126), (1, 126)]).T
    right = np.repeat(values[:, None], LANE_COUNT, axis=1)
    return ValueRows(left, np.vstack([exponents, exponents[:3], exponents[-3:]])), ValueRows(
        right, few.astype(int)[:, None]
    )


def scales_swapped(product: DotProduct, draws: Draws) -> Both:
    b, a = scales(DotProduct(product.b, product.a, product.result), draws)
    return a, b


def _shifted(rows: list[BlockTerms], exponents: list[int]) -> Both:
    """The sums of the rows, times each power of two, with either sign."""
    a, middle = sparse(rows), (min(exponents) + max(exponents)) // 2
    shifts, signs = np.array(list(itertools.product(exponents, _SIGNS))).T[..., None]
    return ValueRows(a.values, np.add(a.exponents, middle)), ones(shifts - middle, signs)


def _just_under_one() -> list[BlockTerms]:
    """By each amount at which bf16 or f32 rounds otherwise."""
    gaps = [size * 2.0**-depth for depth in (7, 8, 9, 10, 23, 24, 25, 26) for size in (1, 1.5)]
    return [(1, 0, 0, -gap) for gap in gaps] + [(0.5, -gap, 0, 0.5) for gap in gaps]


def overflow(product: DotProduct, draws: Draws) -> Both:
    rows = _just_under_one()
    rows += [(1,), (0, 0, 0, 1.5), ((0.5, 0.5),), (0.5, 0.5, -0.5), (0.5, -0.5, 0.5), (1.5, -1), (1, -1)]
    rows += [
        ((1, -1), 2.0**-20),
        (2.0**40, -(2.0**40), 2.0**-10),
        ((2.0**40, -(2.0**40)),),
        (0.75, 0.25, 2.0**-30),
    ]
    return _shifted(rows, [15, 16, 127, 128, 129, 160])


def underflow(product: DotProduct, draws: Draws) -> Both:
    rows = _just_under_one()[:16]
    rows += [
        (1,),
        (0, 0, 0, 1),
        (0, 0, 0, 1.5),
        (1, 0, 0, 0.25),
        (1, 0, 0, 2.0**-30),
        (1, 1, 1, 1),
        (1.5, 0, 0, -1),
    ]
    rows += [((1, 1),), (0, 0, 0, (1.5, -1)), (0.125, 0, 0, 1), (1, 0, 0, -1), (1.5, -1, 0, 1)]
    return _shifted(rows, [-14, -15, -24, -25, *range(-124, -137, -1), *range(-147, -153, -1), -180])


def tiny_terms(product: DotProduct, draws: Draws) -> Both:
    a, b = _large_and_small(product, _PLACES[-2:-1], [1, -1])
    shifts = np.array([-20, -27, -32, -40, -48])
    right = ValueRows(
        np.tile(b.values, (len(shifts), 1)), np.repeat(shifts, len(b.values))[:, None] + b.exponents
    )
    return ValueRows(a.values, np.add(a.exponents, -100)), right


def subnormals(product: DotProduct, draws: Draws) -> Both:
    """Rows of small elements meet rows of any, so that a product with a subnormal factor is the largest."""

    def side(format: NumberFormat) -> ValueRows:
        values = finite_values(format)
        small = values[
            np.abs(values) < (2.0**format.min_exponent if isinstance(format, FloatFormat) else 0.25)
        ]
        rows = np.vstack([draws.choice(small, (8, LENGTH)), draws.choice(values, (8, LENGTH))])
        return ValueRows(rows, draws.below(25, (len(rows), ROW_BLOCKS)) - 12)

    return side(product.a), side(product.b)


def zeros(product: DotProduct, draws: Draws) -> Both:
    def side() -> ValueRows:
        values = np.repeat([0.0, -0.0, -0.0, -0.0, -0.0, 1, -1, 1, -1, 0, 0], LENGTH).reshape(-1, LENGTH)
        values[2, 0] = values[3, -1] = 0
        values[4, :2] = 1, -1
        values[9, LANE_COUNT] = values[10, 0] = 1.5
        exponents = np.zeros((len(values), ROW_BLOCKS), int)
        exponents[7:9] = -100  # products that underflow
        exponents[9:] = [60, 0, 60, 60], [0, 60, 60, 60]  # zeros with large exponents, around a small term
        return ValueRows(values, exponents)

    return side(), side()


def carries(product: DotProduct, draws: Draws) -> Both:
    def side(format: NumberFormat) -> ValueRows:
        values = finite_values(format)
        extremes = np.repeat([[values.max()], [values.min()]], 4 * LENGTH, axis=1)
        return ValueRows(
            np.vstack([extremes, extremes[:1] * np.where(np.arange(4 * LENGTH) < 2 * LENGTH + 1, 1, -1)])
        )

    return side(product.a), side(product.b)


def _among_ordinary(specials: list[float], draws: Draws) -> ValueRows:
    """The specials in turn, one in each lane, after rows that have none. The first of all is zeros."""
    count = 4 + (LANE_COUNT if specials else 0)
    values = draws.choice(np.array([0.5, 1, -1, 1.5]), (count, LENGTH))
    values[0], values[1] = 0, 1
    if specials:
        values[4 + LANES, LANES + LANE_COUNT * (LANES // 2 % ROW_BLOCKS)] = np.resize(specials, LANE_COUNT)
    exponents = np.zeros((count, ROW_BLOCKS), int)
    exponents[2], exponents[3] = -20, -E8M0.bias
    return ValueRows(values, exponents)


def nan_scales(product: DotProduct, draws: Draws) -> Both:
    def side() -> ValueRows:
        plain = _among_ordinary([], draws)
        marked = np.tile(np.eye(ROW_BLOCKS, dtype=int), (2, 1))
        values = np.vstack([plain.values, np.repeat(plain.values[[3, 0]], ROW_BLOCKS, axis=0)])
        return ValueRows(values, np.vstack([plain.exponents, marked * NAN_EXPONENT]))

    return side(), side()


def nan_elements(product: DotProduct, draws: Draws) -> Both:
    a, b = (
        _among_ordinary([np.nan] if every_nan_code(format).size else [], draws)
        for format in (product.a, product.b)
    )
    return a, b


def infinities(product: DotProduct, draws: Draws) -> Both:
    def side(format: NumberFormat) -> ValueRows:
        if not has_infinity(format):
            return _among_ordinary([], draws)
        rows = _among_ordinary([np.inf, -np.inf], draws)
        pairs = np.ones((4, LENGTH))
        pairs[:, 0] = np.inf
        pairs[range(4), [1, -1, -1, 2]] = -np.inf, -np.inf, np.inf, np.nan
        return ValueRows(
            np.vstack([rows.values, pairs]), np.vstack([rows.exponents, np.zeros((4, ROW_BLOCKS), int)])
        )

    return side(product.a), side(product.b)
