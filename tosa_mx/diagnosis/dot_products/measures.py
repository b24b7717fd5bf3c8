"""Reads numbers off a unit's simplest sums. A *lone product* is a sum with one nonzero term.

These numbers only suggest what to try. Nothing is reported until a design that uses it gives the results.
"""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, every_value
from tosa_mx.designs.accumulator import leading_bit
from tosa_mx.diagnosis.dot_products.grouping import Grouping, likely_groupings
from tosa_mx.diagnosis.dot_products.sample import SPARSE, DotSample
from tosa_mx.formats import F64
from tosa_mx.numerics import Array

ADDEND = -1  # the position of the addend among the terms
_MODERATE = 12  # an exponent within which no product overflows or underflows, even in f16
_MOST_WIDTHS = 5
_PRODUCTS_FROM_A_CASE = 1 << 19


class SparseSums(NamedTuple):
    """Sums of a few terms, with a row for each sum. The terms are in order of value, and then come zeros."""

    terms: Array
    positions: Array
    scale_sums: Array  # the exponent of each term's two scales
    counts: Array
    actual: Array
    cases: Array
    is_ordinary: Array

    def where(self, mask: Array) -> "SparseSums":
        return SparseSums(*(field[mask] for field in self))


def _sparse_sums(sample: DotSample) -> SparseSums:
    """Return the sample's sums that have a few terms, all of them finite."""
    is_sparse = (sample.term_counts > 0) & (sample.term_counts <= SPARSE)
    sample = sample.take(sample.from_each_case(is_sparse, _PRODUCTS_FROM_A_CASE))
    terms = np.zeros((len(sample), SPARSE))
    positions, scale_sums = (np.full(terms.shape, fill) for fill in (ADDEND, 0))
    a, b = every_value(sample.product.a), every_value(sample.product.b)
    for numbers, pairs in sample.batches:
        rows, columns = np.nonzero(sample.has_term(pairs))
        places, blocks = (
            (numbers[rows], np.arange(len(rows)) - np.searchsorted(rows, rows)),
            columns // LANE_COUNT,
        )
        exponents = pairs.a_scales[rows, blocks].astype(int) + pairs.b_scales[rows, blocks] - 2 * E8M0.bias
        terms[places] = np.ldexp(a[pairs.a[rows, columns]] * b[pairs.b[rows, columns]], exponents)
        positions[places], scale_sums[places] = columns, exponents
        if pairs.addend is not None:
            terms[numbers, -1] += pairs.addend  # The last place is free unless the addend is zero.
    order = np.argsort(np.where(terms == 0, np.inf, terms), axis=1, kind="stable")
    in_order = (np.take_along_axis(each, order, axis=1) for each in (terms, positions, scale_sums))
    sums = SparseSums(*in_order, sample.term_counts, sample.actual, sample.cases, sample.is_ordinary)  # type: ignore[call-arg]
    return sums.where(np.asarray(np.isfinite(terms).all(axis=1)))


class Measures:
    """What one dot product's results show directly."""

    def __init__(self, sample: DotSample) -> None:
        self._sample = sample

    @cached_property
    def _sums(self) -> SparseSums:
        return _sparse_sums(self._sample)

    @cached_property
    def _lone(self) -> SparseSums:
        return self._sums.where((self._sums.counts == 1) & (self._sums.positions[:, 0] != ADDEND))

    @cached_property
    def groupings(self) -> list[Grouping]:
        """The sets of positions that the unit seems to add before others, the likeliest first."""
        sums = self._sums.where(self._sums.is_ordinary & (self._sums.counts > 2))
        return likely_groupings(np.column_stack([sums.cases, sums.terms]), sums.positions, sums.actual)

    @cached_property
    def widths(self) -> list[int]:
        """The likely widths of the adders: how many bits below two terms that cancel a third one survives."""
        sums = self._sums.where(self._sums.is_ordinary & (self._sums.counts == 3))
        sums = sums.where((sums.terms[:, 0] == -sums.terms[:, 2]) & np.isfinite(sums.actual))
        small, large = sums.terms[:, 1], sums.terms[:, 2]
        places = np.column_stack([sums.cases, sums.positions, _significant_bits(large)])
        places = np.unique(places, axis=0, return_inverse=True)[1].reshape(-1)
        survives = sums.actual != 0
        deepest = np.zeros(len(places), int)
        np.maximum.at(deepest, places[survives], (leading_bit(large) - _last_bit(sums.actual))[survives])
        found = Counter(deepest[np.unique(places[sums.actual != small])].tolist())
        return [width for width, _ in found.most_common() if width > 1][:_MOST_WIDTHS]

    @cached_property
    def fraction_bits(self) -> list[int]:
        """The most fraction bits in any ordinary result, and in any that comes from a single block."""
        sample = self._sample
        masks = sample.is_ordinary, sample.is_ordinary & (sample.lengths <= LANE_COUNT)
        is_number = np.isfinite(sample.actual) & (sample.actual != 0)
        most = (int(_significant_bits(sample.actual[mask & is_number]).max(initial=0)) - 1 for mask in masks)
        return [bits for bits in dict.fromkeys(most) if 0 < bits < sample.product.result.fraction_bits]

    @cached_property
    def product_fraction_bits(self) -> int:
        """The most fraction bits in any ordinary lone product, which shows a narrow multiplier."""
        actual = self._lone.actual[self._lone.is_ordinary]
        return int(_significant_bits(actual[np.isfinite(actual) & (actual != 0)]).max(initial=1)) - 1

    def fixed_points(self, is_scaled: bool) -> list[tuple[int, int]]:
        """Return the integer and fraction bits of a fixed-point type, if the results stay within one.

        That type holds either the scaled products, or the unscaled ones.
        """
        return self._fixed_points[is_scaled]

    @cached_property
    def _fixed_points(self) -> dict[bool, list[tuple[int, int]]]:
        lone, found = self._lone, {}
        for is_scaled, sums in ((True, lone), (False, lone.where(lone.is_ordinary))):
            exponents = 0 if is_scaled else -sums.scale_sums[:, 0]
            exact, actual = np.ldexp(sums.terms[:, 0], exponents), np.ldexp(sums.actual, exponents)
            numbers = actual[np.isfinite(actual) & (actual != 0)]
            last, first = int(_last_bit(numbers).min(initial=0)), int(leading_bit(numbers).max(initial=0))
            is_bounded = len(numbers) and (_last_bit(exact).min() < last or leading_bit(exact).max() > first)
            is_float = is_scaled and last <= self._sample.product.result.min_exponent
            found[is_scaled] = [(first + 1, -last), (first + 2, -last)] if is_bounded and not is_float else []
        return found

    @cached_property
    def silent_lanes(self) -> tuple[int, ...] | None:
        """The lanes whose lone products of moderate size all come out as zero, or None if none was tried."""
        lone = self._lone
        lone = lone.where((abs(leading_bit(lone.terms[:, 0])) <= _MODERATE) & lone.is_ordinary)
        lanes = lone.positions[:, 0] % LANE_COUNT
        heard = lanes[lone.actual != 0]
        return tuple(np.setdiff1d(lanes, heard).tolist()) if len(heard) else None

    @cached_property
    def scale_shifts(self) -> list[tuple[int, int, int]]:
        """The commonest exponents by which lone products are off, each with its range of scale sums."""
        fractions, exponents = np.frexp(self._lone.actual / self._lone.terms[:, 0])
        shifts, sums = exponents[fractions == 0.5] - 1, self._lone.scale_sums[fractions == 0.5, 0]
        return [
            (shift, int(sums[shifts == shift].min()), int(sums[shifts == shift].max()))
            for shift, _ in Counter(shifts.tolist()).most_common(2)
        ]


def _significant_bits(values: Array) -> Array:
    whole = np.ldexp(abs(np.frexp(values)[0]), F64.precision).astype(np.int64)
    return np.asarray(F64.precision - leading_bit(whole & -whole))


def _last_bit(values: Array) -> Array:
    """Return the exponent of each value's lowest bit that is set."""
    return np.asarray(leading_bit(values) - _significant_bits(values) + 1)
