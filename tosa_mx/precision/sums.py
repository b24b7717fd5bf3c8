"""The operators that are sums. `dot_products` has TOSA's limits on them, and `accuracy` has ours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_mx.formats import BF16, F32, F64, MX, FloatFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import Array, Tensor, normal_min, real_values
from tosa_mx.precision.accuracy import Sums, finite_magnitudes, sum_inaccuracy
from tosa_mx.precision.allowance import Allowance, Evaluate
from tosa_mx.precision.dot_products import DotLimits, dot_limits, dot_magnitudes
from tosa_mx.precision.terms import Index, terms_of

# For each operator, how many of its operands are factors, and KS, given its operands and attributes.
DOT_PRODUCTS: dict[str, tuple[int, Callable[[Sequence[Tensor], Any], int]]] = {
    "tosa.matmul": (2, lambda x, _: x[0].shape[-1]),
    "tosa.matmul_t": (2, lambda x, _: x[0].shape[-1]),
    "tosa.conv2d": (2, lambda x, _: math.prod(x[1].shape[1:])),
    "tosa.conv3d": (2, lambda x, _: math.prod(x[1].shape[1:])),
    "tosa.transpose_conv2d": (2, lambda x, _: math.prod(x[1].shape[1:])),
    "tosa.depthwise_conv2d": (2, lambda x, _: math.prod(x[1].shape[:2])),
    "tosa.avg_pool2d": (1, lambda _, attributes: math.prod(attributes["kernel"])),
    "tosa.avg_pool2d_adaptive": (1, lambda x, _: math.prod(x[3].data.tolist())),
    "tosa.reduce_sum": (1, lambda x, attributes: x[0].shape[attributes["axis"]]),
    "tosa.fft2d": (2, lambda x, _: 2 * math.prod(x[0].shape[1:])),
    "tosa.rfft2d": (1, lambda x, _: math.prod(x[0].shape[1:])),
}
DEPRECATED_DOT_PRODUCTS = {
    "tosa.matmul_t_block_scaled": "tosa.matmul_t",
    "tosa.conv2d_block_scaled": "tosa.conv2d",
}


def dot_allowances(
    operation: Operation, operands: Sequence[Tensor], actual: Sequence[Tensor], evaluate: Evaluate
) -> list[Allowance]:
    """Judge each result by TOSA's absolute bound, and by its accuracy.

    TOSA's limits on variance and bias are left out, as they hold only on the specification's test data.
    """
    if operation.name in DEPRECATED_DOT_PRODUCTS:
        operation, operands = _as_successor(operation, operands)
    result = actual[0].format
    assert isinstance(result, FloatFormat)
    summation = _Summation(operation, operands, result, evaluate)
    references, bounds, limits = summation.references(), summation.bounds(), summation.limits()
    sums = summation.sums(bounds[0])
    allowances = []
    for tensor, reference, bound in zip(actual, references, bounds, strict=True):
        values, bound = real_values(tensor), bound + summation.padding_products()
        required = summation.required(reference)
        violations = limits.violations(limits.errors(values, required, bound))
        radius = limits.absolute * limits.unit(bound)
        inaccuracy = sum_inaccuracy(values, reference, result, sums)
        rule = "within the bound for a dot product"
        allowances.append(Allowance(rule, violations, required, radius, radius, inaccuracy))
    return allowances


class _Summation:
    """One summing operation on its operands."""

    def __init__(
        self, operation: Operation, operands: Sequence[Tensor], result: FloatFormat, evaluate: Evaluate
    ) -> None:
        self._operation, self._result, self._evaluate = operation, result, evaluate
        factor_count, count_terms = DOT_PRODUCTS[operation.name]
        self._length = count_terms(operands, operation.attributes)
        self._has_bias, self._is_fourier = "conv" in operation.name, "fft" in operation.name
        self._is_local = operation.attributes.get("local_bound", True)
        self._factors = operands[:factor_count]
        summed = operands[: factor_count + self._has_bias]
        self._other_operands = operands[len(summed) :]
        self._values = [real_values(each) for each in summed]
        self._magnitudes = [dot_magnitudes(each) for each in summed]

    def references(self) -> list[Array]:
        """Return each result in float64."""
        return self._evaluated(self._values)

    def required(self, reference: Array) -> Array:
        """Return the reference with zero for each NaN that TOSA does not require. No bound applies there."""
        if not self._is_fourier:
            return reference
        # `run` makes a whole spectrum NaN for an infinity too, but only a NaN is certain to do that.
        has_nan = np.isnan(self._values).any(axis=(0, 2, 3)).reshape(-1, 1, 1)
        return np.where(has_nan | ~np.isnan(reference), reference, 0)

    def bounds(self) -> list[Array]:
        """Return the results on magnitudes. Unless the bound is local, each input counts as the largest."""
        magnitudes = list(self._magnitudes)
        if not self._is_local:
            inputs = magnitudes if self._is_fourier else magnitudes[:1]
            largest = np.max([each.max() for each in inputs])
            magnitudes[: len(inputs)] = [np.broadcast_to(largest, each.shape) for each in inputs]
        if not self._is_fourier:
            return self._evaluated(magnitudes)
        width = magnitudes[0].shape[-1]
        columns = width // 2 + 1 if self._operation.name == "tosa.rfft2d" else width
        return _fourier_bounds(magnitudes, columns, self._result)

    def padding_products(self) -> Array | float:
        """Return NaN for each channel with a weight that is not finite, as it may multiply padding."""
        if not self._has_bias:
            return 0.0
        weights = self._magnitudes[1]
        if "depthwise" in self._operation.name:
            return np.asarray(0 * weights.sum(axis=(0, 1)).reshape(-1))
        return np.asarray(0 * weights.reshape(len(weights), -1).sum(axis=1))

    def limits(self) -> DotLimits:
        """Return TOSA's limits."""
        return dot_limits(
            [each.element for each in self._factors],
            self._result,
            self._length,
            accumulator=self._accumulator(self._result),
            has_bias=self._has_bias and bool(self._values[-1].any()),
        )

    def sums(self, bound: Array) -> Sums:
        """Describe the sums for the test of their accuracy. `bound` is the first of `bounds`."""
        is_block_scaled = any(each.scales is not None for each in self._factors)
        accumulator = self._accumulator(F32 if is_block_scaled else self._result)
        if self._is_fourier:  # A fast transform spreads the error of each input over every output.
            totals = sum(each.sum(axis=(1, 2), keepdims=True) for each in self._magnitudes)
            return Sums(self._length, accumulator, np.broadcast_to(totals, bound.shape), 0, None)
        magnitudes = bound if self._is_local else self._evaluated(self._magnitudes)[0]
        biases = finite_magnitudes(self._values[-1]) if self._has_bias else 0
        return Sums(self._length + self._has_bias, accumulator, magnitudes, biases, self._terms_at)

    def _terms_at(self, index: Index) -> Array:
        name, attributes = self._operation.name, self._operation.attributes
        if name == "tosa.avg_pool2d_adaptive":
            geometry = (each.data.tolist() for each in self._other_operands[2:])
            name, attributes = (
                "tosa.avg_pool2d",
                dict(zip(("kernel", "stride", "pad"), geometry, strict=True)),
            )
        return terms_of(name, attributes, self._values, index)

    def _accumulator(self, default: FloatFormat) -> FloatFormat:
        if self._operation.name == "tosa.reduce_sum" and self._result is BF16:
            return F32
        accumulator = self._operation.attributes.get("acc_type", default)
        assert isinstance(accumulator, FloatFormat)
        return accumulator

    def _evaluated(self, arrays: Sequence[Array]) -> list[Array]:
        operands = [*(Tensor(F64, each) for each in arrays), *self._other_operands]
        return [each.data for each in self._evaluate(self._operation, operands)]


def _as_successor(operation: Operation, operands: Sequence[Tensor]) -> tuple[Operation, list[Tensor]]:
    """Return a deprecated operation, and its operands, as those of the operator that replaced it."""
    factors = [Tensor(MX[operands[at].format], operands[at].data, operands[at + 1].data) for at in (0, 2)]
    bias, geometry = operands[4:5], (each.data.tolist() for each in operands[5:])
    attributes = dict(zip(("pad", "stride", "dilation"), geometry, strict=False))
    zero_point = Tensor(F64, np.zeros(1))
    successor = replace(operation, name=DEPRECATED_DOT_PRODUCTS[operation.name], attributes=attributes)
    return successor, [*factors, *bias, zero_point, zero_point]


def _fourier_bounds(magnitudes: Sequence[Array], columns: int, format: FloatFormat) -> list[Array]:
    """Return the sums of the magnitudes times |cos| and |sin|, for the real and the imaginary outputs.

    Term by term that would be quadratic in the image's area. But |cos| and |sin| are periodic, so each is
    a sum of harmonics, and harmonic m of an output is the input's spectrum at m times the output's frequency.
    """
    _, height, width = magnitudes[0].shape
    period = max(height, width)  # both are powers of two
    angles = 2 * np.pi * np.arange(period) / period
    weights = np.maximum(np.abs([np.cos(angles), np.sin(angles)]), normal_min(format))
    harmonics = np.fft.ifft(weights).real
    bounds = np.zeros((2, len(magnitudes[0]), height, columns))
    for part, strengths in zip(magnitudes, (harmonics, harmonics[::-1]), strict=False):
        spectrum = np.fft.fft2(part).real
        for m in range(period):
            rows, at = m * np.arange(height)[:, None] % height, m * np.arange(columns) % width
            bounds += strengths[:, m, None, None, None] * spectrum[:, rows, at]
    bounds[:, ~np.isfinite(magnitudes).all(axis=(0, 2, 3))] = np.nan
    return list(np.maximum(bounds, normal_min(format) ** 2))  # rounding must not leave a bound of zero
