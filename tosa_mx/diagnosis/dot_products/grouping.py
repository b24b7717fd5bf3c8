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
_MOST_NESTED, _MOST_RUNNERS_UP = 4, 3
_LEAST_GAIN = 0.02  # the share of the disagreement that a grouping must explain
_WEIGHT_OF_AN_UNUSUAL_SIZE = 0.6
_MOST_SUMS = 6000


class Grouping(NamedTuple):
    """Each `length` neighbouring products are dealt in turn to `interleave` groups."""

    length: int  # or `WHOLE_ROW`
    interleave: int = 1

    def group_numbers(self, positions: Array) -> Array:
        """Return the number of the group that each position in a row falls in.

        With length 4 and interleave 2, positions 0 to 7 fall in groups 0, 1, 0, 1, 2, 3, 2 and 3.
        The addend has a negative position, and gets -1, since it is in no group.
        """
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
    """Return the ways of grouping a row that explain why the same terms give different results, best first.

    Each array has a row for each sum: its few terms, their positions, and the unit's result. Sums are put in
    classes by their terms and the order of those. A grouping splits the classes by which terms share a group,
    and is good if the results in each class then agree. The list has the best grouping, then the best for
    what that leaves, and so on. It ends with some that were nearly as good as the first.
    """
    # Each of these labels is an integer for each sum, which is equal for sums that are alike in that respect.
    term_sets = _row_labels(terms)
    outcomes = _row_labels(np.column_stack([term_sets, np.nan_to_num(results)]))
    if not len(chosen := _sums_that_vary(term_sets, outcomes)):
        return []
    positions, outcomes = positions[chosen], outcomes[chosen]
    order_of_terms = _pattern_of_pairs(np.less, positions)
    classes = _split_by(term_sets[chosen], order_of_terms)
    # For each grouping, label the sums by which of their terms share a group. Many sums have their terms at
    # the same positions, so that is worked out once for each such placing.
    placing_of_sum = _row_labels(positions)
    placings = positions[np.unique(placing_of_sum, return_index=True)[1]]
    shared_groups = {
        each: _pattern_of_pairs(np.equal, each.group_numbers(placings))[placing_of_sum] for each in _GROUPINGS
    }

    found: list[Grouping] = []
    runners_up: list[Grouping] = []
    # This has, for each sum, the share of the others in its class that give a different result.
    disagreement = _disagreement(classes, outcomes, if_alone=np.ones(len(classes)))
    least_gain = _LEAST_GAIN * disagreement.sum()
    for _ in range(_MOST_NESTED):
        gains = {}
        for each, labels in shared_groups.items():
            after_split = _disagreement(_split_by(classes, labels), outcomes, if_alone=disagreement)
            gains[each] = (disagreement - after_split).sum()
        helpful = (each for each in gains if gains[each] > least_gain)
        if not (ranked := sorted(helpful, key=lambda each: -gains[each] * _plausibility(each))):
            break
        runners_up = runners_up or ranked[1 : 1 + _MOST_RUNNERS_UP]
        found.append(best := ranked[0])
        classes = _split_by(classes, shared_groups.pop(best))
        disagreement = _disagreement(classes, outcomes, if_alone=disagreement)
        shared_groups = {each: labels for each, labels in shared_groups.items() if _can_nest(each, best)}
    return list(dict.fromkeys([*found, *runners_up]))


def _sums_that_vary(term_sets: Array, outcomes: Array) -> Array:
    """Return the indices of the sums whose terms give another result when they stand in other positions.

    Both arrays have a label for each sum. In `term_sets` the labels are equal for sums of the same terms, and
    in `outcomes` for sums of the same terms with the same result. A few thousand sums are kept at most: those
    whose terms were tried in the most places, since they say the most.
    """
    times_tried = np.bincount(term_sets)[term_sets]
    times_with_this_result = np.bincount(outcomes)[outcomes]
    varying = np.flatnonzero(times_tried > times_with_this_result)
    most_tried_first = np.lexsort([term_sets[varying], -times_tried[varying]])
    return np.asarray(varying[most_tried_first[:_MOST_SUMS]])


def _pattern_of_pairs(relation: np.ufunc, rows: Array) -> Array:
    """Return an integer for each row, with a bit for each pair of columns that is set if `relation` holds."""
    first, second = np.array(list(combinations(range(rows.shape[1]), 2))).T
    return np.asarray(relation(rows[:, first], rows[:, second]) @ (1 << np.arange(len(first))))


def _plausibility(grouping: Grouping) -> float:
    """Return 1 if a grouping's length and interleave are powers of two, and a lower weight if they are not.

    There are many other sizes, so one of them often does well by chance.
    """
    return 1.0 if all(size.bit_count() <= 1 for size in grouping) else _WEIGHT_OF_AN_UNUSUAL_SIZE


def _can_nest(one: Grouping, other: Grouping) -> bool:
    """Return whether one unit could have both groupings: one spans the row, or a multiple of the other."""
    shorter, longer = sorted((one.length, other.length))  # `WHOLE_ROW` is 0, and so sorts first.
    return shorter == WHOLE_ROW or longer % shorter == 0


def _row_labels(rows: Array) -> Array:
    """Return an integer for each row of a matrix, such that two rows share one only if they are equal."""
    numbers = np.zeros(len(rows), int)
    for column in rows.T:
        numbers = _split_by(numbers, np.unique(column, return_inverse=True)[1])
    return numbers


def _split_by(classes: Array, labels: Array) -> Array:
    """Return new class numbers, from 0, which two items share only if they have the same class and label."""
    return np.asarray(np.unique(classes * (labels.max(initial=0) + 1) + labels, return_inverse=True)[1])


def _disagreement(classes: Array, outcomes: Array, *, if_alone: Array) -> Array:
    """Return, for each sum, the share of the other sums in its class that have a different result.

    `classes` gives equal labels to the sums that must agree if the unit groups its products as supposed, and
    `outcomes` to those that do agree. A sum that is alone in its class gets its share from `if_alone`. The
    caller passes the shares from before it divided the classes, so that dividing at random gains nothing.
    """
    alike = _split_by(classes, outcomes)
    others, agreeing = np.bincount(classes)[classes] - 1, np.bincount(alike)[alike] - 1
    return np.where(others > 0, 1 - agreeing / np.maximum(others, 1), if_alone)
