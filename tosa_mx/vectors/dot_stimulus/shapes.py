"""The shapes that kernels get wrong, with data that tests where a kernel reads, and not how it rounds.

The scales differ from block to block and from row to row, and no element is zero except before a "tail",
so a value that is read from the wrong place changes a result. But the terms of one result are all small
multiples of one power of two, and their running total stays small, so even a narrow accumulator adds
them exactly.

A design that leaves the sum open allows other orders, in which the partial sums of such terms outgrow bf16
and f16. There, the terms of one result all have the same magnitude. A partial sum of n of them, with random
signs, is then about sqrt(n) times that, which stays exact even in the longest rows.
"""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, block_count
from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.formats import BF16, F32, MX, NumberFormat
from tosa_mx.numerics import Array, Tensor, encode
from tosa_mx.vectors.dot_stimulus.ports import Maker, headroom, operands_of
from tosa_mx.vectors.dot_stimulus.rows import SIGNS, ValueRows
from tosa_mx.vectors.stimulus import Draws


class _Sizes(NamedTuple):
    height: int
    width: int
    length: int
    batch: int = 1
    broadcasts: bool = False  # whether the second operand has a batch of 1 all the same
    is_sparse: bool = False  # whether row h of the first operand has numbers only in block -1 - h


# Each size is (H, W, length). No operand has over 4,096 blocks, so that a bench's memories can stay small.
_VECTORS = [
    *((1, 1, 96), (1, 5, 512), (5, 1, 512), (1, 17, 64), (17, 1, 64)),
    *((1, 17, 512), (17, 1, 512), (1, 129, 128), (129, 1, 128)),
]
_TILES = [(15, 17, 96), (17, 15, 128), (16, 16, 256)]
_TALL = [(31, 3, 160), (33, 3, 224), (33, 2, 256), (63, 2, 64), (65, 3, 288), (127, 2, 96), (129, 2, 160)]
_WIDE = [(width, height, length) for height, width, length in _TALL]
_LONG = [(2, 3, 32), (2, 3, 192), (2, 3, 480), (3, 2, 544), (2, 3, 768), (2, 3, 992), (3, 2, 1024)]
_PARTIAL_BLOCKS = [(3, 4, length + side) for length in (16, 32, 64, 128) for side in (-1, 1)] + [(3, 4, 16)]
_LARGE = [
    *((33, 31, 64), (32, 32, 128), (63, 64, 32), (65, 66, 64), (129, 130, 32), (128, 2, 256), (2, 128, 256)),
    *((40, 24, 320), (2, 2, 4160)),
    *((33, 2, 2080), (3, 2, 2048), (2, 3, 4064), (3, 2, 4096), (1, 5, 8224), (3, 1, 16384), (2, 3, 16416)),
]
# Rounding could account for a lost tail in a long dense row, so these rows have nothing but a tail.
_TAILS = [_Sizes(2, 2, length, is_sparse=True) for length in (4096, 16416)]
_BATCHES = [
    *(_Sizes(3, 5, 64, 2), _Sizes(5, 3, 96, 2), _Sizes(4, 4, 256, 2), _Sizes(2, 3, 32, 17)),
    *(_Sizes(34, 18, 32, 2), _Sizes(3, 2, 1056, 2), _Sizes(3, 2, 96, 19)),
    *(_Sizes(1, 4, 128, 3), _Sizes(4, 1, 160, 3), _Sizes(33, 2, 64, 2), _Sizes(2, 33, 64, 2)),
    *(_Sizes(2, 5, 64, 3, broadcasts=True), _Sizes(5, 2, 96, 2, broadcasts=True)),
]
_LONGEST_WITHOUT_TAILS = 1024
_BALANCED_STRANDS = 4  # The partial sums of a unit that interleaves more than this stay small by themselves.
_MOST_EQUAL_TERMS = 1 << 12  # A total for f32 results may have only 13 bits.
_MOST_SMALL_PRODUCTS = 1 << 16  # in a case that is not called large
_MOST_PRODUCTS = 2_500_000  # in all the cases together, where --length makes every row long


def shape_cases(product: DotProduct, sum_is_open: bool) -> Iterator[tuple[str, str, Maker]]:
    """Yield the name, the purpose and the maker of each case."""
    small = [*_VECTORS, *_TILES, *_TALL, *_WIDE, *_LONG, *([] if product.has_scales else _PARTIAL_BLOCKS)]
    all_sizes = [_Sizes(*each) for each in small + _LARGE]
    all_sizes += _TAILS if (product.length or math.inf) > _LONGEST_WITHOUT_TAILS else []
    all_sizes += _BATCHES if product.has_batch else []
    if product.length:
        all_sizes = _at_length(all_sizes, product.length)
    has_equal_terms = sum_is_open and product.result is not F32
    for sizes in all_sizes:
        yield _name(sizes, product), _purpose(sizes), partial(_operands, sizes, has_equal_terms)
    if sum_is_open:
        length = product.length or _most_equal_terms(product)
        purpose = "as many large products of one sign as add up exactly in any order"
        name = _name(_Sizes(len(SIGNS), len(SIGNS), length), product).replace("-", "-one-sign-")
        yield name, purpose, partial(_one_sign, length)


def is_shape_case(name: str) -> bool:
    """Return whether this is the name of a stimulus that `shape_cases` yields."""
    return bool(re.fullmatch(r"(shape|large|batch)(-tail|-broadcast|-one-sign)?-\d+(x\d+)+", name))


def _product_count(sizes: _Sizes) -> int:
    return sizes.batch * sizes.height * sizes.width * sizes.length


def _at_length(all_sizes: list[_Sizes], length: int) -> list[_Sizes]:
    """Give every case this length, and leave out the largest until the rest are few enough products."""
    kept = list(dict.fromkeys(sizes._replace(length=length) for sizes in all_sizes))
    while sum(map(_product_count, kept)) > _MOST_PRODUCTS:
        kept.remove(max(kept, key=_product_count))
    return kept


def _name(sizes: _Sizes, product: DotProduct) -> str:
    name = f"{sizes.height}x{sizes.width}x{sizes.length}"
    if sizes.batch > 1:
        return f"batch-{'broadcast-' if sizes.broadcasts else ''}{sizes.batch}x{name}"
    is_large = _product_count(sizes) > _MOST_SMALL_PRODUCTS
    is_large |= not product.length and (sizes[:3] in _LARGE or sizes in _TAILS)
    return f"{'large' if is_large else 'shape'}-{'tail-' if sizes.is_sparse else ''}{name}"


def _purpose(sizes: _Sizes) -> str:
    if sizes.is_sparse:
        return f"rows of {sizes.length} in which only one of the last blocks has a product that is not zero"
    batch = f", in a batch of {sizes.batch}" if sizes.batch > 1 else ""
    batch += " that shares arg1" if sizes.broadcasts else ""
    return (
        f"small exact sums, to test addressing: {sizes.height} by {sizes.width} rows of {sizes.length}{batch}"
    )


class _Factor(NamedTuple):
    """An operand, whose values are `integers * 2 ** (row_exponents + block_exponents)`."""

    integers: Array  # of shape [batch, rows, blocks, lanes]; a short last block ends in zeros
    row_exponents: Array  # of shape [batch, rows, 1]
    block_exponents: Array  # of shape [batch, rows, blocks]

    def tensor(self, format: NumberFormat, length: int, has_scales: bool) -> Tensor:
        shift = int(format.largest < 3)  # mxint8 has only half of each integer, so its scale is doubled
        values = np.ldexp(self.integers, -shift).reshape(*self.integers.shape[:2], -1)
        codes = encode(np.ascontiguousarray(values[..., :length]), format)
        if not has_scales:
            return Tensor(format, codes)
        scales = E8M0.bias + shift + self.row_exponents + self.block_exponents
        return Tensor(MX[format], codes, scales.astype(np.uint8))


def _operands(sizes: _Sizes, has_equal_terms: bool, product: DotProduct, draws: Draws) -> DotOperands:
    a = _factor(product, draws, (sizes.batch, sizes.height), sizes.length, has_equal_terms, direction=1)
    b_rows = 1 if sizes.broadcasts else sizes.batch, sizes.width
    b = _factor(product, draws, b_rows, sizes.length, has_equal_terms, direction=-1)
    strands = _BALANCED_STRANDS if has_equal_terms else 1
    # The operand with more rows has more signs to choose, for each total that they must keep small.
    if sizes.broadcasts or sizes.height >= sizes.width:
        a = _balanced(a, b, strands)
    else:
        b = _balanced(b, a, strands)
    if sizes.is_sparse:
        is_kept = np.eye(sizes.height, a.integers.shape[2])[:, ::-1, None]
        a = a._replace(integers=np.where(is_kept, a.integers, 0))
    operands = DotOperands(
        a.tensor(product.a, sizes.length, product.has_scales),
        b.tensor(product.b, sizes.length, product.has_scales),
    )
    if not product.has_addend:
        return operands
    integers = _nonzero(draws, 31, operands.result_shape)
    addends = np.ldexp(integers, a.row_exponents + b.row_exponents.swapaxes(1, 2))
    return operands._replace(c=Tensor(product.result, encode(addends, product.result)))


def _nonzero(draws: Draws, largest: int, shape: tuple[int, ...]) -> Array:
    """Return integers of either sign, with magnitudes from 1 to `largest`."""
    return draws.choice(np.delete(np.arange(-largest, largest + 1.0), largest), shape)


def _factor(
    product: DotProduct,
    draws: Draws,
    rows: tuple[int, int],
    length: int,
    has_equal_terms: bool,
    direction: int,
) -> _Factor:
    """Return random rows. Along a row, the scales of operands of opposite `direction` nearly cancel."""
    blocks = block_count(length)
    largest = 2 if product.result is BF16 else 3  # bf16 has the integers only up to 256
    integers = _nonzero(draws, largest, (*rows, blocks * LANE_COUNT))
    integers[..., length:] = 0
    # The periods are odd, so that no stride of a power of two finds the same scales again.
    batch, row = np.indices((*rows, 1))[:2]
    row_exponents = (batch + row) % 3 - 1
    is_doubled = draws.below(2, (*rows, blocks)) * product.has_scales
    block_exponents = direction * (2 * (np.arange(blocks) % 5) - 3) + is_doubled
    integers = integers.reshape(*rows, blocks, LANE_COUNT)
    if has_equal_terms:  # The elements make up for a scale that is not doubled.
        integers = np.ldexp(np.sign(integers), (product.has_scales - is_doubled)[..., None])
        block_exponents -= 1
    return _Factor(integers, row_exponents * product.has_scales, block_exponents * product.has_scales)


def _balanced(factor: _Factor, other: _Factor, strands: int) -> _Factor:
    """Negate each block of the factor whose sums would move the running totals away from zero.

    Each result has a total for each of the `strands`, which take the lanes in turn.
    """

    def by_strand(each: _Factor) -> Array:
        values = np.ldexp(each.integers, each.block_exponents[..., None])
        return values.reshape(*values.shape[:3], -1, strands).transpose(2, 4, 0, 1, 3)

    # The shape is [blocks, strands, batch, rows, other rows], and the sums are exact.
    block_sums = by_strand(factor) @ by_strand(other).swapaxes(3, 4)
    totals, signs = np.zeros(block_sums.shape[1:]), []
    for sums in block_sums:
        signs.append(np.where((totals * sums).sum(axis=(0, 3))[..., None] > 0, -1, 1))
        totals += signs[-1] * sums
    return factor._replace(integers=factor.integers * np.stack(signs, axis=2))


def _most_equal_terms(product: DotProduct) -> int:
    """Return how many equal powers of two any total can add without rounding."""
    return min(1 << product.result.precision, _MOST_EQUAL_TERMS)


def _one_sign(length: int, product: DotProduct, draws: Draws) -> DotOperands:
    """Repeat the largest power of two, to show a total that saturates or wraps.

    Under an open sum, rounding could explain that in `carries`.
    """
    count = _most_equal_terms(product)

    def side(format: NumberFormat) -> ValueRows:
        highest = (product.result.max_exponent - count.bit_length()) // 2  # The sum must not overflow.
        exponent = format.max_exponent if product.has_scales else min(format.max_exponent, highest)
        return ValueRows(
            np.outer(SIGNS, np.arange(length) < count) * 2.0**exponent, headroom(product, format)
        )

    return operands_of(product, side(product.a), side(product.b))
