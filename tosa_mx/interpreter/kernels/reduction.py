"""Reductions along one axis, and searches for its greatest or least value."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from tosa_mx.formats import IntFormat
from tosa_mx.interpreter.arithmetic import apply_add, index_of_max, index_of_min, require_fits
from tosa_mx.interpreter.kernels.data_layout import reverse
from tosa_mx.interpreter.pieces import Box, boxes, for_each, per_piece, spans, with_span
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor, narrow_values, real_values

# A function that returns the index of the extreme value along an axis, keeping that axis.
Find: TypeAlias = Callable[[Array, int], Array]


@kernel
def reduce_all(step: Step, input_: Tensor, *, axis: int) -> Tensor:
    return Tensor(step.format, np.all(input_.data, axis, keepdims=True))


@kernel
def reduce_any(step: Step, input_: Tensor, *, axis: int) -> Tensor:
    return Tensor(step.format, np.any(input_.data, axis, keepdims=True))


@kernel
def argmax(step: Step, input_: Tensor, *, axis: int, nan_mode: str) -> Tensor:
    return _indices(step, input_, axis, partial(index_of_max, nan_mode=nan_mode))


@kernel
def argmin(step: Step, input_: Tensor, *, axis: int, nan_mode: str) -> Tensor:
    return _indices(step, input_, axis, partial(index_of_min, nan_mode=nan_mode))


@kernel
def reduce_max(step: Step, input_: Tensor, *, axis: int, nan_mode: str) -> Tensor:
    find = partial(index_of_max, nan_mode=nan_mode)

    def search(lines: Tensor) -> Array:
        return _search(lines, axis, find)[1]

    return _reduce(step, input_, axis, partial(_extremes, axis, np.maximum, search))


@kernel
def reduce_min(step: Step, input_: Tensor, *, axis: int, nan_mode: str) -> Tensor:
    find = partial(index_of_min, nan_mode=nan_mode)

    def search(lines: Tensor) -> Array:
        backward = reverse(step, lines, axis=axis)  # of 0.0 and -0.0, apply_min keeps the later
        return _search(backward, axis, find)[1]

    return _reduce(step, input_, axis, partial(_extremes, axis, np.minimum, search))


@kernel
def reduce_product(step: Step, input_: Tensor, *, axis: int) -> Tensor:
    return _reduce(step, input_, axis, lambda lines: np.prod(real_values(lines), axis, keepdims=True))


@kernel
def reduce_sum(step: Step, input_: Tensor, *, axis: int) -> Tensor | Array:
    if isinstance(step.format, IntFormat):
        return _integer_sums(step, input_, axis)
    # numpy's order of summation follows the order in memory, which the pieces must keep.
    order = np.argsort([-abs(stride) for stride in input_.data.strides], kind="stable").tolist()
    stored, along = input_.map_arrays(lambda array: array.transpose(order)), order.index(axis)
    sums = _reduce(step, stored, along, lambda lines: real_values(lines).sum(along, keepdims=True, initial=0))
    return sums.map_arrays(lambda array: array.transpose(np.argsort(order)))


def _integer_sums(step: Step, input_: Tensor, axis: int) -> Array:
    """Return the sums along an axis, and fail if any partial sum overflows the result's type."""
    total = np.zeros(step.shape, np.int64)

    def add(box: Box) -> None:
        values, so_far = input_.data[box], total[with_span(box, axis, slice(None))]
        bound = _largest_magnitude(so_far) + _largest_magnitude(values) * values.shape[axis]
        if bound >= 1 << (step.format.bits - 1):  # only then can a partial sum overflow
            apply_add(so_far + np.cumsum(values, axis, np.int64) - values, values, step.format)
        so_far += values.sum(axis, np.int64, keepdims=True)

    for_each(boxes(input_.shape, per_piece(1)), add)
    return total


def _largest_magnitude(integers: Array) -> int:
    return max(int(integers.max()), -int(integers.min()))


def _reduce(step: Step, input_: Tensor, axis: int, function: Callable[[Tensor], Array]) -> Tensor:
    """Apply a reduction to a few whole lines at a time.

    A piece has a single line only if the tensor has, because numpy sums a lone line in a different order.
    """
    shape = (*input_.shape[:axis], 1, *input_.shape[axis + 1 :])
    pieces = boxes(shape, max(per_piece(input_.shape[axis]), 3))
    return replace(step, shapes=[shape]).fill(
        lambda box: function(input_.part(*with_span(box, axis, slice(None)))), pieces
    )


def _indices(step: Step, input_: Tensor, axis: int, find: Find) -> Tensor:
    def indices_in(lines: Tensor) -> Array:
        return require_fits(_search(lines, axis, find)[0], step.format)

    return Tensor(step.format, _reduce(step, input_, axis, indices_in).data.reshape(step.shape))


def _extremes(axis: int, pick: np.ufunc, search: Callable[[Tensor], Array], lines: Tensor) -> Array:
    """Return the extreme of each line. `search` decides among zeros and NaNs, where numpy's rules differ."""
    parts = [pick.reduce(values, axis, keepdims=True) for _, values in _segments(lines, axis)]
    extremes: Array = reduce(pick, parts)
    return extremes if extremes.dtype.kind != "f" or (np.abs(extremes) > 0).all() else search(lines)


def _segments(lines: Tensor, axis: int) -> Iterator[tuple[slice, Array]]:
    """Cut long lines into segments, and yield the place and the values of each."""
    for segment in spans(lines.shape[axis], per_piece(1)):
        yield segment, narrow_values(lines.data[*[slice(None)] * axis, segment], lines.format)


def _search(lines: Tensor, axis: int, find: Find) -> tuple[Array, Array]:
    """Return the index and the value of the extreme of each line."""
    indices, extremes = [], []
    for segment, values in _segments(lines, axis):
        index = find(values, axis)
        indices.append(index + segment.start)
        extremes.append(np.take_along_axis(values, index, axis))
    if len(extremes) == 1:
        return indices[0], extremes[0]
    index, values = np.concatenate(indices, axis), np.concatenate(extremes, axis)
    best = find(values, axis)
    return np.take_along_axis(index, best, axis), np.take_along_axis(values, best, axis)
