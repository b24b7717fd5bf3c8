"""Operators that move elements. Codes and scales are copied as they are, never requantised."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.formats import BlockFormat
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Tensor


@kernel
def concat(step: Step, *inputs: Tensor, axis: int) -> Tensor:
    scales = [each.scales for each in inputs if each.scales is not None]
    data = np.concatenate([each.data for each in inputs], axis)
    return Tensor(step.elements[0], data, np.concatenate(scales, axis) if scales else None)


@kernel
def pad(step: Step, input1: Tensor, padding: Tensor, pad_const: Tensor) -> Tensor:
    output = np.full(step.shape, pad_const.data[0])
    output[_box(padding.data[::2].tolist(), input1.shape)] = input1.data
    return Tensor(step.format, output)


@kernel
def reshape(step: Step, input1: Tensor, shape: Tensor) -> Tensor:
    return input1.map_arrays(lambda array: array.reshape((*step.shape[:-1], -1) if step.shape else ()))


@kernel
def reshape_block_scaled(step: Step, *operands: Tensor) -> tuple[Tensor, ...]:
    *planes, shape = operands  # the values, and perhaps their scales
    return tuple(reshape(step, plane, shape) for plane in planes)


@kernel
def reverse(step: Step, input1: Tensor, *, axis: int) -> Tensor:
    return input1.map_arrays(lambda array: np.flip(array, axis))


@kernel
def slice_(step: Step, input1: Tensor, start: Tensor, size: Tensor) -> Tensor:
    *rows, columns = _box(start.data.tolist(), step.shape)
    data, block = input1.data[(*rows, columns)], input1.element
    if input1.scales is None or not isinstance(block, BlockFormat):
        return Tensor(block, data)
    blocks = slice(columns.start // block.size, columns.stop // block.size)
    return Tensor(block, data, input1.scales[(*rows, blocks)])


@kernel
def tile(step: Step, input1: Tensor, multiples: Tensor) -> Tensor:
    repeats = [after // before for after, before in zip(step.shape, input1.shape, strict=True)]
    return input1.map_arrays(lambda array: np.tile(array, repeats))


@kernel
def transpose(step: Step, input1: Tensor, *, perms: tuple[int, ...]) -> Tensor:
    return input1.map_arrays(lambda array: array.transpose(perms))


def _box(starts: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
