"""Whether a result is accurate, which TOSA's bounds alone do not show.

The bound on a dot product is often wider than the result itself, so that even zeros conform. A sum is called
accurate here if the rounding of its accumulator explains its error, and if some of its bits are right.

For n terms, the allowance is 4 sqrt(n) roundings of the largest total that any order reaches, the final
rounding, and up to n roundings of the result, as far as the terms share a sign. Rounding errors can exceed
that when terms repeat, so an f32 sum that does is added again in six orders, and passes if one errs about as
much. Where the terms have so few bits that no order rounds, as is usual in MXFP4, only the final rounding is
allowed. Both of these tests look only at the least likely errors.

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
from tosa_mx.precision.terms import Index
from tosa_mx.precision.ulps import MAY_FLUSH

# In units of sqrt(n) roundings of the largest total, this is over six standard deviations in the worst order.
_RANDOM_WALK_MARGIN = 4
# However its error is explained, a result with fewer right bits than this shows too little to pass.
_FEWEST_RIGHT_BITS = 5
_REPLAYED_SUMS = 32
_REPLAY_MARGIN = 4  # This allows for the orders that are not replayed.


class Sums(NamedTuple):
    """What is known about each element of a summing operator's result, apart from its value."""

    length: int  # the number of terms, with any bias
    accumulator: FloatFormat
    magnitudes: Array  # the sum of the terms' magnitudes
    biases: Array | float  # the magnitude of each channel's
    terms_at: Callable[[Index], Array] | None  # None for a Fourier transform, which has no fixed terms


def sum_inaccuracy(actual: Array, reference: Array, format: FloatFormat, sums: Sums) -> Inaccuracy | None:
    """Return the sums whose error rounding does not explain, or None if all are accurate."""
    errors = _errors(actual, reference, format)
    if not errors.any():
        return None
    exact, magnitudes = finite_magnitudes(reference), finite_magnitudes(sums.magnitudes)
    # The total is rounded to the result's type, and again after a bias is added. Either may be truncated.
    excess = errors - spacing(exact + sums.biases, format) * np.where(sums.biases, 2, 1)

    # No order of the terms reaches a larger total than the sum of those of one sign.
    rounding = 2.0**-sums.accumulator.precision * (magnitudes + exact) / 2
    underflow = sums.length * normal_min(sums.accumulator)
    worst_case = 2 * (sums.length + 1) * rounding + underflow
    # Most rounding errors are independent. As far as the terms share a sign, they can also all lean one way.
    shared_sign = exact / np.maximum(magnitudes, exact).clip(min=normal_min(F64))
    leaning = shared_sign * sums.length * 2.0**-sums.accumulator.precision * exact
    likely = _RANDOM_WALK_MARGIN * math.sqrt(sums.length) * rounding + leaning + underflow

    sizes = np.maximum(exact, _typical_size(exact, magnitudes, sums))
    inaccurate = np.asarray(excess > np.minimum(worst_case, sizes * 2.0**-_FEWEST_RIGHT_BITS))
    unlikely = np.asarray(excess > likely)
    if inaccurate.any() or not _replays_explain(excess, unlikely, likely, sums):
        inaccurate |= unlikely
    if not inaccurate.any():
        inaccurate = _wrong_although_exact(excess - underflow, likely, sums)
    return _inaccuracy(inaccurate, errors, sizes)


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
    return allowance._replace(
        inaccuracy=_inaccuracy(elements, errors, finite_magnitudes(allowance.reference))
    )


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


def _replays_explain(excess: Array, unlikely: Array, likely: Array, sums: Sums) -> bool:
    """Return whether adding the very terms errs as much, for the sums whose errors are the least likely.

    Rounding errors are not independent when terms repeat, or are too small to change the total.
    """
    if not unlikely.any():
        return True
    if sums.terms_at is None or sums.accumulator is not F32:
        return False
    return all(
        excess[index] <= _REPLAY_MARGIN * _replayed_error(sums.terms_at(index))
        for index in _least_likely(unlikely, excess, likely)
    )


def _wrong_although_exact(excess: Array, likely: Array, sums: Sums) -> Array:
    """Mark the sums that err although no order of their terms would round, among the least likely.

    The terms of narrow types, such as MXFP4, often have so few bits that even a long sum is exact.
    """
    wrong = np.zeros(excess.shape, bool)
    if sums.terms_at is not None:
        for index in _least_likely(np.asarray(excess > 0), excess, likely):
            wrong[index] = _is_exact_in_any_order(sums.terms_at(index), sums.accumulator)
    return wrong


def _least_likely(among: Array, excess: Array, likely: Array) -> list[Index]:
    """Return the indices, under a mask, of the few errors that are largest beside what is likely."""
    places = np.flatnonzero(among)
    if len(places) > _REPLAYED_SUMS:
        ratios = likely.flat[places] / excess.flat[places]
        places = places[np.argpartition(ratios, _REPLAYED_SUMS)[:_REPLAYED_SUMS]]
    return [tuple(map(int, np.unravel_index(place, excess.shape))) for place in places]


def _is_exact_in_any_order(terms: Array, accumulator: FloatFormat) -> bool:
    """Return whether the terms are all multiples of the last place of the largest total that they reach."""
    largest_total = max(terms.clip(min=0).sum(), -terms.clip(max=0).sum())
    return not np.fmod(terms, spacing(np.asarray(largest_total), accumulator)).any()


def _replayed_error(terms: Array) -> float:
    """Return the largest error that a running f32 total reaches, in a few orders that make it large."""
    orders = np.stack([terms, np.sort(terms), terms[np.argsort(np.abs(terms))]])
    orders = np.concatenate([orders, orders[:, ::-1]])
    errors = np.abs(np.cumsum(orders.astype(np.float32), axis=1) - np.cumsum(orders, axis=1))
    return float(errors[np.isfinite(errors)].max(initial=0))


def _inaccuracy(elements: Array, errors: Array, sizes: Array) -> Inaccuracy | None:
    if not elements.any():
        return None
    worst = float((errors[elements] / sizes[elements]).max())
    return Inaccuracy(elements, math.floor(-math.log2(worst)) if worst < 1 else 0)
