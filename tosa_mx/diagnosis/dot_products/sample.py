"""The results of a dot-product unit, each with the two rows of operands that it came from."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import Stage, keys_in, spread
from tosa_mx.designs.accumulator import (
    EXACT,
    KEYS,
    LENGTH,
    TERMS_AT_ONCE,
    Accumulator,
    DotOperands,
    DotProduct,
    RowPairs,
    Terms,
    results,
)
from tosa_mx.numerics import Array, Tensor, decode, slices

_TERM_KEYS = keys_in(KEYS, Stage.TERMS)
_READINGS_KEPT = 4
_FROM_EACH_CASE = 12
_FEWEST_IN_AN_EXCERPT, _SHARE_IN_AN_EXCERPT = 48, 1 / 64


class DotEvidence(NamedTuple):
    """The operands of a case, with the result that the design gives and the result that the unit gave."""

    operands: DotOperands
    expected: Tensor
    actual: Tensor


def unequal(a: Array, b: Array) -> Array:
    """Return a mask of the values that differ. The sign of a zero counts, and all NaNs are alike."""
    return np.asarray(((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b)))


class DotSample:
    """The search's `Results` for a dot product. They are kept in batches whose rows have one length."""

    def __init__(self, product: DotProduct, batches: Sequence[RowPairs], actual: Array, cases: Array) -> None:
        self.product, self.actual = product, actual
        self.cases = cases  # the number of the case that each result is from
        self._batches = batches
        self._weights: Array | float = 1 / len(actual)
        self._terms: dict[tuple[object, ...], list[Terms]] = {}
        self._wrong: dict[Accumulator, Array] = {}

    @classmethod
    def of(cls, product: DotProduct, cases: Sequence[DotEvidence]) -> "DotSample":
        """Return the results of the cases, in order, with a batch for each case."""
        actual = [decode(case.actual.data, product.result).reshape(-1) for case in cases]
        batches = [
            case.operands.pairs(np.arange(len(each))) for case, each in zip(cases, actual, strict=True)
        ]
        numbers = np.repeat(np.arange(len(cases)), [len(each) for each in actual])
        sample = cls(product, batches, np.concatenate(actual), numbers)
        sample._weights = 1 / np.bincount(numbers)[numbers]
        return sample

    def __len__(self) -> int:
        return len(self.actual)

    @cached_property
    def lengths(self) -> Array:
        """Return the length of each result's rows."""
        return np.concatenate([np.full(len(batch.a), batch.a.shape[1]) for batch in self._batches])

    def take(self, numbers: Array) -> "DotSample":
        """Return the results with these numbers, regrouped by the length of their rows."""
        by_length: dict[int, list[tuple[Array, ...]]] = {}
        start = 0
        for batch in self._batches:
            own = numbers[(numbers >= start) & (numbers < start + len(batch.a))]
            if len(own):
                by_length.setdefault(batch.a.shape[1], []).append(
                    (own, *(part[own - start] for part in batch.arrays()))
                )
            start += len(batch.a)
        joined = [list(map(np.concatenate, zip(*parts, strict=True))) for parts in by_length.values()]
        order = np.concatenate([own for own, *_ in joined])
        return DotSample(
            self.product, [RowPairs(*parts) for _, *parts in joined], self.actual[order], self.cases[order]
        )

    def from_each_case(self, mask: Array, multiple: int = 1) -> Array:
        """Return the numbers of some marked results from each case. Short rows are preferred, for speed."""
        short = mask & (self.lengths <= LENGTH)
        numbers = np.flatnonzero(short if short.any() else mask)
        cases = np.split(numbers, np.flatnonzero(np.diff(self.cases[numbers])) + 1)
        return np.concatenate(
            [spread(case, multiple * _FROM_EACH_CASE * (1 + 8 // len(cases))) for case in cases]
        )

    def pick(self, mask: Array) -> Array:
        return spread(
            self.from_each_case(mask), max(_FEWEST_IN_AN_EXCERPT, int(len(self) * _SHARE_IN_AN_EXCERPT))
        )

    def errors(self, unit: Accumulator) -> Array:
        """Return a weight for each wrong result, such that every case counts alike however large it is."""
        return np.asarray(self.wrong(unit) * self._weights)

    def map(self, function: Callable[[RowPairs, Terms], Array]) -> Array:
        """Apply a function to the exact terms. Its result's last axis has an entry for each result."""
        with np.errstate(all="ignore"):
            parts = [function(pairs, Terms(EXACT, self.product, pairs)) for pairs in self._pieces()]
        return np.concatenate(parts, axis=-1)

    def predicted(self, unit: Accumulator) -> Array:
        with np.errstate(all="ignore"):
            return np.concatenate([results(unit, terms, self.product.result) for terms in self._read(unit)])

    def wrong(self, unit: Accumulator) -> Array:
        """Return a mask of the results that this unit would not give."""
        if unit not in self._wrong:
            self._wrong[unit] = unequal(self.predicted(unit), self.actual)
        return self._wrong[unit]

    def fits(self, unit: Accumulator) -> bool:
        """Return whether this unit gives every result."""
        return not self.wrong(unit).any()

    def _pieces(self) -> Iterator[RowPairs]:
        """Yield the pairs of rows in order, in pieces that are small enough to expand into terms."""
        for batch in self._batches:
            for rows in slices(len(batch.a), TERMS_AT_ONCE // batch.a.shape[1] + 1):
                yield RowPairs(*(part[rows] for part in batch.arrays()))

    def _read(self, unit: Accumulator) -> Iterator[Terms]:
        """Return the terms that the unit forms. A small sample caches them, since many units share them."""
        terms = (Terms(unit, self.product, pairs) for pairs in self._pieces())
        if sum(batch.a.size for batch in self._batches) > 2 * TERMS_AT_ONCE:
            return terms
        key = tuple(getattr(unit, name) for name in _TERM_KEYS)
        self._terms[key] = self._terms.pop(key, []) or list(terms)
        if len(self._terms) > _READINGS_KEPT:
            del self._terms[next(iter(self._terms))]
        return iter(self._terms[key])
