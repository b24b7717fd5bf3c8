"""Equality of bits, in which all NaNs are alike."""

import numpy as np

from tosa_mx.formats import FloatFormat, NumberFormat
from tosa_mx.numerics.rounding import code_dtype
from tosa_mx.numerics.scale_rules import NAN_SCALE
from tosa_mx.numerics.tensor import Array, Tensor


def unequal_codes(wanted: Array, got: Array, format: NumberFormat) -> Array:
    """Return a mask of the codes that differ, other than those where both are NaNs."""
    wrong = np.asarray(wanted != got)
    if isinstance(format, FloatFormat) and format.nan_code is not None and format.signed and wrong.any():
        magnitude, last_number = format.sign_bit - 1, format.largest_code + format.has_infinity
        if (is_nan := wanted & magnitude > last_number).any():
            wrong &= ~(is_nan & (got & magnitude > last_number))
    return wrong


def unequal_elements(expected: Tensor, actual: Tensor) -> Array:
    """Return a mask of the elements that differ between two tensors of one shape.

    All elements under a NaN scale are alike. A scale that differs marks its whole block.
    """
    if expected.element != actual.element:
        return np.ones(expected.shape, bool)
    dtype = code_dtype(expected.format)
    wrong = unequal_codes(expected.data.view(dtype), actual.data.view(dtype), expected.format)
    if expected.scales is None or actual.scales is None:
        return wrong
    blocks, scales = wrong.reshape(expected.scales.size, -1), expected.scales.reshape(-1)
    blocks[scales == NAN_SCALE] = False
    blocks[scales != actual.scales.reshape(-1)] = True
    return blocks.reshape(expected.shape)
