"""Reading a number off results: the commonest value, or the point at which they change."""

import math
from typing import NamedTuple

import numpy as np

from tosa_mx.numerics import Array


class Split(NamedTuple):
    """The last position before a change and the first after it."""

    before: float
    after: float
    errors: int  # the observations on the wrong side


def commonest(values: Array, most: int = 1) -> list[int]:
    """Return up to `most` of the whole numbers that occur most often in `values`, the commonest first."""
    distinct, counts = np.unique(values, return_counts=True)
    return [int(value) for value in distinct[np.argsort(-counts, kind="stable")[:most]]]


def best_split(positions: Array, has_changed: Array, start: float, end: float) -> Split:
    """Locate a threshold from observations, and return the two neighbouring positions that it lies between.

    Each observation has a position, and `has_changed` says whether it behaved as if past the threshold. The
    split that leaves the fewest on the wrong side is returned, with their number. `start` and `end` are known
    to lie on either side, and stand in if the split is before or after all the observations.
    """
    points, places = np.unique(positions, return_inverse=True)
    changed = np.bincount(places, has_changed, len(points))
    unchanged = np.bincount(places, ~has_changed, len(points))
    # A split before every point has all the unchanged observations on the wrong side. Moving it past a point
    # puts that point's unchanged ones on the right side, and its changed ones on the wrong side.
    errors = np.append(0, np.cumsum(changed - unchanged)) + unchanged.sum()
    at = int(errors.argmin())
    before = points[at - 1].item() if at > 0 else start
    after = points[at].item() if at < len(points) else end
    return Split(before, after, int(errors[at]))


def shortest_binary(low: float, high: float) -> float:
    """Return the number with the fewest fraction bits that is above `low`, and not above `high`."""
    for bits in range(53):
        if (number := math.floor(high * 2**bits) / 2.0**bits) > low:
            return float(number)
    return high


def shortest_decimal(low: float, high: float) -> float:
    """Return a number with few digits from `low` up to, but not including, `high`."""
    for digits in range(17):
        for number in (float(f"{near:.{digits}e}") for near in (low, (low + high) / 2)):
            if low <= number < high:
                return number
    return low
