"""The error that each float operator is allowed, other than casts, sums and products.

Each formula gives the largest error of each element of an `Evaluation`, as the specification writes it.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import BF16, F32, FloatFormat
from tosa_mx.numerics import Array, normal_min
from tosa_mx.precision.ulps import ulp


class Evaluation(NamedTuple):
    """An operator's operands and its exact result, from which a formula computes the bound."""

    format: FloatFormat
    reference: Array  # the result in float64
    operands: Sequence[Array]

    @property
    def x(self) -> Array:
        return self.operands[0]

    def ulps(self, count: float) -> Array:
        return count * ulp(self.reference, self.format)

    def error(self, size: Array, factor: Array | float, floor: Array | float = 0, root: int = 1) -> Array:
        """Return `calcAbsErrorBound`. As in Arm's verifier, its exponent is not cut to a whole number."""
        scaled = np.maximum(np.maximum(np.abs(size), normal_min(self.format)) * factor, floor)
        return np.where(
            np.isfinite(factor) | (size != 0), scaled * 2 ** (-self.format.fraction_bits / root), 0
        )

    def exp_factor(self, exponent: Array) -> Array:
        return np.asarray((3 if self.format is F32 else 1) + 2 * np.abs(exponent))


def _arithmetic(s: Evaluation) -> Array:
    return s.ulps(1 if s.format is BF16 else 0.5)


def _pow(s: Evaluation) -> Array:
    x, y = s.operands
    exponent = y * np.log(x)
    mul_error = s.error(exponent, 5.5, 0.55 * np.abs(y))
    exp_error = s.error(s.reference, s.exp_factor(exponent + mul_error))
    return np.where((x == 0) | (y == 0), 0, s.reference * np.expm1(mul_error) + exp_error)


def _bilinear(s: Evaluation) -> Array:
    largest = np.abs(s.x).max()
    return np.asarray(np.maximum(s.error(largest, 20), 0.006 * largest))


BOUNDS: dict[str, Callable[[Evaluation], Array]] = {
    "tosa.add": _arithmetic,
    "tosa.sub": _arithmetic,
    "tosa.mul": _arithmetic,
    "tosa.pow": _pow,
    "tosa.ceil": lambda s: s.ulps(0.5),
    "tosa.floor": lambda s: s.ulps(0.5),
    "tosa.reciprocal": lambda s: s.ulps(1),
    "tosa.rsqrt": lambda s: s.ulps(2),
    "tosa.erf": lambda s: s.ulps(5),
    "tosa.exp": lambda s: s.error(s.reference, s.exp_factor(s.x)),
    "tosa.log": lambda s: s.error(s.reference, 5, 0.5),
    "tosa.sin": lambda s: np.maximum(s.error(s.x, 2, root=2), math.pi * normal_min(s.format)),
    "tosa.cos": lambda s: s.error(1 + np.abs(s.x), 1, root=2),
    "tosa.sigmoid": lambda s: s.error(s.reference, 2 * (1 + np.abs(s.x))),
    "tosa.tanh": lambda s: s.error(s.reference, 4 * s.exp_factor(s.x), 0.5),
    "tosa.resize": _bilinear,
}

# These have a table that fixes the result, with its sign, for a zero or an infinity.
TABULATED = {
    f"tosa.{name}"
    for name in "abs negate ceil floor reciprocal rsqrt exp log sin cos sigmoid tanh".split()  # noqa: SIM905
}
