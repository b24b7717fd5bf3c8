"""Reads numbers off a unit's simplest sums.

These numbers only suggest what to try. Nothing is reported until a design that uses it gives the results.
"""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, every_value
from tosa_mx.designs.accumulator import FixedPoint, leading_bit
from tosa_mx.diagnosis.dot_products.bits import finite_and_nonzero, last_bit, significant_bits
from tosa_mx.diagnosis.dot_products.grouping import Grouping, likely_groupings
from tosa_mx.diagnosis.dot_products.sample import MOST_SPARSE_TERMS, DotSample
from tosa_mx.numerics import Array

_POSITION_OF_THE_ADDEND = -1
_MODERATE_EXPONENT = 12  # Within this, no product overflows or underflows, even in f16.
_MOST_WIDTHS = 5
_PRODUCTS_FROM_A_CASE = 1 << 19  # A case gives only as many results as hold this many products.


class SparseSums(NamedTuple):
    """Sums of a few terms, with a row for each sum. The terms are in order of value, and then come zeros."""

    terms: Array
    positions: Array  # of each term in its row of operands
    scale_sums: Array  # the exponent of each term's two scales
    term_counts: Array
    actual: Array
    cases: Array
    is_ordinary: Array

    def where(self, mask: Array) -> "SparseSums":
        """Return only the sums that the mask marks."""
        return SparseSums(*(field[mask] for field in self))


class ScaleShift(NamedTuple):
    """Single products came out multiplied by 2^`shift`, under scale exponents with sums in this range."""

    shift: int
    lowest_scale_sum: int
    highest_scale_sum: int


def _sparse_sums(sample: DotSample) -> SparseSums:
    """Return results of the sample that add only a few nonzero terms, all finite, with those terms listed.

    Each term comes with its position in the row and the exponent of its scales. They are sorted by value, so
    that sums of the same terms in different places look alike. Only a limited number is taken from each case.
    """
    is_sparse = (sample.term_counts > 0) & (sample.term_counts <= MOST_SPARSE_TERMS)
    sample = sample.take(sample.from_each_case(is_sparse, _PRODUCTS_FROM_A_CASE))
    terms = np.zeros((len(sample), MOST_SPARSE_TERMS))
    positions, scale_sums = np.full(terms.shape, _POSITION_OF_THE_ADDEND), np.zeros(terms.shape, int)
    a, b = every_value(sample.product.a), every_value(sample.product.b)
    for indices, pairs in sample.row_groups:
        rows, columns = np.nonzero(sample.has_term(pairs))
        # The n-th nonzero product of a result goes in column n of that result's terms.
        first_of_its_row = np.searchsorted(rows, rows)
        slots = indices[rows], np.arange(len(rows)) - first_of_its_row
        blocks = columns // LANE_COUNT
        exponents = pairs.a_scales[rows, blocks].astype(int) + pairs.b_scales[rows, blocks] - 2 * E8M0.bias
        terms[slots] = np.ldexp(a[pairs.a[rows, columns]] * b[pairs.b[rows, columns]], exponents)
        positions[slots], scale_sums[slots] = columns, exponents
        if pairs.addend is not None:
            # A nonzero addend was counted as a term, so the products leave the last column free for it.
            terms[indices, -1] += pairs.addend
    order = np.argsort(np.where(terms == 0, np.inf, terms), axis=1, kind="stable")
    terms, positions, scale_sums = (np.take_along_axis(x, order, 1) for x in (terms, positions, scale_sums))
    sums = SparseSums(
        terms, positions, scale_sums, sample.term_counts, sample.actual, sample.cases, sample.is_ordinary
    )
    return sums.where(np.asarray(np.isfinite(terms).all(axis=1)))


class Measures:
    """What one dot product's results show directly."""

    def __init__(self, sample: DotSample) -> None:
        """Keep the unit's results. Each measurement is made from them when it is first asked for."""
        self._sample = sample

    @cached_property
    def _sums_of_few_terms(self) -> SparseSums:
        """Return the unit's results that add at most four nonzero terms, with those terms listed."""
        return _sparse_sums(self._sample)

    @cached_property
    def _lone_products(self) -> SparseSums:
        """Return the unit's results whose only nonzero term is one product, and not the addend.

        That product is in column 0 of each array that has a column for each term.
        """
        sums = self._sums_of_few_terms
        return sums.where((sums.term_counts == 1) & (sums.positions[:, 0] != _POSITION_OF_THE_ADDEND))

    @cached_property
    def groupings(self) -> list[Grouping]:
        """Return the ways in which the unit seems to split a row into groups that it adds first, best first.

        They are read from sums of three or four terms that are far from overflow and underflow.
        """
        sums = self._sums_of_few_terms
        sums = sums.where(sums.is_ordinary & (sums.term_counts >= 3))
        # The case's number is passed as if it were a term, so that only sums of one case are compared.
        return likely_groupings(np.column_stack([sums.cases, sums.terms]), sums.positions, sums.actual)

    @cached_property
    def widths(self) -> list[int]:
        """Return the likely widths of the unit's adders in bits, the commonest first.

        They are read from sums of x, -x and a small term, which should give the small term. Sums have the
        same *placing* if they are of one case, have the three at the same positions, and have as many
        significant bits in x, which can affect the alignment. For each placing that sometimes loses bits, the
        width is the furthest below x's leading bit that any bit of a result survives.
        """
        sums = self._sums_of_few_terms
        sums = sums.where(sums.is_ordinary & (sums.term_counts == 3))
        # A sum's terms are sorted by value, so columns 0, 1 and 2 must hold -x, the small term and x.
        sums = sums.where((sums.terms[:, 0] == -sums.terms[:, 2]) & np.isfinite(sums.actual))
        small, large = sums.terms[:, 1], sums.terms[:, 2]
        traits = np.column_stack([sums.cases, sums.positions, significant_bits(large)])
        placings, placing_of_sum = np.unique(traits, axis=0, return_inverse=True)
        placing_of_sum = placing_of_sum.reshape(-1)
        survives, bits_below_x = sums.actual != 0, leading_bit(large) - last_bit(sums.actual)
        width_of_placing = np.zeros(len(placings), int)  # It stays 0 where nothing ever survives.
        np.maximum.at(width_of_placing, placing_of_sum[survives], bits_below_x[survives])
        lossy_placings = np.unique(placing_of_sum[sums.actual != small])
        tally = Counter(width_of_placing[lossy_placings].tolist())
        # No adder is as narrow as 0 or 1 bits.
        return [width for width, _ in tally.most_common() if width > 1][:_MOST_WIDTHS]

    @cached_property
    def fraction_bits_in_use(self) -> list[int]:
        """Return the most fraction bits that the unit's results use: in rows of any length, and of one block.

        A count is left out if it fills the result's type, since only a smaller one shows a narrow total.
        Results near overflow or underflow are ignored.
        """
        sample = self._sample
        masks = sample.is_ordinary, sample.is_ordinary & (sample.lengths <= LANE_COUNT)
        counts = dict.fromkeys(_most_fraction_bits(sample.actual[mask]) for mask in masks)
        return [bits for bits in counts if 0 < bits < sample.product.result.fraction_bits]

    @cached_property
    def product_fraction_bits(self) -> int:
        """Return the multiplier's width: the most fraction bits in a result of one ordinary product."""
        return _most_fraction_bits(self._lone_products.actual[self._lone_products.is_ordinary])

    @cached_property
    def scaled_fixed_points(self) -> list[FixedPoint]:
        """Return fixed-point types that may hold the scaled products, judging by results of one product.

        The list is empty unless the types' last bit is worth more than the result's smallest normal number,
        because underflow in the result could explain a finer grid.
        """
        lone = self._lone_products
        exact_products = lone.terms[:, 0]
        types = _tightest_fixed_points(exact_products, lone.actual)
        return [each for each in types if -each.fraction_bits > self._sample.product.result.min_exponent]

    @cached_property
    def unscaled_fixed_points(self) -> list[FixedPoint]:
        """Return fixed-point types that may hold the products before they are scaled.

        They are read from the results that are one product, after dividing those by their scales.
        """
        lone = self._lone_products.where(self._lone_products.is_ordinary)
        exponents = -lone.scale_sums[:, 0]
        exact_products = lone.terms[:, 0]
        return _tightest_fixed_points(np.ldexp(exact_products, exponents), np.ldexp(lone.actual, exponents))

    @cached_property
    def silent_lanes(self) -> tuple[int, ...] | None:
        """Return the lanes in which a single product of moderate size always gives the result zero.

        The answer is None if no such product gave anything else in any lane, since nothing is then known.
        """
        lone = self._lone_products
        lone = lone.where((abs(leading_bit(lone.terms[:, 0])) <= _MODERATE_EXPONENT) & lone.is_ordinary)
        lanes = lone.positions[:, 0] % LANE_COUNT
        working = lanes[lone.actual != 0]
        return tuple(np.setdiff1d(lanes, working).tolist()) if len(working) else None

    @cached_property
    def scale_shifts(self) -> list[ScaleShift]:
        """Return the two commonest n for which the unit gives 2^n times a single product, where 0 is right.

        Each n comes with the lowest and the highest sum of the two scales' exponents at which it was seen.
        """
        lone = self._lone_products
        fractions, exponents = np.frexp(lone.actual / lone.terms[:, 0])
        is_power_of_two = fractions == 0.5  # `frexp` writes 2^n as 0.5 times 2^(n + 1).
        shifts, sums = exponents[is_power_of_two] - 1, lone.scale_sums[is_power_of_two, 0]
        return [
            ScaleShift(shift, int(sums[shifts == shift].min()), int(sums[shifts == shift].max()))
            for shift, _ in Counter(shifts.tolist()).most_common(2)
        ]


def _most_fraction_bits(values: Array) -> int:
    """Return the most bits that any finite, nonzero value needs after its leading one, or else 0."""
    return int(significant_bits(finite_and_nonzero(values)).max(initial=1)) - 1


def _tightest_fixed_points(exact: Array, actual: Array) -> list[FixedPoint]:
    """Return the tightest fixed-point type that has a units bit and holds every finite value in `actual`.

    It is given twice, without and with a bit for the sign, so 5.25 gives q3.2 and q4.2. `exact` has the true
    values, all finite and nonzero. The list is empty if nothing suggests fixed point: the type would hold
    those too, or `actual` has no finite, nonzero value.
    """
    if not len(numbers := finite_and_nonzero(actual)):
        return []
    # These are the exponents of the lowest and the highest bit that is ever set.
    lowest, highest = int(last_bit(numbers).min(initial=0)), int(leading_bit(numbers).max(initial=0))
    loses_bits = last_bit(exact).min() < lowest or leading_bit(exact).max() > highest
    return [FixedPoint(highest + 1, -lowest), FixedPoint(highest + 2, -lowest)] if loses_bits else []
