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
    """Return a mask of the results in groups that are mostly unexplained where the finding changes nothing.

    Each grouping gives every result the number of a group. A fault that spoils many of the results cannot be
    confined to groups, so nothing is marked then.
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

    `changed` marks the results that would be different without the finding. `related` marks the results that
    test the same behaviour: if many of those are unexplained, the finding may only resemble the real fault.
    """
    if (changed & unexplained).any():
        return False
    support_for_each = _SUPPORT_FOR_A_NUMBER if is_number else _SUPPORT_FOR_A_WORD
    return count(changed) >= _FEWEST_RESULTS + support_for_each * count(related & unexplained)
