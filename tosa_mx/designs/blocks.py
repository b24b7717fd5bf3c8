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


def block_count(length: int) -> int:
    """Return the number of blocks in a row of this length, including a short last one."""
    return -(-length // LANE_COUNT)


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
