"""The precision requirements of CAST and RESCALE."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.formats import BOOL, F8E4M3FN, F32, BlockFormat, FloatFormat, IntFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import (
    Array,
    Tensor,
    cast,
    code_dtype,
    decode,
    flushed,
    normal_min,
    real_values,
    spacing,
)
from tosa_mx.precision.accuracy import inaccurate_beyond
from tosa_mx.precision.allowance import Allowance
from tosa_mx.precision.ulps import MAY_FLUSH, ulp, within


def cast_violations(operand: Tensor, actual: Tensor, *, input_unsigned: bool = False) -> Array:
    """Mark the elements of `actual` that no conforming cast gives. A wrong scale marks its whole block."""
    return cast_allowance(operand, actual, input_unsigned).violations


def cast_allowance(operand: Tensor, actual: Tensor, input_unsigned: bool) -> Allowance:
    """Apply the requirement for a cast between the two tensors' types."""
    source, result = operand.format, actual.format
    inputs = operand.data.view(code_dtype(source)) if input_unsigned else decode(operand.data, source)
    outputs = decode(actual.data, result)
    with np.errstate(all="ignore"):
        if isinstance(actual.element, BlockFormat):
            return to_block_allowance(inputs, cast(operand, actual.element), actual)
        if not isinstance(result, FloatFormat):
            wanted = real_values(cast(operand, result, input_unsigned=input_unsigned))
            is_predictable = (inputs == inputs) | (result is BOOL)  # no integer is right for a NaN
            bound = np.where(is_predictable, 0, np.inf)
            return Allowance("exact", np.asarray((outputs != wanted) & is_predictable), wanted, bound, bound)
        if isinstance(operand.element, BlockFormat):
            return _from_block(inputs, _scale_of_each(operand), outputs, result)
        if not isinstance(source, FloatFormat):
            bound = ulp(inputs, result) / 2
            return Allowance(
                "within 0.5 ulp", ~within(outputs, inputs, bound, bound, result), inputs, bound, bound
            )
        # Subnormal inputs may be flushed: all of them, or none.
        readings = [inputs, flushed(inputs, source)] if source in MAY_FLUSH else [inputs]
        return min((_rounding(each, outputs, result) for each in readings), key=lambda x: x.violations.sum())


def to_block_allowance(inputs: Array, expected: Tensor, actual: Tensor) -> Allowance:
    """Apply `tosa_reference_check_scale`, for scales that are powers of two."""
    wanted, got = _scale_of_each(expected), _scale_of_each(actual)
    reference, ulps = inputs / got, 2 if actual.format is F8E4M3FN else 1
    bound = ulp(reference, actual.format) * ulps
    allowed = within(decode(actual.data, actual.format), reference, bound, bound, actual.format)
    violations = scale_violations(wanted, got) | ~(allowed | np.isnan(wanted))
    bound = np.where(np.isnan(wanted), np.inf, bound * got)
    return Allowance(f"within {ulps} ulp, under a scale within one step", violations, inputs, bound, bound)


def scale_violations(wanted: Array, got: Array) -> Array:
    """Mark the scales that are more than one step from those wanted.

    The specification allows one ulp. Below a scale that reaches zero, and would let any smaller scale pass.
    """
    return np.asarray(~(np.isnan(wanted) | ((wanted / 2 <= got) & (got <= wanted * 2))))


def inexact_rescale_allowance(operation: Operation, operands: Sequence[Tensor], actual: Tensor) -> Allowance:
    """Apply the bound of INEXACT_ROUND, which leaves room for the arithmetic to be done in f32."""

    def numbers(tensor: Tensor, side: str) -> Array:
        is_unsigned = operation.attributes[f"{side}_unsigned"]
        return real_values(tensor) & ((1 << tensor.format.bits) - 1 if is_unsigned else -1)

    input_, multiplier, shift, input_zp, output_zp = operands
    shifted = (numbers(input_, "input") - numbers(input_zp, "input")).astype(np.float64)
    scaled = (shifted * real_values(multiplier) * np.exp2(-real_values(shift))).reshape(actual.shape)
    reference = scaled + numbers(output_zp, "output").item()
    bound = 0.5 + (3 * np.abs(scaled) + np.abs(reference)) * 2.0**-F32.precision
    format = actual.format
    assert isinstance(format, IntFormat)
    lowest = 0 if operation.attributes["output_unsigned"] else format.minimum
    ends = (np.ceil(reference - bound), np.floor(reference + bound))
    low, high = (np.clip(end, lowest, lowest + (1 << format.bits) - 1) for end in ends)
    got, radius = numbers(actual, "output"), (high - low) / 2
    violations = np.asarray((got < low) | (got > high))
    return Allowance(
        "within the bound for INEXACT_ROUND", violations, np.asarray(low + radius), radius, radius
    )


def _scale_of_each(tensor: Tensor) -> Array:
    """Return, for each element, the value of its block's scale."""
    assert isinstance(tensor.element, BlockFormat) and tensor.scales is not None
    return decode(tensor.scales, tensor.element.scale).repeat(tensor.element.size, axis=-1)


def _from_block(elements: Array, scales: Array, outputs: Array, format: FloatFormat) -> Allowance:
    """Apply `tosa_reference_check_from_block`, as the specification's pull request 99 tightened it."""
    reference, bound = elements * scales, ulp(elements, format) / 2 * scales
    smallest_step = normal_min(format) * 2.0**-format.fraction_bits
    bound = np.where(bound > 0, np.maximum(bound, smallest_step), 0)
    violations = ~within(outputs, reference, bound, bound, format)
    # The ulp is taken before scaling. So for an element below the result type's normal numbers, the bound
    # is many ulps of the result, and can exceed the result itself.
    allowance = Allowance("within 0.5 ulp", violations, reference, bound, bound)
    return inaccurate_beyond(spacing(reference, format), allowance, outputs, format)


def _rounding(inputs: Array, outputs: Array, format: FloatFormat) -> Allowance:
    """Judge a cast between floats. It may round to nearest or toward zero, and must keep the sign."""
    unit = ulp(inputs, format)
    right_sign = (np.signbit(inputs) == np.signbit(outputs)) | np.isnan(outputs)
    # A whole step above the largest value, even rounding toward zero overflows. No cast may saturate there.
    overflows = np.abs(inputs) >= format.largest + spacing(np.asarray(format.largest), format)
    below = np.where(overflows, 0, unit)
    allowed = np.asarray(within(outputs, inputs, below, unit / 2, format) & right_sign)
    return Allowance("rounded to nearest or toward zero, with its sign", ~allowed, inputs, below, unit / 2)
