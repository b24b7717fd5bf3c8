"""NVVM's `convert.f32x2.to.*` operations, which are PTX's `cvt.rn.satfinite{.relu}`.

Each rounds two f32 values to nearest even, saturates to finite, and puts `a` in the **high** half of the
result: the opposite of memory order. `a` and `b` are numbers or arrays, and broadcast together.
"""

import warnings

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosa_mx.formats import F4E2M1FN, F6E2M3FN, F6E3M2FN, F8E4M3FN, F8E5M2, F8E8M0FNU, F32, FloatFormat
from tosa_mx.numerics import Array, as_array, encode, format_of, to_float64
from tosa_mx.support.errors import RoundingWarning, UsageError

__all__ = ["convert_f32x2_to_f4x2", "convert_f32x2_to_f6x2", "convert_f32x2_to_f8x2"]


def convert_f32x2_to_f4x2(a: ArrayLike, b: ArrayLike, relu: bool = False) -> Array:
    """Convert two values to f4E2M1FN, and return both codes in a uint8.

    Args:
        a, b: f32 numbers, for the upper half and the lower half.
        relu: Whether negative results become zero.
    """
    return _convert(a, b, F4E2M1FN, relu, np.uint8)


def convert_f32x2_to_f6x2(a: ArrayLike, b: ArrayLike, to: DTypeLike, relu: bool = False) -> Array:
    """Convert two values to f6E2M3FN or f6E3M2FN, and return both codes in a uint16.

    Each code takes one byte, whose top two bits are clear.

    Args:
        a, b: f32 numbers, for the upper half and the lower half.
        to: Which of the two formats.
        relu: Whether negative results become zero.
    """
    return _convert(a, b, _destination(to, F6E2M3FN, F6E3M2FN), relu, np.uint16)


def convert_f32x2_to_f8x2(a: ArrayLike, b: ArrayLike, to: DTypeLike, relu: bool = False) -> Array:
    """Convert two values to f8E4M3FN or f8E5M2, and return both codes in a uint16.

    Args:
        a, b: f32 numbers, for the upper half and the lower half.
        to: Which of the two formats.
        relu: Whether negative results become zero.
    """
    return _convert(a, b, _destination(to, F8E4M3FN, F8E5M2), relu, np.uint16)


def _destination(to: DTypeLike, *allowed: FloatFormat) -> FloatFormat:
    asked = format_of(to)
    for format in allowed:
        if asked is format:
            return format
    why = ", which the instruction cannot round to nearest" if asked is F8E8M0FNU else ""
    raise UsageError(f"f{allowed[0].bits}x2 holds {' or '.join(map(str, allowed))}, not {asked}{why}")


def _convert(a: ArrayLike, b: ArrayLike, format: FloatFormat, relu: bool, word: DTypeLike) -> Array:
    high, low = _as_f32(a, "a"), _as_f32(b, "b")
    try:
        np.broadcast_shapes(high.shape, low.shape)
    except ValueError:
        raise UsageError(f"a and b do not broadcast: their shapes are {high.shape} and {low.shape}") from None
    half = 4 * np.dtype(word).itemsize
    return np.asarray((_codes(high, format, relu).astype(word) << half) | _codes(low, format, relu))


def _codes(values: Array, format: FloatFormat, relu: bool) -> Array:
    codes = encode(values, format, saturate=True)
    if relu:
        codes = np.where(codes & format.sign_bit, np.uint8(0), codes)
    # Any NaN gives the highest positive code: a NaN in fp8, and the largest value in fp6 and fp4.
    return np.where(np.isnan(values), np.uint8(format.sign_bit - 1), codes)


def _as_f32(operand: ArrayLike, name: str) -> Array:
    """Return an operand as f32. The instruction reads f32 registers, so wider numbers are rounded first."""
    values = as_array(operand, name)
    # Large 32-bit integers might be f32 bit patterns, so they are refused, as in a model's inputs.
    limit = 2**F32.precision if values.dtype == np.int32 else 0
    if values.dtype in (np.int32, np.uint32) and ((values < -limit) | (values > limit)).any():
        raise UsageError(
            f"{name} is {values.dtype}, which could be f32 codes or numbers; give {name}.astype(np.float32) "
            f"if it holds numbers, or {name}.view(np.float32) if it holds codes (bit patterns)"
        )
    with np.errstate(invalid="ignore"):  # signalling NaNs
        if np.can_cast(values.dtype, np.float32):
            return values.astype(np.float32, copy=False)
        if values.dtype.kind not in "fiu":
            raise UsageError(f"{name} must hold real numbers, not {values.dtype}")
        rounded = encode(values, F32)
        if not np.array_equal(rounded, to_float64(values), equal_nan=True):
            warnings.warn(
                f"{name} was rounded from {values.dtype} to f32 first", RoundingWarning, stacklevel=4
            )
    return rounded
