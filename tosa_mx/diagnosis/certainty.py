"""The rule that decides whether a finding is sure, when the fit leaves some results unexplained.

A finding is sure only if no result contradicts it: the fit must give every result that the finding changes.
The only results that are set aside are those of a group which an unknown fault spoils in any case, such as
all the blocks under one scale byte. All the arrays here have one entry for each result.
"""

from collections.abc import Iterable

import numpy as np

from tosa_mx.designs import count
from tosa_mx.numerics import Array

_FEWEST_RESULTS = 4  # Fewer could agree by chance.
# How many results must confirm a finding for each related result that stays unexplained. A fitted number
# needs more, because it can be bent to match a part of almost any fault.
_SUPPORT_FOR_A_WORD, _SUPPORT_FOR_A_NUMBER = 2, 20
_MOST_SET_ASIDE = 0.25  # as a share of all the results


def spoiled_groups(changed: Array, unexplained: Array, groupings: Iterable[Array]) -> Array:
    """Return a mask of the results to set aside in judging a finding, because an unknown fault spoils them.

    `changed` marks the results that the finding affects, and `unexplained` those that the fit does not give.
    Each grouping gives every result the number of a group, such as its scale byte. A group is spoiled if most
    of its results that the finding does not affect are unexplained. If that would mark too large a share of
    all the results, the fault is not confined to groups, and nothing is marked.
    """
    spoiled = np.zeros(len(changed), bool)
    for groups in groupings:
        size = groups.max() + 1
        wrong, right = (
            np.bincount(groups[~changed & side], minlength=size) for side in (unexplained, ~unexplained)
        )
        spoiled |= (wrong > right)[groups]
    return spoiled if spoiled.mean() <= _MOST_SET_ASIDE else np.zeros_like(spoiled)


def is_sure(changed: Array, unexplained: Array, related: Array, is_number: bool = False) -> bool:
    """Return whether no result contradicts a finding, and enough results confirm it.

    Each mask has an entry for each result. `changed` marks those that would be different without the finding,
    and `unexplained` those that the fit does not give. `related` marks those that test the same behaviour:
    the more of them are unexplained, the more support is needed, since the finding may only resemble the real
    fault. `is_number` says that the finding is a fitted number, which needs still more.
    """
    if (changed & unexplained).any():
        return False
    support_for_each = _SUPPORT_FOR_A_NUMBER if is_number else _SUPPORT_FOR_A_WORD
    return count(changed) >= _FEWEST_RESULTS + support_for_each * count(related & unexplained)
