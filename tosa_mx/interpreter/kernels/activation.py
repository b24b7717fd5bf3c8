"""Activation functions."""

import math
from functools import cache

import numpy as np

from tosa_mx.interpreter.arithmetic import apply_max, apply_min
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.ir import Scalar
from tosa_mx.numerics import Array, Tensor

_ERF_STEP = 1 / 64
_ERF_END = 6  # from here on erf is 1 in float64


@kernel
def clamp(step: Step, input_: Tensor, *, min_val: Scalar, max_val: Scalar, nan_mode: str) -> Tensor:
    def clamped(value: Array) -> Array:
        low, high = (np.asarray(bound.value, value.dtype) for bound in (min_val, max_val))
        # numpy's `clip` propagates NaN, and may give either zero where 0 meets -0.
        if value.dtype.kind != "f" or (nan_mode == "PROPAGATE" and low < high and (value != 0).all()):
            return value.clip(low, high)
        return apply_min(apply_max(value, low, nan_mode), high, nan_mode)

    return step.map_narrow(clamped, input_)


@kernel
def erf(step: Step, input_: Tensor) -> Tensor:
    return step.map(_erf, input_)


@kernel
def sigmoid(step: Step, input_: Tensor) -> Tensor:
    return step.map(lambda value: 1 / (1 + np.exp(-value)), input_)


@kernel
def tanh(step: Step, input_: Tensor) -> Tensor:
    return step.map(np.tanh, input_)


def _erf(value: Array) -> Array:
    """Return erf, which numpy lacks, by integrating the Gaussian from the nearest point of a table."""
    end = np.minimum(np.abs(value), _ERF_END)
    nearest = np.rint(np.nan_to_num(end) / _ERF_STEP)
    start = nearest * _ERF_STEP
    middle, radius = (end + start) / 2, (end - start) / 2
    gauss_legendre = ((-math.sqrt(0.6), 5 / 9), (0, 8 / 9), (math.sqrt(0.6), 5 / 9))
    area = radius * sum(
        weight * np.exp(-np.square(middle + radius * node)) for node, weight in gauss_legendre
    )
    magnitude = _erf_table()[nearest.astype(np.intp)] + area * 2 / math.sqrt(math.pi)
    return np.asarray(np.copysign(magnitude, value))


@cache
def _erf_table() -> Array:
    return np.array([math.erf(point) for point in np.arange(0, _ERF_END + _ERF_STEP, _ERF_STEP)])
