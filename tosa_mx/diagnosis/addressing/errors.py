"""Tells gross errors from those that any rounding could cause."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tosa_mx.designs import count, smallest_normal
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.cases import DotEvidence, JoinedCases
from tosa_mx.diagnosis.addressing.matrices import Matrices, Operand, row_products
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array

FEWEST_WRONG = 4  # Fewer results fit some misread by chance.
MOST_DISSENT = 0.02  # the share of a region's results, and of its cases, that may contradict a misread

_GROSS_SHARE = 2.0**-6  # An error is gross beyond this share of the size of the terms.
_SEVERE_FACTOR = 8  # Not even a bf16 total errs by this many times that share.
_ORDINARY_EXPONENT = 40  # Under a scale further from 1 than this, a unit may overflow or underflow.
_SMALLEST_SIZE = 2.0**-12  # A fixed-point or f16 total may lose smaller sums.
_EASY_RATIO, _EASY_EXPONENT = 4, 10  # between the elements of an easy row, and of its scales
_EASY_BITS = 2  # in the significand of each element of an easy row
_DENSE_SHARE = 1 / 4  # of a row's products, which are not zero
_ENOUGH_TO_MEASURE_NOISE = 100  # results
_NEARER_FACTOR = 4  # how much nearer to one value than to another a result must be, to count for it


class Errors(JoinedCases):
    """The results of all the cases, with how far each is from the expected one."""

    def __init__(self, product: DotProduct, cases: Sequence[DotEvidence]) -> None:
        """Measure each result's error against the size of its terms, and sort the results with these masks.

        - `is_ordinary`: it is far from overflow and underflow. Only these results are judged.
        - `is_dense`: it also has many nonzero products, so nearly any misplaced element would show.
        - `is_gross`: it is ordinary, and its error is beyond `tolerance`, which allows for usual rounding.
        - `is_severe`: its error is several times larger still, which not even a coarse rounding explains.
        """
        super().__init__(cases)
        self._product = product
        lengths = np.repeat([case.operands.length for case in cases], self.case_sizes)

        self.term_sizes = np.maximum(self.over_cases(_root_sum_of_squares), abs(self.exact))
        self.tolerance = self.term_sizes * _GROSS_SHARE
        self.error = np.nan_to_num(abs(self.actual - self.expected), nan=np.inf, posinf=np.inf)

        is_moderate = (self.term_sizes >= _SMALLEST_SIZE) & (self.term_sizes < product.result.largest / 4)
        self.is_ordinary = is_moderate & self.over_cases(_has_ordinary_scales) & np.isfinite(self.expected)
        self.is_dense = self.is_ordinary & (self.over_cases(_varied_products) >= _DENSE_SHARE * lengths)
        self.is_gross = self.is_ordinary & (self.error > self.tolerance)
        self.is_severe = self.is_ordinary & (self.error > _SEVERE_FACTOR * self.tolerance)

    @cached_property
    def is_easy(self) -> Array:
        """Return a mask of the results that have many terms, all so simple that no arithmetic should fail."""

        def of_case(matrices: Matrices) -> Array:
            """Return a flat mask of one case's results for which both rows hold only simple numbers."""
            a, b = _easy_rows(matrices.a, self._product.a), _easy_rows(matrices.b, self._product.b)
            return np.asarray((a[:, :, None] & b[:, None]).reshape(-1))

        return np.asarray(self.is_dense & self.over_cases(of_case))

    def votes(self, sums: Array, results: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return a mask of the unit's results that clearly are `sums`, and one of those that clearly are not.

        `sums` holds what some misread of the operands would give, for the results with the given indices.
        A result is in neither mask if its sum is unknown (NaN), or if rounding could explain the difference.
        """
        tolerance, error, is_ordinary = (x[results] for x in (self.tolerance, self.error, self.is_ordinary))
        misread_shows = is_ordinary & (abs(sums - self.exact[results]) > tolerance)
        distance = np.nan_to_num(abs(self.actual[results] - sums), nan=np.inf)
        # The distance is counted in tolerances, which grow if the misread sum is larger than the true terms.
        tolerances = distance / tolerance / np.maximum(1, abs(sums) / self.term_sizes[results])
        is_near = misread_shows & (distance * _NEARER_FACTOR < error) & (tolerances <= _SEVERE_FACTOR)
        # The results that are near show how much this unit's rounding can explain.
        can_measure = count(is_near) >= _ENOUGH_TO_MEASURE_NOISE
        noise = _NEARER_FACTOR * np.quantile(tolerances[is_near], 0.98) if can_measure else 0
        is_far = is_ordinary & (tolerances > np.clip(noise, 1, _SEVERE_FACTOR))
        return is_near & ~is_far, is_far | (misread_shows & (error == 0))


def _easy_rows(operand: Operand, format: NumberFormat) -> Array:
    """Return a mask, by batch and row, of the rows whose numbers are too simple to trouble any arithmetic.

    Their nonzero elements are normal, of similar size and with few significant bits, under moderate scales.
    """
    sizes = abs(operand.elements).reshape(*operand.scales.shape[:2], -1)
    least = np.where(sizes > 0, sizes, np.inf).min(axis=2)
    is_easy = (least >= smallest_normal(format)) & (sizes.max(axis=2) <= _EASY_RATIO * least)
    is_easy &= (np.ldexp(np.frexp(sizes)[0], _EASY_BITS) % 1 == 0).all(axis=2)
    return np.asarray(is_easy & (abs(np.log2(operand.scales)).max(axis=2) <= _EASY_EXPONENT))


def _root_sum_of_squares(matrices: Matrices) -> Array:
    """Return the root of the sum of the squares of each result's terms: its scaled products and addend."""
    squares = row_products(matrices.a.scaled() ** 2, matrices.b.scaled() ** 2)
    return np.asarray(np.sqrt(squares + matrices.addends() ** 2))


def _has_ordinary_scales(matrices: Matrices) -> Array:
    """Return a flat mask of the results whose two rows have no scale that is NaN, huge or tiny."""
    a, b = (np.max(abs(np.log2(each.scales)), axis=2) for each in (matrices.a, matrices.b))
    return np.asarray(np.maximum(a[:, :, None], b[:, None]).reshape(-1) <= _ORDINARY_EXPONENT)


def _varied_products(matrices: Matrices) -> Array:
    """Return the number of nonzero products in each result, or 0 if one of its rows mostly repeats a value.

    In such a row, an element that is read from the wrong place would not show.
    """

    def nonzero_in_varied_rows(elements: Array) -> Array:
        """Mark the nonzero elements, except in rows where neighbouring lanes seldom differ.

        The axes are batch, row, block and lane.
        """
        changes = (elements[..., 1:] != elements[..., :-1]).sum(axis=(2, 3), keepdims=True)
        is_nonzero = elements != 0
        return np.asarray(is_nonzero & (changes * 2 >= is_nonzero.sum(axis=(2, 3), keepdims=True)))

    return row_products(*(nonzero_in_varied_rows(each.elements) for each in (matrices.a, matrices.b)))
