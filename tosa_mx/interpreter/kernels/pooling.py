"""Averages and maxima over windows, computed for one box of the output at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import I32, IntFormat
from tosa_mx.interpreter.arithmetic import accumulated, apply_max, apply_scale_32
from tosa_mx.interpreter.pieces import Box, boxes, per_piece
from tosa_mx.interpreter.products import factors
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor, narrow_values, real_values

Ints = Sequence[int]
Combine = Callable[[Array, Array], Array]


class _Pool(NamedTuple):
    input: Tensor
    zero_point: Tensor | None
    kernel: Ints
    stride: Ints
    pad: Ints

    def pieces(self, shape: Ints) -> Iterator[Box]:
        return boxes(shape, per_piece(max(self.kernel[0], self.stride[0])))

    def ends(self, box: Box, axis: int) -> tuple[Array, Array]:
        """Return where each window starts and stops in the input, along one of the two spatial axes."""
        outputs = box[axis + 1]
        origin = np.arange(outputs.start, outputs.stop) * self.stride[axis] - self.pad[2 * axis]
        return np.maximum(origin, 0), np.minimum(origin + self.kernel[axis], self.input.shape[axis + 1])

    def counts(self, box: Box) -> Array:
        """Return the number of elements in each window, not counting padding."""
        (top, bottom), (left, right) = self.ends(box, 0), self.ends(box, 1)
        return np.outer(bottom - top, right - left)[None, ..., None]

    def combined(self, combine: Combine, box: Box) -> Array:
        """Combine the elements of each window that are not padding: along its rows, then down the results."""
        top, bottom = self.ends(box, 0)
        band = self.input.part(box[0], slice(top[0], bottom[-1]), slice(None), box[3])

        def columns(chosen: Array) -> Array:
            codes = band.data[:, :, chosen]
            if self.zero_point is None:  # a maximum, which is exact
                return narrow_values(codes, band.format)
            return factors(Tensor(band.element, codes), self.zero_point)

        rows = _fold(combine, columns, 2, *self.ends(box, 1))
        return _fold(combine, lambda chosen: rows[:, chosen], 1, top - top[0], bottom - top[0])


def _fold(combine: Combine, lines: Callable[[Array], Array], axis: int, start: Array, stop: Array) -> Array:
    """Combine the lines from each start up to its stop, in order."""
    folded = lines(start)
    for offset in range(1, (stop - start).max()):
        # The unfinished windows are contiguous, because only the edges cut a window short.
        (unfinished,) = np.nonzero(start + offset < stop)
        so_far = folded[*[slice(None)] * axis, unfinished[0] : unfinished[-1] + 1]
        so_far[...] = combine(so_far, lines(start[unfinished] + offset))
    return folded


@kernel
def avg_pool2d(
    step: Step, input_: Tensor, input_zp: Tensor, output_zp: Tensor, *, kernel: Ints, stride: Ints, pad: Ints
) -> Tensor:
    pool = _Pool(input_, input_zp, kernel, stride, pad)

    def means(box: Box) -> Array:
        total, count = accumulated(pool.combined(np.add, box), I32), pool.counts(box)
        if not isinstance(step.format, IntFormat):
            return np.divide(total, count)
        bits = np.frexp(count - 1)[1].astype(np.int64)
        mean = apply_scale_32(total, (((1 << 30) + 1) << bits) // count, 30 + bits)
        shifted: Array = mean + real_values(output_zp)
        return shifted.clip(step.format.minimum, step.format.maximum)

    return step.fill(means, pool.pieces(step.shape))


@kernel
def avg_pool2d_adaptive(
    step: Step, input_: Tensor, input_zp: Tensor, output_zp: Tensor, *geometry: Tensor
) -> Tensor:
    size, stride, pad = (each.data.tolist() for each in geometry)
    return avg_pool2d(step, input_, input_zp, output_zp, kernel=size, stride=stride, pad=pad)


@kernel
def max_pool2d(step: Step, input_: Tensor, *, kernel: Ints, stride: Ints, pad: Ints, nan_mode: str) -> Tensor:
    pool = _Pool(input_, None, kernel, stride, pad)
    greater = partial(apply_max, nan_mode=nan_mode)
    return step.fill(partial(pool.combined, greater), pool.pieces(step.shape))


@kernel
def max_pool2d_adaptive(step: Step, input_: Tensor, *geometry: Tensor, nan_mode: str) -> Tensor:
    size, stride, pad = (each.data.tolist() for each in geometry)
    return max_pool2d(step, input_, kernel=size, stride=stride, pad=pad, nan_mode=nan_mode)
