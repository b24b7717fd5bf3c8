"""Tells the errors that any rounding could cause from those that are too large for that."""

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

_ROUNDING_SHARE = 2.0**-6  # An error is beyond rounding above this share of the size of the terms.
_FAR_BEYOND_FACTOR = 8  # Not even a bf16 total errs by this many times that share.
_ORDINARY_EXPONENT = 40  # Under a scale further from 1 than this, a unit may overflow or underflow.
_SMALLEST_SIZE = 2.0**-12  # A fixed-point or f16 total may lose smaller sums.
_EASY_RATIO, _EASY_EXPONENT = 4, 10  # between the elements of an easy row, and of its scales
_EASY_BITS = 2  # in the significand of each element of an easy row
_LEAST_NONZERO_SHARE = 1 / 4  # of a result's products, for it to show nearly any misread
_ENOUGH_TO_MEASURE_NOISE = 100  # results
_NOISE_QUANTILE, _NOISE_MARGIN = 0.98, 4  # Rounding may explain this many times that quantile of the noise.
_NEARER_FACTOR = 4  # how much nearer to one value than to another a result must be, to count for it


class Errors(JoinedCases):
    """The results of all the cases, with how far each is from the expected one."""

    def __init__(self, product: DotProduct, cases: Sequence[DotEvidence]) -> None:
        """Measure each result's error against the size of its terms, and classify the results by these masks.

        The error is the distance of the unit's result, `actual`, from the design's, `expected`. The size of
        the terms is their root sum of squares, or their unrounded sum, if that is larger.

        - `is_ordinary`: it is far from overflow and underflow. Each other mask marks only such results.
        - `would_show_misreads`: many of its products are nonzero, and neither of its rows mostly repeats one
          value, so nearly any misplaced element would change it.
        - `is_beyond_rounding`: its error exceeds `tolerance`, which allows for any usual rounding.
        - `is_far_beyond_rounding`: its error is so much larger still that no coarse rounding explains it.
        - `is_rightly_read`: it would show a misread, and its error is within the tolerance.
        """
        super().__init__(cases)
        self._product = product
        lengths = np.repeat([case.operands.length for case in cases], self.case_sizes)

        self.size_of_terms = sizes = np.maximum(self.over_cases(_root_sum_of_squares), abs(self.exact_sums))
        self.tolerance = sizes * _ROUNDING_SHARE
        self.error = np.nan_to_num(abs(self.actual - self.expected), nan=np.inf, posinf=np.inf)

        is_moderate = (sizes >= _SMALLEST_SIZE) & (sizes < product.result.largest / 4)
        self.is_ordinary = is_moderate & self.over_cases(_has_ordinary_scales) & np.isfinite(self.expected)
        has_many_products = self.over_cases(_products_of_varied_rows) >= _LEAST_NONZERO_SHARE * lengths
        self.would_show_misreads = self.is_ordinary & has_many_products
        self.is_beyond_rounding = self.is_ordinary & (self.error > self.tolerance)
        self.is_far_beyond_rounding = self.is_ordinary & (self.error > _FAR_BEYOND_FACTOR * self.tolerance)
        self.is_rightly_read = self.would_show_misreads & ~self.is_beyond_rounding

    @cached_property
    def has_easy_arithmetic(self) -> Array:
        """Return a mask of the results that would show a misread, but that no arithmetic should get wrong.

        In each of their two rows, the nonzero elements are normal, have at most 2 significant bits, and lie
        within a factor of 4 of each other, as 1, -1.5 and 3 do. Their scales lie between 2^-10 and 2^10.
        """

        def of_case(matrices: Matrices) -> Array:
            """Return a flat mask of one case's results for which both rows hold only such easy numbers."""
            a, b = _easy_rows(matrices.a, self._product.a), _easy_rows(matrices.b, self._product.b)
            return np.asarray((a[:, :, None] & b[:, None]).reshape(-1))

        return np.asarray(self.would_show_misreads & self.over_cases(of_case))

    def votes(self, sums: Array, results: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return a mask of the unit's results that agree with `sums`, and one of those that disagree.

        `sums` holds what some misread of the operands would give, for the results with the given indices. A
        result agrees if it is within rounding of its sum, and far nearer to that than to the design's result.
        It disagrees if it is too far from the sum for rounding, or has the design's value where the misread
        would show. Any other result abstains, as do those near overflow or underflow, or whose sum is NaN.
        """
        error = self.error[results]  # the distance of the unit's result from the design's
        tolerance = self.tolerance[results]  # the error that a usual rounding may cause
        is_ordinary = self.is_ordinary[results]  # far from overflow and underflow
        misread_shows = is_ordinary & (abs(sums - self.exact_sums[results]) > tolerance)
        distance = np.nan_to_num(abs(self.actual[results] - sums), nan=np.inf)
        # The tolerance grows if the misread's sum is larger than the true terms. A NaN sum makes the growth
        # NaN, so that its result is neither near nor far, while a NaN from the unit is infinitely far.
        growth = np.maximum(1, abs(sums) / self.size_of_terms[results])
        distance_in_tolerances = distance / tolerance / growth
        is_nearer_to_sum = distance * _NEARER_FACTOR < error
        is_near = misread_shows & is_nearer_to_sum & (distance_in_tolerances <= _FAR_BEYOND_FACTOR)
        # The results that are near show how much this unit's rounding can explain, if there are enough.
        noise = 0.0
        if count(is_near) >= _ENOUGH_TO_MEASURE_NOISE:
            noise = _NOISE_MARGIN * np.quantile(distance_in_tolerances[is_near], _NOISE_QUANTILE)
        is_far = is_ordinary & (distance_in_tolerances > np.clip(noise, 1, _FAR_BEYOND_FACTOR))
        return is_near & ~is_far, is_far | (misread_shows & (error == 0))


def _easy_rows(operand: Operand, format: NumberFormat) -> Array:
    """Return a mask, by batch and row, of the rows whose numbers are too simple to trouble any arithmetic.

    Their nonzero elements are normal, of similar size and with few significant bits, under moderate scales.
    """
    sizes = abs(operand.elements).reshape(*operand.scales.shape[:2], -1)
    least = np.where(sizes > 0, sizes, np.inf).min(axis=2)
    are_normal = least >= smallest_normal(format)
    are_similar = sizes.max(axis=2) <= _EASY_RATIO * least
    have_few_bits = (np.ldexp(np.frexp(sizes)[0], _EASY_BITS) % 1 == 0).all(axis=2)
    have_moderate_scales = abs(np.log2(operand.scales)).max(axis=2) <= _EASY_EXPONENT
    return np.asarray(are_normal & are_similar & have_few_bits & have_moderate_scales)


def _root_sum_of_squares(matrices: Matrices) -> Array:
    """Return the root of the sum of the squares of each result's terms: its scaled products and addend."""
    squares = row_products(matrices.a.scaled() ** 2, matrices.b.scaled() ** 2)
    return np.asarray(np.sqrt(squares + matrices.addends() ** 2))


def _has_ordinary_scales(matrices: Matrices) -> Array:
    """Return a flat mask of the results whose two rows have no scale that is NaN, huge or tiny."""
    a, b = (np.max(abs(np.log2(each.scales)), axis=2) for each in (matrices.a, matrices.b))
    return np.asarray(np.maximum(a[:, :, None], b[:, None]).reshape(-1) <= _ORDINARY_EXPONENT)


def _products_of_varied_rows(matrices: Matrices) -> Array:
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
