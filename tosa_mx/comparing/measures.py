"""How far one tensor is from another.

An SQNR leaves out huge elements, such as a mask's, if the rest is then worse. Those are the elements over
about 100 times the median, or beyond a wide gap. A number below 32 is never huge.

Large elements can also carry an SQNR without standing so far apart, as those of a steep ramp do. They may
then be what matters, so the SQNR stands, but `drowned_elements` finds the errors that it fails to show.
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

# A histogram has a bin for each exponent of float64. These are the bins of the numbers from 1 and from 16.
_BIN_OF_ONE = F64.bias
_LAST_ORDINARY_BIN = _BIN_OF_ONE + 4
_NEGLIGIBLE_NOISE = 1 / 4  # as a share of the mean square error
# The rest are numbers of binades.
_ABOVE_THE_MEDIAN = 6
_SMALLEST_GAP = 4
_UNLIKELY_GAP = 10  # Ordinary data has a gap of g binades above k elements about once in 2^(g k) times.
_UNLIKELY_DEPTH = 16  # It has k elements that lie d binades too low about as often.


class Distance(NamedTuple):
    sqnr_db: float | None  # None unless both tensors hold real numbers
    huge_elements: int = 0  # how many the SQNR leaves out


class Drowned(NamedTuple):
    """The smallest elements of a tensor, whose errors its SQNR does not show."""

    elements: int  # how many they are
    sqnr_db: float


class _Histogram(NamedTuple):
    """For each binade, the totals over the expected numbers in it or below it. The first holds the zeros."""

    counts: Array
    signals: Array
    noises: Array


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
    if keeps_huge or exponent_of(largest) + _BIN_OF_ONE <= _LAST_ORDINARY_BIN or not 0 < noise < math.inf:
        return whole
    counts, signals, noises = _histogram(expected, actual)
    without_huge_elements = [
        Distance(_decibels(signals[last], noises[last]), int(counts[-1] - counts[last]))
        for last in _bins_below_huge_elements(counts)
    ]
    return min([whole, *without_huge_elements])


def drowned_elements(expected: Tensor, actual: Tensor, min_sqnr: float) -> Drowned | None:
    """Return the elements that fall short of an SQNR which the tensor reaches only through larger ones.

    Any data has some elements near zero, which noise overwhelms: the smallest share s of them is about s
    times the typical size. So elements count only if they lie below a wide gap, or are far smaller than that.
    They do not count if their errors are within the rounding of the numbers below 32. Nor does a tail whose
    errors are negligible beside the errors of those numbers, as is usual after a softmax or an activation.
    """
    histogram = _histogram(expected, actual)
    end = min(_bins_below_huge_elements(histogram.counts), default=-1)  # `distance` has dealt with those.
    counts, signals, noises = (totals.clip(max=totals[end]) - totals[0] for totals in histogram)
    mean_signals, mean_noises = signals / counts, noises / counts
    ordinary_signal, ordinary_noise = np.nan_to_num([mean_signals, mean_noises])[:, _LAST_ORDINARY_BIN]
    depths = np.log2(counts / counts[-1] * np.sqrt(mean_signals[-1] / mean_signals))
    depths[mean_noises < ordinary_noise * _NEGLIGIBLE_NOISE] = 0
    is_apart = np.maximum(depths, _gaps(counts)) >= np.maximum(_SMALLEST_GAP, _UNLIKELY_DEPTH / counts)
    is_beyond_rounding = mean_noises > ordinary_signal / 4**actual.format.fraction_bits
    shortfalls = np.where(is_apart & is_beyond_rounding, min_sqnr - 10 * np.log10(signals / noises), 0)
    worst = np.argmax(counts * shortfalls)
    if not shortfalls[worst] > 0:
        return None
    return Drowned(int(counts[worst]), _decibels(signals[worst], noises[worst]))


def largest_error(expected: Tensor, actual: Tensor, among: Array) -> tuple[float, tuple[int, ...]]:
    """Return the largest absolute error under a mask, and its index. A stray NaN is an infinite error."""
    places = np.flatnonzero(among)
    wanted, got = (real_values(each).reshape(-1)[places] for each in (expected, actual))
    errors = np.nan_to_num(np.abs(np.subtract(wanted, got, dtype=np.float64)), nan=np.inf, posinf=np.inf)
    errors[(wanted == got) | (np.isnan(wanted) & np.isnan(got))] = 0
    worst = errors.argmax()
    return float(errors[worst]), tuple(map(int, np.unravel_index(places[worst], among.shape)))


def _histogram(expected: Tensor, actual: Tensor) -> _Histogram:
    totals = np.zeros((3, _BIN_OF_ONE + F64.bias + 2))
    for wanted, errors in _errors(expected, actual):
        bins = exponent_of(wanted) + _BIN_OF_ONE
        for total, weights in zip(totals, (None, wanted * wanted, errors * errors), strict=True):
            total += np.bincount(bins, weights, len(total))
    return _Histogram(*np.cumsum(totals, axis=1))


def _bins_below_huge_elements(counts: Array) -> list[int]:
    """Return each bin of a histogram above which the elements are huge.

    All magnitudes below 2 count as one binade, so that probabilities are never huge beside tiny ones.
    """
    zeros, counts = counts[0], counts[_BIN_OF_ONE:]
    median = np.searchsorted(counts - zeros, (counts[-1] - zeros) / 2, side="right")
    # A few huge elements lie far above the median. If they are the majority, a gap sets them apart, one that
    # is too wide, for the number of elements below it, to be there by chance.
    gaps = _gaps(counts)
    is_clear = (gaps >= _SMALLEST_GAP) & (gaps * counts >= _UNLIKELY_GAP)
    highest = np.searchsorted(counts, counts[-1])
    binades = (median + _ABOVE_THE_MEDIAN, *np.flatnonzero(is_clear))
    return [_BIN_OF_ONE + int(each) for each in binades if each < highest]


def _gaps(counts: Array) -> Array:
    """Return how many empty binades lie between each occupied one and the next. The counts are cumulative."""
    occupied, gaps = np.flatnonzero(np.diff(counts, prepend=0)), np.zeros(len(counts))
    gaps[occupied[:-1]] = np.diff(occupied) - 1
    return gaps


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
