"""The failures that can stop a run. A kernel says what went wrong, and the walk adds the location."""

import numpy as np

from tosa_mx.numerics import Array
from tosa_mx.support.errors import Problem

RUN_TIME_SHAPE = "run-time-shape"  # a value lacks the shape that the model declares for it


class FailedRequire(Problem):
    """A REQUIRE of the specification does not hold, so it defines no result."""

    def __init__(self, reason: str, index: tuple[int, ...] = ()) -> None:
        where = f" at index {list(index)}" if index else ""
        super().__init__("require", f"REQUIRE failed{where}: {reason}")
        self.reason, self.index = reason, index


def require(holds: Array | np.bool_, reason: str, *numbers: Array | float) -> None:
    """Raise `FailedRequire` at the first index where `holds` is false.

    Each `{}` in `reason` is filled with the element of one of `numbers` at that index.
    """
    if not holds.all():
        where, *arrays = np.broadcast_arrays(holds, *numbers)
        index = index_at(int(np.argmin(where)), where.shape)
        raise FailedRequire(reason.format(*(array[index] for array in arrays)), index)


def require_between(integers: Array, low: int, high: int, reason: str) -> Array:
    """Return the integers if all lie from `low` to `high`. Otherwise fail, with the first in `reason`."""
    if int(integers.min()) < low or int(integers.max()) > high:
        require((integers >= low) & (integers <= high), reason, integers)
    return integers


def index_at(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, shape)))
