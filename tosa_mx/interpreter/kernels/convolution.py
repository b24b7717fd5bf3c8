"""Convolutions, which compute their output one box at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from tosa_mx.interpreter.arithmetic import accumulated, apply_add, number_type
from tosa_mx.interpreter.exact_products import Factors, make_exact, may_be_inexact
from tosa_mx.interpreter.kernels.type_conversion import block_scaled
from tosa_mx.interpreter.pieces import Box, box_shape, boxes, per_piece, spans
from tosa_mx.interpreter.products import Tap, factors, matrix_product, taps, windows
from tosa_mx.interpreter.step import KERNELS, Step, kernel
from tosa_mx.interpreter.unit import Unit
from tosa_mx.numerics import CHUNK_ELEMENTS, Array, Tensor, add_to_odd, real_values, slices

Ints = Sequence[int]
# A function that yields the taps that contribute to a box of the output's spatial axes. Their output slices
# are relative to the corner of the box.
TapsInBox: TypeAlias = Callable[[Box], Iterator[Tap]]


@kernel
def conv2d(
    step: Step,
    input_: Tensor,
    weight: Tensor,
    bias: Tensor,
    input_zp: Tensor | None,
    weight_zp: Tensor | None,
    *,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
) -> Tensor:
    taps_in = partial(_taps_in_box, weight.shape[1:-1], input_.shape[1:-1], pad, stride, dilation)
    return _convolve(step, input_, weight, bias, input_zp, weight_zp, taps_in)


KERNELS["tosa.conv3d"] = conv2d  # conv2d takes any number of spatial axes


@kernel
def conv2d_block_scaled(
    step: Step,
    data: Tensor,
    data_scale: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor,
    *geometry: Tensor,
) -> Tensor:
    pad, stride, dilation = (each.data.tolist() for each in geometry)
    input_, weight = block_scaled(data, data_scale), block_scaled(weight, weight_scale)
    return conv2d(step, input_, weight, bias, None, None, pad=pad, stride=stride, dilation=dilation)


@kernel
def depthwise_conv2d(
    step: Step,
    input_: Tensor,
    weight: Tensor,
    bias: Tensor,
    input_zp: Tensor,
    weight_zp: Tensor,
    *,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
) -> Tensor:
    biases = real_values(bias)

    def convolved(box: Box) -> Array:
        images = input_.part(box[0])
        total = np.zeros((*box_shape(box[:-1]), *weight.shape[2:]), number_type(step.format))
        for tap in _taps_in_box(weight.shape[:2], input_.shape[1:-1], pad, stride, dilation, box[1:-1]):
            values = factors(images.part(*tap.inputs), input_zp)
            total[tap.outputs] += values[..., None] * factors(weight.part(*tap.position), weight_zp)
        return _with_bias(step, total.reshape(box_shape(box)), biases)

    *positions, channels = step.shape
    pieces = ((*box, slice(0, channels)) for box in boxes(positions, per_piece(channels)))
    return step.fill(convolved, pieces)


@kernel
def transpose_conv2d(
    step: Step,
    input_: Tensor,
    weight: Tensor,
    bias: Tensor,
    input_zp: Tensor,
    weight_zp: Tensor,
    *,
    out_pad: Ints,
    stride: Ints,
) -> Tensor:
    def taps_in(area: Box) -> Iterator[Tap]:
        pad = [span.start - before for span, before in zip(area, out_pad[::2], strict=True)]
        for tap in taps(weight.shape[1:-1], input_.shape[1:-1], box_shape(area), pad, stride, (1, 1)):
            yield Tap(tap.position, tap.inputs, tap.outputs)

    return _convolve(step, input_, weight, bias, input_zp, weight_zp, taps_in)


def _taps_in_box(
    kernel: Ints, inputs: Ints, pad: Ints, stride: Ints, dilation: Ints, area: Box
) -> Iterator[Tap]:
    moved = [before - span.start * step for before, span, step in zip(pad[::2], area, stride, strict=True)]
    return taps(kernel, box_shape(area), inputs, moved, stride, dilation)


def _convolve(
    step: Step,
    input_: Tensor,
    weight: Tensor,
    bias: Tensor,
    input_zp: Tensor | None,
    weight_zp: Tensor | None,
    taps_in: TapsInBox,
) -> Tensor:
    if (unit := step.machine.unit) and unit.takes_over_sum(input_, weight, step.format):
        return _convolve_on(unit, step, input_, weight, bias, taps_in)
    *positions, channels = step.shape
    biases = np.broadcast_to(real_values(bias), channels)
    is_inexact = may_be_inexact(input_, weight, weight.data[0].size)
    windows_in = _windows(input_, weight.shape[1:-1], positions, taps_in) if is_inexact else None

    def convolved(box: Box) -> Array:
        batches, *area, panel = box
        images, filters = input_.part(batches), weight.part(panel)
        total = np.zeros(box_shape(box), number_type(step.format))
        for tap in taps_in(tuple(area)):
            values = factors(images.part(*tap.inputs), input_zp)
            weights = factors(filters.part(slice(None), *tap.position), weight_zp)
            total[tap.outputs] += _mix_channels(values, weights.T)
        if input_.scales is None or weight.scales is None:
            return _with_bias(step, total, biases[panel])
        sums = total.reshape(-1, total.shape[-1])
        for rows in slices(len(sums), CHUNK_ELEMENTS // total.shape[-1] + 1):
            sums[rows] = add_to_odd(sums[rows], biases[panel])
        if windows_in is not None:
            flat = filters.map_arrays(lambda array: array.reshape(len(array), -1))
            right = Factors(lambda rows: real_values(flat.part(rows)), weight.format.precision)
            make_exact(sums, windows_in(box[:-1]), right, biases[panel], step.format)
        return total

    depth = input_.shape[-1]
    panels = spans(channels, per_piece(depth))
    most = per_piece(max(depth, channels // len(panels)))
    return step.fill(convolved, ((*box, panel) for box in boxes(positions, most) for panel in panels))


def _convolve_on(
    unit: Unit, step: Step, input_: Tensor, weight: Tensor, bias: Tensor, taps_in: TapsInBox
) -> Tensor:
    """Let a unit multiply each window by each filter, with the bias as its addend."""
    *positions, channels = step.shape
    window_rows = _window_rows(input_, weight.shape[1:-1], positions, taps_in)
    filters = weight.map_arrays(lambda array: array.reshape(1, channels, -1))
    output = np.empty((math.prod(positions), channels), step.format.storage)
    for rows in slices(len(output), per_piece(filters.shape[-1])):
        addend = Tensor(step.format, np.broadcast_to(bias.data, (1, *output[rows].shape)))
        output[rows] = unit.multiply(
            window_rows(rows).map_arrays(lambda x: x[None]), filters, addend, step.format
        ).data
    return Tensor(step.format, output.reshape(step.shape))


def _window_rows(
    input_: Tensor, kernel: Ints, positions: Ints, taps_in: TapsInBox
) -> Callable[[slice], Tensor]:
    """Return a function that gives, for a range of output positions, the input window of each as a row.

    Padding is filled with the code of zero.
    """
    assert input_.scales is not None
    every_tap = list(taps_in(tuple(slice(0, length) for length in positions[1:])))
    codes, scales = (windows(array, kernel, positions, every_tap) for array in (input_.data, input_.scales))
    return lambda rows: Tensor(input_.element, codes(rows), scales(rows))


def _windows(input_: Tensor, kernel: Ints, positions: Ints, taps_in: TapsInBox) -> Callable[[Box], Factors]:
    """Return a function that gives the windows of a box of output positions, as the factors of their sums."""
    window_rows = _window_rows(input_, kernel, positions, taps_in)

    def windows_in(box: Box) -> Factors:
        first = int(np.ravel_multi_index([span.start for span in box], tuple(positions)))

        def rows(some: slice) -> Array:
            start, stop, _ = some.indices(math.prod(box_shape(box)))
            return real_values(window_rows(slice(first + start, first + stop)))

        return Factors(rows, input_.format.precision)

    return windows_in


def _mix_channels(values: Array, weights: Array) -> Array:
    """Multiply [..., IC] by [IC, OC] in one matrix product, rather than one for each row of the image."""
    return matrix_product(values.reshape(-1, len(weights)), weights).reshape(*values.shape[:-1], -1)


def _with_bias(step: Step, total: Array, biases: Array) -> Array:
    return apply_add(accumulated(total, step.format), biases, step.format)
