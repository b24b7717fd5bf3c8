"""The terms that one element of a summing operator's result adds up."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosa_mx.numerics import Array

Index = tuple[int, ...]


def terms_of(operator: str, attributes: Mapping[str, Any], operands: Sequence[Array], index: Index) -> Array:
    """Return the terms of the result at `index`, in the specification's order, with any bias last."""
    if operator == "tosa.reduce_sum":
        axis = attributes["axis"]
        return np.asarray(np.moveaxis(operands[0], axis, -1)[index[:axis] + index[axis + 1 :]])
    if operator in ("tosa.matmul", "tosa.matmul_t"):
        left, right = operands[0], operands[1].mT if operator == "tosa.matmul" else operands[1]
        *batch, row, column = index
        return np.asarray(_matrix(left, batch)[row] * _matrix(right, batch)[column])
    batch_index, *place, channel = index
    image = operands[0][batch_index]
    if operator == "tosa.avg_pool2d":
        _, in_image = _window(attributes, attributes["kernel"], image.shape[:-1], place)
        window = image[..., channel][in_image]
        return np.asarray(window.ravel() / window.size)
    weights, biases = operands[1:]
    if operator == "tosa.depthwise_conv2d":
        source, multiple = divmod(channel, weights.shape[-1])
        image, kernel = image[..., source, None], weights[:, :, source, multiple, None]
    else:
        kernel = weights[channel]
    in_kernel, in_image = _window(attributes, kernel.shape[:-1], image.shape[:-1], place)
    return np.append(image[in_image] * kernel[in_kernel], biases[channel % biases.size])


def _matrix(matrices: Array, batch: Sequence[int]) -> Array:
    """Return the matrix of one batch. A batch axis that has size 1, or is missing, is broadcast."""
    sizes = matrices.shape[:-2]
    aligned = zip(batch[len(batch) - len(sizes) :], sizes, strict=True)
    return np.asarray(matrices[tuple(at % size for at, size in aligned)])


def _window(
    attributes: Mapping[str, Any], kernel: Sequence[int], image: Sequence[int], place: Sequence[int]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """Return the positions in the kernel and in the image that meet at one output, without the padding."""
    in_kernel, in_image = [], []
    for axis, output in enumerate(place):
        taps, stride = np.arange(kernel[axis]), attributes["stride"][axis]
        if "out_pad" in attributes:  # The convolution is transposed.
            inputs, remainders = np.divmod(output - attributes["out_pad"][2 * axis] - taps, stride)
            inputs[remainders != 0] = -1
        else:
            dilation = attributes["dilation"][axis] if "dilation" in attributes else 1
            inputs = output * stride - attributes["pad"][2 * axis] + taps * dilation
        is_inside = (inputs >= 0) & (inputs < image[axis])
        in_kernel.append(taps[is_inside])
        in_image.append(inputs[is_inside])
    return np.ix_(*in_kernel), np.ix_(*in_image)
