"""What the search needs to know about a dot-product unit: where to start, and which results to look at.

Lone products show how operands are read. Ordinary sums show how terms are added. The rest is fitted last.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tosa_mx.designs import Changes, Stage, keys_in, spread
from tosa_mx.designs.accumulator import EXACT, KEYS, Accumulator
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.dot_products.moves import Moves
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.search import Move, Pass, improve, score
from tosa_mx.numerics import Array

ADDING_KEYS = keys_in(KEYS, Stage.SUMMING, Stage.SUM_DETAILS, Stage.OPERANDS, Stage.RESULT)
_LONE_PRODUCT_KEYS = "rounding", *keys_in(KEYS, Stage.TERMS, Stage.SUM_EDGES)
_WAYS_TRIED, _ALIGNMENTS_TRIED = 4, 48
_NEARLY_RIGHT = 0.03  # the largest share of wrong results for which every alignment is tried


class DotMeasurements:
    """The search's `Measurements` of one dot product."""

    def __init__(self, sample: DotSample, declared: Accumulator) -> None:
        self.sample, self.declared, self.measures = sample, declared, Measures(sample)
        self.moves = Moves(sample.product, self.measures)
        self._working_rows = sample.from_each_case(np.ones(len(sample), bool))

    def starts(self) -> list[Callable[[Accumulator], Iterator[Accumulator]]]:
        """Start from the likely ways of adding, and then from the best alignment of a unit that is close."""
        return [self._ways_of_adding, self._best_alignment]

    def passes(self, unit: Accumulator) -> list[Pass[Accumulator]]:
        """Return passes for the edge cases of sums, for forming the terms, and for adding them."""
        results = self.sample.take(self._rows_to_fit(unit))
        groups = keys_in(KEYS, Stage.SUM_EDGES), keys_in(KEYS, Stage.TERMS), ADDING_KEYS
        return [Pass(results, partial(self.moves.of_keys, keys)) for keys in groups]

    def simplifications(self, unit: Accumulator) -> Iterator[Move[Accumulator]]:
        """Yield moves to a simpler way of adding, and then to each key's declared or default value."""
        yield from (partial(self._with_simpler_sum, change) for change in self.moves.changes("sum", unit))
        for key in reversed(KEYS):
            yield from (partial(self._restored, key, source) for source in (self.declared, EXACT))

    def _with_simpler_sum(self, change: Changes, unit: Accumulator) -> Accumulator:
        """Return the changed unit if it adds in a simpler way, unless the unit adds as the design says."""
        ways = KEYS["sum"].words  # the simplest first
        is_simpler = unit.sum != self.declared.sum and ways.index(change["sum"]) < ways.index(unit.sum)
        return self.moves.applied(change, unit) if is_simpler else unit

    def _restored(self, key: str, source: Accumulator, unit: Accumulator) -> Accumulator:
        """Return the unit with the source's value for a key, unless it has the declared value already."""
        is_declared = getattr(unit, key) == getattr(self.declared, key)
        return (
            unit
            if is_declared
            else self.moves.applied({key: getattr(source, key)}, unit, even_if_needless=True)
        )

    def _rows_to_fit(self, unit: Accumulator) -> Array:
        """Return the rows that candidates are fitted to, after adding some that this unit gets wrong."""
        self._working_rows = np.union1d(
            self._working_rows, self.sample.from_each_case(self.sample.wrong(unit))
        )
        return self._working_rows

    def _improved(self, unit: Accumulator, results: DotSample, keys: Sequence[str]) -> Accumulator:
        """Return the unit after the moves of these keys that explain more of the results."""
        return improve(unit, Pass(results, partial(self.moves.of_keys, keys)))

    def _ways_of_adding(self, _: Accumulator) -> Iterator[Accumulator]:
        """Yield the ways of adding that best fit ordinary sums, where overflow and the like play no part."""
        sample, unit, lone = self.sample, self.declared, self.measures.term_counts <= 1
        if (wrong := lone & sample.wrong(unit)).any():
            rows = np.union1d(sample.from_each_case(wrong, 4), sample.from_each_case(lone, 4))
            unit = self._improved(unit, sample.take(rows), _LONE_PRODUCT_KEYS)
        rows = self._rows_to_fit(unit)
        is_ordinary = (self.measures.is_ordinary & ~lone)[rows]
        sums = sample.take(rows[is_ordinary] if is_ordinary.any() else rows)
        if sums.fits(unit):
            yield unit
        best_of_each_way: dict[tuple[str, str], Accumulator] = {}
        for start in sorted([unit, *self.moves.starts(unit)], key=partial(score, sums)):
            best_of_each_way.setdefault((start.sum, start.join), start)
        ends = []
        for start in list(best_of_each_way.values())[:_WAYS_TRIED]:
            ends.append(self._improved(start, sums, [key for key in ADDING_KEYS if key != "sum"]))
            if sums.fits(ends[-1]):
                yield ends[-1]
        yield min(ends, key=partial(score, sums))

    def _best_alignment(self, unit: Accumulator) -> Iterator[Accumulator]:
        """Yield the best aligned unit, if `unit` is nearly right. A narrow result hides most of alignment."""
        sample, wrong = self.sample, self.sample.wrong(unit)
        if wrong.mean() < _NEARLY_RIGHT:
            unexplained = sample.take(spread(sample.from_each_case(wrong), _ALIGNMENTS_TRIED // 2))
            ranked = sorted(self.moves.alignments(unit), key=partial(score, unexplained))
            yield min(
                [unit, *ranked[:_ALIGNMENTS_TRIED]], key=partial(score, sample.take(self._rows_to_fit(unit)))
            )
