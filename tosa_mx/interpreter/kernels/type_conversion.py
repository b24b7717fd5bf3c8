"""Casts, which `numerics` defines, and integer rescaling."""

from functools import partial

import numpy as np

from tosa_mx.formats import BOOL, I16, I32, I48, MX, BlockFormat, IntFormat, NumberFormat
from tosa_mx.interpreter.arithmetic import (
    apply_add,
    apply_scale_16,
    apply_scale_32,
    require_fits,
    scalar,
    truncate,
    zero_extend,
)
from tosa_mx.interpreter.doubtful_casts import check_cast_to_integer
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor, cast, is_real


def block_scaled(data: Tensor, scale: Tensor) -> Tensor:
    """Join the two operands in which the deprecated operators take a block-scaled tensor."""
    return Tensor(MX[data.format], data.data, scale.data)


def _planes(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Split a block-scaled tensor into its values and its scales."""
    block = MX[tensor.format]
    assert tensor.scales is not None
    return Tensor(block.value, tensor.data), Tensor(block.scale, tensor.scales)


@kernel
def cast_(step: Step, input_: Tensor, *, input_unsigned: bool) -> Tensor:
    if is_real(input_.format) and not is_real(step.format) and step.format is not BOOL:
        check_cast_to_integer(step, input_)
    return _cast(step, input_, step.elements[0], bool(input_unsigned))


def _cast(
    step: Step, operand: Tensor, to: NumberFormat | BlockFormat, input_unsigned: bool = False
) -> Tensor:
    machine = step.machine
    convert = cast if machine.unit is None else machine.unit.cast
    return convert(operand, to, input_unsigned=input_unsigned, scale_rule=machine.scale_rule)


@kernel
def cast_from_block_scaled(step: Step, input_data: Tensor, input_scale: Tensor) -> Tensor:
    return _cast(step, block_scaled(input_data, input_scale), step.format)


@kernel
def cast_to_block_scaled(step: Step, input_data: Tensor) -> tuple[Tensor, Tensor]:
    return _planes(_cast(step, input_data, MX[step.format]))


@kernel
def compose_block_scaled(step: Step, data: Tensor, scale: Tensor) -> Tensor:
    return block_scaled(data, scale)


@kernel
def decompose_block_scaled(step: Step, input_: Tensor) -> tuple[Tensor, Tensor]:
    return _planes(input_)


@kernel
def rescale(
    step: Step,
    input_: Tensor,
    multiplier: Tensor,
    shift: Tensor,
    input_zp: Tensor,
    output_zp: Tensor,
    *,
    scale32: bool,
    rounding_mode: str,
    per_channel: bool,
    input_unsigned: bool,
    output_unsigned: bool,
) -> Tensor:
    format_ = step.format
    assert isinstance(format_, IntFormat)
    scale = (
        partial(apply_scale_32, double_round=rounding_mode == "DOUBLE_ROUND") if scale32 else apply_scale_16
    )

    def rescaled(value: Array, zero_in: Array, zero_out: Array, multiplier: Array, shift: Array) -> Array:
        if input_unsigned:
            value, zero_in = zero_extend(value, input_.format), zero_extend(zero_in, input_.format)
        result = scale(value - zero_in, multiplier, shift)
        if output_unsigned:
            result = apply_add(result, zero_extend(zero_out, format_), I32)
            return truncate(np.clip(result, 0, (1 << format_.bits) - 1), format_)
        return np.clip(apply_add(result, zero_out, I32), format_.minimum, format_.maximum)

    factors = (multiplier, shift) if per_channel else (scalar(multiplier), scalar(shift))
    return step.map(rescaled, input_, scalar(input_zp), scalar(output_zp), *factors)


@kernel
def apply_scale(
    step: Step, value: Tensor, multiplier: Tensor, shift: Tensor, *, rounding_mode: str
) -> Tensor:
    """Compute MLIR's operator for the arithmetic inside RESCALE.

    As in RESCALE, a value of over 32 bits takes a 16-bit multiplier.
    """

    def scaled(number: Array, factor: Array, distance: Array) -> Array:
        if value.format.bits > 32:
            number = require_fits(number, I48, "the value")
            result = apply_scale_16(number, require_fits(factor, I16, "the multiplier"), distance)
        else:
            factor = require_fits(factor, I32, "the multiplier")
            result = apply_scale_32(number, factor, distance, rounding_mode == "DOUBLE_ROUND")
        return require_fits(result, step.format)

    return step.map(scaled, value, multiplier, shift)
