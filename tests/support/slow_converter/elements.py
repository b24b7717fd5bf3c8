"""The keys under "Elements" in the manual: how one code is read, and how one number is written."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from support import oracle
from support.slow_converter.arithmetic import (
    HALF,
    exactly,
    in_working_type,
    is_infinite,
    is_nan,
    is_negative,
    is_ordinary,
    largest_of,
    last_place,
    narrowed,
    number_of,
    power,
    signed,
    smallest_normal_of,
    whole,
)


class Reader(NamedTuple):
    source: str
    unsigned: bool = False
    subnormal_inputs: str = "kept"
    nan: str = "nan"
    infinity: str = "infinity"
    integer_range: str = "full"
    mxint8: str = "twos-complement"
    signedness: str = "declared"
    true_is: str = "one"


@cache
def read(reader, code):
    """Return the number that a code is taken for."""
    if reader.source in oracle.FLOATS:
        return _read_float(reader, code)
    if reader.source == "i1":
        return exactly(code * {"one": 1, "all-ones": -1}[reader.true_is])
    if reader.source == "mxint8":
        if reader.mxint8 == "sign-magnitude":
            return signed(code >= 128, Fraction(code % 128, 64))
        return number_of("mxint8", 129 if code == 128 and reader.integer_range == "symmetric" else code)
    count = 2 ** oracle.bits_of(reader.source)
    is_unsigned = reader.unsigned != (reader.signedness == "inverted")
    return exactly(code if is_unsigned or code < count // 2 else code - count)


def _read_float(reader, code):
    spec, x = oracle.FLOATS[reader.source], number_of(reader.source, code)
    field, fraction = divmod(code % 2 ** (spec.bits - 1), 2**spec.fraction_bits)
    with_leading_one = (1 + Fraction(fraction, 2**spec.fraction_bits)) * power(field - spec.bias)
    if is_nan(x) or is_infinite(x):
        reading = reader.nan if is_nan(x) else reader.infinity
    elif fraction and not field:
        reading = reader.subnormal_inputs
    else:
        return x
    if reading in ("zero", "flushed-to-positive"):
        return 0.0
    sizes = {
        "kept": abs(x),
        "flushed": 0,
        "leading-one": with_leading_one,
        "number": with_leading_one,
        "largest": largest_of(reader.source),
        "infinity": math.inf,
        "nan": math.nan,
    }
    return signed(is_negative(x), sizes[reading])


class Writer(NamedTuple):
    source: str
    result: str
    always_saturates: bool = False  # This is so in encoding, and in NVVM's conversions.
    clears_negatives: bool = False
    results_through: str = "exact"
    rounding: str = "ties-even"
    sticky_bits: str | int = "all"
    tie_window: float = 0
    half_added_in: str = "exact"
    subnormal_results: str = "kept"
    negative_zero: str = "kept"
    overflow: str = "tosa"
    largest_element: str | float = "format"
    integer_range: str = "full"
    mxint8: str = "twos-complement"
    truth: str = "nonzero"


def write(writer, exact):
    """Return the code of a result."""
    x = narrowed(exact, writer.results_through)
    if writer.result == "i1":
        return _truth(writer, x)
    if writer.result in oracle.FLOATS:
        return _float_code(writer, x, exact)
    return _integer_code(writer, x)


def _truth(writer, x):
    if writer.truth == "low-bit":
        return math.trunc(x) % 2 if is_ordinary(x) else int(x != 0)
    return int({"nonzero": x != 0, "positive": x > 0}[writer.truth])


def _rounded(writer, x):
    """Return a number rounded to the result's precision, as if the result's range had no upper end."""
    if not is_ordinary(x):
        return x
    place = last_place(x, writer.result)
    steps = x / place
    if writer.sticky_bits != "all":
        steps = math.trunc(steps * 2**writer.sticky_bits) * power(-writer.sticky_bits)
    if writer.tie_window and steps.denominator > 1:
        tie = math.floor(steps) + HALF
        if abs(steps - tie) * place <= Fraction(writer.tie_window):
            steps = tie
    count = abs(whole(steps, writer.rounding))
    if writer.half_added_in != "exact":
        total = abs(steps) + HALF
        rounded_total = in_working_type(total, writer.half_added_in, writer.source)
        if rounded_total >= math.floor(total) + 1:
            count = rounded_total if is_infinite(rounded_total) else math.floor(rounded_total)
    return signed(is_negative(x), count * place)


def _integer_code(writer, x):
    count, place = 2 ** oracle.bits_of(writer.result), last_place(x, writer.result)
    highest = count // 2 - 1
    if writer.largest_element != "format":
        highest = min(highest, math.floor(Fraction(writer.largest_element) / place))
    if writer.source in oracle.FLOATS:
        x, saturates = _rounded(writer, x), writer.overflow != "unsaturated"
    else:
        saturates = writer.overflow in ("saturates", "saturates-infinity-too")
    steps = 0 if is_nan(x) else x / place
    if saturates:
        steps = min(max(steps, -highest if writer.integer_range == "symmetric" else -highest - 1), highest)
    steps = 0 if is_infinite(steps) else int(steps)
    if writer.result == "mxint8" and writer.mxint8 == "sign-magnitude" and steps < 0:
        return 128 + min(-steps, 127)
    return steps % count


def _float_code(writer, x, exact):
    name = writer.result
    if is_nan(x):
        return oracle.code_of(name, is_negative(x), math.nan)
    negative, largest, smallest_normal = is_negative(x), largest_of(name), smallest_normal_of(name)
    size = abs(_rounded(writer, x))
    if writer.subnormal_results == "flushed-before-rounding" and abs(x) < smallest_normal:
        size = 0
    if writer.largest_element != "format":
        limit = min(Fraction(writer.largest_element), largest)
        size = min(size, limit // last_place(limit, name) * last_place(limit, name))
    if writer.subnormal_results == "flushed" and size < smallest_normal:
        size = 0
    if writer.clears_negatives and negative:
        negative, size = False, 0

    if (
        writer.overflow == "saturates-infinity-too"
        or (writer.always_saturates and writer.overflow != "unsaturated")
        or (writer.overflow == "saturates" and not is_infinite(size))
    ):
        size = min(size, largest)
    elif writer.overflow == "early" and abs(exact) > largest:
        size = math.inf

    if not size:
        negative = {
            "kept": negative,
            "lost": False,
            "lost-on-underflow": negative and x == 0,
            "lost-on-zero": negative and x != 0,
            "set-on-zero": negative or x == 0,
        }[writer.negative_zero]
        return negative << oracle.bits_of(name) - 1
    if size > largest:
        return oracle.code_of(name, negative, math.inf if is_infinite(size) else size)
    return negative << oracle.bits_of(name) - 1 | _fields(name, size)


def _fields(name, size):
    """Return the exponent field and the fraction of a positive value that the type holds."""
    spec, place = oracle.FLOATS[name], last_place(size, name)
    steps = size / place
    assert steps.denominator == 1, f"{name} does not hold {size}"
    binades_above_subnormals = int(place / last_place(smallest_normal_of(name), name)).bit_length() - 1
    return (binades_above_subnormals << spec.fraction_bits) + steps.numerator
