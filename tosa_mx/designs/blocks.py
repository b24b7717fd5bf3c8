"""Helpers for the blocks that designs describe: 32 lanes, under a scale byte that is a power of two."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.formats import F8E8M0FNU, BlockFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array
from tosa_mx.support.diagnostics import plural
from tosa_mx.support.errors import UnsupportedError

LANE_COUNT = 32
LANES = np.arange(LANE_COUNT)
E8M0 = F8E8M0FNU


def lane_format(block: BlockFormat) -> NumberFormat:
    """Return the format of a block's values, or raise an error if the vectors lack such blocks."""
    if (block.size, block.scale) != (LANE_COUNT, E8M0):
        raise UnsupportedError(f"vectors need blocks of {LANE_COUNT} under an {E8M0} scale, not {block}")
    return block.value


def rows_of(items: Array, width: int = LANE_COUNT) -> Array:
    """Arrange the items in rows, and complete the last row by starting again from the first item."""
    return np.resize(items, (-(-items.size // width), width))


def rolled(blocks: Array, shifts: Array) -> Array:
    """Move each block's elements up by its own number of lanes."""
    return np.take_along_axis(blocks, (LANES - shifts[:, None]) % LANE_COUNT, axis=1)


def in_every_lane(blocks: Array) -> Array:
    """Return every rotation of each block, so that each element visits each lane."""
    return np.asarray(blocks[:, (LANES - LANES[:, None]) % LANE_COUNT].reshape(-1, LANE_COUNT))


def spread(rows: Array, most: int) -> Array:
    """Return up to `most` rows, evenly spread. A fixed stride could match a period of the stimulus."""
    if len(rows) <= most:
        return rows
    golden_ratio = (5**0.5 - 1) / 2
    return rows[np.unique((np.arange(most) * golden_ratio % 1 * len(rows)).astype(np.int64))]


def count(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def lane_words(lanes: Sequence[int]) -> str:
    return f"{plural('lane', len(lanes))} {', '.join(map(str, lanes))}" if lanes else "no lane"


def scale_words(byte: int) -> str:
    return "nan" if byte == NAN_SCALE else f"2^{byte - E8M0.bias}"
