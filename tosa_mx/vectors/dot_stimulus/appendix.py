"""The specification's test sets 0 to 5 (Appendix A), for MATMUL_T."""

import math

import numpy as np

from tosa_mx.numerics import Array

TEST_SETS = (
    "a zero factor in each product",
    "large exponents",
    "small terms of similar size after a large one",
    "small terms of varied size after a large one",
    "zero products around one that is not",
    "signed values of a large range",
)
ROWS, LENGTH = 32, 64  # a set needs at least 1,000 dot products

# The table of B has no row for block-scaled inputs. They are cast from f32, so that row serves, as for Arm.
_B = 2.0**64 - 2.0**40
_WORD = 1 << 32


def _set_data(number: int, count: int) -> Array:
    multiplier = (8 * number + 1) * 0x705A5E75 % _WORD
    words = [(multiplier + 1) % _WORD]
    while len(words) < count:
        words.append((words[-1] * multiplier + 1) % _WORD)
    signs, magnitudes = np.divmod(words, _WORD // 2)
    return np.asarray((1 - 2 * signs) * magnitudes.astype(np.float32).astype(np.float64) / 2**31)


def appendix_data(test_set: int, operand: int) -> Array:
    """`tosa_pro_fp_data` for the first operand or the second, as f32."""
    count = ROWS * LENGTH
    k = np.arange(count) % LENGTH
    own = _set_data(3 * test_set + operand, 2 * count)
    even, odd, own = own[::2], own[1::2], own[:count]
    if test_set in (0, 4):
        is_zero = (_set_data(3 * test_set, count) < 0) != bool(operand)
        values = np.where(is_zero, 0, _set_data(3 * test_set + 1, count))
        if test_set == 4:
            values = np.where(k == LENGTH // 2, np.where(is_zero, -0.5, 0.5), values * _B / math.sqrt(LENGTH))
    elif test_set == 1:
        values = _B / math.sqrt(LENGTH + 1) * (np.where(even < 0, -0.75, 0.75) + 0.25 * odd)
    elif test_set == 2:
        values = np.where(k == 0, 1, own / math.sqrt(LENGTH))
    elif test_set == 3:
        values = np.where(k == 0, np.where(even < 0, -16, 16), np.exp(2 * even) * odd)
    else:
        values = _B / math.sqrt(LENGTH) * own
    return values.astype(np.float32).reshape(1, ROWS, LENGTH)
