"""Measures how far the results of a dot-product case are from the exact sums."""

import numpy as np

from tosa_mx.designs import smallest_normal
from tosa_mx.numerics import Array, Tensor, decode, encode, normal_min, real_values
from tosa_mx.precision import dot_magnitudes
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.suite import DotForm

# Under an open sum, a result is close if it has this many right bits.
_RIGHT_BITS = 5


class DotErrors:
    """The errors of one case. Each method returns a flat mask of the results, unless it says otherwise."""

    def __init__(self, form: DotForm, results: Results) -> None:
        self._form, self._format = form, form.conversion.result
        self._factors, addends = results.operands[:2], results.operands[2:]
        with np.errstate(all="ignore"):
            self._a, self._b = (real_values(factor)[..., : form.length] for factor in self._factors)
            self._addend = sum(map(real_values, addends))
            self._exact, self._actual = (
                _row_products(self._a, self._b) + self._addend,
                real_values(results.actual),
            )
            bound = _row_products(*(dot_magnitudes(factor)[..., : form.length] for factor in self._factors))
            bound += sum(map(dot_magnitudes, addends))
            # The pseudocode holds each operand in the result's type. Where that overflows, so may any unit.
            bound[self._overflows(self._a)[:, :, None] | self._overflows(self._b)[:, None]] = np.inf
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
        """Return the results that are further off than any order of adding their terms can put them.

        TOSA's bound allows a rounding for every product, so in bf16 it passes zero for a row of 128 even if
        only one product is nonzero. Adding zero is exact, so here only the other terms may cost an ulp.
        """
        counts = _row_products(1.0 * (self._a != 0), 1.0 * (self._b != 0)) + (self._addend != 0)
        roundings = counts.reshape(-1) + 1  # The last one makes the result.
        # An aligned sum can lose more than that beside a subnormal factor, so a close result always passes.
        with np.errstate(all="ignore"):
            sizes = _row_products(*map(self._as_if_normal, self._factors)) + np.abs(self._addend)
        return np.asarray((np.abs(self._half_ulps) > 2 * roundings) & ~self._is_close(sizes))

    def far_off(self) -> Array:
        """Return the results that are not close, whether rounding could explain that or not.

        A sum that happens to cancel is measured against the size that it would have under random signs.
        """
        with np.errstate(all="ignore"):
            usual_sizes = np.sqrt(_row_products(self._a**2, self._b**2) + self._addend**2)
        return ~self._is_close(np.maximum(np.abs(self._exact), usual_sizes))

    def _is_close(self, sizes: Array) -> Array:
        """Return the results whose errors are small beside these sizes."""
        with np.errstate(all="ignore"):
            limits = np.maximum(sizes * 2.0**-_RIGHT_BITS, normal_min(self._format))
            return np.asarray(np.abs(self._actual - self._exact) <= limits).reshape(-1)

    def _as_if_normal(self, factor: Tensor) -> Array:
        """Return the magnitudes, each raised until it is normal as an element and in the result's type.

        A zero stays zero. The elements of mxint8 all have the exponent of 1.
        """
        elements = np.abs(decode(factor.data, factor.format))
        gains = np.maximum((smallest_normal(factor.format) or 1) / elements, 1)
        raised = np.maximum(np.abs(real_values(factor)) * gains, normal_min(self._format))
        return np.where(elements == 0, 0, raised)[..., : self._form.length]

    def _overflows(self, factor: Array) -> Array:
        """Return a mask of a factor's rows that have a value beyond the result's type."""
        return np.asarray(np.isinf(decode(encode(factor, self._format), self._format)).any(axis=2))


def _row_products(a: Array, b: Array) -> Array:
    return np.asarray(a @ b.swapaxes(1, 2))
