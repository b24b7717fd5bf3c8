"""Whether a dot product's results conform to the specification."""

from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.formats import MX
from tosa_mx.numerics import Array, Tensor, decode, encode, real_values
from tosa_mx.precision import DotLimits, dot_limits, dot_magnitudes


class Conformance(NamedTuple):
    forbidden: Array  # a flat mask of the results beyond the bound on each
    broken: list[str]  # the limits on the whole of a test set


def limits_of(product: DotProduct, length: int) -> DotLimits:
    return dot_limits([MX[product.a], MX[product.b]], product.result, length)


def conformance(
    product: DotProduct, operands: DotOperands, actual: Tensor, test_set: int | None
) -> Conformance:
    limits = limits_of(product, operands.length)
    with np.errstate(all="ignore"):
        a, b = (real_values(operand)[0] for operand in operands)
        reference = a @ b.T
        bound = dot_magnitudes(operands.a)[0] @ dot_magnitudes(operands.b)[0].T
        # The pseudocode holds each operand in the result's type. Where that overflows, so may any unit.
        bound[_overflows(a, product)] = bound[:, _overflows(b, product)] = np.inf
    errors = limits.errors(decode(actual.data[0], product.result), reference, bound).reshape(-1)
    if test_set is None:
        return Conformance(limits.violations(errors), [])
    with np.errstate(all="ignore"):
        met = {"variance": limits.allows_variance(errors), "bias": limits.allows_bias(errors, test_set)}
    return Conformance(limits.violations(errors), [name for name in met if not met[name]])


def _overflows(rows: Array, product: DotProduct) -> Array:
    return np.asarray(np.isinf(decode(encode(rows, product.result), product.result)).any(axis=1))
