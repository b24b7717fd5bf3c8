"""Test sets 0 to 5 for MATMUL_T, from Appendix A of the specification."""

import math

import numpy as np

from tosa_mx.formats import F16, FloatFormat
from tosa_mx.numerics import Array

TEST_SETS = (
    "a zero factor in each product",
    "large exponents",
    "small terms of similar size after a large one",
    "small terms of varied size after a large one",
    "zero products around one that is not",
    "signed values of a large range",
)
USUAL_LENGTH = 64
_ROWS = 32  # Each operand has this many, because a set needs at least 1,000 dot products.

# The specification's table of the bound B has no row for block-scaled inputs. They are cast from f32, so we
# take the row of f32, as Arm's tools do. For results in f16, we take the row of f16.
_BOUND, _F16_BOUND = 2.0**64 - 2.0**40, 255.875
_WORD = 1 << 32


def _set_data(number: int, count: int) -> Array:
    """Return the first values of the specification's pseudo-random sequence `set_data`."""
    multiplier = (8 * number + 1) * 0x705A5E75 % _WORD
    words = [(multiplier + 1) % _WORD]
    while len(words) < count:
        words.append((words[-1] * multiplier + 1) % _WORD)
    signs, magnitudes = np.divmod(words, _WORD // 2)
    return np.asarray((1 - 2 * signs) * magnitudes.astype(np.float32).astype(np.float64) / 2**31)


def appendix_data(test_set: int, operand: int, length: int, result: FloatFormat) -> Array:
    """Return the specification's `tosa_pro_fp_data` for operand 0 or 1, as f32."""
    bound = _F16_BOUND if result is F16 else _BOUND
    count = _ROWS * length
    k = np.arange(count) % length
    own = _set_data(3 * test_set + operand, 2 * count)
    even, odd, own = own[::2], own[1::2], own[:count]
    if test_set in (0, 4):
        is_zero = (_set_data(3 * test_set, count) < 0) != bool(operand)
        values = np.where(is_zero, 0, _set_data(3 * test_set + 1, count))
        if test_set == 4:
            values = np.where(
                k == length // 2, np.where(is_zero, -0.5, 0.5), values * bound / math.sqrt(length)
            )
    elif test_set == 1:
        values = bound / math.sqrt(length + 1) * (np.where(even < 0, -0.75, 0.75) + 0.25 * odd)
    elif test_set == 2:
        values = np.where(k == 0, 1, own / math.sqrt(length))
    elif test_set == 3:
        values = np.where(k == 0, np.where(even < 0, -16, 16), np.exp(2 * even) * odd)
    else:
        values = bound / math.sqrt(length) * own
    return values.astype(np.float32).reshape(1, _ROWS, length)
