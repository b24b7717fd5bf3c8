"""Tells gross errors from those that any rounding could cause."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from tosa_mx.designs import count, smallest_normal
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.cases import Case, Matrices, Operand, row_products, values_in
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array

_GROSS = 2.0**-6  # An error is gross beyond this share of the size of the terms.
_SEVERE = 8  # Not even a bf16 total errs by this many times that share.
_ORDINARY_EXPONENT = 40  # Under a scale further from 1 than this, a unit may overflow or underflow.
_SMALLEST_SIZE = 2.0**-12  # A fixed-point or f16 total may lose smaller sums.
_EASY_RATIO, _EASY_EXPONENT = 4, 10  # between the elements of an easy row, and of its scales
_EASY_BITS = 2  # in the significand of each element of an easy row
_DENSE = 1 / 4  # the share of a row's products that are not zero
_MANY = 100  # results, from which the noise of rounding can be measured
_NEARER = 4  # how much nearer to one value than to another a result must be, to count for it


class Errors:
    """The results of all the cases, in flat arrays, with how far each is from the expected one."""

    def __init__(self, product: DotProduct, cases: Sequence[Case]) -> None:
        self._product = product
        self.matrices = [Matrices.of(case.operands) for case in cases]
        self.actual = values_in(case.actual for case in cases)
        self.expected = values_in(case.expected for case in cases)
        counts = [case.actual.data.size for case in cases]
        self.starts = np.cumsum([0, *counts])
        lengths = np.repeat([case.operands.length for case in cases], counts)

        self.exact = self.over_cases(Matrices.sums)
        self.sizes = np.maximum(self.over_cases(_root_sum_of_squares), abs(self.exact))
        self.tolerance = self.sizes * _GROSS
        self.error = np.nan_to_num(abs(self.actual - self.expected), nan=np.inf, posinf=np.inf)

        # Only ordinary results are judged. Dense ones also show nearly any misplaced element.
        self.is_ordinary = self.over_cases(_has_ordinary_scales) & np.isfinite(self.expected)
        self.is_ordinary &= (self.sizes >= _SMALLEST_SIZE) & (self.sizes < product.result.largest / 4)
        self.is_dense = self.is_ordinary & (self.over_cases(_mixed_products) >= _DENSE * lengths)
        self.is_gross = self.is_ordinary & (self.error > self.tolerance)
        self.is_severe = self.is_ordinary & (self.error > _SEVERE * self.tolerance)

    @cached_property
    def is_easy(self) -> Array:
        """A mask of the dense results whose terms are so simple that no arithmetic should fail."""

        def has_easy_rows(operand: Operand, format: NumberFormat) -> Array:
            sizes = abs(operand.elements).reshape(*operand.scales.shape[:2], -1)
            least = np.where(sizes > 0, sizes, np.inf).min(axis=2)
            is_easy = (least >= smallest_normal(format)) & (sizes.max(axis=2) <= _EASY_RATIO * least)
            is_easy &= (np.ldexp(np.frexp(sizes)[0], _EASY_BITS) % 1 == 0).all(axis=2)
            return np.asarray(is_easy & (abs(np.log2(operand.scales)).max(axis=2) <= _EASY_EXPONENT))

        def of_case(matrices: Matrices) -> Array:
            a, b = has_easy_rows(matrices.a, self._product.a), has_easy_rows(matrices.b, self._product.b)
            return np.asarray((a[:, :, None] & b[:, None]).reshape(-1))

        return np.asarray(self.is_dense & self.over_cases(of_case))

    def over_cases(self, function: Callable[[Matrices], Array]) -> Array:
        """Apply a function to each case, and join the flat arrays that it returns."""
        return np.concatenate([function(each) for each in self.matrices])

    def count_by_case(self, mask: Array) -> Array:
        """Return how many results of each case are marked."""
        return np.add.reduceat(mask, self.starts[:-1], dtype=int)

    def by_case(self, mask: Array) -> list[tuple[Matrices, Array, int]]:
        """Return each case with marked results, their numbers in it, and the number of its first result."""
        parts = zip(self.matrices, np.split(mask, self.starts[1:-1]), self.starts.tolist(), strict=False)
        return [(matrices, np.flatnonzero(part), start) for matrices, part, start in parts if part.any()]

    def votes(self, sums: Array, results: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return masks of the results that clearly are these other sums, and of those that clearly are not.

        A result is in neither if the other sum is unknown, or if rounding could account for the difference.
        """
        tolerance, error, is_ordinary = (x[results] for x in (self.tolerance, self.error, self.is_ordinary))
        miss = np.nan_to_num(abs(self.actual[results] - sums), nan=np.inf)
        is_visible = is_ordinary & (abs(sums - self.exact[results]) > tolerance)
        relative = miss / tolerance / np.maximum(1, abs(sums) / self.sizes[results])
        is_near = is_visible & (miss * _NEARER < error) & (relative <= _SEVERE)
        # The results that are near show how much this unit's rounding can explain.
        noise = _NEARER * np.quantile(relative[is_near], 0.98) if count(is_near) >= _MANY else 0
        is_far = is_ordinary & (relative > np.clip(noise, 1, _SEVERE))
        return is_near & ~is_far, is_far | (is_visible & (error == 0))


def _root_sum_of_squares(matrices: Matrices) -> Array:
    squares = row_products(matrices.a.scaled() ** 2, matrices.b.scaled() ** 2)
    return np.asarray(np.sqrt(squares + matrices.addends() ** 2))


def _has_ordinary_scales(matrices: Matrices) -> Array:
    a, b = (~(abs(np.log2(each.scales)) <= _ORDINARY_EXPONENT) for each in (matrices.a, matrices.b))
    return np.asarray(row_products(a, np.ones_like(b)) + row_products(np.ones_like(a), b) == 0)


def _mixed_products(matrices: Matrices) -> Array:
    """Count each result's nonzero products, but none in a row whose elements are mostly alike."""

    def counted(elements: Array) -> Array:
        changes = (elements[..., 1:] != elements[..., :-1]).sum(axis=(2, 3), keepdims=True)
        is_nonzero = elements != 0
        return np.asarray(is_nonzero & (changes * 2 >= is_nonzero.sum(axis=(2, 3), keepdims=True)))

    return row_products(counted(matrices.a.elements), counted(matrices.b.elements))
