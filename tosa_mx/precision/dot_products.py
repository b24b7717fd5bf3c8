"""The limits that `tosa_reference_check_dotproduct` sets on a sum of products."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import F32, BlockFormat, FloatFormat, NumberFormat, value_format
from tosa_mx.numerics import Array, Tensor, decode, encode, normal_min, real_values

_UNBIASED_SETS = (3, 4, 5)


class DotLimits(NamedTuple):
    """ABS_BOUND and VARIANCE_ERROR_BOUND. Throughout, `bound` is the dot product of `dot_magnitudes`."""

    absolute: float
    variance: float
    result: FloatFormat

    def unit(self, bound: Array) -> Array:
        """Return the unit in which errors are counted. It is infinite where the sum may overflow."""
        half_ulp = 2.0 ** (-1 - self.result.fraction_bits)
        worst = decode(encode(bound * (1 + self.absolute * half_ulp), self.result), self.result)
        unit = np.where(bound == 0, 0, np.maximum(bound * half_ulp, normal_min(self.result)))
        return np.where(np.isfinite(worst), unit, np.inf)

    def errors(self, actual: Array, reference: Array, bound: Array) -> Array:
        """Return each result's error in units. That of a stray or a lost NaN is infinite."""
        with np.errstate(all="ignore"):
            unit = self.unit(bound)
            errors = np.where((unit == np.inf) | (actual == reference), 0, (actual - reference) / unit)
        errors = np.where(np.isnan(errors), np.inf, errors)
        return np.where(np.isnan(reference), np.where(np.isnan(actual), 0, np.inf), errors)

    def violations(self, errors: Array) -> Array:
        """Mark the results beyond the absolute bound, which holds on any data."""
        return np.asarray(np.abs(errors) > self.absolute)

    def allows_variance(self, errors: Array) -> bool:
        """Apply the limit on variance. A correct sum can break it, except on the specification's data."""
        return bool(np.square(errors).sum() <= self.variance * errors.size)

    def allows_bias(self, errors: Array, test_set: int) -> bool:
        """Apply the limit on the sum of the errors, which only some of the test sets have."""
        limit = math.sqrt(10 * self.variance * errors.size)
        return test_set not in _UNBIASED_SETS or bool(abs(errors.sum()) <= limit)


def dot_limits(
    factors: Sequence[NumberFormat | BlockFormat],
    result: FloatFormat,
    terms: int,
    *,
    accumulator: FloatFormat | None = None,
    has_bias: bool = False,
) -> DotLimits:
    """Return the limits for sums of `terms` products, which the specification calls KS.

    Where the specification names the type of one factor, Arm's verifier requires it of both, and so do we.
    """
    accumulator = accumulator or result
    roundings = math.ceil(terms / 2 ** ((accumulator.fraction_bits - result.fraction_bits) / 2)) + has_bias
    if accumulator is F32 and all(value_format(each).bits <= 8 for each in factors):
        few = min(roundings, 64)
        return DotLimits(2 * max(roundings, few << 10), 1.6 * max(roundings, few << 20), result)
    return DotLimits((6 if all(each is F32 for each in factors) else 2) * roundings, 1.6 * roundings, result)


def dot_magnitudes(operand: Tensor) -> Array:
    """Return an operand's magnitudes, raised to at least its type's smallest normal number.

    The specification gives no such number for blocks, so that of f32 is used, as in Arm's verifier.
    """
    smallest = normal_min(F32 if operand.scales is not None else operand.format)
    return np.asarray(np.maximum(np.abs(real_values(operand)), smallest))
