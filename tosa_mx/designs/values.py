"""The values of choices that are not words: how they are read from TOML or JSON, and written back."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.numerics import NAN_SCALE


class Reader(NamedTuple):
    """Reads and writes one kind of value."""

    wanted: str  # describes the valid values, for messages
    read: Callable[[Any], Any]  # returns None for an invalid value
    write: Callable[[Any], Any] = lambda value: value
    numbers: range = range(0)  # the valid values, if they are whole numbers


def _is_number(value: Any, low: float, high: float) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and bool(low <= value <= high)


def _is_whole(value: Any, low: int, high: int) -> bool:
    return isinstance(value, Integral) and _is_number(value, low, high)


def whole_between(low: int, high: int) -> Reader:
    wanted, numbers = f"a whole number from {low} to {high}", range(low, high + 1)
    return Reader(wanted, lambda x: int(x) if _is_whole(x, low, high) else None, numbers=numbers)


def number_between(low: int, high: int) -> Reader:
    return Reader(f"a number from {low} to {high}", lambda x: float(x) if _is_number(x, low, high) else None)


def _bracket(given: Any) -> tuple[float, ...] | None:
    fits = isinstance(given, list | tuple) and len(given) in (0, 2)
    return tuple(sorted(map(float, given))) if fits and all(_is_number(x, 0, 2) for x in given) else None


def _lanes(given: Any) -> tuple[int, ...] | None:
    fits = isinstance(given, list | tuple) and all(_is_whole(lane, 0, LANE_COUNT - 1) for lane in given)
    return tuple(sorted(set(map(int, given)))) if fits else None


# One NaN object serves everywhere, so that tuples which hold it compare equal.
_NAMED_MEANINGS = {"zero": 0.0, "infinity": math.inf, "nan": math.nan}
_MEANING_NAMES = {str(value): name for name, value in _NAMED_MEANINGS.items()}
_BYTES = {str(byte): byte for byte in range(NAN_SCALE + 1)}
_POWERS = {f"2^{exponent}": 2.0**exponent for exponent in range(-NAN_SCALE, NAN_SCALE + 1)}


def meaning_text(value: float) -> str:
    return _MEANING_NAMES.get(str(value)) or f"2^{math.frexp(value)[1] - 1}"


def _meanings(given: Any) -> tuple[tuple[int, float], ...] | None:
    known = _NAMED_MEANINGS | _POWERS
    if isinstance(given, Mapping) and all(str(k) in _BYTES and str(v) in known for k, v in given.items()):
        return tuple(sorted((_BYTES[str(byte)], known[text]) for byte, text in given.items()))
    return None


BRACKET = Reader("a list of two numbers from 0 to 2, or an empty one", _bracket, list)
LANE_LIST = Reader(f"a list of lanes from 0 to {LANE_COUNT - 1}", _lanes, list)
BYTE_MEANINGS = Reader(
    'a table such as { 0 = "2^-126", 255 = "infinity" }, with "zero" and "nan" as the other words',
    _meanings,
    lambda pairs: {str(byte): meaning_text(value) for byte, value in pairs},
)
