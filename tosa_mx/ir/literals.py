"""MLIR's literals for numbers, strings and locations. This avoids numpy, so that `check` can use it."""

import math
import re
from fractions import Fraction

from tosa_mx.formats import FloatFormat

_NEEDS_ESCAPE = re.compile(rb"[^ !#-\[\]-~]")
_POSITION = re.compile(r":[0-9]{1,9}:[0-9]{1,9}\Z")


def round_exact(value: float, format: FloatFormat) -> int:
    """Return the code that is nearest to `value`, with ties to even.

    As in MLIR, overflow gives infinity. In a format without one it gives NaN, and in a format with neither it
    gives the largest value.
    """
    return _round(value, value, format)


def round_decimal(text: str, format: FloatFormat) -> int:
    """Return the code that is nearest to a decimal number.

    The number is rounded only once. Rounding it to a double first could turn a near-tie into a tie.
    """
    return _round(float(text), text, format)


def _round(nearest: float, exact: float | str, format: FloatFormat) -> int:
    sign = format.sign_bit if math.copysign(1, nearest) < 0 else 0
    overflow = format.largest_code + (format.nan_code is not None)
    magnitude = abs(nearest)
    if math.isnan(magnitude):
        assert format.nan_code is not None
        return sign | format.nan_code
    if math.isinf(magnitude):
        return sign | overflow
    exponent = max(math.frexp(magnitude)[1] - 1, format.min_exponent) if magnitude else format.min_exponent
    steps: Fraction | float = math.ldexp(magnitude, format.fraction_bits - exponent)
    if steps % 1 == 0.5:  # The digits that the double lost can matter only on a tie.
        steps = abs(Fraction(exact)) * Fraction(2) ** (format.fraction_bits - exponent)
    code = ((exponent + format.bias - 1) << format.fraction_bits) + round(steps)
    return sign | min(max(code, 0), overflow)


def string_literal(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    return '"' + _NEEDS_ESCAPE.sub(lambda match: b"\\%02X" % match[0][0], data).decode() + '"'


def location_literal(location: str) -> str:
    """Return an operation's location in MLIR's `loc(...)` syntax, which flatbuffers use too."""
    if not (match := _POSITION.search(location)):
        return f"loc({string_literal(location)})"
    name, _, file = location[: match.start()].rpartition(" at ")
    position = string_literal(file) + match[0]
    return f"loc({string_literal(name)}({position}))" if name else f"loc({position})"
