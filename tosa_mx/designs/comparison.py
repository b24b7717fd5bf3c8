"""Where a result is not *exact*, and where it does not *conform*.

Both give a mask with a row for each block (or element, in a plain cast) and a column for each lane.
A wrong scale marks its whole row.
"""

import numpy as np

from tosa_mx.designs.blocks import E8M0
from tosa_mx.designs.codes import codes_of
from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.formats import FloatFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, decode
from tosa_mx.precision import cast_violations


def differences(conversion: Conversion, expected: Tensor, actual: Tensor) -> Array:
    """Unequal bits, but all NaNs are alike, and the elements of a NaN block are open."""
    wanted, got = (codes_of(tensor).reshape(-1, conversion.lanes) for tensor in (expected, actual))
    wrong = unequal_codes(wanted, got, expected.format)
    if expected.scales is not None and actual.scales is not None:
        wrong[expected.scales.reshape(-1) == NAN_SCALE] = False
        wrong[(expected.scales != actual.scales).reshape(-1)] = True
    return wrong


def unequal_codes(wanted: Array, got: Array, format: NumberFormat) -> Array:
    """All NaNs are alike."""
    wrong: Array = wanted != got
    if isinstance(format, FloatFormat) and format.nan_code is not None:
        first_nan = format.largest_code + format.has_infinity + 1
        magnitude = format.sign_bit - 1
        wrong &= np.minimum(wanted & magnitude, got & magnitude) < first_nan
    return wrong


def violations(conversion: Conversion, operand: Tensor, actual: Tensor) -> Array:
    """What TOSA's precision requirements do not allow. NVVM allows nothing but the exact result."""
    if conversion.kind is CastKind.NVVM:
        return differences(conversion, conversion.expected(operand), actual)
    return cast_violations(operand, actual, input_unsigned=conversion.unsigned).reshape(-1, conversion.lanes)


def lane_values(conversion: Conversion, tensor: Tensor) -> Array:
    """The elements in rows, without their scales."""
    return decode(tensor.data, tensor.format).reshape(-1, conversion.lanes)


def scale_values(tensor: Tensor) -> Array:
    """As a column."""
    assert tensor.scales is not None
    return decode(tensor.scales, E8M0).reshape(-1, 1)
