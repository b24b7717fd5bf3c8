"""Matrix products, which compute their output one tile at a time."""

from functools import partial

import numpy as np

from tosa_mx.interpreter.arithmetic import accumulated
from tosa_mx.interpreter.exact_products import Factors, make_exact, may_be_inexact
from tosa_mx.interpreter.kernels.type_conversion import block_scaled
from tosa_mx.interpreter.pieces import Box, boxes, for_each, per_piece, spans
from tosa_mx.interpreter.products import factors, matrix_product
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor, is_real

_PANEL = 2048  # the most rows of weights in a tile


@kernel
def matmul(step: Step, a: Tensor, b: Tensor, a_zp: Tensor, b_zp: Tensor) -> Tensor:
    return matmul_t(step, a, b.map_arrays(np.matrix_transpose), a_zp, b_zp)


@kernel
def matmul_t(step: Step, a: Tensor, b: Tensor, a_zp: Tensor | None, b_zp: Tensor | None) -> Tensor:
    if (unit := step.machine.unit) and unit.takes_over_sum(a, b, step.format):
        product = unit.multiply(_as_batches(a, step.shape), _as_batches(b, step.shape), None, step.format)
        return Tensor(step.format, product.data.reshape(step.shape))
    *batches, height, width = step.shape
    depth = a.shape[-1]
    # BLAS is faster on large tiles. Integers need more copies of each.
    pieces = 4 if is_real(step.format) else 2
    panel = min(pieces * per_piece(depth), width, _PANEL)
    band = min(pieces * per_piece(max(depth, panel)), height)
    output = np.empty(step.shape, step.format.storage)

    def store(left: Tensor, values: Array, tile: Box) -> None:
        right = _rows(b, tile[:-2], tile[-1])
        output[tile] = step.round(_sums(step, left, right, values, factors(right, b_zp))).data

    for batch in boxes(batches, per_piece(max(band * depth, panel * depth, band * panel))):
        for rows in spans(height, band):
            left = _rows(a, batch, rows)
            tiles = ((*batch, rows, columns) for columns in spans(width, panel))
            for_each(tiles, partial(store, left, factors(left, a_zp)))
    return Tensor(step.format, output)


@kernel
def matmul_t_block_scaled(step: Step, a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor) -> Tensor:
    return matmul_t(step, block_scaled(a, a_scale), block_scaled(b, b_scale), None, None)


def _as_batches(matrices: Tensor, result_shape: tuple[int, ...]) -> Tensor:
    """Return the matrices with a single batch axis, which has an entry for each matrix of the result."""

    def flattened(array: Array) -> Array:
        return np.broadcast_to(array, (*result_shape[:-2], *array.shape[-2:])).reshape(-1, *array.shape[-2:])

    return matrices.map_arrays(flattened)


def _rows(matrices: Tensor, batch: Box, rows: slice) -> Tensor:
    """Return some rows of a batch of matrices, broadcasting any batch axis that is missing or has size 1."""
    sizes = matrices.shape[:-2]
    aligned = zip(batch[len(batch) - len(sizes) :], sizes, strict=True)
    return matrices.part(*(span if size > 1 else slice(None) for span, size in aligned), rows)


def _sums(step: Step, a: Tensor, b: Tensor, values: Array, weights: Array) -> Array:
    """Return the unrounded sums of a tile. `values` and `weights` are the decoded `a` and `b`."""
    sums = matrix_product(values, weights.mT)
    if may_be_inexact(a, b, a.shape[-1]):
        lefts, rights = (np.broadcast_to(x, (*sums.shape[:-2], *x.shape[-2:])) for x in (values, weights))
        for batch in np.ndindex(sums.shape[:-2]):
            left = Factors(lefts[batch].__getitem__, a.format.precision)
            right = Factors(rights[batch].__getitem__, b.format.precision)
            make_exact(sums[batch], left, right, np.zeros(sums.shape[-1]), step.format)
    return accumulated(sums, step.format)
