"""The specification's helper functions, on arrays of float64 or int64.

Those that add, subtract and compare also take the narrower numbers of `Step.map_narrow`.
"""

import numpy as np

from tosa_mx.formats import I32, FloatFormat, IntFormat, NumberFormat
from tosa_mx.interpreter.failures import require, require_between
from tosa_mx.numerics import Array, Tensor, low_bits


def require_fits(values: Array, format_: NumberFormat, what: str = "the result") -> Array:
    """Return `values`, after failing the run if `format_` is an integer type that cannot hold them."""
    if isinstance(format_, IntFormat):
        require_between(values, format_.minimum, format_.maximum, f"{what} {{}} overflows {format_}")
    return values


def number_type(format_: NumberFormat) -> type[np.int64 | np.float64]:
    return np.int64 if isinstance(format_, IntFormat) else np.float64


def accumulated(total: Array, accumulator: NumberFormat) -> Array:
    """Return a sum as an accumulator gives it.

    A float sum starts from +0, so -0 becomes +0, in place. An integer sum must fit the accumulator.
    """
    if total.dtype.kind == "f":
        return np.add(total, 0.0, out=total)
    return require_fits(total, accumulator, "the sum")


def apply_add(a: Array, b: Array, format_: NumberFormat) -> Array:
    total: Array = a + b
    if isinstance(format_, IntFormat):
        # A sum that wraps lands on the wrong side of `a`.
        fits = (total < a) == (b < 0) if _wraps(total, format_) else _within(total, format_)
        require(fits, f"{{}} + {{}} overflows {format_}", a, b)
    return total


def apply_sub(a: Array, b: Array, format_: NumberFormat) -> Array:
    difference: Array = a - b
    if isinstance(format_, IntFormat):
        # A difference that wraps has the wrong sign.
        fits = (difference < 0) == (a < b) if _wraps(difference, format_) else _within(difference, format_)
        require(fits, f"{{}} - {{}} overflows {format_}", a, b)
    return difference


def apply_max(a: Array, b: Array, nan_mode: str) -> Array:
    if _numpy_agrees(a, b, nan_mode):
        return np.maximum(a, b)
    return _choose((a >= b) | _first_wins_by_nan(a, b, nan_mode), a, b)


def apply_min(a: Array, b: Array, nan_mode: str) -> Array:
    if _numpy_agrees(a, b, nan_mode):
        return np.minimum(a, b)
    return _choose((a < b) | _first_wins_by_nan(a, b, nan_mode), a, b)


def index_of_max(values: Array, axis: int, nan_mode: str) -> Array:
    """Return the index of the first maximum along an axis, keeping that axis with size 1.

    A NaN counts as the greatest value, or as the least if `nan_mode` is IGNORE.
    """
    if nan_mode == "IGNORE" and values.dtype.kind == "f":
        greatest = np.where(np.isnan(values), -np.inf, values).max(axis, keepdims=True)
        values = values == greatest
    return np.asarray(np.argmax(values, axis, keepdims=True))


def index_of_min(values: Array, axis: int, nan_mode: str) -> Array:
    return index_of_max(-values if values.dtype.kind == "f" else ~values, axis, nan_mode)


def apply_scale_32(value: Array, multiplier: Array, shift: Array, double_round: bool = False) -> Array:
    half = _rounding_term(multiplier, shift)
    require((value >= -half) & (value < half), "{} does not fit in the {} bits of the shift", value, shift)
    if double_round:
        half = half + (shift > 31) * np.where(value >= 0, 1 << 30, -(1 << 30))
    return np.asarray((value * multiplier + half) >> shift)


def apply_scale_16(value: Array, multiplier: Array, shift: Array) -> Array:
    half = _rounding_term(multiplier, shift)
    return require_fits((value * multiplier + half) >> shift, I32, "the scaled value")


def zero_extend(values: Array, format_: NumberFormat) -> Array:
    return values & ((1 << format_.bits) - 1)


def truncate(values: Array, format_: NumberFormat) -> Array:
    """Return the low bits of integers, sign-extended. As in the specification, floats are unchanged."""
    return values if isinstance(format_, FloatFormat) else low_bits(values, format_)


def scalar(tensor: Tensor) -> Tensor:
    """Return an operand of shape [1], such as a zero point, with rank 0 so that it broadcasts."""
    return Tensor(tensor.format, tensor.data.reshape(()))


def _numpy_agrees(a: Array, b: Array, nan_mode: str) -> bool:
    """Return whether numpy's maximum and minimum will do. They propagate NaN, and give either of 0 and -0."""
    return a.dtype.kind != "f" or (nan_mode == "PROPAGATE" and not (a == b).any())


def _choose(condition: Array, a: Array, b: Array) -> Array:
    """Return what `np.where` would for arrays of one dtype, without the branches that make it slow."""
    a_bits, b_bits = a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}")
    chosen: Array = (a_bits ^ b_bits) * condition
    chosen ^= b_bits
    return chosen.view(a.dtype)


def _wraps(values: Array, format_: IntFormat) -> bool:
    """Return whether the array has no more bits than the format, so that an overflow wraps around."""
    return 8 * values.itemsize == format_.bits


def _within(values: Array, format_: IntFormat) -> Array:
    return (values >= format_.minimum) & (values <= format_.maximum)


def _first_wins_by_nan(a: Array, b: Array, nan_mode: str) -> Array:
    return np.isnan(a if nan_mode == "PROPAGATE" else b)


def _rounding_term(multiplier: Array, shift: Array) -> Array:
    require(multiplier >= 0, "the multiplier {} is negative", multiplier)
    require((shift >= 2) & (shift <= 62), "the shift {} is outside 2..62", shift)
    return np.asarray(1 << (shift - 1))
