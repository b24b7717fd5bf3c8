"""Reading and writing rows by index. Values are [N, K, C] and indices [N, W]."""

import numpy as np

from tosa_mx.interpreter.failures import require, require_between
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor


@kernel
def gather(step: Step, values: Tensor, indices: Tensor) -> Tensor:
    rows = _rows(values, indices, 1)
    return values.map_arrays(lambda array: array[rows])


@kernel
def row_gather(step: Step, values: Tensor, indices: Tensor, row_count: Tensor) -> Tensor:
    count = row_count.data.item()
    first_rows = _rows(values, indices, count)

    def gathered(array: Array) -> Array:
        runs = np.lib.stride_tricks.sliding_window_view(array, count, axis=1).mT  # [N, first row, count, C]
        return np.asarray(runs[first_rows].reshape(len(array), -1, array.shape[-1]))

    return values.map_arrays(gathered)


@kernel
def row_gather_block_scaled(step: Step, *operands: Tensor) -> tuple[Tensor, ...]:
    *planes, indices, row_count = operands  # the values, and perhaps their scales
    return tuple(row_gather(step, plane, indices, row_count) for plane in planes)


@kernel
def scatter(step: Step, values_in: Tensor, indices: Tensor, input_: Tensor) -> Tensor:
    batches, rows = _rows(values_in, indices, 1)
    is_written = np.zeros(values_in.shape[:2], bool)
    is_written[batches, rows] = True
    if np.count_nonzero(is_written) < rows.size:
        is_first = np.zeros(rows.shape, bool)
        is_first.flat[np.unique(batches * values_in.shape[1] + rows, return_index=True)[1]] = True
        require(is_first, "row {} is written twice", rows)
    output = values_in.map_arrays(np.copy)
    output.data[batches, rows] = input_.data
    if output.scales is not None:
        output.scales[batches, rows] = input_.scales
    return output


def _rows(values: Tensor, indices: Tensor, count: int) -> tuple[Array, Array]:
    """Return the batch and row numbers of the indices, and fail unless `count` rows exist from each."""
    batches, last = values.shape[0], values.shape[1] - count
    first = require_between(indices.data, 0, last, f"the row number {{}} is outside 0..{last}")
    return np.arange(batches)[:, None], first
