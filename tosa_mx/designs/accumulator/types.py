"""The types that an accumulator's keys can name."""

import re

from tosa_mx.designs.accumulator.operations import FixedPoint
from tosa_mx.designs.values import Reader
from tosa_mx.formats import BF16, F8E4M3FN, F8E5M2, F16, F32, F64, FloatFormat

_NAMED = {format.name: format for format in (F32, BF16, F16, F64, F8E4M3FN, F8E5M2)}
_FLOAT = re.compile(r"e([4-9]|10)m([1-9]|[1-4][0-9])")
_FIXED = re.compile(r"q([1-9][0-9]?|[12][0-9][0-9])\.([0-9]|[1-9][0-9]|[12][0-9][0-9])")


def float_type(name: str) -> FloatFormat:
    """Return a type such as `bf16`, or `e8m13`, which has 8 exponent bits and 13 fraction bits."""
    if match := _FLOAT.fullmatch("e8m10" if name == "tf32" else name):
        exponent, fraction = map(int, match.groups())
        return FloatFormat(name, 1 + exponent + fraction, "float64", None, exponent, fraction, True)
    return _NAMED[name]


def number_type(name: str) -> FloatFormat | FixedPoint:
    """Return a float type, or one such as `q24.16`, which has 24 integer bits and 16 fraction bits."""
    match = _FIXED.fullmatch(name)
    return FixedPoint(*map(int, match.groups())) if match else float_type(name)


FLOAT_BY_WIDTHS = Reader("a float from e4m1 to e10m49", lambda x: x if _FLOAT.fullmatch(str(x)) else None)
TYPE_BY_WIDTHS = Reader(
    "a float from e4m1 to e10m49, or fixed point from q1.0 to q299.299",
    lambda x: x if _FLOAT.fullmatch(str(x)) or _FIXED.fullmatch(str(x)) else None,
)


def is_fixed_point(name: str) -> bool:
    return _FIXED.fullmatch(name) is not None
