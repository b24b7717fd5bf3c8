"""The one rounding core, which decodes stored elements exactly, and rounds real numbers to them.

Values are held as float64, in which every narrower float is a normal number and every step but the one
rounding is exact. So a flush-to-zero mode that another library left on changes nothing.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.formats import BF16, F32, F64, FloatFormat, NumberFormat
from tosa_mx.numerics.chunks import map_elements
from tosa_mx.numerics.float_mode import keeps_subnormals, require_round_to_nearest
from tosa_mx.numerics.tensor import Array

_EXPONENT_FIELD = F64.largest_code + 1

# The narrowest formats are rounded by a table, whose index is a float64 cut to this many fraction bits.
_TABLE_FRACTION_BITS = 5
_TABLE_DROPS = F64.fraction_bits - _TABLE_FRACTION_BITS


def code_dtype(format: NumberFormat) -> np.dtype[Any]:
    """Return the unsigned integer dtype that is as wide as a stored element."""
    return np.dtype(f"u{np.dtype(format.storage).itemsize}")


def is_real(format: NumberFormat) -> bool:
    """Return whether the format holds real numbers, as floats and fixed point do, rather than integers."""
    return isinstance(format, FloatFormat) or format.is_fixed_point


def decode(data: Array, format: NumberFormat) -> Array:
    """Return the exact values: float64 for real formats, bool for i1, uint64 for ui64, or else int64."""
    data = np.asarray(data)
    if format.storage == "uint8":
        return np.asarray(_value_table(format).take(data))
    if is_real(format):
        return _widen(decode_f32(data, format) if format is BF16 else data)
    return data.astype(format.storage if format.storage in ("bool", "uint64") else np.int64)


def decode_f32(data: Array, format: NumberFormat) -> Array:
    """Return the values as float32, which holds all of TOSA's floats exactly. f32 data is not copied."""
    data = np.asarray(data)
    if format is F32:
        return data.astype(np.float32, copy=False)
    if format is BF16:
        return np.asarray(np.left_shift(data, 16, dtype=np.uint32)).view(np.float32)
    if format.storage == "uint8":
        return np.asarray(_f32_table(format)[data])
    if format.storage == "float16":
        return data.astype(np.float32)
    return encode(data, F32)


def encode(values: ArrayLike, format: NumberFormat, *, saturate: bool = False) -> Array:
    """Round real numbers once, to nearest even. An integer format takes integers that are in its range.

    Overflow gives infinity, or NaN in a format with no infinity. With `saturate`, or in a format with
    neither, it gives the largest finite value, and so do infinities. A NaN keeps only its sign.
    """
    values = np.asarray(values)
    if not is_real(format):
        return _integer_codes(values, format)
    require_round_to_nearest()
    method = _look_up if format.precision < _TABLE_FRACTION_BITS else _round_with_nans
    return map_elements(lambda chunk: method(chunk, format, saturate), values, format.storage)


def to_float64(values: Array) -> Array:
    """Return real numbers as float64, rounding to odd any that float64 cannot hold.

    Rounding the result to a narrower format then gives the same as rounding the original numbers.
    """
    if values.dtype.kind in "iu" and values.itemsize == 8:
        odd = _round_to_odd(values, 11) << 11  # leaves 53 bits at most
        return np.where(np.abs(values.astype(np.float64)) < 2**53, values, odd).astype(np.float64)
    if values.itemsize <= 8:
        return values if values.dtype == np.float64 else _widen(values)
    with np.errstate(all="ignore"):  # a long double
        nearest = _widen(values)
        toward_zero = nearest.view(np.int64) - (np.abs(nearest) > np.abs(values))
        return np.asarray(toward_zero | (nearest != values)).view(np.float64)


def nan_codes(format: NumberFormat) -> tuple[int, int]:
    """Return the codes for a positive and a negative NaN. A format with no NaN gets Arm's choices."""
    if not isinstance(format, FloatFormat):
        return format.maximum, format.maximum + 1
    top_power_of_two = (format.largest_code >> format.fraction_bits) << format.fraction_bits
    code = format.nan_code or top_power_of_two
    return code, code | format.sign_bit


def _integer_codes(integers: Array, format: NumberFormat) -> Array:
    if format.storage != "uint8":
        return integers.astype(format.storage)
    return np.asarray(integers.astype(np.int8).view(np.uint8) & ((1 << format.bits) - 1))  # two's complement


def _round_to_odd(integers: Array, places: int) -> Array:
    """Drop the low `places` bits, and set the lowest remaining bit if any dropped bit was set.

    If two more bits remain than a format has, this cannot turn an inexact number into one of the format's
    values or into a tie, so a second rounding is still correct.
    """
    dropped = (1 << places) - 1
    kept: Array = integers & dropped
    kept += dropped
    kept |= integers
    kept >>= places
    return kept


def _look_up(values: Array, format: NumberFormat, saturate: bool) -> Array:
    top_bits = _round_to_odd(to_float64(values).view(np.uint64), _TABLE_DROPS)
    return _code_table(format, saturate).take(top_bits.view(np.int64))


@cache
def _code_table(format: NumberFormat, saturate: bool) -> Array:
    top_bits = np.arange(1 << (F64.bits - _TABLE_DROPS), dtype=np.uint64) << _TABLE_DROPS
    return _round_with_nans(top_bits.view(np.float64), format, saturate)


def _round_with_nans(values: Array, format: NumberFormat, saturate: bool) -> Array:
    if format is F64 or (format is F32 and not saturate and keeps_subnormals()):  # the processor can do it
        codes = (_widen(values) if format is F64 else values.astype(np.float32)).view(code_dtype(format))
    else:
        values = to_float64(values)
        codes = _round(values, format, saturate)
    is_nan = np.isnan(values)
    if is_nan.any():
        positive, negative = np.array(nan_codes(format), codes.dtype)
        np.copyto(codes, np.where(np.signbit(values), negative, positive), where=is_nan)
    return codes.view(format.storage)


def _round(values: Array, format: NumberFormat, saturate: bool) -> Array:
    """Return the codes nearest to float64 values. The caller replaces the codes of NaNs."""
    if not isinstance(format, FloatFormat):
        steps = np.rint(values * 2.0**format.fraction_bits)  # the one rounding
        return _integer_codes(steps.clip(format.minimum, format.maximum), format)
    if not format.fraction_bits:
        return _round_to_power_of_two(values, format, saturate)
    can_overflow = format.nan_code is not None and not saturate
    last_code = format.largest_code + 1 if can_overflow else format.largest_code
    nearest = _nearest_codes(np.abs(values), format).clip(0, last_code)
    codes: Array = nearest.astype(code_dtype(format))
    negative = np.signbit(values)
    if can_overflow and not format.has_infinity:
        # The specification leaves the sign of this NaN open. Arm's model drops it, unless the value overflows
        # f32 as well.
        negative &= (codes != format.nan_code) | (values <= -(2.0**128))
    codes |= negative * codes.dtype.type(format.sign_bit)
    return codes


def _nearest_codes(magnitudes: Array, format: FloatFormat) -> Array:
    """Return the nearest code to each magnitude, without saturating: overflow passes the largest code."""
    smallest_normal = np.float64(2.0**format.min_exponent)
    # The power of two at or below each magnitude. Subnormals are spaced like the smallest normal numbers.
    powers = (magnitudes.view(np.int64) & _EXPONENT_FIELD).view(np.float64)
    powers = powers.clip(smallest_normal, 2.0 ** (format.max_exponent + 1))
    steps = np.rint(magnitudes / powers * 2.0**format.fraction_bits)  # the one rounding
    doublings = (powers.view(np.int64) - smallest_normal.view(np.int64)) >> F64.fraction_bits
    codes: Array = steps + (doublings << format.fraction_bits)
    return codes


def _round_to_power_of_two(values: Array, format: FloatFormat, saturate: bool) -> Array:
    """Return the codes of the nearest powers of two, with ties rounded up as MLIR does for a literal.

    The format has no zero and no sign, so zero gives the smallest code and a negative number gives NaN.
    """
    magnitudes = np.abs(values).view(np.int64)
    one_half = 1 << (F64.fraction_bits - 1)  # added to the fraction, it carries from 1.5 up
    exponents = ((magnitudes + one_half) >> F64.fraction_bits) - F64.bias
    nan_code, _ = nan_codes(format)
    codes = (exponents + format.bias).clip(0, format.largest_code if saturate else nan_code)
    return np.where(np.signbit(values) & (magnitudes > 0), nan_code, codes).astype(np.uint8)


def _widen(numbers: Array) -> Array:
    """Return a float64 copy, which keeps f32 subnormals even if the processor reads them as zero."""
    with np.errstate(all="ignore"):
        values = numbers.astype(np.float64)
        if numbers.dtype.type is np.float32 and not keeps_subnormals():
            fractions = numbers.astype(np.float32).view(np.int32) & ((1 << F32.fraction_bits) - 1)
            np.copysign(fractions * F32.value_of(1), values, out=values, where=values == 0)
    return values


@cache
def _value_table(format: NumberFormat) -> Array:
    values = [format.value_of(byte % (1 << format.bits)) for byte in range(256)]
    return np.array(values, np.float64 if is_real(format) else np.int64)


@cache
def _f32_table(format: NumberFormat) -> Array:
    return encode(_value_table(format), F32)
