"""Improves a unit on many results, by giving the engine the few of them that have refuted candidates."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import EXACT, Accumulator
from tosa_mx.diagnosis.dot_products.moves import AccumulatorMove
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.search import Pass, improve, score
from tosa_mx.numerics import Array

MovesOf = Callable[[Accumulator], Iterable[AccumulatorMove]]

_MOST_ROUNDS = 8
_OF_EACH_KIND = 128  # results in a pass
_MOST_REMEMBERED = 256  # results
_PRODUCTS_FROM_A_CASE, _LONGEST_ROW = 256, 1024
_NEARLY_RIGHT = 0.02  # a share of wrong results
_FINALISTS = 24


class Refiner:
    """Fits units to some results, for as long as the search has work left."""

    def __init__(self, results: DotSample) -> None:
        self.results = results
        self._refuting = np.zeros(0, int)  # the results that have shown a nearly right unit to be wrong

    def score(self, unit: Accumulator) -> float:
        return score(self.results, unit)

    def is_done(self, unit: Accumulator) -> bool:
        """Return whether the unit gives every result, or else no work is left to find a better one."""
        return self.results.work.left <= 0 or self.results.fits(unit)

    def is_nearly_right(self, unit: Accumulator) -> bool:
        return count(self.results.wrong(unit)) <= _NEARLY_RIGHT * len(self.results)

    def ranked(self, units: Iterable[Accumulator], start: Accumulator) -> list[Accumulator]:
        """Return the units, best first, judged mostly by the results that `start` gets wrong."""
        focus = self._focus(start)
        wrong = focus.wrong(start)
        excerpt = focus.take(np.union1d(focus.pick(wrong, _OF_EACH_KIND // 2), focus.pick(~wrong)))
        units = sorted(units, key=partial(score, excerpt))
        return [*sorted(units[:_FINALISTS], key=partial(score, focus)), *units[_FINALISTS:]]

    def refined(self, unit: Accumulator, *move_lists: MovesOf) -> Accumulator:
        """Return the unit after every move that helps. A list is tried only when the earlier ones fail."""
        for _ in range(_MOST_ROUNDS):
            attempts = (self._improved(unit, moves_of) for moves_of in move_lists if not self.is_done(unit))
            better = next((each for each in attempts if self.score(each) < self.score(unit)), None)
            if better is None:
                break
            unit = better
        return unit

    def _improved(self, unit: Accumulator, moves_of: MovesOf) -> Accumulator:
        """Return the unit after one pass. Any results that it spoils join the pass, which is redone."""
        results = self.results

        def search_pass() -> Pass[Accumulator]:
            return Pass(self._focus(unit), lambda now: moves_of(now) if results.work.left > 0 else ())

        trial = improve(unit, search_pass())
        spoilt = results.wrong(trial) & ~results.wrong(unit)
        if not spoilt.any() or (self.score(trial) < self.score(unit) and not self.is_nearly_right(unit)):
            return trial
        self._remember(spoilt)
        return min(improve(unit, search_pass()), trial, key=self.score)

    def _remember(self, mask: Array) -> None:
        new = np.setdiff1d(self.results.pick(mask), self._refuting)
        self._refuting = np.concatenate([self._refuting, new])[-_MOST_REMEMBERED:]

    def _focus(self, unit: Accumulator) -> DotSample:
        """Return some results that the unit gets wrong, and some that it gets right, exact or not."""
        results = self.results
        wrong = results.wrong(unit)
        if self.is_nearly_right(unit):
            self._remember(wrong)
        picked = (
            results.pick(mask, _OF_EACH_KIND) for mask in (wrong, ~wrong & results.wrong(EXACT), ~wrong)
        )
        rare = results.from_each_case(wrong & (results.lengths <= _LONGEST_ROW), _PRODUCTS_FROM_A_CASE)
        return results.take(np.unique(np.concatenate([self._refuting, rare, *picked])))
