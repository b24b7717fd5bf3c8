"""Converts between tensors, their codes and their values."""

import numpy as np

from tosa_mx.formats import MX, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, Tensor, code_dtype, decode


def tensor_of(codes: Array, format: NumberFormat, scales: Array | None = None) -> Tensor:
    """Return the tensor that has these codes. With scale bytes, it is block-scaled."""
    data = np.asarray(codes).astype(code_dtype(format), order="C").view(format.storage)
    if scales is None:
        return Tensor(format, data)
    return Tensor(MX[format], data, scales.astype(np.uint8, order="C"))


def codes_of(tensor: Tensor) -> Array:
    """Return the elements as unsigned integers of their own width."""
    return tensor.data.view(code_dtype(tensor.format))


def values_of(codes: Array, format: NumberFormat) -> Array:
    return decode(tensor_of(codes, format).data, format)


def every_value(format: NumberFormat) -> Array:
    """Return every value of a format, in the order of their codes."""
    return values_of(np.arange(1 << format.bits), format)


def smallest_normal(format: NumberFormat) -> float:
    """Return the smallest normal number, or zero for a format that has no subnormal numbers."""
    return 2.0**format.min_exponent if isinstance(format, FloatFormat) else 0
