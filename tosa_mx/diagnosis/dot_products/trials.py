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
_LARGE_EXPONENT = 3  # of a large element times its scale, such that a row of products fits in f16
_ANY_DEPTH = tuple(range(0, 36, 3))
# Scales move by an amount from one of these ranges, which brings operands or sums to the ends of a type.
_SHIFTS = np.array(
    [(-136, -118), (-84, -60), (-72, -62), (-72, -62), (-30, -12), (0, 12), (59, 62), (100, 120)]
)
_NEAR_OVERFLOW = 6  # the range that makes a product nearly overflow f32, if both operands have it


class Side(NamedTuple):
    """The values of one operand's elements, and the exponents of its blocks' scales."""

    values: Array
    exponents: ArrayLike = 0


def operands_of(product: DotProduct, a: Side, b: Side, addend: ArrayLike = 0.0) -> DotOperands:
    """Return the operands, without the scales or the addend if the unit has none."""

    def tensor(side: Side, format: NumberFormat) -> Tensor:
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
    """Return `count`, or fewer if the unit takes only rows that are longer than `length`."""
    return max(2, min(count, count * length // (product.length or length)))


def magnitudes(product: DotProduct, format: NumberFormat) -> Array:
    """Return the positive elements in rising order. Without scales, their products must fit the result."""
    values = np.unique(every_value(format))
    limit = np.inf if product.has_scales else 2.0 ** (product.result.max_exponent // 2)
    return np.asarray(values[(values > 0) & (values < limit)])


def aimed_trials(unit: Accumulator, product: DotProduct) -> dict[str, "Trial"]:
    """Return the trials that are aimed at a design, by name. Their small terms lie at its widths."""
    widths = {product.result.fraction_bits}
    for level in unit.levels():
        widths |= {level.bits} if level.sum == "aligned" else set()
        format = None if level.type in ("result", "exact") else number_type(level.type)
        widths |= {format.fraction_bits} if isinstance(format, FloatFormat) else set()
    depths = sorted({max(0, width + step) for width in widths for step in (-width, -9, -6, -3, -1, 1)})
    # Only a long row has enough steps of such a unit to show how they join.
    step = products_in_a_term(unit) * (unit.group if unit.sum in ("blocks", "aligned") else 1)
    takes_long_steps = step == WHOLE_ROW or 2 * step >= LENGTH
    label = repr(sorted(unit.departures().items()))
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
        """Return whether the trial is of use. Only scales can bring its sums to the extremes."""
        return product.has_scales or not self.is_extreme

    def operands(self, product: DotProduct) -> DotOperands:
        random = RandomState(zlib.crc32(f"{self.label}/{self.length}/{self.is_extreme}".encode()))
        length = product.length or self.length
        is_small_block = (np.arange(-(-length // LANE_COUNT)) % 2 == 1) & product.has_scales
        is_small = (
            np.resize(_below(random, 3, LANE_COUNT) == 0, length) | is_small_block.repeat(LANE_COUNT)[:length]
        )
        a = _first_operand(
            random, magnitudes(product, product.a), is_small, row_count(product, self.rows, self.length)
        )
        b = _second_operand(random, magnitudes(product, product.b), is_small, 16)
        if self.is_extreme:
            # Where large terms of either sign nearly overflow, the order in which they are added shows.
            dense = a[_NEAR_OVERFLOW :: 2 * len(_SHIFTS), :LANE_COUNT]
            dense[:] = _large(random, magnitudes(product, product.a), len(dense))
            dense *= 1 - 2 * _below(random, 2, dense.shape)
        depths = (
            _below(random, 3, (len(a), len(is_small_block))),
            np.take(self.depths, np.arange(len(b))[:, None] * len(self.depths) // len(b)),
        )
        sides = []
        for values, depth, format in zip((a, b), depths, (product.a, product.b), strict=True):
            exponents = _LARGE_EXPONENT - format.max_exponent - depth * is_small_block
            if self.is_extreme:
                low, high = _SHIFTS[np.arange(len(values)) % len(_SHIFTS)].T
                exponents = exponents + (low + _below(random, 1 << 10, len(values)) % (high - low))[:, None]
                # Rows stop at different bytes near 0, since a unit may read byte 0 itself as zero.
                exponents = np.maximum(exponents, (1 - np.arange(len(values))[:, None]) % 5 - E8M0.bias)
            sides.append(Side(values, exponents))
        left, right = sides
        operands = operands_of(product, left, right)
        return (
            operands_of(product, left, right, _addends(random, product, operands))
            if product.has_addend
            else operands
        )


def _below(random: RandomState, bound: int, shape: int | tuple[int, ...]) -> Array:
    return random.randint(bound, size=shape, dtype=np.int64)


def _among(random: RandomState, choices: ArrayLike, rows: int) -> Array:
    """Return a column with one of the choices for each row."""
    return np.take(choices, _below(random, np.size(choices), (rows, 1)))


def _elements(random: RandomState, sizes: Array, shape: tuple[int, int]) -> Array:
    """Return rows of elements that are all near the largest, near some other size, or of any size."""
    rows, count = shape[0], len(sizes)
    top = np.where(_among(random, [True, False], rows), count - 1, _below(random, count, (rows, 1)))
    spread = np.minimum(_among(random, [count // 16 + 2, count // 4 + 2, count], rows), top + 1)
    is_negative = _below(random, 2, shape) * _among(random, [0, 1], rows) != _among(random, [0, 1], rows)
    return np.asarray(sizes[top - _below(random, 1 << 20, shape) % spread] * np.where(is_negative, -1, 1))


def _large(random: RandomState, sizes: Array, rows: int) -> Array:
    """Return a column of elements that are mostly near the largest. The others show how exponents count."""
    near_top = _among(random, sizes[sizes >= sizes[-1] / 3], rows)
    return np.where(_among(random, [True, True, True, False], rows), near_top, _among(random, sizes, rows))


def _second_operand(random: RandomState, sizes: Array, is_small: Array, rows: int) -> Array:
    return np.where(is_small, _elements(random, sizes, (rows, len(is_small))), _large(random, sizes, rows))


def _first_operand(random: RandomState, sizes: Array, is_small: Array, rows: int) -> Array:
    length = len(is_small)
    shape, positions, centres = (rows, length), np.arange(length), _below(random, length, (rows, 1))
    spans = 2 ** np.arange(1, (length - 1).bit_length() + 3)

    def near_centre() -> tuple[Array, Array]:
        """Return a mask of a span of positions, or of every few positions in it, and how many there are."""
        span, stride = _among(random, spans, rows), _among(random, [1, 1, 1, 1, 1, 2, 4, 8], rows)
        mask = (positions // span == centres // span) & ((positions - centres) % stride == 0)
        return mask, mask.sum(axis=1, keepdims=True)

    window, size = near_centre()
    is_used = window & (
        _below(random, 1 << 20, shape) % size < _among(random, [2, 3, 5, 12, length, length], rows)
    )
    values = np.where(is_used | (positions == centres), _elements(random, sizes, shape), 0)
    kinds = np.arange(rows)[:, None] % 5

    # In two kinds of row, the only large terms are a pair that cancels.
    paired = np.where(is_small, values, 0)
    large = _large(random, sizes, rows)[:, 0] * _among(random, [1, -1], rows)[:, 0]
    is_taken = np.tile(is_small, (rows, 1))
    for sign in (1, -1):
        chosen = (_below(random, 1 << 20, shape) + (~near_centre()[0] << 20) + (is_taken << 21)).argmin(
            axis=1
        )
        paired[np.arange(rows), chosen], is_taken[np.arange(rows), chosen] = sign * large, True

    # In a third kind, the large terms of the row's second half cancel those of its first.
    half = length // 2
    mirrored = np.where(
        is_small, np.where(_among(random, [True, False], rows), values, _elements(random, sizes, shape)), 0
    )
    can_cancel = ~is_small[:half] & ~is_small[half : 2 * half]
    first = np.where(can_cancel, np.where(centres < half, values[:, :half], values[:, half : 2 * half]), 0)
    mirrored[:, : 2 * half] += np.hstack([first, -first])
    return np.asarray(np.select([kinds < 2, kinds == 2], [paired, mirrored], values) + 0.0)


def _addends(random: RandomState, product: DotProduct, operands: DotOperands) -> Array:
    """Return addends that are zero, that cancel the sum, or that lie some binades above or below it."""
    shape = operands.result_shape
    sums = np.nan_to_num(all_results(EXACT, product, operands).reshape(shape), posinf=0, neginf=0)
    factors = np.ldexp(_below(random, 1 << 25, shape) - 2.0**24, _below(random, 56, shape) - 52)
    return np.asarray(sums * np.choose(_below(random, 5, shape), [0, 0, -1, factors, factors]) + 0.0)
