"""Measures how far the results of a dot-product case are from the exact sums."""

import numpy as np

from tosa_mx.designs import smallest_normal
from tosa_mx.formats import F32
from tosa_mx.numerics import Array, Tensor, decode, encode, normal_min, real_values
from tosa_mx.precision import dot_magnitudes
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.suite import DotForm

# Under an open sum, a result is close if it has this many right bits.
_RIGHT_BITS = 5
# An aligned sum, or an operand that is held in bf16, keeps at least this many bits below a normal number.
_KEPT_BITS = 8
# This stands for an infinite operand. Its product with any nonzero one overflows, except in float64.
_HUGE = 2.0**400


class DotErrors:
    """The errors of one case. Each method returns a flat mask of the results, unless it says otherwise."""

    def __init__(self, form: DotForm, results: Results) -> None:
        self._form, self._format = form, form.conversion.result
        self._factors, addends = results.operands[:2], results.operands[2:]
        with np.errstate(all="ignore"):
            self._a, self._b = (real_values(factor)[..., : form.length] for factor in self._factors)
            self._addend = sum(map(real_values, addends))
            self._exact = _row_products(self._a, self._b) + self._addend
            self._actual = real_values(results.actual)
            magnitudes = (_finite(dot_magnitudes(factor)[..., : form.length]) for factor in self._factors)
            self._bound = _row_products(*magnitudes) + _finite(sum(map(dot_magnitudes, addends)))
            # The pseudocode holds each operand in the result's type. Where that overflows, so may any unit.
            self._operand_overflows = self._overflows(self._a)[:, :, None] | self._overflows(self._b)[:, None]
            bound = np.where(self._operand_overflows, np.inf, self._bound)
            # TOSA counts an error in half ulps of the sum of the terms' magnitudes.
            self._half_ulps = form.limits.errors(self._actual, self._exact, bound).reshape(-1)

    def beyond_tolerance(self) -> Array:
        """Return the results that are beyond TOSA's bound."""
        return self._form.limits.violations(self._half_ulps)

    def broken_limits(self) -> list[str]:
        """Return the names of the limits that the errors break, if the case is one of TOSA's test sets."""
        limits, test_set, errors = self._form.limits, self._form.test_set, self._half_ulps
        if test_set is None:
            return []
        with np.errstate(all="ignore"):
            met = {"variance": limits.allows_variance(errors), "bias": limits.allows_bias(errors, test_set)}
        return [name for name in met if not met[name]]

    def beyond_any_order(self) -> Array:
        """Return the results that no order of adding their terms can give.

        TOSA allows any result where a sum may overflow. But a total overflows only if the terms of one sign
        do. It then saturates or becomes an infinity of that sign, and it takes both infinities to make a NaN.
        An operand that overflows makes its terms infinite, or NaN if the other factor is zero.
        """
        actual, largest = self._actual, self._format.largest
        with np.errstate(all="ignore"):
            positive, negative = self._sums_of_each_sign()
            slack = self._rounding_limit()

            def reach(gains: Array, losses: Array) -> tuple[Array, Array]:
                """Return how far a total can end up on the side of `gains`, and whether it can overflow."""
                losses = np.minimum(losses, largest)  # A total that saturates forgets the rest.
                share = np.nan_to_num((gains + losses) / (positive + negative), nan=1)
                may_overflow = (gains + slack * share > largest) | (self._operand_overflows & (gains > 0))
                return gains - losses + slack * share, may_overflow

            highest, may_rise = reach(positive, negative)
            lowest, may_fall = reach(negative, positive)
        is_possible = np.select(
            [np.isnan(actual), actual == np.inf, actual == -np.inf],
            [np.isnan(self._exact) | (may_rise & may_fall) | self._operand_overflows, may_rise, may_fall],
            (-lowest <= actual) & (actual <= highest),
        )
        return np.asarray(~is_possible).reshape(-1)

    def far_off(self) -> Array:
        """Return the results that are not close, whether rounding could explain that or not.

        A sum that happens to cancel is measured against the size that it would have under random signs.
        """
        with np.errstate(all="ignore"):
            usual_sizes = np.sqrt(_row_products(self._a**2, self._b**2) + self._addend**2)
            sizes = _finite(np.maximum(np.abs(self._exact), usual_sizes))
            limits = np.maximum(sizes * 2.0**-_RIGHT_BITS, normal_min(self._format))
            return np.asarray(~(np.abs(self._actual - self._exact) <= limits)).reshape(-1)

    def _sums_of_each_sign(self) -> tuple[Array, Array]:
        """Return the sums of the magnitudes of the positive terms, and those of the negative terms."""
        a, b, addend = map(_finite, (self._a, self._b, self._addend))
        left, right = (np.concatenate([each, -each], axis=2) for each in (a, b))
        positive, negative = (
            _row_products(left.clip(min=0), (sign * right).clip(min=0)) + np.maximum(sign * addend, 0)
            for sign in (1, -1)
        )
        return positive, negative

    def _rounding_limit(self) -> Array:
        """Return the largest error that rounding can cause in each result.

        TOSA's bound allows a rounding for every product, so in bf16 it passes zero for a row of 128 even if
        only one product is nonzero. Adding zero is exact, so here only the other terms may cost an ulp.
        """
        counts = _row_products(1.0 * (self._a != 0), 1.0 * (self._b != 0)) + (self._addend != 0)
        roundings = counts + 1  # The last one makes the result.
        smallest = normal_min(self._format)
        ulps = np.maximum(self._bound * 2.0**-self._format.fraction_bits, 2 * smallest)
        # An aligned sum can lose more than that beside a subnormal factor. So can a unit that holds its
        # operands in the result's type, but that gives no finite result if one of them overflows.
        sizes = np.where(self._operand_overflows, *map(self._as_if_normal, (normal_min(F32), smallest)))
        cut_share = np.minimum(roundings * 2.0**-_KEPT_BITS, 2.0**-_RIGHT_BITS)
        return np.asarray(np.maximum(roundings * ulps, cut_share * sizes))

    def _as_if_normal(self, smallest: float) -> Array:
        """Return the sums of the magnitudes, with each factor raised to a normal element and to `smallest`.

        A zero stays zero. The elements of mxint8 all have the exponent of 1.
        """

        def raised(factor: Tensor) -> Array:
            elements = np.abs(decode(factor.data, factor.format))
            gains = np.maximum((smallest_normal(factor.format) or 1) / elements, 1)
            values = np.maximum(np.abs(real_values(factor)) * gains, smallest)
            return _finite(np.where(elements == 0, 0, values)[..., : self._form.length])

        return np.asarray(_row_products(*map(raised, self._factors)) + _finite(np.abs(self._addend)))

    def _overflows(self, factor: Array) -> Array:
        """Return a mask of a factor's rows that have a finite value beyond the result's type."""
        held = decode(encode(factor, self._format), self._format)
        return np.asarray((np.isinf(held) & np.isfinite(factor)).any(axis=2))


def _row_products(a: Array, b: Array) -> Array:
    return np.asarray(a @ b.swapaxes(1, 2))


def _finite(values: Array | float) -> Array:
    """Return the values with a huge number for each infinity, and zero for each NaN."""
    return np.asarray(np.nan_to_num(values, posinf=_HUGE, neginf=-_HUGE))
