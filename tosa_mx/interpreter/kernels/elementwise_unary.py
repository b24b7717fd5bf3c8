"""Elementwise operators of one operand."""

import numpy as np

from tosa_mx.formats import FloatFormat, IntFormat
from tosa_mx.interpreter.arithmetic import apply_sub, scalar
from tosa_mx.interpreter.step import Step, elementwise_kernels, kernel
from tosa_mx.numerics import Array, Tensor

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
    if isinstance(step.format, FloatFormat):
        return step.map_narrow(np.abs, input1)
    return step.map_narrow(
        lambda value: apply_sub(np.maximum(value, 0), np.minimum(value, 0), step.format), input1
    )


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

    def negated(value: Array, zero_in: Array, zero_out: Array) -> Array:
        if format_.bits >= 32:  # the zero points are 0
            return apply_sub(zero_in, value, format_)
        result: Array = np.add(zero_in, zero_out, dtype=f"int{2 * format_.bits}") - value
        return result.clip(format_.minimum, format_.maximum)

    return step.map_narrow(negated, input1, scalar(input1_zp), scalar(output_zp))
