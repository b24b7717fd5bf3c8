"""The precision requirement of REDUCE_PRODUCT, whose factors may be multiplied in any order.

A partial product can overflow, underflow or become subnormal in one order and not in another. The largest
that any order reaches is the product of the factors above 1, and the smallest is that of the factors below 1.
"""

import math

import numpy as np

from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array, normal_min
from tosa_mx.precision.accuracy import inaccurate_beyond, useful_error
from tosa_mx.precision.allowance import Allowance
from tosa_mx.precision.ulps import within

_MAX_EXPONENT = 500  # far beyond the range of f32, and far within that of float64


def product_allowance(factors: Array, axis: int, outputs: Array, format: FloatFormat) -> Allowance:
    """Allow the specification's bound, and any result that leaving the normal range can explain."""
    count, smallest_normal = factors.shape[axis], normal_min(format)
    growth = math.expm1(count * math.log1p(2.0**-format.precision))
    has_zero, has_infinity, has_nan = (
        each.any(axis, keepdims=True) for each in (factors == 0, np.isinf(factors), np.isnan(factors))
    )
    # Logarithms are added, since a partial product can leave the range of float64 too.
    exponents = np.log2(np.abs(np.where(np.isfinite(factors) & (factors != 0), factors, 1)))

    def product(logarithms: Array) -> Array:
        return np.asarray(np.exp2(logarithms.sum(axis, keepdims=True).clip(-_MAX_EXPONENT, _MAX_EXPONENT)))

    magnitude, largest, smallest = map(product, (exponents, exponents.clip(min=0), exponents.clip(max=0)))
    can_overflow = (largest * (1 + growth) > format.largest) & ((exponents > 0).sum(axis, keepdims=True) > 1)
    can_underflow = (smallest < smallest_normal * (1 + growth)) & (
        product(np.floor(exponents).clip(max=0)) < smallest_normal
    )

    # Rounding a subnormal moves it by up to half a step, which the later factors then magnify. It keeps
    # at least two thirds of a value that does not vanish, and never crosses a power of two.
    bound = np.maximum(magnitude, smallest_normal) * growth
    half_step = smallest_normal * 2.0**-format.precision
    # If no two separate partial products can both be subnormal, there is at most one of each length.
    is_one_chain = smallest > (smallest_normal * (1 + growth)) ** 2
    gain = np.where(
        is_one_chain,
        _gain_along_a_chain(exponents, axis, smallest_normal * (1 + growth)),
        (count - 1) * largest,
    )
    widest = bound + can_underflow * half_step * gain * (1 + growth)
    lowest = np.maximum(product(np.floor(exponents)), magnitude * (2 / 3) ** (count - 1))
    below, above = (
        np.where(has_zero | has_infinity | has_nan, 0, room.clip(bound, widest))
        for room in (magnitude - lowest, product(np.ceil(exponents)) - magnitude)
    )

    sign = np.where(np.signbit(factors).sum(axis, keepdims=True) % 2, -1, 1)
    is_nan = has_nan | (has_zero & has_infinity)
    reference = sign * np.select([is_nan, has_zero, has_infinity], [np.nan, 0, np.inf], magnitude)
    is_explained = np.select(
        [np.isnan(outputs), outputs == 0, outputs == sign * np.inf],
        [
            (can_overflow | has_infinity) & (can_underflow | has_zero),
            can_underflow & ~(has_infinity | has_nan),
            can_overflow & ~(has_zero | has_nan),
        ],
        False,
    )
    is_near = within(outputs, reference, below, above, format) & ~(sign * outputs < 0)
    violations = np.asarray(~(is_near | is_explained))
    allowance = Allowance("a product of its factors in some order", violations, reference, below, above)
    # The range is wider than what the orders really give, so it cannot vouch for a result that is far off.
    limit = np.where(is_explained, np.inf, useful_error(reference, format))
    return inaccurate_beyond(limit, allowance, outputs, format)


def _gain_along_a_chain(exponents: Array, axis: int, threshold: float) -> Array:
    """Return how much the remaining factors magnify the errors of partial products below `threshold`."""
    # The smallest partial product of each length is the worst. One factor alone is not rounded.
    partials = np.delete(np.cumsum(np.sort(exponents, axis), axis), 0, axis)
    rest = np.exp2((exponents.sum(axis, keepdims=True) - partials).clip(max=_MAX_EXPONENT))
    return np.asarray(rest.sum(axis, keepdims=True, where=partials < math.log2(threshold)))
