"""Arrays of numbers that may have more bits than float64, and the exact arithmetic that units need."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator.operations import FixedPoint, Round
from tosa_mx.formats import F64
from tosa_mx.numerics import ROUNDINGS, Array, add_to_odd, exact_sum, round_to


class Numbers(NamedTuple):
    """Each number is the sum of its elements in `values` and in every array of `remainders`.

    `values` is rounded to odd, so it has the number's sign and exponent, and rounds to any narrower float as
    the number does. It also holds any infinity or NaN. Usually nothing remains.
    """

    values: Array
    remainders: tuple[Array, ...] = ()

    def rearranged(self, function: Callable[[Array], Array]) -> "Numbers":
        return Numbers(function(self.values), tuple(map(function, self.remainders)))

    def replaced(self, where: Array, values: Array | float) -> "Numbers":
        remainders = tuple(np.where(where, 0, each) for each in self.remainders)
        return Numbers(np.where(where, values, self.values), remainders)

    @property
    def parts(self) -> list[Array]:
        return [self.values, *self.remainders]


def odd_sum(parts: Array) -> Array:
    """Return the sum along the first axis, rounded to odd. Infinities and NaNs add as usual."""
    if len(parts) == 2:
        return add_to_odd(parts[0], parts[1])
    plain = parts.sum(axis=0)
    if (is_finite := np.isfinite(plain)).all():
        return exact_sum(np.moveaxis(parts, 0, -1))
    return np.where(is_finite, odd_sum(np.where(is_finite, parts, 0)), plain)


def whole_sum(parts: Array | Sequence[Array]) -> Numbers:
    """Return the sum along the first axis, with all its bits."""
    values, remainders = odd_sum(np.asarray(parts)), []
    left = np.where(np.isfinite(values), np.concatenate([parts, -values[None]]), 0)
    while (remainder := odd_sum(left)).any():
        remainders.append(remainder)
        left = np.concatenate([left, -remainder[None]])
    return Numbers(values, tuple(remainders))


def scaled(numbers: Numbers, scales: Array) -> Numbers:
    """Multiply by scales, each of which is a power of two, a zero, an infinity or a NaN."""
    values = numbers.values * scales
    return Numbers(values, tuple(np.where(np.isfinite(values), x * scales, 0) for x in numbers.remainders))


def to_multiples(numbers: Numbers, last_place: Array | float, mode: str) -> Numbers:
    """Round each number to a multiple of `last_place`, which is a power of two."""
    values = numbers.values
    if not numbers.remainders:
        return Numbers(ROUNDINGS[mode](values / last_place) * last_place)
    # An even number of last places is set aside, such that what is left is small and has the number's sign.
    # Rounding that alone then rounds the whole number, in any mode.
    parts = np.where(np.isfinite(values), numbers.parts, 0)
    aside = np.trunc(parts / (2 * last_place)) * (2 * last_place)
    aside = np.concatenate([aside, [np.nan_to_num(np.sign(values)) * -2 * len(parts) * last_place]])
    small = odd_sum(np.concatenate([parts, -aside]))
    result = whole_sum([*aside, ROUNDINGS[mode](small / last_place) * last_place])
    return result._replace(values=np.where(np.isfinite(values), np.copysign(result.values, values), values))


def rounded(numbers: Numbers, rounding: Round) -> Numbers:
    format, mode, overflow, flush = rounding
    if isinstance(format, FixedPoint):
        return _within_range(to_multiples(numbers, 2.0**-format.fraction_bits, mode), format, overflow)
    values = numbers.values
    if format is F64 and numbers.remainders:  # The processor's addition is the rounding to nearest even.
        values = np.where(numbers.remainders[0] != 0, values + numbers.remainders[0], values)
    if overflow != "saturates":
        return Numbers(round_to(values, format, mode, overflow=overflow, flush=flush))
    return Numbers(round_to(values, format, mode, flush=flush).clip(-format.largest, format.largest))


def _within_range(numbers: Numbers, format: FixedPoint, overflow: str) -> Numbers:
    """Apply the overflow rule of a fixed-point type to numbers that are already on its grid."""
    limit = 2.0 ** (format.integer_bits - 1)
    is_number = np.isfinite(numbers.values) | (overflow == "saturates")
    if overflow == "wraps":
        reduced = whole_sum([np.where(is_number, np.fmod(part, 2 * limit), part) for part in numbers.parts])
        turns = np.floor((np.floor(np.where(is_number, reduced.values, 0) / limit) + 1) / 2)
        numbers = whole_sum([*reduced.parts, -2 * limit * turns])
    is_above, is_below = is_number & (numbers.values >= limit), is_number & (numbers.values < -limit)
    if is_above.any() or is_below.any():
        ends = np.copysign(np.inf if overflow == "infinity" else limit, numbers.values)
        clamped = numbers.replaced(is_above | is_below, ends)
        numbers = whole_sum([*clamped.parts, is_above * -(2.0**-format.fraction_bits)])
    return numbers._replace(values=numbers.values + 0.0)  # Fixed point has no -0.
