"""The search for the candidate that explains the most results. It serves casts and dot products alike.

The search never looks inside a candidate, which may be any hashable value. A move is a function that returns
a changed candidate, or the same one if the move does not apply. Trying a candidate on every result is slow,
so each is tried first on an excerpt of the results.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from tosa_mx.numerics import Array

Candidate = TypeVar("Candidate", bound=Hashable)
_Tried = TypeVar("_Tried", contravariant=True)
Move = Callable[[Candidate], Candidate]

_MOST_ROUNDS = 5  # through all the passes
_MOST_SWEEPS = 10  # through the moves of one pass
_FULL_TRIALS = 3  # the best moves on an excerpt, which are then tried on every result
# Where the mean error is this high, almost any move explains a few results by chance. The best move must
# then remove a share of the error.
_GARBLED, _LEAST_GAIN_IF_GARBLED = 0.3, 0.1


class Results(Protocol[_Tried]):
    """A unit's results in numbered rows. A row is a block, or a single result."""

    def errors(self, candidate: _Tried, /) -> Array:
        """Return a number for each row: 0 if the candidate gives the row, and about 1 if it is all wrong."""

    def pick(self, mask: Array, /) -> Array:
        """Return the numbers of some marked rows: few enough to try many candidates on."""

    def take(self, rows: Array, /) -> "Results[_Tried]":
        """Return the results in these rows."""


@dataclass(frozen=True)
class Pass(Generic[Candidate]):
    """Some results, and a function that lists the moves which may explain more of them, simplest first."""

    results: Results[Candidate]
    moves: Callable[[Candidate], Iterable[Move[Candidate]]]


class Measurements(Protocol[Candidate]):
    """What the search needs to know about one kind of unit."""

    def starts(self) -> Iterable[Callable[[Candidate], Iterable[Candidate]]]:
        """Return functions that suggest where to search from, given the best candidate so far."""

    def passes(self, candidate: Candidate, /) -> Iterable[Pass[Candidate]]:
        """Return the passes in which to improve the candidate, in order."""

    def simplifications(self, candidate: Candidate, /) -> Iterable[Move[Candidate]]:
        """Return the moves that bring the candidate closer to the design."""


def score(results: Results[Candidate], candidate: Candidate) -> float:
    """Return the candidate's total error. Lower is better, and 0 means that it explains every result."""
    return float(results.errors(candidate).sum())


def best_fit(
    results: Results[Candidate],
    measurements: Measurements[Candidate],
    known: Sequence[Candidate],
    wrong: Array,
) -> Candidate:
    """Return the candidate with the lowest score that the search finds, without its needless changes.

    `known` holds the design, and the fits of the unit's other conversions, one of which often serves here
    too. `wrong` marks the rows that the design does not give.
    """
    best = min(known, key=partial(score, _excerpt(results, wrong)))
    tried = set()
    for suggest in measurements.starts():
        for start in suggest(best) if score(results, best) else ():
            if start not in tried:
                tried.add(start)
                best = min(best, descend(start, measurements.passes), key=partial(score, results))
            if not score(results, best):
                break
    return minimise(AsGoodAs(best, results, wrong), measurements.simplifications)


def descend(candidate: Candidate, passes: Callable[[Candidate], Iterable[Pass[Candidate]]]) -> Candidate:
    """Improve the candidate with each pass in turn, and repeat that until no pass changes it."""
    last_outcome: dict[Pass[Candidate], Candidate] = {}
    for _ in range(_MOST_ROUNDS):
        before = candidate
        for search_pass in passes(candidate):
            if last_outcome.get(search_pass) != candidate:
                candidate = last_outcome[search_pass] = improve(candidate, search_pass)
        if candidate == before:
            break
    return candidate


def improve(candidate: Candidate, search_pass: Pass[Candidate]) -> Candidate:
    """Apply the pass's moves, best first, until none of them lowers the score."""
    for _ in range(_MOST_SWEEPS):
        before, errors = candidate, search_pass.results.errors(candidate)
        if not errors.any():
            break
        excerpt = _excerpt(search_pass.results, errors > 0)
        least_gain = _LEAST_GAIN_IF_GARBLED if errors.mean() > _GARBLED else 0
        scored = []
        for move in search_pass.moves(candidate):
            scored.append((score(excerpt, trial := move(candidate)), move))
            if not scored[-1][0] and not score(search_pass.results, trial):
                return trial  # It explains every result, so the other moves need not be tried.
        moves = _helpful_moves(scored, score(excerpt, candidate), least_gain)
        while moves:
            better = _best_trial(search_pass.results, candidate, moves[:_FULL_TRIALS])
            if better == candidate:
                moves = moves[_FULL_TRIALS : 4 * _FULL_TRIALS]
            else:
                candidate, current = better, score(excerpt, better)
                moves = _helpful_moves(
                    [(score(excerpt, move(better)), move) for move in moves if current], current
                )
        if candidate == before:
            break
    return candidate


def _excerpt(results: Results[Candidate], wrong: Array) -> Results[Candidate]:
    """Return a few wrong rows and a few right ones, to show both what a move mends and what it breaks."""
    return results.take(np.concatenate([results.pick(wrong), results.pick(~wrong)]))


def _helpful_moves(
    scored: Sequence[tuple[float, Move[Candidate]]], current: float, least_gain: float = 0
) -> list[Move[Candidate]]:
    """Return the moves that beat `current`, best first, or none if the best gains too small a share of it."""
    ranked = sorted(scored, key=lambda pair: pair[0])
    if not ranked or ranked[0][0] > current * (1 - least_gain):
        return []
    return [move for new_score, move in ranked if new_score < current]


def _best_trial(
    results: Results[Candidate], candidate: Candidate, moves: Sequence[Move[Candidate]]
) -> Candidate:
    """Return the best candidate that one of the moves leads to, or the given one if none is better.

    A move that helps without spoiling any row is taken at once.
    """
    best, was_right = candidate, results.errors(candidate) == 0
    for move in moves:
        if score(results, trial := move(candidate)) < score(results, best):
            best = trial
            if not results.errors(trial)[was_right].any():
                break
    return best


class AsGoodAs(Generic[Candidate]):
    """A test of whether another candidate explains every row at least as well as the fit does.

    Calling it with a candidate gives the answer. `telling` marks the rows most likely to refute one.
    """

    def __init__(self, fit: Candidate, results: Results[Candidate], telling: Array) -> None:
        self.fit, self._results, self._errors = fit, results, results.errors(fit)
        self._excerpts: list[tuple[Results[Candidate], Array]] = []
        self._add_excerpt(telling)
        self._add_excerpt(~telling)

    def is_plausible(self, other: Candidate) -> bool:
        """Return whether the candidate is as good as the fit on the excerpts, which is quick to find out."""
        return not any((excerpt.errors(other) > errors).any() for excerpt, errors in self._excerpts)

    def __call__(self, other: Candidate) -> bool:
        """Return whether the other candidate's error is no larger than the fit's in any row."""
        if not self.is_plausible(other):
            return False
        is_worse = self._results.errors(other) > self._errors
        self._add_excerpt(is_worse)  # The rows that refute one candidate often refute the next.
        return not is_worse.any()

    def _add_excerpt(self, mask: Array) -> None:
        """Keep a few of the marked rows, with the fit's errors in them, to try later candidates on."""
        if mask.any():
            excerpt = self._results.take(self._results.pick(mask))
            self._excerpts.append((excerpt, excerpt.errors(self.fit)))


def minimise(
    is_as_good: AsGoodAs[Candidate], simplifications: Callable[[Candidate], Iterable[Move[Candidate]]]
) -> Candidate:
    """Return the fit after every simplification that the results allow.

    The list is tried again after a success, because one change may only have been making up for another.
    """
    candidate, tried = is_as_good.fit, {is_as_good.fit}
    while True:
        before = candidate
        for move in simplifications(candidate):
            if (simpler := move(candidate)) not in tried and is_as_good(simpler):
                candidate = simpler
            tried.add(simpler)
        if candidate == before:
            return candidate


def alternatives(
    is_as_good: AsGoodAs[Candidate],
    candidates: Iterable[Candidate],
    identify: Callable[[Candidate], Hashable],
) -> list[Candidate]:
    """Return the candidates that the results cannot tell from the fit.

    `identify` says which alternative a candidate stands for, or None if it is not one. Only the first
    candidate for each is returned, and none for the fit's own.
    """
    found = {identify(is_as_good.fit): is_as_good.fit, None: is_as_good.fit}
    for candidate in candidates:
        is_new = is_as_good.is_plausible(candidate) and (identity := identify(candidate)) not in found
        if is_new and is_as_good(candidate):
            found[identity] = candidate
    return [candidate for candidate in found.values() if candidate != is_as_good.fit]
