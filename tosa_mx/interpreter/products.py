"""Sums of products: the arithmetic under matrix multiplication and convolution."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import IntFormat
from tosa_mx.numerics import Array, Tensor, real_values

# A product of two TOSA integers is at most 2^30, and float64 holds sums up to 2^53 exactly.
_EXACT_TERMS = 1 << 23


def factors(tensor: Tensor, zero_point: Tensor | None = None) -> Array:
    """Return the numbers to multiply, with the scales applied and the zero point subtracted."""
    values = real_values(tensor)
    if zero_point is None or not isinstance(zero_point.format, IntFormat):
        return values
    return np.subtract(values, real_values(zero_point))


def matrix_product(a: Array, b: Array) -> Array:
    """Return `a @ b`, computed in float64 by BLAS. Integer operands give exact int64 results."""
    if a.dtype.kind == "f":
        return np.asarray(a @ b)
    runs = [slice(start, start + _EXACT_TERMS) for start in range(0, a.shape[-1], _EXACT_TERMS)]
    sums = (a[..., run].astype(np.float64) @ b[..., run, :].astype(np.float64) for run in runs)
    return np.asarray(sum(each.astype(np.int64) for each in sums))


class Tap(NamedTuple):
    """One position in a convolution's kernel, with the inputs and outputs that it connects.

    Padding is never among those inputs. So an infinite weight over padding adds nothing, where multiplying it
    by zero would add a NaN.
    """

    position: tuple[int, ...]
    outputs: tuple[slice, ...]
    inputs: tuple[slice, ...]  # output * stride - pad + position * dilation; the reverse when transposed


def taps(
    kernel: Sequence[int],
    outputs: Sequence[int],
    inputs: Sequence[int],
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Iterator[Tap]:
    """Yield a tap for each position in the kernel that meets the input.

    Each argument has an entry for each spatial axis. A tap's slices begin with one more, for the whole batch.
    """
    axes = zip(kernel, outputs, inputs, pad, stride, dilation, strict=True)
    for along_axes in itertools.product(*itertools.starmap(_taps_along_axis, axes)):
        position, output_slices, input_slices = zip(*along_axes, strict=True)
        yield Tap(position, (slice(None), *output_slices), (slice(None), *input_slices))


def _taps_along_axis(
    kernel: int, outputs: int, inputs: int, pad: int, stride: int, dilation: int
) -> Iterator[tuple[int, slice, slice]]:
    for position in range(kernel):
        offset = position * dilation - pad
        first, last = max(0, -(offset // stride)), min(outputs - 1, (inputs - 1 - offset) // stride)
        if first <= last:
            yield (
                position,
                slice(first, last + 1),
                slice(first * stride + offset, last * stride + offset + 1, stride),
            )


def windows(
    values: Array, kernel: Sequence[int], outputs: Sequence[int], reach: Sequence[Tap]
) -> Callable[[slice], Array]:
    """Return a function that gives rows of a convolution's im2col matrix, one for each output position."""
    # Along each axis, the input that an output meets at a position in the kernel, or -1 over padding.
    sources = [np.full(sizes, -1) for sizes in zip(outputs[1:], kernel, strict=True)]
    for tap in reach:
        for axis, source in enumerate(sources, 1):
            source[tap.outputs[axis], tap.position[axis - 1]] = range(values.shape[axis])[tap.inputs[axis]]
    padded = np.pad(values, [(0, 0), *[(0, 1)] * len(kernel), (0, 0)])
    positions = np.indices(kernel).reshape(len(kernel), -1)

    def rows(part: slice) -> Array:
        batch, *places = np.unravel_index(range(math.prod(outputs))[part], outputs)
        met = (source[place][:, at] for source, place, at in zip(sources, places, positions, strict=True))
        return np.asarray(padded[batch[:, None], *met].reshape(len(batch), -1))

    return rows
