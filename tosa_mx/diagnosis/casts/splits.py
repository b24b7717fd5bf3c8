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
    """Return the most frequent values, the commonest first."""
    distinct, counts = np.unique(values, return_counts=True)
    return [int(value) for value in distinct[np.argsort(-counts, kind="stable")[:most]]]


def best_split(positions: Array, has_changed: Array, start: float, end: float) -> Split:
    """Return the split that best separates the unchanged observations from the later, changed ones.

    `start` is known to lie before the change, and `end` after it.
    """
    points, places = np.unique(positions, return_inverse=True)
    changed = np.bincount(places, has_changed, len(points))
    unchanged = np.bincount(places, ~has_changed, len(points))
    errors = np.append(0, np.cumsum(changed - unchanged)) + unchanged.sum()
    at = int(errors.argmin())
    bounds = [start, *points[max(at - 1, 0) : at + 1].tolist(), end]
    before, after = bounds[:2] if at == 0 else bounds[1:3]
    return Split(before, after, int(errors[at]))


def shortest_binary(low: float, high: float) -> float:
    """Return the number with the fewest bits that is above `low`, and not above `high`."""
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
