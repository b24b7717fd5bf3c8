"""The keys under "Choosing the scale" in the manual: from a block's numbers to its scale byte."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from support import oracle
from support.slow_converter.arithmetic import (
    exponent_of,
    in_working_type,
    is_infinite,
    is_nan,
    is_ordinary,
    is_special,
    largest_of,
    log2,
    narrowed,
    power,
)


class Search(NamedTuple):
    specials_found: str = "apart"
    maximum: str = "magnitude"
    maximum_through: str = "exact"
    maximum_without: tuple = ()


def maximum_of(search, block):
    """Return the maximum that a block's scale is made from. It is NaN or Inf if the converter sees one."""
    compared = [x for lane, x in enumerate(block) if lane not in search.maximum_without]
    compared += [0.0] * bool(search.maximum_without)
    if search.specials_found != "by-maximum":
        nans = [is_nan(x) for x in block]
        sees_nan = {
            "apart": any(nans),
            "infinity-never": any(nans),
            "nan-if-all": all(nans),
            "nan-in-lane-0": nans[0],
            "nan-never": False,
            "never": False,
        }[search.specials_found]
        if sees_nan:
            return math.nan
        if search.specials_found not in ("infinity-never", "never") and any(map(is_infinite, block)):
            return math.inf
        compared = [0.0 if is_special(x) else x for x in compared]
    return narrowed(_winner(search.maximum, compared), search.maximum_through)


def _winner(comparison, numbers):
    """Return the magnitude of the number that wins the comparisons."""
    if comparison in ("first-by-exponent", "last-by-exponent"):
        # NaN and Inf share the highest exponent, and `max` returns the first of equals.
        order = numbers if comparison == "first-by-exponent" else numbers[::-1]
        return abs(
            max(order, key=lambda x: exponent_of(x) if is_ordinary(x) else math.inf if x else -math.inf)
        )
    if any(map(is_nan, numbers)):
        return math.nan
    if comparison == "magnitude":
        return max((abs(x) for x in numbers if x), default=0.0)
    return abs(max({"signed": [0.0, *numbers], "signed-then-magnitude": numbers}[comparison]))


def from_blocks(scale_from, rows):
    """Return, for rows of maxima or of scale bytes, a flat list of the one that each block is given."""

    def largest(some):
        return math.nan if any(map(is_nan, some)) else max(some)

    flat, height, width = [each for row in rows for each in row], len(rows), len(rows[0])
    source = {
        "own": lambda n: flat[n],
        "previous": lambda n: flat[n - 1],
        "previous-or-own": lambda n: flat[max(n - 1, 0)],
        "previous-or-zero": lambda n: flat[n - 1] if n else 0,
        "row-so-far": lambda n: largest(rows[n // width][: n % width + 1]),
        "tensor-so-far": lambda n: largest(flat[: n + 1]),
        "row": lambda n: largest(rows[n // width]),
        "first-of-row": lambda n: rows[n // width][0],
        "first-row": lambda n: rows[0][n % width],
        "transposed": lambda n: rows[n % height][n // height],
    }[scale_from]
    return [source(n) for n in range(len(flat))]


class Scaler(NamedTuple):
    source: str
    result: str
    scale_rule: str | float = "tosa"
    on_threshold: str = "rule"
    threshold_type: str = "exact"
    ratio_type: str = "exact"
    ratio_underflow: str = "lowest"
    log2_type: str = "exact"
    log2_of: str = "maximum"
    scale_offset: int = 0
    lowest_scale: int = 0
    highest_scale: int = 254
    below_lowest: str = "clamped"
    above_highest: str | int = "clamped"
    clamped_elements: str = "stored"
    zero_block_scale: str | int = "lowest"
    nan_scale: int = 255
    infinity_scale: str | int = "rule"
    bias_error: int = 0
    bias_error_wraps: bool = False
    scale_meanings: tuple = ()


def meaning_of(byte, scale_meanings, otherwise):
    """Return the number that a scale byte is taken for, as a `float`, which holds any power of two here."""
    text = dict(scale_meanings).get(byte)
    if text is None:
        return otherwise
    if text.startswith("2^"):
        return 2.0 ** int(text[2:])
    return {"zero": 0.0, "infinity": math.inf, "nan": math.nan}[text]


@cache
def _threshold(scaler):
    """Return the maximum at which the scale passes 1, and whether a maximum exactly on it steps."""
    name, rule = scaler.result, scaler.scale_rule
    largest = largest_of(name)
    binade = power(exponent_of(largest))
    fraction_bits = 6 if name == "mxint8" else oracle.FLOATS[name].fraction_bits
    rules = {
        "tosa": (oracle.THRESHOLDS[name], name != "f8E4M3FN"),
        "tosa-legacy": (largest, name != "f8E4M3FN"),
        "floor": (2 * binade, True),
        "ceil": (binade, False),
        "rceil": (largest, False),
        "even": ((2 - power(-fraction_bits - 1)) * binade, True),
    }
    threshold, steps = rules[rule] if isinstance(rule, str) else (Fraction(rule) * binade, True)
    if scaler.threshold_type == "input":
        threshold = narrowed(threshold, f"{scaler.source}-significand")
    return threshold, {"rule": steps, "stays": False, "steps": True}[scaler.on_threshold]


def _unclamped(scaler, maximum):
    """Return the byte that a finite maximum asks for, or None if the scale comes to zero."""
    threshold, steps = _threshold(scaler)
    ratio = in_working_type(maximum / threshold, scaler.ratio_type, scaler.source)
    if not ratio:
        return None

    def rounded(x):
        return Fraction(in_working_type(x or 0.0, scaler.log2_type, scaler.source))

    if scaler.log2_type == "exact":
        floor, is_whole = exponent_of(ratio), ratio == power(exponent_of(ratio))
    else:
        logarithm = {
            "maximum": lambda: rounded(log2(maximum)) - log2(threshold),
            "ratio": lambda: rounded(log2(ratio)),
            "both": lambda: rounded(rounded(log2(maximum)) - rounded(log2(threshold))),
        }[scaler.log2_of]()
        floor, is_whole = math.floor(logarithm), logarithm.denominator == 1
    return floor + (steps or not is_whole) + 127 + scaler.scale_offset


@cache
def scale_of(scaler, maximum):
    """Return the byte that is stored, and the `float` that the block's elements are divided by."""
    if is_special(maximum):
        return _special_scale(scaler, maximum)
    wanted = _unclamped(scaler, maximum) if maximum else None
    is_below = wanted is None or wanted < scaler.lowest_scale
    is_above = wanted is not None and wanted > scaler.highest_scale
    if wanted is None:
        byte = scaler.lowest_scale
    elif is_below:
        bytes_below = {"clamped": scaler.lowest_scale, "wraps": wanted % 256, "nan": 255, "zero": 0}
        byte = bytes_below[scaler.below_lowest]
    elif is_above:
        bytes_above = {"clamped": scaler.highest_scale, "wraps": wanted % 256, "nan": 255}
        byte = bytes_above.get(scaler.above_highest, scaler.above_highest)
    else:
        byte = wanted

    divisor = meaning_of(byte, scaler.scale_meanings, 2.0 ** (byte - 127))
    if is_above and isinstance(scaler.above_highest, int):
        divisor = math.inf
    if is_below and scaler.clamped_elements == "zeroed":
        divisor = math.inf
    if (is_below and scaler.clamped_elements in ("unclamped", "unclamped-below")) or (
        is_above and scaler.clamped_elements == "unclamped"
    ):
        divisor = 1.0 if wanted is None else 2.0 ** (wanted - 127)

    is_zero_block = wanted is None if scaler.ratio_underflow == "zero-block" else not maximum
    if is_zero_block and scaler.zero_block_scale != "lowest":
        return scaler.zero_block_scale, divisor
    if byte == 255:
        return byte, divisor
    biased = byte + scaler.bias_error
    return biased % 256 if scaler.bias_error_wraps else min(max(biased, 0), 254), divisor


def _special_scale(scaler, maximum):
    stored = scaler.nan_scale if is_nan(maximum) else scaler.infinity_scale
    if stored == "rule":
        rule = scaler.scale_rule
        stored = oracle.scale_of(scaler.result, math.inf, rule) if isinstance(rule, str) else 255
    byte = stored - scaler.bias_error
    if scaler.bias_error_wraps:
        byte %= 256
    return stored, meaning_of(byte, scaler.scale_meanings, 2.0 ** (byte - 127))
