"""Rounding in any mode, as converters and accumulators may do it. TOSA itself needs only `encode`.

A mode takes any float64 to a whole number, exactly. `round_to` applies one at a format's last place.
"""

from collections.abc import Callable

import numpy as np

from tosa_mx.formats import F64, FloatFormat
from tosa_mx.numerics.tensor import Array
from tosa_mx.numerics.ulps import flushed, spacing

Rounding = Callable[[Array], Array]


def _away_from_zero(steps: Array) -> Array:
    return np.asarray(np.copysign(np.ceil(np.abs(steps)), steps))


def _to_odd(steps: Array) -> Array:
    return np.where(steps == np.floor(steps), steps, np.floor(steps / 2) * 2 + 1)


def _nearest(at_a_tie: Rounding) -> Rounding:
    """Return the mode that rounds to nearest. It does not add a half, since that sum would be rounded too."""

    def rounding(steps: Array) -> Array:
        whole = np.rint(steps)
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(steps - whole) == 0.5, at_a_tie(steps), whole)

    return rounding


ROUNDINGS: dict[str, Rounding] = {
    "ties-even": np.rint,
    "ties-away": _nearest(_away_from_zero),
    "ties-toward-zero": _nearest(np.trunc),
    "ties-upward": _nearest(np.ceil),
    "ties-downward": _nearest(np.floor),
    "ties-to-odd": _nearest(_to_odd),
    "toward-zero": np.trunc,
    "away-from-zero": _away_from_zero,
    "upward": np.ceil,
    "downward": np.floor,
    "to-odd": _to_odd,
}

# The result of these modes changes at each representable value, rather than halfway between two.
DIRECTED = frozenset(name for name in ROUNDINGS if not name.startswith("ties"))


def round_to(
    values: Array,
    format: FloatFormat,
    rounding: str | Rounding = "ties-even",
    *,
    overflow: str = "infinity",
    flush: str = "never",
) -> Array:
    """Round float64 values to a format, and return them as float64. Infinities and NaNs stay as they are.

    Args:
        rounding: The name of a mode, or a function that rounds numbers of last places to whole numbers.
        overflow: A finite value that is too large becomes "infinity" or the "largest" value. With "ieee",
            it becomes whichever of those the mode rounds toward. With "unbounded", it is only rounded.
        flush: Subnormal results become zero "never", "before-rounding" or "after-rounding".
    """
    if format is F64:
        return values
    if flush == "before-rounding":
        values = flushed(values, format)
    last_place = spacing(values, format)
    to_whole = ROUNDINGS[rounding] if isinstance(rounding, str) else rounding
    rounded: Array = np.copysign(to_whole(values / last_place) * last_place, values)
    if flush == "after-rounding":
        rounded = flushed(rounded, format)
    if overflow == "unbounded" or not (is_too_large := np.abs(rounded) > format.largest).any():
        return rounded
    stops = _stops_at_the_largest(rounding, values) if overflow == "ieee" else overflow == "largest"
    limit = np.where(stops & np.isfinite(values), format.largest, np.inf)
    return np.where(is_too_large, np.copysign(limit, values), rounded)


def _stops_at_the_largest(rounding: str | Rounding, values: Array) -> Array | bool:
    """Return where IEEE 754 gives the largest finite value for an overflow, rather than infinity."""
    if rounding in ("downward", "upward"):
        return np.asarray(np.signbit(values) == (rounding == "upward"))
    return rounding in ("toward-zero", "to-odd")
