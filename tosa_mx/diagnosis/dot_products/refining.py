"""Improves a candidate on many results, by giving the engine the few of them that have refuted others."""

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
_RESULTS_OF_EACH_KIND = 128  # in an excerpt
_MOST_RESULTS_REMEMBERED = 256
_PRODUCTS_FROM_A_CASE, _LONGEST_ROW = 256, 1024
_NEARLY_RIGHT_SHARE = 0.02  # of wrong results
_MOST_RANKED_TWICE = 24


class Refiner:
    """Fits accumulators to some results, for as long as the search has work left."""

    def __init__(self, results: DotSample) -> None:
        """Keep the results to fit, and start an empty list of those that have refuted a good candidate."""
        self.results = results
        self._refuting = np.zeros(0, int)

    def score(self, candidate: Accumulator) -> float:
        """Return the candidate accumulator's total error on these results. It is 0 if it gives them all."""
        return score(self.results, candidate)

    def is_exact_or_out_of_work(self, candidate: Accumulator) -> bool:
        """Return whether the candidate gives every result, or the search has used up its allowed work."""
        return self.results.work.left <= 0 or self.results.fits(candidate)

    def is_nearly_right(self, candidate: Accumulator) -> bool:
        """Return whether the candidate accumulator gives all but a small share of these results."""
        return count(self.results.wrong(candidate)) <= _NEARLY_RIGHT_SHARE * len(self.results)

    def ranked(
        self, candidates: Iterable[Accumulator], *, on_mismatches_of: Accumulator
    ) -> list[Accumulator]:
        """Return the candidates, best first, judged mostly by the results that another one gets wrong.

        All are scored on a very few results, and the best of them again on some more.
        """
        excerpt = self._excerpt(on_mismatches_of)
        wrong = excerpt.wrong(on_mismatches_of)
        fewer = excerpt.take(
            np.union1d(excerpt.pick(wrong, _RESULTS_OF_EACH_KIND // 2), excerpt.pick(~wrong))
        )
        ranked = sorted(candidates, key=partial(score, fewer))
        return [
            *sorted(ranked[:_MOST_RANKED_TWICE], key=partial(score, excerpt)),
            *ranked[_MOST_RANKED_TWICE:],
        ]

    def refined(self, candidate: Accumulator, *move_lists: MovesOf) -> Accumulator:
        """Return the candidate after rounds of moves that lower its error, until none does or work runs out.

        Each of `move_lists` is a function that lists moves for a candidate. In a round, a list is tried only
        if those before it did not help.
        """
        for _ in range(_MOST_ROUNDS):
            attempts = (
                self._improved(candidate, each)
                for each in move_lists
                if not self.is_exact_or_out_of_work(candidate)
            )
            better = next((each for each in attempts if self.score(each) < self.score(candidate)), None)
            if better is None:
                break
            candidate = better
        return candidate

    def _improved(self, candidate: Accumulator, moves_of: MovesOf) -> Accumulator:
        """Return the candidate after the moves that lower its error on an excerpt of the results.

        Those moves may spoil results outside the excerpt. If that matters, the spoilt results join the
        excerpt, the search is done again, and the better outcome is returned.
        """
        results = self.results

        def improved_on_an_excerpt() -> Accumulator:
            """Run the engine's search from the candidate on a fresh excerpt, for as long as work is left."""
            excerpt = self._excerpt(candidate)
            return improve(
                candidate, Pass(excerpt, lambda now: moves_of(now) if results.work.left > 0 else ())
            )

        moved = improved_on_an_excerpt()
        spoilt = results.wrong(moved) & ~results.wrong(candidate)
        # While a candidate is far from right, any gain overall is good enough.
        if not spoilt.any() or (
            self.score(moved) < self.score(candidate) and not self.is_nearly_right(candidate)
        ):
            return moved
        self._remember(spoilt)
        return min(improved_on_an_excerpt(), moved, key=self.score)

    def _remember(self, mask: Array) -> None:
        """Keep a few of the marked results, which refuted a candidate, for every later excerpt.

        Once there are many, the oldest are forgotten.
        """
        new = np.setdiff1d(self.results.pick(mask), self._refuting)
        self._refuting = np.concatenate([self._refuting, new])[-_MOST_RESULTS_REMEMBERED:]

    def _excerpt(self, candidate: Accumulator) -> DotSample:
        """Return a few hundred results on which to try changes to the candidate.

        They are some that it gets wrong, from every case, some that it gets right, above all where the exact
        sum does not, and those that have refuted earlier candidates.
        """
        results = self.results
        wrong = results.wrong(candidate)
        if self.is_nearly_right(candidate):
            self._remember(wrong)
        masks = wrong, ~wrong & results.wrong(EXACT), ~wrong
        picked = (results.pick(mask, _RESULTS_OF_EACH_KIND) for mask in masks)
        from_each_case = results.from_each_case(
            wrong & (results.lengths <= _LONGEST_ROW), _PRODUCTS_FROM_A_CASE
        )
        return results.take(np.unique(np.concatenate([self._refuting, from_each_case, *picked])))
