"""Whether a result is accurate, which TOSA's bounds alone do not show.

The bound on a dot product is often wider than the result itself, so that even zeros conform. A sum is called
accurate here if the rounding of its accumulator explains its error, and if some of its bits are right.

For n terms, the allowance is 4 sqrt(n) roundings of the largest total that any order reaches, the final
rounding, and up to n roundings of the result, as far as the terms share a sign. Rounding errors can exceed
that when terms repeat, so an f32 sum that does is added again in six orders, and passes if one errs about as
much. Where the terms have so few bits that no order rounds, as is usual in MXFP4, only the final rounding is
allowed. Both of these tests look only at the least likely errors.

A faulty sum can fall within its allowance by chance, so the errors of a result are also weighed together.
They must not be larger than independent roundings give in the worst order. And they must be so much smaller
than what losing 32 terms does, that a unit which lost them would come as close less than once in 1,000 times.
Failing that, the terms themselves may clear the sums that err most: each must be rounded correctly, or have
the very bits of one of the six orders, or err far less than the loss of any one of its blocks would make it.
A sum that errs as if it had lost a block, and far more than most of the others do, must always be so cleared.

The right bits of a sum are counted against the result, or against the typical size of a sum of such terms if
that is larger. Those of a function or a product are counted against the result, or against the median result
if that is larger. For a sine or cosine they may also be counted against the angle, up to 1. A result that
conforms only because TOSA allows any is not accurate.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import F32, F64, FloatFormat
from tosa_mx.numerics import Array, decode, encode, normal_min, spacing
from tosa_mx.precision.allowance import Allowance, Inaccuracy
from tosa_mx.precision.replays import is_exact_in_any_order, replayed_error, replayed_results
from tosa_mx.precision.terms import Index
from tosa_mx.precision.ulps import MAY_FLUSH

# In units of sqrt(n) roundings of the largest total, this is over six standard deviations in the worst order.
_RANDOM_WALK_MARGIN = 4
# However its error is explained, a result with fewer right bits than this shows too little to pass.
_FEWEST_RIGHT_BITS = 5
_REPLAYED_SUMS = 32
_REPLAY_MARGIN = 4  # This allows for the orders that are not replayed.
_LOST_TERMS = 32  # The smallest fault that a result must rule out is the loss of one block.
_ACCEPTED_CHANCE = 1e-3
_FAR_BELOW = 1 / 4  # Coarse results can hide part of a lost block, so errors must be this far below one.
_LARGEST_DEVIATION = 3  # No error counts as more standard deviations than this, so that one cannot decide.
_OUTLIER_RATIO = 32  # Rounding errors stay below this many times their median.
_SAMPLED_RESULTS = 4096


class Sums(NamedTuple):
    """What is known about each element of a summing operator's result, apart from its value."""

    length: int  # the number of terms, with any bias
    accumulator: FloatFormat
    magnitudes: Array  # the sum of the terms' magnitudes
    biases: Array | float  # the magnitude of each channel's
    terms_at: Callable[[Index], Array] | None  # None for a Fourier transform, which has no fixed terms


def sum_inaccuracy(actual: Array, reference: Array, format: FloatFormat, sums: Sums) -> Inaccuracy | None:
    """Return the sums that are not shown to be accurate, or None if all are."""
    errors = _errors(actual, reference, format)
    if not errors.any():
        return None
    exact, magnitudes = finite_magnitudes(reference), finite_magnitudes(sums.magnitudes)
    sizes = np.maximum(exact, _typical_size(exact, magnitudes, sums))
    # The total is rounded to the result's type, and again after a bias is added. Either may be truncated.
    excess = errors - spacing(exact + sums.biases, format) * np.where(sums.biases, 2, 1)
    if (unexplained := _beyond_rounding(excess, exact, magnitudes, sizes, sums)).any():
        return _inaccuracy(unexplained, errors, sizes)

    deviations = _beside_a_lost_block(errors, exact, magnitudes, sums.length)
    mean_square, chance = _weighed(deviations, exact)
    is_far_below = mean_square < _FAR_BELOW
    # A fault at the edge of a tile spoils too few sums to move the mean, so outliers must be cleared alone.
    is_cleared_together = is_far_below and chance < _ACCEPTED_CHANCE
    suspects = _outliers(deviations, exact) & (excess > 0) if is_cleared_together else errors > 0
    if not suspects.any():
        return None
    if sums.terms_at is not None and all(
        _terms_clear(sums.terms_at(index), actual[index], errors[index], format, sums)
        for index in _least_likely(suspects, deviations)
    ):
        return None
    doubt = "has too few elements" if is_far_below and not is_cleared_together else "errs too much"
    return _inaccuracy(suspects, errors, sizes)._replace(doubt=f"{doubt} to rule out a lost block of terms")


def useful_error(reference: Array, format: FloatFormat, least_size: Array | float = 0) -> Array:
    """Return the largest error that leaves each result of a function enough right bits to show anything.

    A result that happens to lie near zero is measured against the median one, or against `least_size`.
    """
    sizes = finite_magnitudes(reference)
    limit = np.maximum(sizes, np.maximum(np.median(sizes), least_size)) * 2.0**-_FEWEST_RIGHT_BITS
    return np.asarray(np.maximum(limit, np.maximum(spacing(sizes, format), normal_min(format))))


def inaccurate_beyond(limit: Array, allowance: Allowance, actual: Array, format: FloatFormat) -> Allowance:
    """Mark the elements whose error is above `limit`, and which conform only because their bound is too."""
    if not (np.asarray(allowance.above) > limit).any():
        return allowance
    errors = _errors(actual, allowance.reference, format)
    elements = np.asarray((errors > limit) & (allowance.above > limit) & ~allowance.violations)
    if not elements.any():
        return allowance
    sizes = finite_magnitudes(allowance.reference)
    return allowance._replace(inaccuracy=_inaccuracy(elements, errors, sizes))


def finite_magnitudes(values: Array) -> Array:
    """Return the absolute values, with zero for each infinity and NaN."""
    return np.asarray(np.nan_to_num(np.abs(values), posinf=0))


def _errors(actual: Array, reference: Array, format: FloatFormat) -> Array:
    """Return each absolute error, counting none for a correctly rounded or a flushed result."""
    rounded = decode(encode(reference, format), format)
    is_right = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
    if format in MAY_FLUSH:
        is_right |= (actual == 0) & (np.abs(reference) < normal_min(format))
    return np.where(is_right, 0, np.nan_to_num(np.abs(actual - reference), nan=np.inf, posinf=np.inf))


def _typical_size(exact: Array, magnitudes: Array, sums: Sums) -> Array:
    """Return about what each sum would be under random signs, by which to judge one that happens to cancel.

    A narrow accumulator can explain the loss of a whole result, so there the results limit the size.
    """
    size: Array = magnitudes / math.sqrt(sums.length)
    return size if sums.accumulator is F32 else np.minimum(size, np.median(exact))


def _beyond_rounding(excess: Array, exact: Array, magnitudes: Array, sizes: Array, sums: Sums) -> Array:
    """Mark the sums that err more than their accumulator explains. `excess` omits the final rounding."""
    roundoff = 2.0**-sums.accumulator.precision
    # No order of the terms reaches a larger total than the sum of those of one sign.
    rounding = roundoff * (magnitudes + exact) / 2
    underflow = sums.length * normal_min(sums.accumulator)
    worst_case = 2 * (sums.length + 1) * rounding + underflow
    # Most rounding errors are independent. As far as the terms share a sign, they can also all lean one way.
    shared_sign = exact / np.maximum(magnitudes, exact).clip(min=normal_min(F64))
    leaning = shared_sign * sums.length * roundoff * exact + underflow
    random_walk = math.sqrt(sums.length) * rounding
    likely = _RANDOM_WALK_MARGIN * random_walk + leaning

    too_large = np.asarray(excess > np.minimum(worst_case, sizes * 2.0**-_FEWEST_RIGHT_BITS))
    unlikely = np.asarray(excess > likely)
    if too_large.any():
        return np.asarray(too_large | unlikely)
    # Each rounding error is uniform, so its standard deviation is its limit divided by sqrt(3).
    deviations = excess.clip(min=0) / (random_walk / math.sqrt(3) + leaning)
    mean_square, chance = _weighed(deviations, exact)
    if mean_square > 1 and chance < _ACCEPTED_CHANCE:
        unlikely = np.asarray(deviations > 1)
    if not _replays_explain(excess, unlikely, deviations, sums):
        return unlikely
    return _wrong_although_exact(excess > underflow, deviations, sums)


def _beside_a_lost_block(errors: Array, exact: Array, magnitudes: Array, length: int) -> Array:
    """Return each error in standard deviations of the sum of a block of its terms."""
    lost = min(_LOST_TERMS, length)
    spread = (magnitudes * (math.sqrt(lost) / length)).clip(min=normal_min(F64))
    # As far as the terms share a sign, a block's sum is not centred on zero, and is seldom near it.
    offset = np.maximum(exact * (lost / length) - errors, 0) / spread
    return np.asarray(errors / spread * np.exp(-(offset**2) / 2))


def _weighed(deviations: Array, exact: Array) -> tuple[float, float]:
    """Return the mean square of the deviations, and the chance that normal ones would have it so far from 1.

    The chance is Chernoff's bound on a chi-squared distribution. Equal sums count as one.
    """
    telling = exact[_is_telling(deviations, exact)]
    if not telling.size:
        return 0, 0
    mean_square = float(np.square(np.minimum(deviations, _LARGEST_DEVIATION)).sum()) / telling.size
    count = len(np.unique(telling[:: math.ceil(telling.size / _SAMPLED_RESULTS)]))
    return mean_square, (mean_square * math.exp(1 - mean_square)) ** (count / 2)


def _is_telling(deviations: Array, exact: Array) -> Array:
    """Mark the sums that are evidence. One that is rightly zero, as in a row of padding, shows nothing."""
    return np.asarray((exact != 0) | (deviations != 0))


def _outliers(deviations: Array, exact: Array) -> Array:
    """Mark the sums that err about as much as a lost block would, and far more than most of the others."""
    is_large = np.asarray(deviations > _FAR_BELOW)
    if not is_large.any():
        return is_large
    usual = np.median(deviations[_is_telling(deviations, exact)])
    return np.asarray(is_large & (deviations > _OUTLIER_RATIO * usual))


def _terms_clear(terms: Array, actual: float, error: float, format: FloatFormat, sums: Sums) -> bool:
    """Return whether one sum's own terms show that it lost no block."""
    blocks = np.abs(np.add.reduceat(terms, np.arange(0, terms.size, _LOST_TERMS)))
    if (error < _FAR_BELOW * blocks[blocks != 0]).all():
        return True
    return sums.accumulator is F32 and actual in replayed_results(terms, format, bool(np.any(sums.biases)))


def _replays_explain(excess: Array, unlikely: Array, deviations: Array, sums: Sums) -> bool:
    """Return whether adding the very terms errs as much, for the sums whose errors are the least likely.

    Rounding errors are not independent when terms repeat, or are too small to change the total.
    """
    if sums.terms_at is None or sums.accumulator is not F32:
        return not unlikely.any()
    return all(
        excess[index] <= _REPLAY_MARGIN * replayed_error(sums.terms_at(index))
        for index in _least_likely(unlikely, deviations)
    )


def _wrong_although_exact(errs: Array, deviations: Array, sums: Sums) -> Array:
    """Mark the sums that err although no order of their terms would round, among the least likely.

    The terms of narrow types, such as MXFP4, often have so few bits that even a long sum is exact.
    """
    wrong = np.zeros(errs.shape, bool)
    if sums.terms_at is not None:
        for index in _least_likely(errs, deviations):
            wrong[index] = is_exact_in_any_order(sums.terms_at(index), sums.accumulator)
    return wrong


def _least_likely(among: Array, deviations: Array) -> list[Index]:
    """Return the indices of the few largest deviations under a mask."""
    places = np.flatnonzero(among)
    if len(places) > _REPLAYED_SUMS:
        places = places[np.argpartition(-deviations.flat[places], _REPLAYED_SUMS)[:_REPLAYED_SUMS]]
    return [tuple(map(int, np.unravel_index(place, among.shape))) for place in places]


def _inaccuracy(elements: Array, errors: Array, sizes: Array) -> Inaccuracy:
    worst = float((errors[elements] / sizes[elements]).max())
    return Inaccuracy(elements, math.floor(-math.log2(worst)) if worst < 1 else 0)
