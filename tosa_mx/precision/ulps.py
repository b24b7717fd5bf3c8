"""The specification's unit in the last place, and its test of a value against a bound."""

import numpy as np

from tosa_mx.formats import BF16, F16, F32, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, spacing

MAY_FLUSH = (BF16, F16, F32)


def ulp(reference: Array, format: NumberFormat) -> Array:
    """Return the ulp of `tosa_reference_check_fp`. For a float it is 0 at zero, infinity and NaN."""
    has_ulp = (np.isfinite(reference) & (reference != 0)) | format.is_fixed_point
    return np.where(has_ulp, spacing(reference, format), 0)


def within(test: Array, reference: Array, below: Array, above: Array, format: NumberFormat) -> Array:
    """Mark what `tosa_reference_check_fp_bnd` allows, given a bound on each side of the magnitude."""
    negative = reference < 0
    test = np.where(negative, -test, test)
    magnitude = np.abs(reference.astype(np.float64))
    low, high = magnitude - below, magnitude + above
    if not isinstance(format, FloatFormat) or format.nan_code is None:
        # Fixed point reaches one step further below zero than above it.
        cap = format.largest + np.where(negative & format.is_fixed_point, 2.0**-format.fraction_bits, 0)
        return np.asarray(np.isnan(reference) | ((np.minimum(low, cap) <= test) & (test <= high)))
    low, high = (np.where(limit > format.largest, np.inf, limit) for limit in (low, high))
    low = np.where(low < -format.largest, -np.inf, low)
    allowed = (low <= test) & (test <= high)
    if format in MAY_FLUSH:
        allowed |= (test == 0) & (low < 2.0**format.min_exponent)
    if not format.has_infinity:
        allowed |= np.isnan(test) & (high == np.inf)
    return np.where(np.isnan(reference), np.isnan(test), allowed)
