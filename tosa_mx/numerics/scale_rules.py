"""How a block's scale follows from its largest magnitude.

Every rule picks the smallest power of two that brings that magnitude under a limit. They differ in the limit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.formats import F8E8M0FNU, F64, BlockFormat, NumberFormat
from tosa_mx.numerics.rounding import to_float64
from tosa_mx.numerics.tensor import Array
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UnsupportedError, UsageError

_SCALE = F8E8M0FNU
NAN_SCALE = _SCALE.largest_code + 1


class Limit(NamedTuple):
    """The bound that a rule puts on a block's largest magnitude, once that is divided by the scale."""

    value: float
    inclusive: bool  # whether the magnitude may equal `value`
    infinity_scale: int = NAN_SCALE  # the scale byte of a block that holds an infinity but no NaN


def threshold(format: NumberFormat) -> float:
    """Return the specification's limit, which is the largest value plus half a unit in the last place."""
    return format.largest + _top_spacing(format) / 2


def require_castable(block: BlockFormat) -> None:
    """Raise an error unless the casts support a block format.

    The scale must be E8M0, since the rules and exact division need a power of two. A code must fit a byte.
    """
    if block.scale is not _SCALE:
        raise UnsupportedError(f"cannot cast {block}: the casts are defined for {_SCALE} scales only")
    if block.value.storage != "uint8":
        raise UnsupportedError(f"cannot cast {block}: the casts are defined for values stored as uint8 only")


def _top_spacing(format: NumberFormat) -> float:
    return 2.0 ** (format.max_exponent + 1 - format.precision)


def _keeps_ties(format: NumberFormat) -> bool:
    """Return whether the threshold rounds down to the largest value. Of the MX formats, f8E4M3FN's does."""
    return format.largest_code % 2 == 0


def _exponent_limit(format: NumberFormat, significand: float, inclusive: bool) -> Limit:
    # torchao works from the f32 exponent field, where infinity looks like 2^128.
    return Limit(significand * 2.0**format.max_exponent, inclusive, NAN_SCALE - format.max_exponent)


SCALE_RULES: dict[str, Callable[[NumberFormat], Limit]] = {
    "tosa": lambda format: Limit(threshold(format), inclusive=_keeps_ties(format)),
    "tosa-legacy": lambda format: Limit(format.largest, inclusive=_keeps_ties(format)),
    "floor": lambda format: _exponent_limit(format, 2, inclusive=False),
    "ceil": lambda format: _exponent_limit(format, 1, inclusive=True),
    "rceil": lambda format: Limit(format.largest, inclusive=True, infinity_scale=_SCALE.largest_code),
    "even": lambda format: _exponent_limit(format, 2 - 2.0**-format.precision, inclusive=False),
}


def limit_of(format: NumberFormat, rule: str) -> Limit:
    if not isinstance(rule, str) or rule not in SCALE_RULES:
        raise UsageError(f"unknown scale rule {clip(repr(rule))}; the rules are {', '.join(SCALE_RULES)}")
    return SCALE_RULES[rule](format)


def scale_bytes(block_maxima: ArrayLike, format: NumberFormat, rule: str = "tosa") -> Array:
    """Return the scale byte for each block's largest magnitude. A NaN gives the NaN scale."""
    limit = limit_of(format, rule)
    maxima = to_float64(np.asarray(block_maxima))
    # Doubling a float adds one to its exponent field, so a difference of bit patterns is an exact log2.
    first_too_large = np.float64(limit.value).view(np.int64) + limit.inclusive
    exponents = ((np.abs(maxima).view(np.int64) - first_too_large) >> F64.fraction_bits) + 1
    scales = np.array((exponents + _SCALE.bias).clip(0, _SCALE.largest_code), np.uint8)
    scales[np.isinf(maxima)] = limit.infinity_scale
    scales[np.isnan(maxima)] = NAN_SCALE
    return scales
