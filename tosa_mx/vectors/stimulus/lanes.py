"""Arranges codes in the lanes of blocks."""

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES
from tosa_mx.numerics import Array


def rows_of(items: Array, width: int = LANE_COUNT) -> Array:
    """Arrange the items in rows, and complete the last row by starting again from the first item."""
    return np.resize(items, (-(-items.size // width), width))


def rolled(blocks: Array, shifts: Array) -> Array:
    """Move each block's elements up by its own number of lanes."""
    return np.take_along_axis(blocks, (LANES - shifts[:, None]) % LANE_COUNT, axis=1)


def in_every_lane(blocks: Array) -> Array:
    """Return every rotation of each block, so that each element visits each lane."""
    return np.asarray(blocks[:, (LANES - LANES[:, None]) % LANE_COUNT].reshape(-1, LANE_COUNT))
