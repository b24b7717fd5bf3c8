"""The results of a dot-product unit, each with the two rows of operands that it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, every_value
from tosa_mx.designs.accumulator import Accumulator, DotProduct, RowPairs, pair_results
from tosa_mx.diagnosis.addressing import DotEvidence, unequal
from tosa_mx.formats import F32, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, decode

MOST_SPARSE_TERMS = 4  # A sum of at most this many nonzero terms depends on few of a unit's choices.
_MOST_WORK = 650_000_000  # This takes about five seconds.
_RESULTS_IN_AN_EXCERPT, _LENGTHS_IN_AN_EXCERPT, _LONG_ROW = 32, 2, 256
# Within these exponents of one scale, and of two multiplied, no sum overflows or underflows in f32.
_ORDINARY_EXPONENT, _ORDINARY_EXPONENT_SUM = 72, 88
_COST_OF_A_CANDIDATE, _COST_OF_A_CALL = 20_000, 3_000  # in products that take as long to compute
_ERROR_OF_A_WRONG_RESULT = 1 / 1024
_GOLDEN_RATIO = 0.6180339887498949


class RowGroup(NamedTuple):
    """Some results whose rows are of equal length, so that they can be computed in one call."""

    indices: Array  # of the results in their sample
    pairs: RowPairs


@dataclass
class Work:
    """A count of the products that a search has computed. Unlike a clock, it is the same on every machine."""

    products: int = 0
    limit: int = 0

    @property
    def left(self) -> int:
        """Return how many more products the search may compute. It is negative once the limit is passed."""
        return self.limit - self.products

    def allow(self, products: int) -> None:
        """Set what the search may still compute to this many products, up to a fixed cap on all its work."""
        self.limit = min(self.products + products, _MOST_WORK)


class DotSample:
    """Some results of a dot-product unit, with their operands, on which the search scores its candidates."""

    def __init__(
        self, product: DotProduct, row_groups: Sequence[RowGroup], actual: Array, cases: Array
    ) -> None:
        """Hold a unit's results, `actual`, with their operands in groups whose rows are of equal length.

        `cases` has the number of the case that each result is from. `work` counts the products that are
        computed for candidates, here and in every sample that is taken from this one.
        """
        self.product, self.row_groups, self.actual, self.cases = product, row_groups, actual, cases
        self.work = Work()
        self._zero_signs_matter = True
        # Trying one candidate on this sample takes as long as computing this many products.
        self._cost = _COST_OF_A_CANDIDATE + sum(_COST_OF_A_CALL + each.pairs.a.size for each in row_groups)
        self._wrong_by_candidate: dict[Accumulator, Array] = {}

    @classmethod
    def of(cls, product: DotProduct, cases: Sequence[DotEvidence]) -> "DotSample":
        """Return a sample of all the results of the cases, one case after another, with their operands."""
        actual = [decode(case.actual.data, product.result).reshape(-1) for case in cases]
        sizes = [len(each) for each in actual]
        row_groups = [
            RowGroup(np.arange(end - size, end), case.operands.pairs(np.arange(size)))
            for case, size, end in zip(cases, sizes, np.cumsum(sizes), strict=True)
        ]
        return cls(product, row_groups, np.concatenate(actual), np.repeat(np.arange(len(cases)), sizes))

    def __len__(self) -> int:
        """Return the number of results in the sample."""
        return len(self.actual)

    def take(self, indices: Array) -> "DotSample":
        """Return a sample of the results with these indices, which must be distinct, in the order given.

        Their operands are regrouped by the length of the rows. The count of the search's work is shared.
        """
        new_indices = np.full(len(self), -1)  # -1 marks a result that is left out.
        new_indices[indices] = np.arange(len(indices))
        by_length: dict[int, list[tuple[Array, ...]]] = {}
        for old_indices, pairs in self.row_groups:
            if len(kept := np.flatnonzero(new_indices[old_indices] >= 0)):
                arrays = new_indices[old_indices[kept]], *(array[kept] for array in pairs.arrays())
                by_length.setdefault(pairs.a.shape[1], []).append(arrays)
        joined = (map(np.concatenate, zip(*pieces, strict=True)) for pieces in by_length.values())
        row_groups = [RowGroup(group_indices, RowPairs(*operands)) for group_indices, *operands in joined]
        taken = DotSample(self.product, row_groups, self.actual[indices], self.cases[indices])
        taken.work, taken._zero_signs_matter = self.work, self._zero_signs_matter
        return taken

    def where(self, mask: Array) -> "DotSample":
        """Return a sample of the marked results, which is this one if all are marked."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def ordinary(self) -> "DotSample":
        """Return the results far from NaN, overflow and underflow, in a sample where -0 equals +0."""
        taken = self.take(np.flatnonzero(self.is_ordinary))
        taken.actual += 0.0  # This turns -0 into +0.
        taken._zero_signs_matter = False
        return taken

    def for_each(self, function: Callable[[RowPairs], Array | int], dtype: type = float) -> Array:
        """Return a value for each result, which `function` computes from the operands of many at a time."""
        values: Array = np.empty(len(self), dtype)
        for indices, pairs in self.row_groups:
            values[indices] = function(pairs)
        return values

    @cached_property
    def lengths(self) -> Array:
        """Return, for each result, the number of elements in either of the two rows that it multiplies."""
        return self.for_each(lambda pairs: pairs.a.shape[1], int)

    def has_term(self, pairs: RowPairs) -> Array:
        """Return a mask, by result and position in the row, of the products of two nonzero factors."""
        return np.asarray(_is_nonzero(pairs.a, self.product.a) & _is_nonzero(pairs.b, self.product.b))

    @cached_property
    def term_counts(self) -> Array:
        """Return the number of nonzero terms that each result adds up: its products, and any addend."""

        def counts(pairs: RowPairs) -> Array:
            """Return the number of nonzero products for each pair of rows, plus 1 for a nonzero addend."""
            addends = 0 if pairs.addend is None else pairs.addend != 0
            return np.asarray(self.has_term(pairs).sum(axis=1, dtype=np.int32) + addends)

        return self.for_each(counts, int)

    @cached_property
    def is_ordinary(self) -> Array:
        """Return a mask of the results that have finite operands, and are far from overflow and underflow."""
        mask = self.for_each(self._have_ordinary_operands, bool)
        if self.product.result.max_exponent < F32.max_exponent:  # Moderate scales can still overflow f16.
            mask &= _is_zero_or_mid_range(self.actual, self.product.result)
        return mask

    def _have_ordinary_operands(self, pairs: RowPairs) -> Array:
        """Return a mask of the pairs of rows with finite elements, moderate scales and a moderate addend."""
        a, b = (scales.astype(np.int16) - E8M0.bias for scales in (pairs.a_scales, pairs.b_scales))
        is_moderate = (np.maximum(abs(a), abs(b)) <= _ORDINARY_EXPONENT) & (
            abs(a + b) <= _ORDINARY_EXPONENT_SUM
        )
        mask = is_moderate.all(axis=1)
        mask &= _are_finite(pairs.a, self.product.a) & _are_finite(pairs.b, self.product.b)
        if pairs.addend is not None:
            mask &= _is_zero_or_mid_range(pairs.addend, self.product.result)
        return np.asarray(mask)

    def from_each_case(self, mask: Array, products: int) -> Array:
        """Return the indices of some marked results, spread over each case that has any.

        A case gives as many results as take about `products` multiplications, but at least two if it has
        them.
        """
        indices = np.flatnonzero(mask)
        if not len(indices):
            return indices
        indices = indices[np.argsort(self.cases[indices], kind="stable")]
        by_case = np.split(indices, np.flatnonzero(np.diff(self.cases[indices])) + 1)
        chosen = [_evenly_spread(each, max(2, products // int(self.lengths[each[0]]))) for each in by_case]
        return np.concatenate(chosen)

    def pick(self, mask: Array, most: int = _RESULTS_IN_AN_EXCERPT) -> Array:
        """Return the indices of up to `most` marked results, on which many candidates can be tried quickly.

        Each length of row costs a separate call, so they come from the few lengths that are common and short.
        There may thus be fewer than `most` even if more are marked. Up to half are sums of very few terms,
        which depend on few choices.
        """
        indices = np.flatnonzero(mask)
        if len(indices) <= most // 4:  # So few are cheap enough, whatever their lengths.
            return indices
        lengths, counts = np.unique(self.lengths[indices], return_counts=True)
        best_lengths = lengths[np.argsort(-counts / lengths, kind="stable")[:_LENGTHS_IN_AN_EXCERPT]]
        indices = indices[np.isin(self.lengths[indices], best_lengths)]
        wanted = max(2, min(most, most * _LONG_ROW // int(best_lengths.max())))  # Long rows get fewer.
        sparse = _evenly_spread(indices[self.term_counts[indices] <= MOST_SPARSE_TERMS], wanted // 2)
        return np.concatenate([sparse, _evenly_spread(np.setdiff1d(indices, sparse), wanted - len(sparse))])

    def predicted(self, candidate: Accumulator) -> Array:
        """Return the value that a candidate accumulator gives for each result, and count the work done."""
        self.work.products += self._cost
        values = self.for_each(lambda pairs: pair_results(candidate, self.product, pairs))
        return values if self._zero_signs_matter else values + 0.0  # The addition turns -0 into +0.

    def wrong(self, candidate: Accumulator) -> Array:
        """Return a mask of the unit's results that a candidate accumulator does not give. It is cached."""
        if (wrong := self._wrong_by_candidate.get(candidate)) is None:
            wrong = self._wrong_by_candidate[candidate] = unequal(self.predicted(candidate), self.actual)
        return wrong

    def errors(self, candidate: Accumulator) -> Array:
        """Return the search's error for each result: 0 if the candidate gives it, and else a small constant.

        Where the mean error is high, the search discounts a move that gains only a few results, as luck. That
        suits casts, whose results have few bits. A dot product is hardly ever right by luck, so its error is
        kept too small for that rule to apply.
        """
        return self.wrong(candidate) * _ERROR_OF_A_WRONG_RESULT

    def fits(self, candidate: Accumulator) -> bool:
        """Return whether a candidate accumulator gives every result of this sample."""
        return not self.wrong(candidate).any()


def _evenly_spread(indices: Array, most: int) -> Array:
    """Return up to `most` of the indices: one from each of that many equal stretches of them.

    The place within the stretch moves on by the golden ratio, lest they all fall in one column of a case.
    """
    if len(indices) <= most:
        return indices
    starts = np.arange(most + 1) * len(indices) // most
    offsets = np.arange(most) * _GOLDEN_RATIO % 1 * np.diff(starts)
    return np.asarray(indices[starts[:-1] + offsets.astype(int)])


def _is_nonzero(codes: Array, format: NumberFormat) -> Array:
    """Return a mask of the codes whose value in this format is not zero. A float's sign bit is ignored."""
    return np.asarray((codes & (format.sign_bit - 1) if isinstance(format, FloatFormat) else codes) != 0)


def _are_finite(codes: Array, format: NumberFormat) -> Array | bool:
    """Return a mask of the rows of codes that hold no NaN and no infinity, or True if the format has none."""
    if not isinstance(format, FloatFormat) or np.isfinite(every_value(format)).all():
        return True
    return np.asarray((codes & (format.sign_bit - 1)).max(axis=1) <= format.largest_code)


def _is_zero_or_mid_range(values: Array, format: FloatFormat) -> Array:
    """Return a mask of the values that are zero, or above the least normal and below the top binade in size.

    The least normal itself may come from an underflow, and a value in the top binade may have saturated.
    """
    sizes = abs(values)
    is_in_range = (sizes > 2.0**format.min_exponent) & (sizes < 2.0**format.max_exponent)
    return np.asarray((sizes == 0) | is_in_range)
