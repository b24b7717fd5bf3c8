"""Results of a unit, each beside the two rows that it came from."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import (
    EXACT,
    READING,
    TERMS_AT_ONCE,
    Accumulator,
    DotOperands,
    DotProduct,
    RowPairs,
    Terms,
    results,
)
from tosa_mx.numerics import Array, Tensor, decode, slices

_READINGS_KEPT = 4


class DotEvidence(NamedTuple):
    """What a unit made of a case."""

    operands: DotOperands
    expected: Tensor
    actual: Tensor


def unequal(a: Array, b: Array) -> Array:
    """The sign of a zero counts, and all NaNs are alike."""
    return np.asarray(((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b)))


class DotSample:
    """Results are numbered through the batches, in each of which the rows have one length."""

    def __init__(self, product: DotProduct, batches: Sequence[RowPairs], actual: Array, cases: Array) -> None:
        self.product, self.actual = product, actual
        self.cases = cases  # a number for each result
        self._batches = batches
        self._terms: dict[tuple[object, ...], list[Terms]] = {}
        self._parts: dict[bytes, DotSample] = {}
        self._wrong: dict[Accumulator, Array] = {}

    @classmethod
    def of(cls, product: DotProduct, cases: Sequence[DotEvidence]) -> "DotSample":
        """A batch for each case, in order."""
        actual = [decode(case.actual.data, product.result).reshape(-1) for case in cases]
        batches = [
            case.operands.pairs(np.arange(len(each))) for case, each in zip(cases, actual, strict=True)
        ]
        numbers = np.repeat(np.arange(len(cases)), [len(each) for each in actual])
        return cls(product, batches, np.concatenate(actual), numbers)

    def __len__(self) -> int:
        return len(self.actual)

    @cached_property
    def lengths(self) -> Array:
        return np.concatenate([np.full(len(batch.a), batch.a.shape[1]) for batch in self._batches])

    def take(self, numbers: Array) -> "DotSample":
        """Some results, at least one, in as few batches as can be."""
        by_length: dict[int, list[tuple[Array, ...]]] = {}
        start = 0
        for batch in self._batches:
            own = numbers[(numbers >= start) & (numbers < start + len(batch.a))]
            if len(own):
                by_length.setdefault(batch.a.shape[1], []).append(
                    (own, *(part[own - start] for part in batch))
                )
            start += len(batch.a)
        joined = [list(map(np.concatenate, zip(*parts, strict=True))) for parts in by_length.values()]
        order = np.concatenate([own for own, *_ in joined])
        return DotSample(
            self.product, [RowPairs(*parts) for _, *parts in joined], self.actual[order], self.cases[order]
        )

    def part(self, numbers: Array) -> "DotSample":
        """As `take`, but kept with all that is found out about it."""
        if (key := numbers.tobytes()) not in self._parts:
            self._parts[key] = self.take(numbers)
        return self._parts[key]

    def map(self, function: Callable[[RowPairs, Terms], Array]) -> Array:
        """A function of the exact terms, whose last axis has an entry for each result."""
        with np.errstate(all="ignore"):
            parts = [function(pairs, Terms(EXACT, self.product, pairs)) for pairs in self._pieces()]
        return np.concatenate(parts, axis=-1)

    def predicted(self, unit: Accumulator) -> Array:
        with np.errstate(all="ignore"):
            return np.concatenate([results(unit, terms, self.product.result) for terms in self._read(unit)])

    def wrong(self, unit: Accumulator) -> Array:
        """A mask of the results that a unit with these choices would not give."""
        if unit not in self._wrong:
            self._wrong[unit] = unequal(self.predicted(unit), self.actual)
        return self._wrong[unit]

    def fits(self, unit: Accumulator) -> bool:
        """Whether none is wrong. It stops at the first that is."""
        if unit in self._wrong:
            return not self._wrong[unit].any()
        start = 0
        with np.errstate(all="ignore"):
            for terms in self._read(unit):
                values = results(unit, terms, self.product.result)
                if unequal(values, self.actual[start : start + len(values)]).any():
                    return False
                start += len(values)
        self._wrong[unit] = np.zeros(len(self), bool)
        return True

    def _pieces(self) -> Iterator[RowPairs]:
        for batch in self._batches:
            for rows in slices(len(batch.a), TERMS_AT_ONCE // batch.a.shape[1] + 1):
                yield RowPairs(*(part[rows] for part in batch))

    def _read(self, unit: Accumulator) -> Iterator[Terms]:
        """A small sample is tried against many units, most of which form the same terms."""
        terms = (Terms(unit, self.product, pairs) for pairs in self._pieces())
        if sum(batch.a.size for batch in self._batches) > 2 * TERMS_AT_ONCE:
            return terms
        key = tuple(getattr(unit, name) for name in READING)
        self._terms[key] = self._terms.pop(key, []) or list(terms)
        if len(self._terms) > _READINGS_KEPT:
            del self._terms[next(iter(self._terms))]
        return iter(self._terms[key])
