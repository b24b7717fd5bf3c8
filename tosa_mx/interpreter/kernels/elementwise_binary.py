"""Elementwise operators of two operands."""

from functools import partial

import numpy as np

from tosa_mx.formats import I8, I16, I32, IntFormat, NumberFormat
from tosa_mx.interpreter.arithmetic import apply_add, apply_max, apply_min, apply_sub, require_fits, truncate
from tosa_mx.interpreter.failures import require
from tosa_mx.interpreter.step import Step, elementwise_kernels, kernel
from tosa_mx.numerics import Array, Tensor, decode

elementwise_kernels(
    bitwise_and=np.bitwise_and,
    bitwise_or=np.bitwise_or,
    bitwise_xor=np.bitwise_xor,
    logical_and=np.logical_and,
    logical_or=np.logical_or,
    logical_xor=np.logical_xor,
)


@kernel
def add(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map_basic(np.add, partial(apply_add, format_=step.format), input1, input2)


@kernel
def sub(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map_basic(np.subtract, partial(apply_sub, format_=step.format), input1, input2)


@kernel
def maximum(step: Step, input1: Tensor, input2: Tensor, *, nan_mode: str) -> Tensor:
    return step.map(partial(apply_max, nan_mode=nan_mode), input1, input2)


@kernel
def minimum(step: Step, input1: Tensor, input2: Tensor, *, nan_mode: str) -> Tensor:
    return step.map(partial(apply_min, nan_mode=nan_mode), input1, input2)


@kernel
def mul(step: Step, input1: Tensor, input2: Tensor, shift: Tensor) -> Tensor:
    distance = shift.data.item()
    most = 63 if input1.format is I32 else 0
    require(np.bool_(0 <= distance <= most), f"the shift {distance} is outside 0..{most}")
    if distance == 0:
        return step.map_basic(np.multiply, lambda a, b: truncate(a * b, step.format), input1, input2)
    # Shift by all but one bit before adding the rounding term, which could overflow int64 if it were added to
    # the whole product.
    return step.map(lambda a, b: require_fits((((a * b) >> (distance - 1)) + 1) >> 1, I32), input1, input2)


@kernel
def intdiv(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    format_ = step.format
    assert isinstance(format_, IntFormat)

    def quotient(a: Array, b: Array) -> Array:
        require(b != 0, "{} is divided by zero", a)
        require((a != format_.minimum) | (b != -1), f"{{}} / -1 overflows {format_}", a)
        return np.asarray((a - np.fmod(a, b)) // b)  # toward zero

    return step.map(quotient, input1, input2)


@kernel
def pow_(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    def power(a: Array, b: Array) -> Array:
        require(np.isfinite(a) & np.isfinite(b), "{} ** {} has an operand that is not finite", a, b)
        require(a >= 0, "{} ** {} has a negative base", a, b)
        require((a > 0) | (b > 0), "{} ** {} needs a positive exponent", a, b)
        return np.power(a, b)

    return step.map(power, input1, input2)


@kernel
def arithmetic_right_shift(step: Step, input1: Tensor, input2: Tensor, *, round: bool) -> Tensor:
    def shifted(value: Array, distance: Array) -> Array:
        result: Array = value >> _shift(distance, step.format)
        return result + ((distance > 0) & (value >> np.maximum(distance - 1, 0))) if round else result

    return step.map(shifted, input1, input2)


@kernel
def logical_left_shift(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map(lambda a, b: truncate(a << _shift(b, step.format), step.format), input1, input2)


@kernel
def logical_right_shift(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    def shifted(value: Array, distance: Array) -> Array:
        unsigned = f"uint{step.format.bits}"
        bits = value.astype(unsigned) >> _shift(distance, step.format).astype(unsigned)
        return truncate(bits.astype(np.int64), step.format)

    return step.map(shifted, input1, input2)


@kernel
def table(step: Step, input1: Tensor, table: Tensor) -> Tensor:
    entries = decode(table.data, table.format)
    size = 256 if input1.format is I8 else 513
    require(np.bool_(len(entries) == size), f"the table has {len(entries)} entries, not {size}")

    def interpolated(value: Array) -> Array:
        index, fraction = np.divmod(value + 32768, 128)
        slope = require_fits(entries[index + 1] - entries[index], I16, "the slope")
        return np.asarray((entries[index] << 7) + slope * fraction)

    return step.map((lambda value: entries[value + 128]) if input1.format is I8 else interpolated, input1)


def _shift(distance: Array, format_: NumberFormat) -> Array:
    allowed = (distance >= 0) & (distance < format_.bits)
    require(allowed, f"the shift {{}} is outside 0..{format_.bits - 1}", distance)
    return distance
