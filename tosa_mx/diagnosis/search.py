"""The search for the candidate that explains the most results. It serves casts and dot products alike.

The search never looks inside a candidate, which may be any hashable value. A move is a function that returns
a changed candidate, or the same one if the move does not apply. Trying a candidate on every result is slow,
so each is tried first on an excerpt of the results.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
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
        """Return an error for each row of results: 0 if the candidate design gives it, up to about 1."""

    def pick(self, mask: Array, /) -> Array:
        """Return the numbers of some of the rows that `mask` marks: few enough to try many designs on."""

    def take(self, rows: Array, /) -> "Results[_Tried]":
        """Return only the results in the rows with these numbers."""


@dataclass(frozen=True)
class Pass(Generic[Candidate]):
    """Some results, and a function that lists the moves which may explain more of them, simplest first."""

    results: Results[Candidate]
    moves: Callable[[Candidate], Iterable[Move[Candidate]]]


def score(results: Results[Candidate], candidate: Candidate) -> float:
    """Return a candidate design's total error on a unit's results. 0 means that it gives them all."""
    return float(results.errors(candidate).sum())


def closest(results: Results[Candidate], candidates: Iterable[Candidate], wrong: Array) -> Candidate:
    """Return the candidate design that comes closest to a unit's results, judged quickly on a few rows.

    `wrong` marks the rows of `results` that mismatch, so that the few include both wrong and right ones.
    """
    excerpt = _excerpt(results, wrong)
    return min(candidates, key=lambda candidate: score(excerpt, candidate))


def descend(candidate: Candidate, passes: Sequence[Pass[Candidate]]) -> Candidate:
    """Return the candidate design after improving it with each pass in turn, until no pass changes it.

    A pass is a set of small changes to try, with the results to judge them on. It is skipped while the
    candidate is still the one that it last returned, since it could not improve on that.
    """
    last_outcome: dict[Pass[Candidate], Candidate] = {}
    for _ in range(_MOST_ROUNDS):
        before = candidate
        for search_pass in passes:
            if last_outcome.get(search_pass) != candidate:
                candidate = last_outcome[search_pass] = improve(candidate, search_pass)
        if candidate == before:
            break
    return candidate


def improve(candidate: Candidate, search_pass: Pass[Candidate]) -> Candidate:
    """Return the candidate design after making every move of the pass that lowers its score, or total error.

    A move is a function that makes one small change to a candidate. Each sweep scores all the pass's moves
    on an excerpt, which is a few of the unit's results, and then makes the best ones that also help on all
    the results. The sweeps end when every result is explained, or when one changes nothing.
    """
    results = search_pass.results
    for _ in range(_MOST_SWEEPS):
        before, errors = candidate, results.errors(candidate)
        if not errors.any():
            break
        excerpt = _excerpt(results, errors > 0)
        scored_moves = []
        for move in search_pass.moves(candidate):
            trial = move(candidate)
            trial_score = score(excerpt, trial)
            if trial_score == 0 and score(results, trial) == 0:
                return trial  # It explains every result, so the other moves need not be tried.
            scored_moves.append((trial_score, move))
        least_gain = _LEAST_GAIN_IF_GARBLED if errors.mean() > _GARBLED else 0
        moves = _helpful_moves(scored_moves, score(excerpt, candidate), least_gain)
        candidate = _after_moves(results, excerpt, candidate, moves)
        if candidate == before:
            break
    return candidate


def _after_moves(
    results: Results[Candidate],
    excerpt: Results[Candidate],
    candidate: Candidate,
    moves: Sequence[Move[Candidate]],
) -> Candidate:
    """Return the candidate design after making those of the moves that lower its error on all the results.

    `moves` are small changes, ranked by how much they help on `excerpt`, which is a few of the results. They
    are tried on all the results a batch at a time. After a success they are ranked anew, because one move
    can make another needless. After a failure, only the next three batches are still considered.
    """
    while moves:
        better = _best_trial(results, candidate, moves[:_FULL_TRIALS])
        if better == candidate:
            moves = moves[_FULL_TRIALS : 4 * _FULL_TRIALS]
        else:
            candidate, current = better, score(excerpt, better)
            scored_moves = [(score(excerpt, move(better)), move) for move in moves] if current else []
            moves = _helpful_moves(scored_moves, current)
    return candidate


def _excerpt(results: Results[Candidate], wrong: Array) -> Results[Candidate]:
    """Return a small part of a unit's results: a few rows that `wrong` marks, and a few that it does not.

    A change to a design can be judged quickly on these, since they show both what it fixes and what it
    breaks.
    """
    return results.take(np.concatenate([results.pick(wrong), results.pick(~wrong)]))


def _helpful_moves(
    scored: Sequence[tuple[float, Move[Candidate]]], current: float, least_gain: float = 0
) -> list[Move[Candidate]]:
    """Return the moves, or changes to a design, that lower its error below `current`, best first.

    `scored` pairs each move with the error that remains after it. The list is empty if even the best move
    removes less than the share `least_gain` of the current error.
    """
    ranked = sorted(scored, key=lambda pair: pair[0])
    if not ranked or ranked[0][0] > current * (1 - least_gain):
        return []
    return [move for new_score, move in ranked if new_score < current]


def _best_trial(
    results: Results[Candidate], candidate: Candidate, moves: Sequence[Move[Candidate]]
) -> Candidate:
    """Try each move, or small change, on the candidate design, and return the outcome with the least error.

    That is the candidate itself if no move helps. A move that helps without spoiling any row of results that
    was right is taken at once, and the later ones are not tried.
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

    Calling it with a candidate gives the answer.
    """

    def __init__(self, fit: Candidate, results: Results[Candidate], telling: Array) -> None:
        """Prepare to compare other candidate designs with `fit` on a unit's results.

        `telling` marks the rows that are most likely to refute another candidate. A few of those rows, and a
        few of the others, are kept as excerpts on which each candidate is tried first.
        """
        self.fit, self._results, self._errors = fit, results, results.errors(fit)
        self._excerpts: list[tuple[Results[Candidate], Array]] = []
        self._add_excerpt(telling)
        self._add_excerpt(~telling)

    def is_plausible(self, other: Candidate) -> bool:
        """Return whether another candidate design is no worse than the fit in any row of the kept excerpts.

        An excerpt is a few of the unit's results, so this is quick. False is final, but True is not yet
        proof.
        """
        return not any((excerpt.errors(other) > errors).any() for excerpt, errors in self._excerpts)

    def __call__(self, other: Candidate) -> bool:
        """Return whether another candidate design's error is no larger than the fit's in any row of results.

        A quick check on a few rows comes first. If only the full check refutes the candidate, some of the
        rows that did so are added to that quick check.
        """
        if not self.is_plausible(other):
            return False
        is_worse = self._results.errors(other) > self._errors
        self._add_excerpt(is_worse)  # The rows that refute one candidate often refute the next.
        return not is_worse.any()

    def _add_excerpt(self, mask: Array) -> None:
        """Keep a few rows that `mask` marks, with the fit's errors in them, to test other designs on."""
        if mask.any():
            excerpt = self._results.take(self._results.pick(mask))
            self._excerpts.append((excerpt, excerpt.errors(self.fit)))


def minimise(
    is_as_good: AsGoodAs[Candidate], simplifications: Callable[[Candidate], Iterable[Move[Candidate]]]
) -> Candidate:
    """Return the fit without the changes that it does not need in order to explain the unit's results.

    `is_as_good` holds the fit, and tells whether another candidate design explains the results as well.
    `simplifications` lists functions that each undo some of a candidate's changes. The list is tried again
    after a success, because one change may only have been making up for another.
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
    """Return those of the candidate designs that explain a unit's results as well as the fit does.

    `is_as_good` holds the fit, and makes that comparison. `identify` gives a candidate a label, such as the
    name of its fault, or None if it is to be left out. Only the first good candidate with each label is
    returned, and none with the fit's own label.
    """
    # The fit holds its own label, and the label None, so that no candidate can take either.
    found = {identify(is_as_good.fit): is_as_good.fit, None: is_as_good.fit}
    for candidate in candidates:
        is_new = is_as_good.is_plausible(candidate) and (label := identify(candidate)) not in found
        if is_new and is_as_good(candidate):
            found[label] = candidate
    return [candidate for candidate in found.values() if candidate != is_as_good.fit]
