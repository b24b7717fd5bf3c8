"""Fits rows to a unit's ports: the length that it takes, its addend, and whether it has scales."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, block_count
from tosa_mx.designs.accumulator import EXACT, LENGTH, DotOperands, DotProduct, expected
from tosa_mx.formats import F16, NumberFormat
from tosa_mx.numerics import Array, Tensor, encode
from tosa_mx.vectors.dot_stimulus.rows import ValueRows
from tosa_mx.vectors.stimulus import Draws

Maker = Callable[[DotProduct, Draws], DotOperands]


def lane_count(product: DotProduct) -> int:
    """Return the number of lanes that the first block of a row has."""
    return min(product.length or LANE_COUNT, LANE_COUNT)


def length_with_addend(product: DotProduct, usual: int = LENGTH) -> int:
    """Return the length to build for rows whose first block becomes the addend, if the unit has one."""
    return product.length + LANE_COUNT * product.has_addend if product.length else usual


def headroom(product: DotProduct, format: NumberFormat) -> int:
    """Return a scale's exponent under which a sum of any products is unlikely to overflow."""
    return -format.max_exponent if product.result is F16 else 0


def operands_of(product: DotProduct, a: ValueRows, b: ValueRows, earlier_blocks: int = 0) -> DotOperands:
    """Give the rows their formats, and return them as `fitted` does."""
    return fitted(product, a.tensor(product.a), b.tensor(product.b), earlier_blocks)


def fitted(product: DotProduct, a: Tensor, b: Tensor, earlier_blocks: int = 0) -> DotOperands:
    """Return the tensors as the unit takes them. Any addend is the sum of the first `earlier_blocks`."""
    addend = None
    if product.has_addend and earlier_blocks:
        (earlier_a, a), (earlier_b, b) = (_split(rows, earlier_blocks, product) for rows in (a, b))
        addend = expected(
            EXACT, DotProduct(a.format, b.format, product.result), DotOperands(earlier_a, earlier_b)
        )
    elif product.has_addend:
        addend = addend_of(product, np.zeros((a.shape[1], b.shape[1])))
    return DotOperands(_as_taken(a, product), _as_taken(b, product), addend)


def swapped(make: Maker, product: DotProduct, draws: Draws) -> DotOperands:
    """Return the case that `make` gives, but with what it does to the first operand done to the second."""
    b, a, c = make(replace(product, a=product.b, b=product.a), draws)
    return DotOperands(a, b, c and Tensor(c.element, np.ascontiguousarray(c.data.swapaxes(1, 2))))


def addend_of(product: DotProduct, values: Array) -> Tensor:
    """Return the addend that is nearest to a matrix of values."""
    return Tensor(product.result, encode(values[None], product.result))


def _split(rows: Tensor, blocks: int, product: DotProduct) -> tuple[Tensor, Tensor]:
    """Return the first blocks of the rows, and the rest."""
    assert rows.scales is not None
    scales, (before, after) = rows.scales, np.split(rows.data, [blocks * LANE_COUNT], axis=2)
    if not product.has_scales:
        # The rest will lose its scales, so the first blocks keep their distance to it.
        relative = scales.astype(int) - scales[..., blocks, None] + E8M0.bias
        scales = relative.clip(0, 2 * E8M0.bias).astype(np.uint8)
    scales_before, scales_after = np.split(scales, [blocks], axis=2)
    return Tensor(rows.element, before, scales_before), Tensor(rows.element, after, scales_after)


def _as_taken(rows: Tensor, product: DotProduct) -> Tensor:
    """Cut the rows to the unit's length or fill them with zeros, and drop any scales that it cannot take."""
    assert rows.scales is not None
    length = product.length or rows.shape[2]
    codes = _resized(rows.data, length, 0)
    if not product.has_scales:
        return Tensor(rows.format, codes)
    return Tensor(rows.element, codes, _resized(rows.scales, block_count(length), E8M0.bias))


def _resized(rows: Array, length: int, filler: int) -> Array:
    resized = np.full((*rows.shape[:2], length), filler, rows.dtype)
    resized[..., : rows.shape[2]] = rows[..., :length]
    return resized
