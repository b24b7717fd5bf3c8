"""Exact arithmetic with IEEE's special values.

A number is a `Fraction`, except that a zero, an infinity or a NaN is a `float`, which keeps its sign.
"""

import math
from decimal import Context
from fractions import Fraction
from functools import cache

from support import oracle

HALF = Fraction(1, 2)


@cache
def power(exponent):
    return Fraction(2) ** exponent


def is_ordinary(x):
    """Return whether a number is finite and not zero."""
    return not isinstance(x, float)


def is_nan(x):
    return isinstance(x, float) and math.isnan(x)


def is_infinite(x):
    return isinstance(x, float) and math.isinf(x)


def is_special(x):
    return isinstance(x, float) and not math.isfinite(x)


def is_negative(x):
    return x.numerator < 0 if is_ordinary(x) else math.copysign(1, x) < 0


def signed(negative, magnitude):
    magnitude = magnitude or 0.0
    return -magnitude if negative else magnitude


def exactly(x):
    """Return a `float` or an `int` as a number of this module."""
    return Fraction(x) if x and math.isfinite(x) else float(x)


@cache
def number_of(name, code):
    return signed(*oracle.value_of(name, code))


@cache
def largest_of(name):
    return number_of(name, 127 if name == "mxint8" else oracle.FLOATS[name].largest)


def smallest_normal_of(name):
    return power(1 - oracle.FLOATS[name].bias)


def exponent_of(x):
    """Return the position of the leading one of an ordinary number."""
    top, bottom = abs(x.numerator), x.denominator
    guess = top.bit_length() - bottom.bit_length()
    return guess - (top << max(-guess, 0) < bottom << max(guess, 0))


def times(x, y):
    """Return the product. A NaN in `x` keeps its sign, and any other NaN is positive."""
    if is_nan(x):
        return x
    return math.nan if is_nan(product := x * y) else product


def reciprocal(x):
    return 1 / x if x else math.inf


def whole(x, mode):
    """Return one of the two integers around a fraction, as the rounding mode chooses."""
    below, rest = divmod(x.numerator, x.denominator)
    if not rest:
        return below
    above = below + 1
    if mode.startswith("ties-") and 2 * rest != x.denominator:
        return below if 2 * rest < x.denominator else above
    inner, outer = (above, below) if below < 0 else (below, above)
    even, odd = (above, below) if below % 2 else (below, above)
    return {
        "even": even,
        "to-odd": odd,
        "toward-zero": inner,
        "away": outer,
        "away-from-zero": outer,
        "upward": above,
        "downward": below,
    }[mode.removeprefix("ties-")]


def last_place(x, name, has_subnormals=True):
    """Return the distance between the type's values around an ordinary number."""
    if name not in oracle.FLOATS:
        return power(-6 if name == "mxint8" else 0)
    spec, exponent = oracle.FLOATS[name], exponent_of(x)
    return power((max(exponent, 1 - spec.bias) if has_subnormals else exponent) - spec.fraction_bits)


def narrowed(x, narrowing):
    """Return a number after it has passed through a narrowing, such as `f16` or `bf16-truncated`."""
    if narrowing == "exact" or not is_ordinary(x):
        return x
    name, _, way = narrowing.partition("-")
    place = last_place(x, name, has_subnormals=way != "significand")
    size = whole(abs(x) / place, "toward-zero" if way == "truncated" else "ties-even") * place
    if way != "significand" and size > largest_of(name):
        return number_of(name, oracle.code_of(name, is_negative(x), math.inf))
    return signed(is_negative(x), size)


def in_working_type(x, working_type, source):
    """Return a number rounded to a working type. For an input that is no float, `input` means f32."""
    if working_type == "input":
        working_type = source if source in oracle.FLOATS else "f32"
    return narrowed(x, working_type)


@cache
def log2(x):
    """Return the logarithm of a positive fraction: exactly for a power of two, and otherwise to 30 digits."""
    exponent, context = exponent_of(x), Context(prec=30)
    significand = x / power(exponent)
    logarithm = context.ln(context.divide(significand.numerator, significand.denominator))
    return exponent + Fraction(context.divide(logarithm, context.ln(2)))
