"""The results of a dot-product unit, each with the two rows of operands that it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, every_value
from tosa_mx.designs.accumulator import Accumulator, DotOperands, DotProduct, RowPairs, pair_results
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.formats import F32, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, Tensor, decode

SPARSE = 4  # A sum of at most this many nonzero terms depends on few of a unit's choices.
_MOST_WORK = 650_000_000  # This takes about five seconds.
_IN_AN_EXCERPT = 32
_LENGTHS_IN_AN_EXCERPT = 2
# Within these exponents of one scale, and of two multiplied, no sum overflows or underflows in f32.
_ORDINARY_SCALE, _ORDINARY_SCALES = 72, 88
_COST_OF_A_CANDIDATE, _COST_OF_A_CALL = 20_000, 3_000  # in products that take as long to compute


class DotEvidence(NamedTuple):
    """The operands of a case, with the result that the design gives and the result that the unit gave."""

    operands: DotOperands
    expected: Tensor
    actual: Tensor


class Batch(NamedTuple):
    """Some results whose rows have one length."""

    numbers: Array  # of the results in their sample
    pairs: RowPairs


@dataclass
class Work:
    """A count of the products that a search has computed. Unlike a clock, it is the same on every machine."""

    products: int = 0
    limit: int = 0

    @property
    def left(self) -> int:
        return self.limit - self.products

    def allow(self, products: int) -> None:
        """Let the search compute so many more products, unless that is more than any search may."""
        self.limit = min(self.products + products, _MOST_WORK)


class DotSample:
    """The search's `Results` for a dot product."""

    def __init__(self, product: DotProduct, batches: Sequence[Batch], actual: Array, cases: Array) -> None:
        self.product, self.batches, self.actual = product, batches, actual
        self.cases = cases  # the number of the case that each result is from
        self.work = Work()  # shared with every sample that is taken from this one
        self._signs_of_zeros_count = True
        self._cost = _COST_OF_A_CANDIDATE + sum(_COST_OF_A_CALL + each.pairs.a.size for each in batches)
        self._wrong: dict[Accumulator, Array] = {}

    @classmethod
    def of(cls, product: DotProduct, cases: Sequence[DotEvidence]) -> "DotSample":
        """Return the results of the cases, in order, with a batch for each case."""
        actual = [decode(case.actual.data, product.result).reshape(-1) for case in cases]
        sizes = [len(each) for each in actual]
        batches = [
            Batch(np.arange(end - size, end), case.operands.pairs(np.arange(size)))
            for case, size, end in zip(cases, sizes, np.cumsum(sizes), strict=True)
        ]
        return cls(product, batches, np.concatenate(actual), np.repeat(np.arange(len(cases)), sizes))

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, numbers: Array) -> "DotSample":
        """Return the results with these numbers, which must be distinct, in the order given."""
        places = np.full(len(self), -1)
        places[numbers] = np.arange(len(numbers))
        by_length: dict[int, list[tuple[Array, ...]]] = {}
        for own, pairs in self.batches:
            if len(rows := np.flatnonzero(places[own] >= 0)):
                parts = places[own[rows]], *(part[rows] for part in pairs.arrays())
                by_length.setdefault(pairs.a.shape[1], []).append(parts)
        joined = (map(np.concatenate, zip(*parts, strict=True)) for parts in by_length.values())
        batches = [Batch(own, RowPairs(*parts)) for own, *parts in joined]
        taken = DotSample(self.product, batches, self.actual[numbers], self.cases[numbers])
        taken.work, taken._signs_of_zeros_count = self.work, self._signs_of_zeros_count
        return taken

    def where(self, mask: Array) -> "DotSample":
        """Return the marked results."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def ordinary(self) -> "DotSample":
        """Return the ordinary results, in a sample that takes -0 and +0 as equal."""
        taken = self.take(np.flatnonzero(self.is_ordinary))
        taken.actual += 0.0
        taken._signs_of_zeros_count = False
        return taken

    def for_each(self, function: Callable[[RowPairs], Array | int], dtype: type = float) -> Array:
        """Apply a function to each batch, and return its value for each result."""
        values: Array = np.empty(len(self), dtype)
        for numbers, pairs in self.batches:
            values[numbers] = function(pairs)
        return values

    @cached_property
    def lengths(self) -> Array:
        """The length of each result's rows."""
        return self.for_each(lambda pairs: pairs.a.shape[1], int)

    def has_term(self, pairs: RowPairs) -> Array:
        """Return a mask of the products in which neither factor is zero."""
        return np.asarray(_is_nonzero(pairs.a, self.product.a) & _is_nonzero(pairs.b, self.product.b))

    @cached_property
    def term_counts(self) -> Array:
        """The number of nonzero terms in each result, the addend included."""

        def counts(pairs: RowPairs) -> Array:
            addends = 0 if pairs.addend is None else pairs.addend != 0
            return np.asarray(self.has_term(pairs).sum(axis=1, dtype=np.int32) + addends)

        return self.for_each(counts, int)

    @cached_property
    def is_ordinary(self) -> Array:
        """A mask of the results that have finite operands, and are far from overflow and underflow."""
        format = self.product.result

        def is_ordinary(pairs: RowPairs) -> Array:
            a, b = (scales.astype(np.int16) - E8M0.bias for scales in (pairs.a_scales, pairs.b_scales))
            is_moderate = (np.maximum(abs(a), abs(b)) <= _ORDINARY_SCALE) & (abs(a + b) <= _ORDINARY_SCALES)
            mask = is_moderate.all(axis=1)
            mask &= _are_finite(pairs.a, self.product.a) & _are_finite(pairs.b, self.product.b)
            return np.asarray(mask if pairs.addend is None else mask & _is_well_within(pairs.addend, format))

        mask = self.for_each(is_ordinary, bool)
        return (
            mask if format.max_exponent >= F32.max_exponent else mask & _is_well_within(self.actual, format)
        )

    def from_each_case(self, mask: Array, products: int) -> Array:
        """Return the numbers of some marked results from each case, with about so many products in each."""
        numbers = np.flatnonzero(mask)
        numbers = numbers[np.argsort(self.cases[numbers], kind="stable")]
        cases = np.split(numbers, np.flatnonzero(np.diff(self.cases[numbers])) + 1) if len(numbers) else []
        chosen = (_scattered(case, max(2, products // int(self.lengths[case[0]]))) for case in cases)
        return np.concatenate([numbers[:0], *chosen])

    def pick(self, mask: Array, count: int = _IN_AN_EXCERPT) -> Array:
        """Return the numbers of some marked results. Sparse sums and short rows are preferred."""
        numbers = np.flatnonzero(mask)
        if len(numbers) <= count // 4:
            return numbers
        lengths, counts = np.unique(self.lengths[numbers], return_counts=True)
        cheapest = lengths[np.argsort(-counts / lengths, kind="stable")[:_LENGTHS_IN_AN_EXCERPT]]
        numbers = numbers[np.isin(self.lengths[numbers], cheapest)]
        count = max(2, min(count, count * 256 // int(cheapest.max())))
        sparse = _scattered(numbers[self.term_counts[numbers] <= SPARSE], count // 2)
        return np.concatenate([sparse, _scattered(np.setdiff1d(numbers, sparse), count - len(sparse))])

    def predicted(self, unit: Accumulator) -> Array:
        """Return the value that the unit gives for each result."""
        self.work.products += self._cost
        values = self.for_each(lambda pairs: pair_results(unit, self.product, pairs))
        return values if self._signs_of_zeros_count else values + 0.0

    def wrong(self, unit: Accumulator) -> Array:
        """Return a mask of the results that this unit would not give."""
        if (wrong := self._wrong.get(unit)) is None:
            wrong = self._wrong[unit] = unequal(self.predicted(unit), self.actual)
        return wrong

    def errors(self, unit: Accumulator) -> Array:
        """Return the same small weight for each wrong result, since hardly any is right by chance."""
        return self.wrong(unit) / 1024

    def fits(self, unit: Accumulator) -> bool:
        """Return whether this unit gives every result."""
        return not self.wrong(unit).any()


def _scattered(numbers: Array, count: int) -> Array:
    """Return some of the numbers. The steps are uneven, lest they all fall in one column of a case."""
    if len(numbers) <= count:
        return numbers
    starts = np.arange(count + 1) * len(numbers) // count
    offsets = np.arange(count) * 0.6180339887498949 % 1 * np.diff(starts)
    return np.asarray(numbers[starts[:-1] + offsets.astype(int)])


def _is_nonzero(codes: Array, format: NumberFormat) -> Array:
    return np.asarray((codes & (format.sign_bit - 1) if isinstance(format, FloatFormat) else codes) != 0)


def _are_finite(codes: Array, format: NumberFormat) -> Array | bool:
    """Return a mask of the rows that hold no NaN and no infinity."""
    if not isinstance(format, FloatFormat) or np.isfinite(every_value(format)).all():
        return True
    return np.asarray((codes & (format.sign_bit - 1)).max(axis=1) <= format.largest_code)


def _is_well_within(values: Array, format: FloatFormat) -> Array:
    sizes = abs(values)
    return np.asarray(
        (sizes == 0) | ((sizes > 2.0**format.min_exponent) & (sizes < 2.0**format.max_exponent))
    )
