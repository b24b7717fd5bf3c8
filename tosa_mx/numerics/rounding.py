"""The one rounding core: stored elements to exact values, and any real numbers to stored elements.

Values travel as float64, in which every narrower float is a normal number, and are rounded as integer bit
patterns. So a flush-to-zero mode that another library left on changes nothing.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.formats import BF16, F32, F64, I4, MXINT8, SCALE, FloatFormat, NumberFormat
from tosa_mx.numerics.chunks import map_elements
from tosa_mx.numerics.tensor import Array

_MAGNITUDE = F64.sign_bit - 1
_INFINITY = F64.largest_code + 1


def code_dtype(format: NumberFormat) -> np.dtype[np.unsignedinteger]:
    """The unsigned integer that shows the bits of a stored element."""
    return np.dtype(f"u{np.dtype(format.storage).itemsize}")


def is_real(format: NumberFormat) -> bool:
    """Whether the format stands for real numbers, as floats and mxint8 do, rather than for integers."""
    return isinstance(format, FloatFormat) or format is MXINT8


def decode(data: Array, format: NumberFormat) -> Array:
    """The exact values: float64 for floats and mxint8, bool for i1, int64 for the other integers."""
    data = np.asarray(data)
    if format is BF16 or format is F32:
        return _widen(decode_f32(data, format))
    if format.storage == "uint8":
        return np.asarray(_value_table(format)[data])
    if is_real(format):
        with np.errstate(invalid="ignore"):
            return data.astype(np.float64)
    return data.astype(np.int64 if format.bits > 1 and format.storage != "uint64" else format.storage)


def decode_f32(data: Array, format: NumberFormat) -> Array:
    """The values as float32, which holds all of TOSA's floats exactly. f32 itself is not copied."""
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
        stored = values.astype(np.int64 if format is I4 else format.storage)
        return np.asarray(stored & 0xF, format.storage) if format is I4 else stored

    def round_chunk(chunk: Array) -> Array:
        if format is F64 or (format is F32 and not saturate and _hardware_is_standard()):
            return _round_in_hardware(chunk, format)
        codes = _round(to_float64(chunk).view(np.int64), format, saturate)
        return codes.astype(code_dtype(format)).view(format.storage)

    return map_elements(round_chunk, values, format.storage)


def to_float64(values: Array) -> Array:
    """Any real numbers as float64, such that rounding the result is the same as rounding them.

    What float64 cannot hold is rounded to odd, which never lands on a narrower format's value or tie.
    """
    if values.dtype.kind in "iu" and values.itemsize == 8:
        dropped = (1 << 11) - 1
        odd = (values | (values & dropped) + dropped) >> 11 << 11
        return np.where(np.abs(values.astype(np.float64)) < 2**53, values, odd).astype(np.float64)
    if values.dtype.kind == "f" and values.itemsize == 4:
        return _widen(values)
    with np.errstate(all="ignore"):
        nearest = values.astype(np.float64, copy=False)
        if values.itemsize <= 8:
            return nearest
        toward_zero = nearest.view(np.int64) - (np.abs(nearest) > np.abs(values))
        return np.asarray(toward_zero | (nearest != values)).view(np.float64)


def nan_codes(format: NumberFormat) -> tuple[int, int]:
    """What a positive and a negative NaN become. In a format that has none, these are Arm's choices."""
    if not isinstance(format, FloatFormat):
        return format.maximum, format.maximum + 1
    code = format.nan_code or format.largest_code >> format.fraction_bits << format.fraction_bits
    return code, code | format.sign_bit


def min_exponent(format: NumberFormat) -> int:
    """Below 2 to this power the spacing stays the same. mxint8 is spaced like a float with one exponent."""
    return format.min_exponent if isinstance(format, FloatFormat) else 0


def _round(bits: Array, format: NumberFormat, saturate: bool) -> Array:
    """The codes nearest to float64 bit patterns."""
    negative = bits < 0
    magnitudes = bits & _MAGNITUDE
    if format is SCALE:
        return _round_to_scale(magnitudes, negative, saturate)
    codes = _round_magnitudes(magnitudes, format)
    if isinstance(format, FloatFormat):
        can_overflow = format.nan_code is not None and not saturate
        codes = codes.clip(0, format.largest_code + can_overflow).astype(code_dtype(format))
        codes |= negative * codes.dtype.type(format.sign_bit)
    else:
        codes = (codes * (1 - 2 * negative.view(np.int8))).clip(format.minimum, format.maximum)
    is_nan = magnitudes > _INFINITY
    if is_nan.any():
        codes[is_nan] = np.take(nan_codes(format), negative[is_nan])
    return codes


def _round_magnitudes(magnitudes: Array, format: NumberFormat) -> Array:
    """Codes count the format's values upward from zero, here as if its exponent had no upper end."""
    smallest_normal = min_exponent(format) + F64.bias
    vanishing = smallest_normal - format.fraction_bits - 2  # all below this exponent rounds to zero
    exponent = (magnitudes >> F64.fraction_bits).clip(vanishing, smallest_normal)
    # A normal number gets the format's bias. A subnormal one is left with its leading 1, and loses more bits.
    exact = magnitudes - (exponent - 1 << F64.fraction_bits)
    dropped = F64.fraction_bits - format.fraction_bits + smallest_normal - exponent
    return _shift_to_nearest_even(exact.clip(0, _MAGNITUDE), dropped)


def _shift_to_nearest_even(integers: Array, places: Array) -> Array:
    is_odd = integers >> places & 1
    # The last place is dropped apart, so that adding the half cannot overflow.
    halves: Array = integers - 1 + is_odd >> places - 1
    return halves + 1 >> 1


def _round_to_scale(magnitudes: Array, negative: Array, saturate: bool) -> Array:
    """The nearest power of two, ties up, as MLIR reads a literal. There is no zero and no sign."""
    exponents = ((magnitudes >> F64.fraction_bits - 1) + 1 >> 1) - F64.bias
    codes = (exponents + SCALE.bias).clip(0, SCALE.largest_code + (not saturate))
    return np.where((magnitudes > _INFINITY) | negative & (magnitudes > 0), nan_codes(SCALE)[0], codes)


def _round_in_hardware(values: Array, format: NumberFormat) -> Array:
    rounded = values.astype(format.storage)
    is_nan = np.isnan(rounded)
    if is_nan.any():
        codes = np.array(nan_codes(format), code_dtype(format))
        rounded.view(codes.dtype)[is_nan] = codes.take(np.signbit(values[is_nan]))
    return rounded


def _hardware_is_standard() -> bool:
    """Whether this thread keeps subnormals and rounds to nearest even. Any library can change that."""
    return _PROBE.astype(np.float32).astype(np.float64).tobytes() == _PROBE_ROUNDED


_PROBE = np.array([2.0**-149, 1 + 2.0**-24, 1 + 3 * 2.0**-24])
_PROBE_ROUNDED = np.array([2.0**-149, 1, 1 + 2.0**-22]).tobytes()


def _widen(singles: Array) -> Array:
    """float32 to float64, subnormals too."""
    with np.errstate(all="ignore"):
        values = singles.astype(np.float64)
        if not _hardware_is_standard():
            fractions = singles.astype(np.float32).view(np.int32) & (1 << F32.fraction_bits) - 1
            np.copysign(fractions * F32.value_of(1), values, out=values, where=values == 0)
    return values


@cache
def _value_table(format: NumberFormat) -> Array:
    values = [format.value_of(byte % (1 << format.bits)) for byte in range(256)]
    return np.array(values, np.float64 if is_real(format) else np.int64)


@cache
def _f32_table(format: NumberFormat) -> Array:
    return encode(_value_table(format), F32)
