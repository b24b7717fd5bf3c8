"""Elementwise operators of one operand."""

import numpy as np

from tosa_mx.formats import IntFormat
from tosa_mx.interpreter.failures import require_between
from tosa_mx.interpreter.step import Step, elementwise_kernels, kernel
from tosa_mx.numerics import Array, Tensor, code_dtype

elementwise_kernels(
    narrow=True,
    bitwise_not=np.invert,
    ceil=np.ceil,
    floor=np.floor,
    logical_not=np.logical_not,
    reciprocal=np.reciprocal,
)
elementwise_kernels(
    cos=np.cos,
    exp=np.exp,
    log=np.log,
    rsqrt=lambda value: 1 / np.sqrt(value),
    sin=np.sin,
)


@kernel
def abs_(step: Step, input1: Tensor) -> Tensor:
    format_ = step.format
    if isinstance(format_, IntFormat):
        return step.map_narrow(lambda value: np.abs(_negatable(value, format_)), input1)
    if format_ is input1.format and format_.has_infinity:
        magnitudes = input1.data.view(code_dtype(format_)) & (format_.sign_bit - 1)
        if magnitudes.max() <= format_.largest_code + 1:  # No NaN needs to be made canonical.
            return Tensor(format_, np.asarray(magnitudes, order="C").view(format_.storage))
    return step.map_narrow(np.abs, input1)


@kernel
def clz(step: Step, input1: Tensor) -> Tensor:
    def leading_zeros(value: Array) -> Array:
        bits = value.astype(f"uint{step.format.bits}")
        for distance in (1, 2, 4, 8, 16, 32):  # set every bit below the highest
            bits |= bits >> distance
        return np.asarray(np.bitwise_count(~bits))

    return step.map_narrow(leading_zeros, input1)


@kernel
def negate(step: Step, input1: Tensor, input1_zp: Tensor, output_zp: Tensor) -> Tensor:
    format_ = step.format
    if not isinstance(format_, IntFormat):
        return step.map_narrow(np.negative, input1)
    if format_.bits >= 32:  # the zero points are 0
        return step.map_narrow(lambda value: -_negatable(value, format_), input1)
    # The result is `offset - value`, saturated. Saturating the value first lets us compute in its own type.
    offset = input1_zp.data.item() + output_zp.data.item()
    bounds = np.clip([offset - format_.maximum, offset - format_.minimum], format_.minimum, format_.maximum)
    wrapped_offset, low, high = np.array([offset, *bounds]).astype(format_.storage)
    return step.map_narrow(lambda value: wrapped_offset - value.clip(low, high), input1)


def _negatable(integers: Array, format_: IntFormat) -> Array:
    """Return the integers, after failing the run if one is the minimum, which has no negative."""
    return require_between(integers, format_.minimum + 1, format_.maximum, f"0 - {{}} overflows {format_}")
