"""Elementwise operators of two operands."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tosa_mx.formats import I8, I16, I32, IntFormat, NumberFormat
from tosa_mx.interpreter.arithmetic import apply_add, apply_max, apply_min, apply_sub, require_fits
from tosa_mx.interpreter.failures import require, require_between
from tosa_mx.interpreter.step import Step, elementwise_kernels, kernel
from tosa_mx.numerics import Array, Tensor, decode
from tosa_mx.verdicts import NEGATIVE_BASE

elementwise_kernels(
    narrow=True,
    bitwise_and=np.bitwise_and,
    bitwise_or=np.bitwise_or,
    bitwise_xor=np.bitwise_xor,
    logical_and=np.logical_and,
    logical_or=np.logical_or,
    logical_xor=np.logical_xor,
)


@kernel
def add(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map_narrow(_checked(np.add, apply_add, step.format), input1, input2)


@kernel
def sub(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map_narrow(_checked(np.subtract, apply_sub, step.format), input1, input2)


@kernel
def maximum(step: Step, input1: Tensor, input2: Tensor, *, nan_mode: str) -> Tensor:
    return step.map_narrow(partial(apply_max, nan_mode=nan_mode), input1, input2)


@kernel
def minimum(step: Step, input1: Tensor, input2: Tensor, *, nan_mode: str) -> Tensor:
    return step.map_narrow(partial(apply_min, nan_mode=nan_mode), input1, input2)


@kernel
def mul(step: Step, input1: Tensor, input2: Tensor, shift: Tensor) -> Tensor:
    distance = shift.data.item()
    if distance == 0:  # an integer product keeps its low bits
        is_integer = isinstance(step.format, IntFormat)
        multiply = partial(np.multiply, dtype=step.format.storage) if is_integer else np.multiply
        return step.map_narrow(multiply, input1, input2)
    most = 63 if input1.format is I32 else 0
    require(np.bool_(0 <= distance <= most), f"the shift {distance} is outside 0..{most}")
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
        if format_.bits <= 32:  # float64 is precise enough that truncating its quotient is always right.
            return np.asarray(a / b).astype(format_.storage)
        return np.asarray((a - np.fmod(a, b)) // b)  # toward zero

    return step.map_narrow(quotient, input1, input2)


@kernel
def pow_(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    def power(a: Array, b: Array) -> Array:
        require(np.isfinite(a) & np.isfinite(b), "{} ** {} has an operand that is not finite", a, b)
        require(a >= 0, f"{{}} ** {{}} {NEGATIVE_BASE}", a, b)
        require((a > 0) | (b > 0), "{} ** {} needs a positive exponent", a, b)
        return np.power(a, b)

    return step.map(power, input1, input2)


@kernel
def arithmetic_right_shift(step: Step, input1: Tensor, input2: Tensor, *, round: bool) -> Tensor:
    def shifted(value: Array, distance: Array) -> Array:
        result: Array = value >> _shift(distance, step.format)
        return result + ((distance > 0) & (value >> np.maximum(distance - 1, 0))) if round else result

    return step.map_narrow(shifted, input1, input2)


@kernel
def logical_left_shift(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map_narrow(lambda a, b: a << _shift(b, step.format), input1, input2)


@kernel
def logical_right_shift(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    def shifted(value: Array, distance: Array) -> Array:
        unsigned = f"uint{step.format.bits}"
        bits = np.right_shift(value, _shift(distance, step.format), dtype=unsigned, casting="unsafe")
        return np.asarray(bits).view(step.format.storage)

    return step.map_narrow(shifted, input1, input2)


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


def _checked(plain: np.ufunc, checking: Callable[..., Array], format_: NumberFormat) -> Callable[..., Array]:
    """Return the function that checks for overflow if the format is an integer, and else the plain one."""
    return partial(checking, format_=format_) if isinstance(format_, IntFormat) else plain


def _shift(distance: Array, format_: NumberFormat) -> Array:
    most = format_.bits - 1
    return require_between(distance, 0, most, f"the shift {{}} is outside 0..{most}")
