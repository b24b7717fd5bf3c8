"""Finds where a result is not exact, and where it does not conform.

Each mask has a row for each block (or element, in a plain cast) and a column for each lane.
A wrong scale marks its whole row.
"""

from tosa_mx.designs.blocks import E8M0
from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.numerics import Array, Tensor, decode, unequal_elements
from tosa_mx.precision import cast_violations


def differences(conversion: Conversion, expected: Tensor, actual: Tensor) -> Array:
    """Return where the bits differ. All NaNs are alike, as are all elements under a NaN scale."""
    return unequal_elements(expected, actual).reshape(-1, conversion.lanes)


def violations(conversion: Conversion, operand: Tensor, actual: Tensor) -> Array:
    """Return where a result breaks TOSA's precision requirements. NVVM allows only the exact result."""
    if conversion.kind is CastKind.NVVM:
        return differences(conversion, conversion.expected(operand), actual)
    return cast_violations(operand, actual, input_unsigned=conversion.unsigned).reshape(-1, conversion.lanes)


def lane_values(conversion: Conversion, tensor: Tensor) -> Array:
    """Return the elements without their scales, with a row for each block."""
    return decode(tensor.data, tensor.format).reshape(-1, conversion.lanes)


def scale_values(tensor: Tensor) -> Array:
    """Return the value of each block's scale, as a column."""
    assert tensor.scales is not None
    return decode(tensor.scales, E8M0).reshape(-1, 1)
