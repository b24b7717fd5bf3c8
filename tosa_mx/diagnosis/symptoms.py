"""Finds what wrong results have in common. Casts and dot products supply the properties to look at."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count, spread
from tosa_mx.numerics import Array

_MOST_LISTED = 4  # values of a property
_FEWEST_WRONG = 4  # Fewer results have almost everything in common.
_FIRST_LOOK = 256  # wrong results, which rule most properties out


class Property(NamedTuple):
    """A number for each result, and a function that words one such number, or gives "" if it is no clue."""

    values: Array
    words: Callable[[int], str] = str
    is_output: bool = False  # One value is then a clue even if the right results have it too.


class Kind(NamedTuple):
    """A set of results, with words that complete "the results that ..."."""

    words: str
    mask: Array


def shared_values(wrong: Array, properties: Mapping[str, Property]) -> Iterator[str]:
    """Yield a clause for each property that has only a few values in the wrong results, and others elsewhere.

    The key of a property begins its clause, as in "the lane is" 7.
    """
    for subject, (values, words, is_output) in properties.items() if count(wrong) >= _FEWEST_WRONG else ():
        values = np.broadcast_to(values, wrong.shape)
        among_wrong = values[wrong]
        if len(np.unique(spread(among_wrong, _FIRST_LOOK))) > _MOST_LISTED:
            continue
        seen = np.unique(among_wrong)
        if (is_output and len(seen) == 1) or (len(seen) <= _MOST_LISTED and not np.isin(values, seen).all()):
            worded = [words(value) for value in seen.tolist()]
            if all(worded):
                yield f"{subject} {' or '.join(worded)}"


def covered(kinds: Sequence[Kind]) -> Array:
    """Return a mask of the results that are of any of the kinds."""
    return np.asarray(np.any([kind.mask for kind in kinds], axis=0))
