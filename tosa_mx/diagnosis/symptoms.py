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
    """Yield a clause, such as "the lane is 7 or 15", for each property that the wrong results have in common.

    `wrong` marks the wrong results. `properties` maps the opening words of a clause to a number for each
    result, and to a function that words such a number. A property is a clue if the wrong results have only
    a few of its values and some right result has another, or if it is an output and they have only one.
    """
    if count(wrong) < _FEWEST_WRONG:
        return
    for subject, (values, words, is_output) in properties.items():
        values = np.broadcast_to(values, wrong.shape)
        among_wrong = values[wrong]
        if len(np.unique(spread(among_wrong, _FIRST_LOOK))) > _MOST_LISTED:
            continue  # A few of the wrong results are enough to rule most properties out.
        seen = np.unique(among_wrong)
        if (is_output and len(seen) == 1) or (len(seen) <= _MOST_LISTED and not np.isin(values, seen).all()):
            worded = [words(value) for value in seen.tolist()]
            if all(worded):
                yield f"{subject} {' or '.join(worded)}"


def covered(kinds: Sequence[Kind]) -> Array:
    """Return a mask of the results that belong to at least one of the given sets of results."""
    return np.asarray(np.any([kind.mask for kind in kinds], axis=0))
