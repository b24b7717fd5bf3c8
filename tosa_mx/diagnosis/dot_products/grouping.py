"""Measures which products a unit adds together first, from sums of the same few terms in different places.

Two terms that cancel swallow a small one only if it meets one of them before they meet each other. FPRev
reads the order of a sum from that. Here no arithmetic is assumed at all: if a unit has some groups, then the
result depends on the terms' positions only through their order, and through which of them share a group.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import WHOLE_ROW
from tosa_mx.numerics import Array

_LENGTHS = (*range(2, 33), 40, 48, 64, 96, 128, 256)
_INTERLEAVES = (2, 3, 4, 8, 16, 32)
_MOST_NESTED, _RUNNERS_UP = 4, 3
_LEAST_GAIN = 0.02  # the share of the disagreement that a grouping must explain
_UNUSUAL_SIZE = 0.6
_MOST_SUMS = 6000


class Grouping(NamedTuple):
    """Each `length` neighbouring products are dealt in turn to `interleave` groups."""

    length: int  # or `WHOLE_ROW`
    interleave: int = 1

    def of(self, positions: Array) -> Array:
        """Return the number of each position's group. The addend, at a negative position, is in none."""
        spans = positions // self.length if self.length != WHOLE_ROW else 0
        return np.where(positions < 0, -1, spans * self.interleave + positions % self.interleave)


_GROUPINGS = [
    *(Grouping(length) for length in _LENGTHS),
    *(
        Grouping(length, ways)
        for length in (4, 8, 12, 16, 24, 32, 64, 128, WHOLE_ROW)
        for ways in _INTERLEAVES
        if length != ways and length % ways == 0
    ),
]


def likely_groupings(terms: Array, positions: Array, results: Array) -> list[Grouping]:
    """Return the groupings that explain why the same terms give different results, the likeliest first.

    Each array has a row for each sum. Each grouping is the best at explaining what the earlier ones leave.
    The list ends with some that were nearly as good as the first.
    """
    kinds = _numbered(terms)
    outcomes = _numbered(np.column_stack([kinds, np.nan_to_num(results)]))
    varies = np.bincount(kinds)[kinds] > np.bincount(outcomes)[outcomes]
    # Terms that were tried in many places say the most.
    chosen = np.flatnonzero(varies)
    chosen = chosen[np.lexsort([kinds[chosen], -np.bincount(kinds)[kinds[chosen]]])[:_MOST_SUMS]]
    if not len(chosen):
        return []
    positions, outcomes = positions[chosen], outcomes[chosen]
    first, second = np.array(list(combinations(range(positions.shape[1]), 2))).T
    weights = 1 << np.arange(len(first))
    classes = _refined(kinds[chosen], (positions[:, first] < positions[:, second]) @ weights)
    places = _numbered(positions)
    distinct = positions[np.unique(places, return_index=True)[1]]
    sharing = {}
    for grouping in _GROUPINGS:
        groups = grouping.of(distinct)
        sharing[grouping] = ((groups[:, first] == groups[:, second]) @ weights)[places]

    found: list[Grouping] = []
    runners_up: list[Grouping] = []
    doubts = _doubts(classes, outcomes, np.ones(len(classes)))
    least_gain = _LEAST_GAIN * doubts.sum()
    for _ in range(_MOST_NESTED):
        gains = {
            each: (doubts - _doubts(_refined(classes, sharing[each]), outcomes, doubts)).sum()
            for each in sharing
        }
        ranked = sorted(
            (each for each in gains if gains[each] > least_gain),
            key=lambda each: -gains[each] * _plausibility(each),
        )
        if not ranked:
            break
        runners_up = runners_up or ranked[1 : 1 + _RUNNERS_UP]
        found.append(best := ranked[0])
        classes = _refined(classes, sharing.pop(best))
        doubts = _doubts(classes, outcomes, doubts)
        sharing = {each: sharing[each] for each in sharing if _nest(each, best)}
    return list(dict.fromkeys([*found, *runners_up]))


def _plausibility(grouping: Grouping) -> float:
    """Return a weight that favours powers of two, since one of the many other sizes does well by chance."""
    return 1.0 if all(size.bit_count() <= 1 for size in grouping) else _UNUSUAL_SIZE


def _nest(one: Grouping, other: Grouping) -> bool:
    """Return whether one unit could have both groupings."""
    shorter, longer = sorted((one.length, other.length))
    return shorter == WHOLE_ROW or longer % shorter == 0


def _numbered(rows: Array) -> Array:
    """Return a number for each row, which equal rows share."""
    numbers = np.zeros(len(rows), int)
    for column in rows.T:
        numbers = _refined(numbers, np.unique(column, return_inverse=True)[1])
    return numbers


def _refined(classes: Array, labels: Array) -> Array:
    """Split each class by the labels, and number the new classes from 0."""
    return np.asarray(np.unique(classes * (labels.max(initial=0) + 1) + labels, return_inverse=True)[1])


def _doubts(classes: Array, outcomes: Array, before: Array) -> Array:
    """Return, for each sum, the share of the others in its class that have another result.

    A sum that is alone in its class keeps the share that it had before, so a split at random gains nothing.
    """
    alike = _refined(classes, outcomes)
    others, agreeing = np.bincount(classes)[classes] - 1, np.bincount(alike)[alike] - 1
    return np.where(others > 0, 1 - agreeing / np.maximum(others, 1), before)
