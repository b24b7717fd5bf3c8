"""Resizing [N, H, W, C] images."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.formats import BF16, F16, FloatFormat, NumberFormat
from tosa_mx.interpreter.pieces import Box, boxes, per_piece
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor, decode, encode


class _Samples(NamedTuple):
    """The two inputs between which each output lies, along one axis.

    An output is `past / unit` of the way from the input at `first` to the input at `second`.
    """

    first: Array
    second: Array
    past: Array
    unit: int

    def nearest(self, format_: NumberFormat) -> Array:
        def rounded(numbers: ArrayLike) -> Array:
            """Round positions to an f16 or bf16 image's format, where one just below 0.5 can become 0.5."""
            return (
                decode(encode(numbers, format_), format_) if format_ in (F16, BF16) else np.asarray(numbers)
            )

        return np.where(rounded(rounded(self.past) / rounded(self.unit)) >= 0.5, self.second, self.first)

    def weighted(self, span: slice) -> tuple[tuple[Array, Array], ...]:
        return (self.first[span], self.unit - self.past[span]), (self.second[span], self.past[span])


@kernel
def resize(step: Step, input_: Tensor, scale: Tensor, offset: Tensor, border: Tensor, *, mode: str) -> Tensor:
    y_n, y_d, x_n, x_d = scale.data.tolist()
    y = _samples(input_.shape[1], step.shape[1], y_n, y_d, offset.data.item(0))
    x = _samples(input_.shape[2], step.shape[2], x_n, x_d, offset.data.item(1))
    if mode == "NEAREST_NEIGHBOR":
        rows, columns = y.nearest(input_.format), x.nearest(input_.format)
        return input_.map_arrays(lambda array: array[:, rows[:, None], columns])

    def interpolated(box: Box) -> Array:
        images = input_.data[box[0], ..., box[3]]
        total = sum(
            decode(images[:, rows[:, None], columns], input_.format)
            * np.outer(row_weights, column_weights)[..., None]
            for rows, row_weights in y.weighted(box[1])
            for columns, column_weights in x.weighted(box[2])
        )
        return np.asarray(total / (y.unit * x.unit) if isinstance(step.format, FloatFormat) else total)

    return step.fill(interpolated, boxes(step.shape, per_piece(1)))


def _samples(inputs: int, outputs: int, numerator: int, denominator: int, offset: int) -> _Samples:
    index, past = np.divmod(np.arange(outputs) * denominator + offset, numerator)
    return _Samples(np.maximum(index, 0), np.minimum(index + 1, inputs - 1), past, numerator)
