"""The results that an accumulator gives."""

import math

import numpy as np

from tosa_mx.designs.accumulator.pipeline import pipeline_of
from tosa_mx.designs.accumulator.product import DotOperands, DotProduct
from tosa_mx.designs.accumulator.record import Accumulator
from tosa_mx.designs.accumulator.summing import run_operations
from tosa_mx.designs.accumulator.terms import Terms
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array, Tensor, encode, slices

TERMS_AT_ONCE = 1 << 17


def expected(unit: Accumulator, product: DotProduct, operands: DotOperands) -> Tensor:
    """Return the unit's results as a tensor of the result's type and shape."""
    values = all_results(unit, product, operands).reshape(operands.result_shape)
    return Tensor(product.result, encode(values, product.result))


def all_results(unit: Accumulator, product: DotProduct, operands: DotOperands) -> Array:
    """Return the values of the unit's results, in a flat array."""
    values = np.empty(math.prod(operands.result_shape))
    for part in slices(len(values), TERMS_AT_ONCE // operands.length + 1):
        pairs = operands.pairs(np.arange(*part.indices(len(values))))
        with np.errstate(all="ignore"):
            values[part] = results(unit, Terms(unit, product, pairs), product.result)
    return values


def results(unit: Accumulator, terms: Terms, format: FloatFormat) -> Array:
    """Return the values that the unit gives in the result's format. Every NaN is the positive one."""
    pipeline = pipeline_of(unit, format, terms.addend is not None)
    values = run_operations(pipeline.operations, terms.products_for(pipeline), terms.addend)
    nan = {"nan": math.nan, "zero": 0.0, "infinity": math.inf}[unit.nan_result]
    return np.where(np.isnan(values), nan, values)
