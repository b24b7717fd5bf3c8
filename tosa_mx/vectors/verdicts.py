"""Where a result is not *exact*, and where it does not *conform*.

Both give a mask with a row for each block (or element, in a plain cast) and a column for each lane.
A wrong scale marks its whole row.
"""

import numpy as np

from tosa_mx.formats import BF16, F8E4M3FN, F16, F32, MXINT8, SCALE, FloatFormat, NumberFormat
from tosa_mx.numerics.rounding import decode
from tosa_mx.numerics.scale_rules import NAN_SCALE
from tosa_mx.numerics.tensor import Array, Tensor
from tosa_mx.vectors.codes import codes_of, spacing
from tosa_mx.vectors.conversions import Conversion, Kind

_MAY_FLUSH = (BF16, F16, F32)


def differences(conversion: Conversion, expected: Tensor, actual: Tensor) -> Array:
    """Unequal bits, but all NaNs are alike, and the elements of a NaN block are open."""
    wanted, got = (codes_of(tensor).reshape(-1, conversion.lanes) for tensor in (expected, actual))
    wrong: Array = wanted != got
    format = expected.format
    if isinstance(format, FloatFormat) and format.nan_code is not None:
        first_nan = format.largest_code + format.has_infinity + 1
        wrong &= np.minimum(wanted & format.sign_bit - 1, got & format.sign_bit - 1) < first_nan
    if expected.scales is not None and actual.scales is not None:
        wrong[expected.scales.reshape(-1) == NAN_SCALE] = False
        wrong[(expected.scales != actual.scales).reshape(-1)] = True
    return wrong


def violations(conversion: Conversion, operand: Tensor, expected: Tensor, actual: Tensor) -> Array:
    """What the precision requirements of CAST do not allow."""
    if conversion.kind is Kind.NVVM or not (conversion.kind is Kind.ENCODE or _is_float(conversion.result)):
        return differences(conversion, expected, actual)
    inputs, outputs = input_values(conversion, operand), lane_values(conversion, actual)
    with np.errstate(all="ignore"):
        if conversion.kind is Kind.ENCODE:
            return ~_to_block_allows(inputs, outputs, expected, actual)
        if conversion.kind is Kind.DECODE:
            return ~_from_block_allows(inputs, scale_values(operand), outputs, conversion.result)
        if not _is_float(conversion.source):
            bound = _ulp(inputs, conversion.result) / 2
            return ~_within(outputs, inputs, bound, bound, conversion.result)
        # Subnormal inputs may be flushed: all of them, or none.
        readings = [
            inputs,
            *([flushed(inputs, conversion.source)] if conversion.source in _MAY_FLUSH else []),
        ]
        return min((~_rounding_allows(each, outputs, conversion.result) for each in readings), key=np.sum)


def lane_values(conversion: Conversion, tensor: Tensor) -> Array:
    """The elements in rows, without their scales."""
    return decode(tensor.data, tensor.format).reshape(-1, conversion.lanes)


def input_values(conversion: Conversion, operand: Tensor) -> Array:
    values = lane_values(conversion, operand)
    return codes_of(operand).reshape(values.shape) if conversion.unsigned else values


def scale_values(tensor: Tensor) -> Array:
    """As a column."""
    assert tensor.scales is not None
    return decode(tensor.scales, SCALE).reshape(-1, 1)


def flushed(values: Array, format: NumberFormat) -> Array:
    """With a zero of the same sign for each value that is below the format's normal numbers."""
    if not isinstance(format, FloatFormat):
        return values
    return np.where(np.abs(values) < 2.0**format.min_exponent, np.copysign(0, values), values)


def _to_block_allows(inputs: Array, outputs: Array, expected: Tensor, actual: Tensor) -> Array:
    """`tosa_reference_check_scale`."""
    assert expected.scales is not None and actual.scales is not None
    wanted, got = (scales.reshape(-1, 1).astype(np.int64) for scales in (expected.scales, actual.scales))
    # By the letter, one ulp below a scale reaches zero, which would let any smaller scale pass.
    scale_allowed = (np.abs(got - wanted) <= 1) & (got != NAN_SCALE)
    reference = inputs / scale_values(actual)
    bound = _ulp(reference, actual.format) * (2 if actual.format is F8E4M3FN else 1)
    return np.asarray(
        (wanted == NAN_SCALE) | scale_allowed & _within(outputs, reference, bound, bound, actual.format)
    )


def _from_block_allows(elements: Array, scales: Array, outputs: Array, format: NumberFormat) -> Array:
    """`tosa_reference_check_from_block`."""
    assert isinstance(format, FloatFormat)
    bound = _ulp(elements, format) * scales
    bound = np.where(bound > 0, np.maximum(bound, 2.0**format.min_exponent), 0)
    return _within(outputs, elements * scales, bound, bound, format)


def _rounding_allows(inputs: Array, outputs: Array, format: NumberFormat) -> Array:
    """Between floats, rounding may be to nearest or toward zero, and even a zero keeps its sign."""
    ulp = _ulp(inputs, format)
    right_sign = (np.signbit(inputs) == np.signbit(outputs)) | np.isnan(outputs)
    return np.asarray(_within(outputs, inputs, ulp, ulp / 2, format) & right_sign)


def _ulp(reference: Array, format: NumberFormat) -> Array:
    """As `tosa_reference_check_fp` has it: a float allows no error at zero, infinity or NaN."""
    has_ulp = np.isfinite(reference) & (reference != 0) | (format is MXINT8)
    return np.where(has_ulp, spacing(reference, format), 0)


def _within(test: Array, reference: Array, below: Array, above: Array, format: NumberFormat) -> Array:
    """`tosa_reference_check_fp_bnd`, with a bound on each side of the reference's magnitude."""
    negative = reference < 0
    test = np.where(negative, -test, test)
    magnitude = np.abs(reference.astype(np.float64))
    low, high = magnitude - below, magnitude + above
    if not isinstance(format, FloatFormat) or format.nan_code is None:
        cap = np.where(negative & (format is MXINT8), 2, format.largest)
        return np.asarray(np.isnan(reference) | (np.minimum(low, cap) <= test) & (test <= high))
    low, high = (np.where(limit > format.largest, np.inf, limit) for limit in (low, high))
    low = np.where(low < -format.largest, -np.inf, low)
    allowed = (low <= test) & (test <= high)
    if format in _MAY_FLUSH:
        allowed |= (test == 0) & (low < 2.0**format.min_exponent)
    if not format.has_infinity:
        allowed |= np.isnan(test) & (high == np.inf)
    return np.where(np.isnan(reference), np.isnan(test), allowed)


def _is_float(format: NumberFormat) -> bool:
    return isinstance(format, FloatFormat)
