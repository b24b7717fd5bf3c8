"""CAST in exact fractions. It shares no code and no format record with the package.

Where the package computes with exponents, this searches: a result is the nearer of two neighbouring codes.
Types are names, with `mx:` before a block-scaled one. Arrays are as in `support.arm_model`.
"""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

TWO = Fraction(2)


class Float(NamedTuple):
    bits: int
    fraction_bits: int
    bias: int
    largest: int  # the code of the largest finite value
    infinity: int | None
    nan: int  # what a positive NaN becomes, though in fp4 and fp6 that is an ordinary number


FLOATS = {
    "f64": Float(64, 52, 1023, 0x7FEFFFFFFFFFFFFF, 0x7FF0000000000000, 0x7FF8000000000000),
    "f32": Float(32, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FC00000),
    "f16": Float(16, 10, 15, 0x7BFF, 0x7C00, 0x7E00),
    "bf16": Float(16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0),
    "f8E4M3FN": Float(8, 3, 7, 0x7E, None, 0x7F),
    "f8E5M2": Float(8, 2, 15, 0x7B, 0x7C, 0x7E),
    "f6E3M2FN": Float(6, 2, 3, 0x1F, None, 0x1C),
    "f6E2M3FN": Float(6, 3, 1, 0x1F, None, 0x18),
    "f4E2M1FN": Float(4, 1, 1, 0x7, None, 0x6),
}


class Fixed(NamedTuple):
    bits: int
    fraction_bits: int


FIXED = {"mxint8": Fixed(8, 6), "mxint4": Fixed(4, 2)}  # the second is not TOSA's
VALUE_TYPES = ("f8E4M3FN", "f8E5M2", "f6E3M2FN", "f6E2M3FN", "f4E2M1FN", "mxint8")
PLAIN_FLOATS = ("f32", "f16", "bf16", "f8E4M3FN", "f8E5M2")
RULES = ("tosa", "tosa-legacy", "floor", "ceil", "rceil", "even")
THRESHOLDS = dict(zip(VALUE_TYPES, map(Fraction, (464, 61440, 30, "7.75", 7, "255/128")), strict=True))
THRESHOLDS["mxint4"] = Fraction(15, 8)
_DTYPES = {"f64": "f8", "f32": "f4", "f16": "f2", "bf16": "u2", "i1": "?"}


def _spec(name):
    return FLOATS.get(name) or FIXED.get(name)


def _largest_code(name):
    return 2 ** (FIXED[name].bits - 1) - 1 if name in FIXED else FLOATS[name].largest


def bits_of(name):
    return _spec(name).bits if _spec(name) else int(name[1:])


def as_stored(codes, name):
    """An array of bit patterns, in the dtype that the type is stored in."""
    dtype = np.dtype(_DTYPES.get(name) or (f"i{bits_of(name) // 8}" if name[0] == "i" else "u1"))
    return np.asarray(codes, f"u{dtype.itemsize}").view(dtype)


def as_codes(array):
    return array.view(f"u{array.itemsize}")


@cache
def _magnitude(name, code):
    """What a code without a sign would be worth if none were reserved for infinity and NaN."""
    if name in FIXED:
        return Fraction(code, 2 ** FIXED[name].fraction_bits)
    spec = FLOATS[name]
    field, fraction = divmod(code, 2**spec.fraction_bits)
    significand = fraction + (2**spec.fraction_bits if field else 0)
    return significand * TWO ** (max(field, 1) - spec.bias - spec.fraction_bits)


def value_of(name, code):
    """Whether a code is negative, and its magnitude: a fraction, `math.inf` or `math.nan`."""
    negative, rest = divmod(code, 2 ** (bits_of(name) - 1))
    if name in FIXED:
        return bool(negative), _magnitude(name, 2 ** bits_of(name) - code if negative else code)
    if rest > FLOATS[name].largest:
        return bool(negative), math.inf if rest == FLOATS[name].infinity else math.nan
    return bool(negative), _magnitude(name, rest)


@cache
def _nearest(name, magnitude):
    """The nearest code without a sign, or one past the largest."""
    past = _largest_code(name) + 1
    above = bisect_left(range(past), magnitude, key=lambda code: _magnitude(name, code))
    if above == 0:
        return 0
    middle = (_magnitude(name, above - 1) + _magnitude(name, above)) / 2
    return above - (magnitude < middle or (magnitude == middle and above % 2))


def code_of(name, negative, magnitude, saturate=False):
    """Round to nearest, ties to even."""
    if name in FIXED:
        count = _largest_code(name) + 1 if isinstance(magnitude, float) else _nearest(name, magnitude)
        return -count % 2 ** bits_of(name) if negative else min(count, _largest_code(name))
    spec = FLOATS[name]
    sign = negative << spec.bits - 1
    if magnitude != magnitude:  # NaN
        return sign | spec.nan
    code = spec.largest + 1 if magnitude is math.inf else _nearest(name, magnitude)
    if saturate or spec.bits < 8:
        return sign | min(code, spec.largest)
    if code > spec.largest and spec.infinity is None and magnitude < 2**128:
        return spec.nan  # the sign of a NaN is open, and this is Arm's
    return sign | code


def _floor_log2(x):
    guess = x.numerator.bit_length() - x.denominator.bit_length()
    return guess if TWO**guess <= x else guess - 1


def _ceil_log2(x):
    return -_floor_log2(1 / x)


@cache
def _top(name):
    """The largest value and its exponent."""
    largest = _magnitude(name, _largest_code(name))
    return largest, _floor_log2(largest)


def scale_of(name, a, rule="tosa"):
    """The scale byte of a block whose largest magnitude is `a`."""
    largest, emax = _top(name)
    if a is math.nan:
        return 255
    if a is math.inf:
        return 255 if rule.startswith("tosa") else 254 if rule == "rceil" else 255 - emax
    if a == 0:
        return 0
    if rule.startswith("tosa"):
        ratio = a / (THRESHOLDS[name] if rule == "tosa" else largest)
        exponent = _ceil_log2(ratio) if name == "f8E4M3FN" else _floor_log2(ratio) + 1
    elif rule == "even":
        half_step = TWO ** (_floor_log2(a) - _spec(name).fraction_bits - 1)
        exponent = _floor_log2(a + half_step) - emax
    elif rule == "rceil":
        exponent = _ceil_log2(a / largest)
    else:
        exponent = {"floor": _floor_log2, "ceil": _ceil_log2}[rule](a) - emax
    return min(max(exponent, -127), 127) + 127


def _each(function, *arrays):
    """Apply a function of Python integers once to each distinct tuple of elements."""
    arrays = np.broadcast_arrays(*arrays)
    results = map(cache(function), *(array.ravel().tolist() for array in arrays))
    return np.fromiter(results, np.uint64).reshape(arrays[0].shape)


def _scaled(value, scale, power):
    negative, magnitude = value
    if scale == 255:
        return negative and magnitude is math.nan, math.nan
    return negative, magnitude if isinstance(magnitude, float) else magnitude * _power(power * (scale - 127))


@cache
def _power(exponent):
    return TWO**exponent


def to_blocks(source, data, name, rule="tosa", size=32):
    blocks = as_codes(data).reshape(-1, size)
    # Codes without their signs are in the order of their magnitudes, with NaN last.
    maxima = (blocks % 2 ** (bits_of(source) - 1)).max(axis=1, keepdims=True)
    scales = _each(lambda code: scale_of(name, value_of(source, code)[1], rule), maxima)
    codes = _each(
        lambda code, scale: code_of(name, *_scaled(value_of(source, code), scale, -1), saturate=True),
        blocks,
        scales,
    )
    return codes.astype("u1").reshape(data.shape), scales.astype("u1").reshape(*data.shape[:-1], -1)


def from_blocks(name, values, scales, to, size=32):
    codes = _each(
        lambda code, scale: code_of(to, *_scaled(value_of(name, code), scale, 1)),
        values.reshape(-1, size),
        scales.reshape(-1, 1),
    )
    return as_stored(codes.reshape(values.shape), to)


def _plain(source, to, code, input_unsigned):
    if source in FLOATS:
        negative, magnitude = value_of(source, code)
    else:
        negative = source != "i1" and not input_unsigned and code >= 2 ** (bits_of(source) - 1)
        magnitude = Fraction(2 ** bits_of(source) - code if negative else code)
    if to in FLOATS:
        return code_of(to, negative, magnitude)
    if to == "i1":
        return magnitude != 0
    half = 2 ** (bits_of(to) - 1)
    if magnitude is math.nan:  # unpredictable; these are Arm's
        return half if to == "i32" else 0
    if source in FLOATS:
        magnitude = round(min(magnitude, half if negative else half - 1))
    return int(-magnitude if negative else magnitude) % (2 * half)


def cast(source, data, to, input_unsigned=False, rule="tosa"):
    if to.startswith("mx:"):
        return to_blocks(source, data, to[3:], rule)
    if source.startswith("mx:"):
        return from_blocks(source[3:], *data, to)
    return as_stored(_each(lambda code: _plain(source, to, code, input_unsigned), as_codes(data)), to)
