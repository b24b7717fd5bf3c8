"""Makes sums on which units that are nearly alike give different results.

The diagnosis uses them to learn whether two designs differ at all. The suite has the same sums, so whatever
they can tell apart is settled by the next run.
"""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState  # numpy promises never to change this generator's numbers
from numpy.typing import ArrayLike

from tosa_mx.designs import E8M0, LANE_COUNT, every_value
from tosa_mx.designs.accumulator import (
    EXACT,
    LENGTH,
    WHOLE_ROW,
    Accumulator,
    DotOperands,
    DotProduct,
    all_results,
    number_type,
)
from tosa_mx.diagnosis.dot_products.edits import products_in_a_term
from tosa_mx.formats import MX, FloatFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, encode

LONG = 4 * LENGTH  # a row that has several groups of the largest usual size
_ROWS_OF_B = 16
_LARGE_BOUND = 1 << 20  # A draw below this is near enough uniform, modulo any count that is used here.
_LARGE_EXPONENT = 3  # of a large element times its scale, such that a row of products fits in f16
_ANY_DEPTH = tuple(range(0, 36, 3))
# Scales move by an amount from one of these ranges, which brings operands or sums to the ends of a type.
_SHIFT_RANGES = np.array(
    [(-136, -118), (-84, -60), (-72, -62), (-72, -62), (-30, -12), (0, 12), (59, 62), (100, 120)]
)
_INDEX_OF_NEAR_OVERFLOW = 6  # the range that makes a product nearly overflow f32, if both operands have it


class Side(NamedTuple):
    """The values of one operand's elements, and the exponents of its blocks' scales."""

    values: Array
    exponents: ArrayLike = 0


def operands_of(product: DotProduct, a: Side, b: Side, addend: ArrayLike = 0.0) -> DotOperands:
    """Encode two matrices of values, and an addend, as the operands of one batch of this dot product.

    The scales or the addend are left out if the dot product has none.
    """

    def tensor(side: Side, format: NumberFormat) -> Tensor:
        """Return one operand's values as codes, with scale bytes if the unit takes them. Both saturate."""
        codes = encode(side.values[None], format, saturate=True)
        if not product.has_scales:
            return Tensor(format, codes)
        shape = 1, len(side.values), -(-side.values.shape[1] // LANE_COUNT)
        scales = np.broadcast_to(np.add(side.exponents, E8M0.bias), shape).clip(0, NAN_SCALE - 1)
        return Tensor(MX[format], codes, scales.astype(np.uint8, order="C"))

    addends = np.broadcast_to(addend, (1, len(a.values), len(b.values))).astype(float)
    c = Tensor(product.result, encode(addends, product.result, saturate=True)) if product.has_addend else None
    return DotOperands(tensor(a, product.a), tensor(b, product.b), c)


def row_count(product: DotProduct, count: int, length: int) -> int:
    """Return how many rows to make, where `count` rows of `length` elements are wanted.

    If the unit takes only longer rows, there are fewer of them, so that the case grows no larger.
    """
    return max(2, min(count, count * length // (product.length or length)))


def magnitudes(product: DotProduct, format: NumberFormat) -> Array:
    """Return the positive, finite values of an element format, in rising order.

    If the dot product has no scales, only those whose squares fit the result's type are returned.
    """
    values = np.unique(every_value(format))
    limit = np.inf if product.has_scales else 2.0 ** (product.result.max_exponent // 2)
    return np.asarray(values[(values > 0) & (values < limit)])


def aimed_trials(accumulator: Accumulator, product: DotProduct) -> dict[str, "Trial"]:
    """Return trials, by name: recipes for random sums that tell this accumulator from others nearly like it.

    In most of those sums, the small terms lie about as far below the large ones as one of the accumulator's
    adders is wide, so that they are kept whole, in part or not at all. In the rest they lie hardly lower.
    """
    widths = {product.result.fraction_bits}
    for level in accumulator.levels():
        widths |= {level.bits} if level.sum == "aligned" else set()
        format = None if level.type in ("result", "exact") else number_type(level.type)
        widths |= {format.fraction_bits} if isinstance(format, FloatFormat) else set()
    # A depth is how many binades the small terms' scales lie below those of the large ones.
    depths = sorted({0} | {max(0, width + offset) for width in widths for offset in (-9, -6, -3, -1, 1)})
    # If many products join the total in each step, only a long row has enough steps to show how they join.
    # So more of the rows are then long ones.
    terms_in_a_step = accumulator.group if accumulator.sum in ("blocks", "aligned") else 1
    products_in_a_step = products_in_a_term(accumulator) * terms_in_a_step  # WHOLE_ROW is 0, and so survives.
    takes_long_steps = products_in_a_step == WHOLE_ROW or 2 * products_in_a_step >= LENGTH
    seed = repr(sorted(accumulator.departures().items()))  # Each accumulator gets its own random numbers.
    trial = partial(Trial, seed, depths=depths)
    return {
        "sums": trial(rows=200 if takes_long_steps else 340, length=LENGTH),
        "long": trial(rows=160 if takes_long_steps else 40, length=LONG),
        "extremes": trial(rows=200, length=2 * LENGTH if takes_long_steps else LENGTH, is_extreme=True),
    }


class Trial(NamedTuple):
    """A recipe for random sums that are sparse or dense, in a few lanes or in all, and often nearly cancel.

    Each position holds either large terms or small ones. The second operand has one value in all the large
    positions of a row, so large terms cancel wherever the first operand's elements do.
    """

    seed: str  # decides the random numbers
    rows: int  # of the first operand
    length: int
    depths: Sequence[int] = _ANY_DEPTH  # how many binades the scales of small blocks lie below the others
    is_extreme: bool = False  # whether the scales bring the sums near overflow and underflow

    def suits(self, product: DotProduct) -> bool:
        """Return whether this recipe for random test sums can be followed for a dot product's types.

        An extreme one reaches overflow and underflow through the scales, so the dot product must have them.
        """
        return product.has_scales or not self.is_extreme

    def operands(self, product: DotProduct) -> DotOperands:
        """Return this trial's random operands, which are the same on every call.

        About a third of the lanes hold small terms, and so does every second block if there are scales to
        make it small. The other positions hold large terms, which often cancel and so let the small ones show
        how the unit rounds: `b` repeats one value there, and `a` often has pairs of opposite sign.

        An extreme trial then moves the scales towards overflow and underflow. A unit that takes an addend
        gets a random one.
        """
        random = RandomState(zlib.crc32(f"{self.seed}/{self.length}/{self.is_extreme}".encode()))
        length = product.length or self.length
        block_count = -(-length // LANE_COUNT)  # This rounds up.
        is_small_block = (np.arange(block_count) % 2 == 1) & product.has_scales
        is_small = np.resize(_random_below(random, 3, LANE_COUNT) == 0, length)
        is_small |= is_small_block.repeat(LANE_COUNT)[:length]
        magnitudes_of_a, magnitudes_of_b = magnitudes(product, product.a), magnitudes(product, product.b)
        a = _rows_that_often_cancel(
            random, magnitudes_of_a, is_small, row_count(product, self.rows, self.length)
        )
        b = _rows_with_one_large_value(random, magnitudes_of_b, is_small, _ROWS_OF_B)
        if self.is_extreme:
            # Where large terms of either sign nearly overflow, the order in which they are added shows. The
            # rows take the ranges of shifts in turn, so this is every second row that will nearly overflow.
            rows_near_overflow = a[_INDEX_OF_NEAR_OVERFLOW :: len(_SHIFT_RANGES)]
            first_blocks = rows_near_overflow[::2, :LANE_COUNT]
            first_blocks[:] = _large_elements(random, magnitudes_of_a, len(first_blocks))
            first_blocks *= np.where(_random_below(random, 2, first_blocks.shape), -1, 1)
        # The scales of small blocks are lowered by 0 to 2 binades at random in `a`. In `b`, the rows share
        # out the numbers of binades in `depths` evenly.
        depths_in_a = _random_below(random, 3, (len(a), block_count))
        depths_in_b = np.take(self.depths, np.arange(len(b))[:, None] * len(self.depths) // len(b))
        exponents_of_a = _LARGE_EXPONENT - product.a.max_exponent - depths_in_a * is_small_block
        exponents_of_b = _LARGE_EXPONENT - product.b.max_exponent - depths_in_b * is_small_block
        if self.is_extreme:
            exponents_of_a = _moved_to_extremes(random, exponents_of_a)
            exponents_of_b = _moved_to_extremes(random, exponents_of_b)
        sides = Side(a, exponents_of_a), Side(b, exponents_of_b)
        without_addend = operands_of(product, *sides)
        if not product.has_addend:
            return without_addend
        return operands_of(product, *sides, _addends(random, product, without_addend))


def _moved_to_extremes(random: RandomState, exponents: Array) -> Array:
    """Return the scales' exponents with each row moved by a random amount, towards overflow or underflow.

    `exponents` has the axes row and block. The rows take their amounts from the listed ranges in turn. Each
    row is clamped from below, at a scale byte of 0 to 4. The top is left to saturate when it is encoded.
    """
    rows = np.arange(len(exponents))
    low, high = _SHIFT_RANGES[rows % len(_SHIFT_RANGES)].T
    shifts = low + _random_below(random, 1 << 10, len(rows)) % (high - low)  # Each row has its own range.
    # Rows stop at different bytes near 0, since a unit may read byte 0 itself as zero. The cycle 1, 0, 4, 3,
    # 2 shares no factor with that of the eight ranges, so each range meets each byte.
    lowest_bytes = (1 - rows) % 5
    return np.asarray(np.maximum(exponents + shifts[:, None], lowest_bytes[:, None] - E8M0.bias))


def _random_below(random: RandomState, bound: int, shape: int | tuple[int, ...]) -> Array:
    """Return an array of random integers from 0 up to, but not including, `bound`."""
    return random.randint(bound, size=shape, dtype=np.int64)


def _choice_per_row(random: RandomState, options: ArrayLike, rows: int) -> Array:
    """Return a column of shape (rows, 1), which has one of the options, picked at random, for each row."""
    return np.take(options, _random_below(random, np.size(options), (rows, 1)))


def _elements(random: RandomState, sizes: Array, shape: tuple[int, int]) -> Array:
    """Return rows of random elements. `sizes` has the magnitudes that an element can have, in rising order.

    A row keeps to a narrow or wide range of them below a top one, which is often the largest. Its elements
    have either one sign or both.
    """
    rows, count = shape[0], len(sizes)
    reaches_largest = _choice_per_row(random, [True, False], rows)
    # For each row, `top` is an index into `sizes`, and `spread` is how many entries it uses from there down.
    top = np.where(reaches_largest, count - 1, _random_below(random, count, (rows, 1)))
    spread = np.minimum(_choice_per_row(random, [count // 16 + 2, count // 4 + 2, count], rows), top + 1)
    coin_tosses = _random_below(random, 2, shape) == 1
    has_both_signs = _choice_per_row(random, [False, True], rows)
    is_row_negated = _choice_per_row(random, [False, True], rows)
    is_negative = (coin_tosses & has_both_signs) ^ is_row_negated
    steps_below_top = _random_below(random, _LARGE_BOUND, shape) % spread
    return np.asarray(sizes[top - steps_below_top] * np.where(is_negative, -1, 1))


def _large_elements(random: RandomState, sizes: Array, rows: int) -> Array:
    """Return a column of shape (rows, 1) of element magnitudes, drawn from `sizes`, which is in rising order.

    Three in four are near the largest. The others are of any size, subnormals included. They show whether a
    unit aligns its terms by the sum of the factors' exponents, or by the product's leading bit.
    """
    near_top = _choice_per_row(random, sizes[sizes >= sizes[-1] / 3], rows)
    is_near_top = _choice_per_row(random, [True, True, True, False], rows)
    return np.where(is_near_top, near_top, _choice_per_row(random, sizes, rows))


def _rows_with_one_large_value(random: RandomState, sizes: Array, is_small: Array, rows: int) -> Array:
    """Return rows with random elements at the positions that `is_small` marks, and one large value elsewhere.

    `sizes` has the magnitudes that an element can have. These rows make the second operand. Because the large
    value is repeated along a row, large products cancel wherever the first operand's elements do.
    """
    small = _elements(random, sizes, (rows, len(is_small)))
    return np.where(is_small, small, _large_elements(random, sizes, rows))


def _rows_that_often_cancel(random: RandomState, sizes: Array, is_small: Array, rows: int) -> Array:
    """Return rows for the first operand, sparse or dense, each gathered round a random position: its centre.

    `sizes` has the magnitudes that an element can have, and `is_small` marks the positions whose terms will
    be small. Where the large terms cancel, the result shows which small ones survived. So in two rows of each
    five, the only large terms are a pair that cancels. In one, they cancel between the row's halves. The
    other two rows are left as they were drawn.
    """
    length = len(is_small)
    shape, centres = (rows, length), _random_below(random, length, (rows, 1))
    window = _window_around(random, centres, length)
    draws = _random_below(random, _LARGE_BOUND, shape) % window.sum(axis=1, keepdims=True)
    terms_wanted = _choice_per_row(random, [2, 3, 5, 12, length, length], rows)
    is_used = window & (draws < terms_wanted)  # This marks about that many positions, or the whole window.
    values = np.where(is_used | (np.arange(length) == centres), _elements(random, sizes, shape), 0)
    paired = _with_cancelling_pair(random, sizes, is_small, values, centres)
    mirrored = _with_cancelling_halves(random, sizes, is_small, values, centres)
    place_among_five = np.arange(rows)[:, None] % 5
    chosen = np.select([place_among_five < 2, place_among_five == 2], [paired, mirrored], values)
    return np.asarray(chosen + 0.0)  # The addition turns -0 into +0.


def _window_around(random: RandomState, centres: Array, length: int) -> Array:
    """Return a mask for each row of `length` positions, which marks some positions around a given one.

    `centres` is a column with that position for each row. The mask marks the aligned span, of a random power
    of two, that holds it, or every few positions of that span.
    """
    rows, positions = len(centres), np.arange(length)
    span = _choice_per_row(random, 2 ** np.arange(1, (length - 1).bit_length() + 3), rows)
    stride = _choice_per_row(random, [1, 1, 1, 1, 1, 2, 4, 8], rows)
    return np.asarray((positions // span == centres // span) & ((positions - centres) % stride == 0))


def _with_cancelling_pair(
    random: RandomState, sizes: Array, is_small: Array, values: Array, centres: Array
) -> Array:
    """Return rows that keep `values` at the small positions, and have only one x and one -x at the others.

    `values` has the axes row and position, and `is_small` marks positions. x is mostly one of the largest of
    the magnitudes in `sizes`. The pair goes at random, but near the position that the column `centres` has
    for the row if there is room.
    """
    rows = np.arange(len(values))
    paired, is_taken = np.where(is_small, values, 0), np.tile(is_small, (len(rows), 1))
    large = (_large_elements(random, sizes, len(rows)) * _choice_per_row(random, [1, -1], len(rows)))[:, 0]
    for sign in (1, -1):
        # The position with the lowest rank wins. Being taken outweighs being far, which outweighs chance.
        chance = _random_below(random, _LARGE_BOUND, values.shape)
        is_far = ~_window_around(random, centres, len(is_small))
        chosen = (chance + _LARGE_BOUND * (is_far + 2 * is_taken)).argmin(axis=1)
        paired[rows, chosen], is_taken[rows, chosen] = sign * large, True
    return paired


def _with_cancelling_halves(
    random: RandomState, sizes: Array, is_small: Array, values: Array, centres: Array
) -> Array:
    """Return rows in which the large terms of the second half are the negatives of those of the first half.

    The large terms then cancel, so the result shows which small ones survived. `values` has the axes row and
    position, and `is_small` marks positions. The column `centres` has the position round which each row's
    values are gathered, and the large terms are copied from the half that holds it. At the small positions, a
    row has either its `values`, or new elements whose magnitudes are drawn from `sizes`.
    """
    half = len(is_small) // 2
    keeps_values = _choice_per_row(random, [True, False], len(values))
    mirrored = np.where(is_small, np.where(keeps_values, values, _elements(random, sizes, values.shape)), 0)
    can_cancel = ~is_small[:half] & ~is_small[half : 2 * half]
    large = np.where(can_cancel, np.where(centres < half, values[:, :half], values[:, half : 2 * half]), 0)
    mirrored[:, : 2 * half] += np.hstack([large, -large])
    return mirrored


def _addends(random: RandomState, product: DotProduct, operands: DotOperands) -> Array:
    """Return a random addend for each result: zero, the negated dot product, or a random multiple of it.

    The multiple has either sign, and a size of anything from about 2^-28 to 2^27.
    """
    shape = operands.result_shape
    sums = np.nan_to_num(all_results(EXACT, product, operands).reshape(shape), posinf=0, neginf=0)
    significands = _random_below(random, 1 << 25, shape) / 2.0**24 - 1  # from -1 to 1, with 24 bits
    exponents = _random_below(random, 56, shape) - 28
    multiples = np.ldexp(significands, exponents)
    factors = np.choose(_random_below(random, 5, shape), [0, 0, -1, multiples, multiples])
    return np.asarray(sums * factors + 0.0)  # The addition turns -0 into +0.
