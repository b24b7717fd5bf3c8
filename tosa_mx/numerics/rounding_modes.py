"""The rounding modes of converters and accumulators. Each takes any float64 to a whole number, exactly."""

from collections.abc import Callable

import numpy as np

from tosa_mx.numerics.tensor import Array

Rounding = Callable[[Array], Array]


def _away_from_zero(steps: Array) -> Array:
    return np.asarray(np.copysign(np.ceil(np.abs(steps)), steps))


def _to_odd(steps: Array) -> Array:
    return np.where(steps == np.floor(steps), steps, np.floor(steps / 2) * 2 + 1)


def _nearest(at_a_tie: Rounding) -> Rounding:
    """Adding a half first would be shorter, but that sum is itself rounded."""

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

# These turn at the representable values, and not at the ties between them.
DIRECTED = frozenset(name for name in ROUNDINGS if not name.startswith("ties"))
