"""Makes sums on which units that are nearly alike give different results.

The diagnosis uses them to learn whether two designs differ at all. The suite has the same sums, so whatever
they can tell apart is settled by the next run.
"""

import zlib
from collections.abc import Sequence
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
_LARGE_EXPONENT = 3  # of a large element times its scale, such that a row of products fits in f16
_ANY_DEPTH = tuple(range(0, 36, 3))
# Scales move by an amount from one of these ranges, which brings operands or sums to the ends of a type.
_SHIFT_RANGES = np.array(
    [(-136, -118), (-84, -60), (-72, -62), (-72, -62), (-30, -12), (0, 12), (59, 62), (100, 120)]
)
_NEAR_OVERFLOW = 6  # the range that makes a product nearly overflow f32, if both operands have it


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
    """Return recipes, by name, for random sums that tell this accumulator from others nearly like it.

    In those sums, the small terms lie about as far below the large ones as the accumulator's adders are wide.
    """
    widths = {product.result.fraction_bits}
    for level in accumulator.levels():
        widths |= {level.bits} if level.sum == "aligned" else set()
        format = None if level.type in ("result", "exact") else number_type(level.type)
        widths |= {format.fraction_bits} if isinstance(format, FloatFormat) else set()
    depths = sorted({max(0, width + offset) for width in widths for offset in (-width, -9, -6, -3, -1, 1)})
    # If many products join the total in each step, only a long row has enough steps to show how they join.
    terms_in_a_step = accumulator.group if accumulator.sum in ("blocks", "aligned") else 1
    products_in_a_step = products_in_a_term(accumulator) * terms_in_a_step
    takes_long_steps = products_in_a_step == WHOLE_ROW or 2 * products_in_a_step >= LENGTH
    label = repr(sorted(accumulator.departures().items()))
    return {
        "sums": Trial(label, 200 if takes_long_steps else 340, LENGTH, depths),
        "long": Trial(label, 160 if takes_long_steps else 40, LONG, depths),
        "extremes": Trial(label, 200, 2 * LENGTH if takes_long_steps else LENGTH, depths, is_extreme=True),
    }


class Trial(NamedTuple):
    """Random sums that are sparse or dense, in a few lanes or in all, and often nearly cancel.

    Each position holds either large terms or small ones. The second operand has one value in all the large
    positions of a row, so large terms cancel wherever the first operand's elements do.
    """

    label: str  # decides the random numbers
    rows: int  # of the first operand
    length: int
    depths: Sequence[int] = _ANY_DEPTH  # how many binades the scales of small blocks lie below the others
    is_extreme: bool = False

    def suits(self, product: DotProduct) -> bool:
        """Return whether these sums can be made for a dot product. Those at the extremes need scales."""
        return product.has_scales or not self.is_extreme

    def operands(self, product: DotProduct) -> DotOperands:
        """Return this trial's random operands, which are the same on every call.

        A third of the lanes hold small terms, and so does every second block. The other positions hold large
        terms, which often cancel and so let the small ones show how the unit rounds.
        """
        random = RandomState(zlib.crc32(f"{self.label}/{self.length}/{self.is_extreme}".encode()))
        length = product.length or self.length
        is_small_block = (np.arange(-(-length // LANE_COUNT)) % 2 == 1) & product.has_scales
        is_small = np.resize(_below(random, 3, LANE_COUNT) == 0, length)
        is_small |= is_small_block.repeat(LANE_COUNT)[:length]
        sizes_of_a, rows_of_a = magnitudes(product, product.a), row_count(product, self.rows, self.length)
        a = _first_operand(random, sizes_of_a, is_small, rows_of_a)
        b = _second_operand(random, magnitudes(product, product.b), is_small, _ROWS_OF_B)
        if self.is_extreme:
            # Where large terms of either sign nearly overflow, the order in which they are added shows.
            first_blocks = a[_NEAR_OVERFLOW :: 2 * len(_SHIFT_RANGES), :LANE_COUNT]
            first_blocks[:] = _large_elements(random, sizes_of_a, len(first_blocks))
            first_blocks *= 1 - 2 * _below(random, 2, first_blocks.shape)
        # Small blocks' scales are lowered a little at random in `a`, and by one of `depths` in `b`.
        depths_in_a = _below(random, 3, (len(a), len(is_small_block)))
        depths_in_b = np.take(self.depths, np.arange(len(b))[:, None] * len(self.depths) // len(b))
        exponents_of_a = _LARGE_EXPONENT - product.a.max_exponent - depths_in_a * is_small_block
        exponents_of_b = _LARGE_EXPONENT - product.b.max_exponent - depths_in_b * is_small_block
        if self.is_extreme:
            exponents_of_a = _moved_to_extremes(random, exponents_of_a)
            exponents_of_b = _moved_to_extremes(random, exponents_of_b)
        sides = Side(a, exponents_of_a), Side(b, exponents_of_b)
        operands = operands_of(product, *sides)
        return (
            operands_of(product, *sides, _addends(random, product, operands))
            if product.has_addend
            else operands
        )


def _moved_to_extremes(random: RandomState, exponents: Array) -> Array:
    """Return the scales' exponents with each row moved by a random amount, towards overflow or underflow.

    The rows take their amounts from the listed ranges in turn.
    """
    rows = np.arange(len(exponents))
    low, high = _SHIFT_RANGES[rows % len(_SHIFT_RANGES)].T
    shifts = low + _below(random, 1 << 10, len(rows)) % (high - low)
    # Rows stop at different bytes near 0, since a unit may read byte 0 itself as zero.
    lowest_bytes = (1 - rows) % 5
    return np.asarray(np.maximum(exponents + shifts[:, None], lowest_bytes[:, None] - E8M0.bias))


def _below(random: RandomState, bound: int, shape: int | tuple[int, ...]) -> Array:
    """Return an array of random integers from 0 up to, but not including, `bound`."""
    return random.randint(bound, size=shape, dtype=np.int64)


def _among(random: RandomState, options: ArrayLike, rows: int) -> Array:
    """Return a column that has one of the options, picked at random, for each of `rows` rows."""
    return np.take(options, _below(random, np.size(options), (rows, 1)))


def _elements(random: RandomState, sizes: Array, shape: tuple[int, int]) -> Array:
    """Return rows of random elements, whose magnitudes come from `sizes`, which is in rising order.

    A row keeps to a narrow or wide range of sizes below a top one, which is often the largest. Its elements
    have either one sign or both.
    """
    rows, count = shape[0], len(sizes)
    top = np.where(_among(random, [True, False], rows), count - 1, _below(random, count, (rows, 1)))
    spread = np.minimum(_among(random, [count // 16 + 2, count // 4 + 2, count], rows), top + 1)
    is_negative = _below(random, 2, shape) * _among(random, [0, 1], rows) != _among(random, [0, 1], rows)
    return np.asarray(sizes[top - _below(random, 1 << 20, shape) % spread] * np.where(is_negative, -1, 1))


def _large_elements(random: RandomState, sizes: Array, rows: int) -> Array:
    """Return a column with one of the rising `sizes` for each row. Three in four are near the largest.

    The others are of any size, and show how a unit counts exponents when it aligns terms.
    """
    near_top = _among(random, sizes[sizes >= sizes[-1] / 3], rows)
    return np.where(_among(random, [True, True, True, False], rows), near_top, _among(random, sizes, rows))


def _second_operand(random: RandomState, sizes: Array, is_small: Array, rows: int) -> Array:
    """Return rows with random elements at the positions that `is_small` marks, and one large value elsewhere.

    Because that value is repeated along the row, large products cancel wherever the first operand's do.
    """
    small = _elements(random, sizes, (rows, len(is_small)))
    return np.where(is_small, small, _large_elements(random, sizes, rows))


def _first_operand(random: RandomState, sizes: Array, is_small: Array, rows: int) -> Array:
    """Return rows of elements from `sizes` that are sparse or dense, each gathered round a random position.

    `is_small` marks the positions whose terms will be small. Of each five rows, the only large terms of two
    are a pair that cancels, the large terms of one cancel between its halves, and two are left as drawn.
    """
    length = len(is_small)
    shape, centres = (rows, length), _below(random, length, (rows, 1))
    window = _window_around(random, centres, length)
    draws = _below(random, 1 << 20, shape) % window.sum(axis=1, keepdims=True)
    is_used = window & (draws < _among(random, [2, 3, 5, 12, length, length], rows))  # about so many terms
    values = np.where(is_used | (np.arange(length) == centres), _elements(random, sizes, shape), 0)
    paired = _with_cancelling_pair(random, sizes, is_small, values, centres)
    mirrored = _with_cancelling_halves(random, sizes, is_small, values, centres)
    kinds = np.arange(rows)[:, None] % 5
    return np.asarray(np.select([kinds < 2, kinds == 2], [paired, mirrored], values) + 0.0)


def _window_around(random: RandomState, centres: Array, length: int) -> Array:
    """Return a mask for each row of `length` positions, which marks some positions around the row's centre.

    They are the aligned span, of a random power of two, that holds the centre, or every few positions of it.
    """
    rows, positions = len(centres), np.arange(length)
    span = _among(random, 2 ** np.arange(1, (length - 1).bit_length() + 3), rows)
    stride = _among(random, [1, 1, 1, 1, 1, 2, 4, 8], rows)
    return np.asarray((positions // span == centres // span) & ((positions - centres) % stride == 0))


def _with_cancelling_pair(
    random: RandomState, sizes: Array, is_small: Array, values: Array, centres: Array
) -> Array:
    """Return the rows of `values` where `is_small` is set, plus one large x and one -x in each.

    The pair goes in random positions that are not small, near the row's centre if there is room.
    """
    rows = np.arange(len(values))
    paired, is_taken = np.where(is_small, values, 0), np.tile(is_small, (len(rows), 1))
    large = (_large_elements(random, sizes, len(rows)) * _among(random, [1, -1], len(rows)))[:, 0]
    for sign in (1, -1):
        # The position with the lowest rank wins. Being taken outweighs being far, which outweighs chance.
        chance = _below(random, 1 << 20, values.shape)
        is_far = ~_window_around(random, centres, len(is_small))
        chosen = (chance + (is_far << 20) + (is_taken << 21)).argmin(axis=1)
        paired[rows, chosen], is_taken[rows, chosen] = sign * large, True
    return paired


def _with_cancelling_halves(
    random: RandomState, sizes: Array, is_small: Array, values: Array, centres: Array
) -> Array:
    """Return rows in which the large terms of the second half are the negatives of those of the first half.

    They come from the half of `values` that holds the row's centre. The positions that `is_small` marks hold
    either `values` or new elements.
    """
    half = len(is_small) // 2
    keeps_values = _among(random, [True, False], len(values))
    mirrored = np.where(is_small, np.where(keeps_values, values, _elements(random, sizes, values.shape)), 0)
    can_cancel = ~is_small[:half] & ~is_small[half : 2 * half]
    large = np.where(can_cancel, np.where(centres < half, values[:, :half], values[:, half : 2 * half]), 0)
    mirrored[:, : 2 * half] += np.hstack([large, -large])
    return mirrored


def _addends(random: RandomState, product: DotProduct, operands: DotOperands) -> Array:
    """Return a random addend for each result: zero, the negated dot product, or one far above or below it."""
    shape = operands.result_shape
    sums = np.nan_to_num(all_results(EXACT, product, operands).reshape(shape), posinf=0, neginf=0)
    factors = np.ldexp(_below(random, 1 << 25, shape) - 2.0**24, _below(random, 56, shape) - 52)
    return np.asarray(sums * np.choose(_below(random, 5, shape), [0, 0, -1, factors, factors]) + 0.0)
