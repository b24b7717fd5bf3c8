"""How far one tensor is from another.

An SQNR leaves out huge elements, such as a mask's, if the rest is then worse. Those are the elements over
about 100 times the median, or beyond a wide gap. A number below 32 is never huge.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import F64
from tosa_mx.numerics import (
    CHUNK_ELEMENTS,
    Array,
    Tensor,
    cast,
    decode,
    exponent_of,
    is_real,
    real_values,
    slices,
)

_BINADES = F64.bias + 1  # from that of 1 upward
# These three are numbers of binades.
_ABOVE_THE_MEDIAN = 6
_SMALLEST_GAP = 4
_UNLIKELY_GAP = 10  # Ordinary data has a gap of g binades above k elements about once in 2^(g k) times.


class Distance(NamedTuple):
    sqnr_db: float | None  # None unless both tensors hold real numbers
    huge_elements: int = 0  # how many the SQNR leaves out


def distance(expected: Tensor, actual: Tensor, *, keeps_huge: bool = False) -> Distance:
    """Measure the SQNR in decibels. An infinity or NaN that both have is left out, and any other is noise.

    Huge elements, such as those of a mask, would drown the errors of the rest. So the rest is measured too,
    and the lower figure counts, unless `keeps_huge` is set.
    """
    if not (is_real(expected.format) and is_real(actual.format)):
        return Distance(None)
    signal = noise = largest = 0.0
    for wanted, errors in _errors(expected, actual):
        signal, noise = signal + _sum_of_squares(wanted), noise + _sum_of_squares(errors)
        largest = max(largest, wanted.max(initial=0), -wanted.min(initial=0))
    whole = Distance(_decibels(signal, noise))
    leaves_room_for_a_gap = largest >= 2 ** (_SMALLEST_GAP + 1)  # The lowest binade reaches up to 2.
    if keeps_huge or not leaves_room_for_a_gap or not 0 < noise < math.inf:
        return whole
    return min([whole, *_without_huge_elements(expected, actual)])


def largest_error(expected: Tensor, actual: Tensor, among: Array) -> tuple[float, tuple[int, ...]]:
    """Return the largest absolute error under a mask, and its index. A stray NaN is an infinite error."""
    places = np.flatnonzero(among)
    wanted, got = (real_values(each).reshape(-1)[places] for each in (expected, actual))
    errors = np.nan_to_num(np.abs(np.subtract(wanted, got, dtype=np.float64)), nan=np.inf, posinf=np.inf)
    errors[(wanted == got) | (np.isnan(wanted) & np.isnan(got))] = 0
    worst = errors.argmax()
    return float(errors[worst]), tuple(map(int, np.unravel_index(places[worst], among.shape)))


def _without_huge_elements(expected: Tensor, actual: Tensor) -> Iterator[Distance]:
    """Measure the elements below each binade at which huge ones begin.

    All magnitudes below 2 share the lowest binade, so that probabilities are never huge beside tiny ones.
    """
    counts, signals, noises = np.zeros((3, _BINADES))
    zeros = 0
    for wanted, errors in _errors(expected, actual):
        binades = np.maximum(exponent_of(wanted), 0)
        counts += np.bincount(binades, minlength=_BINADES)
        signals += np.bincount(binades, wanted * wanted, _BINADES)
        noises += np.bincount(binades, errors * errors, _BINADES)
        zeros += int(np.count_nonzero(wanted == 0))
    up_to = np.cumsum(counts)
    occupied = np.flatnonzero(counts)
    median = np.searchsorted(up_to - zeros, (up_to[-1] - zeros) / 2, side="right")
    # A few huge elements lie far above the median. If they are the majority, a gap sets them apart, one that
    # is too wide, for the number of elements below it, to be there by chance.
    gaps = np.diff(occupied) - 1
    is_clear = (gaps >= _SMALLEST_GAP) & (gaps * up_to[occupied[:-1]] >= _UNLIKELY_GAP)
    for last in (median + _ABOVE_THE_MEDIAN, *occupied[:-1][is_clear]):
        if last < occupied[-1]:
            rest = _decibels(signals[: last + 1].sum(), noises[: last + 1].sum())
            yield Distance(rest, int(up_to[-1] - up_to[last]))


def _sum_of_squares(values: Array) -> float:
    # `@` would share each short sum among BLAS's threads, which wait for each other on a busy machine.
    return float(np.einsum("i,i", values, values))


def _decibels(signal: float, noise: float) -> float:
    if not noise:
        return math.inf
    return 10 * (math.log10(signal) - math.log10(noise)) if signal and math.isfinite(noise) else -math.inf


def _errors(expected: Tensor, actual: Tensor) -> Iterator[tuple[Array, Array]]:
    """Yield the expected numbers and their errors, a few at a time, without shared infinities and NaNs."""
    for wanted, got in zip(_pieces(expected), _pieces(actual), strict=True):
        errors = wanted - got
        if not math.isfinite(errors.sum()):
            is_shared = ~np.isfinite(wanted) & ((wanted == got) | (np.isnan(wanted) & np.isnan(got)))
            wanted, errors = wanted[~is_shared], errors[~is_shared]
        yield wanted, errors


def _pieces(tensor: Tensor) -> Iterator[Array]:
    """Yield the numbers in float64, a few at a time."""
    plain = tensor if tensor.scales is None else cast(tensor, F64)
    flat = plain.data.reshape(-1)
    return (decode(flat[part], plain.format) for part in slices(flat.size, CHUNK_ELEMENTS))
