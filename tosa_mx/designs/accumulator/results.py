"""The results that an accumulator gives."""

import math

import numpy as np

from tosa_mx.designs.accumulator.compiled import Fields, unit_fields
from tosa_mx.designs.accumulator.operations import NAN_RESULTS
from tosa_mx.designs.accumulator.pipeline import pipeline_of
from tosa_mx.designs.accumulator.product import DotOperands, DotProduct, RowPairs, scale_bytes_of
from tosa_mx.designs.accumulator.record import Accumulator
from tosa_mx.designs.accumulator.summing import run_operations
from tosa_mx.designs.accumulator.terms import products_of
from tosa_mx.numerics import (
    Array,
    Tensor,
    chosen_kernel,
    decode,
    encode,
    matrix_products,
    paired_products,
    slices,
)

_TERMS_AT_ONCE = 1 << 17
_LONGEST_COMPILED_ROW = 1 << 18  # Each thread of the kernel holds 1 KiB for each element of a row.
_FEW_COLUMNS = 8  # With fewer results in a row than this, the compiled kernel is faster on rows in pairs.


def expected(unit: Accumulator, product: DotProduct, operands: DotOperands) -> Tensor:
    """Return the unit's results as a tensor of the result's type and shape."""
    values = all_results(unit, product, operands).reshape(operands.result_shape)
    return Tensor(product.result, encode(values, product.result))


def all_results(unit: Accumulator, product: DotProduct, operands: DotOperands) -> Array:
    """Return the values of the unit's results, in a flat array."""
    fields = _fields_for_kernel(unit, product, operands.length, operands.c is not None)
    if fields and operands.result_shape[2] >= _FEW_COLUMNS:
        a, b, c = operands
        addends = None if c is None else decode(c.data, c.format).ravel()
        return matrix_products(fields, (a.data, scale_bytes_of(a)), (b.data, scale_bytes_of(b)), addends)
    values = np.empty(math.prod(operands.result_shape))
    for part in slices(len(values), _TERMS_AT_ONCE // operands.length + 1):
        values[part] = pair_results(unit, product, operands.pairs(np.arange(*part.indices(len(values)))))
    return values


def pair_results(unit: Accumulator, product: DotProduct, pairs: RowPairs) -> Array:
    """Return the value of the unit's result for each pair of rows, from the compiled kernel if it can."""
    if fields := _fields_for_kernel(unit, product, pairs.a.shape[1], pairs.addend is not None):
        return paired_products(fields, (pairs.a, pairs.a_scales), (pairs.b, pairs.b_scales), pairs.addend)
    return defined_results(unit, product, pairs)


def _fields_for_kernel(
    unit: Accumulator, product: DotProduct, length: int, has_addend: bool
) -> Fields | None:
    """Return the unit's description for the compiled kernel, or None if numpy must compute the results."""
    uses_numpy = chosen_kernel() == "numpy" or length > _LONGEST_COMPILED_ROW
    return None if uses_numpy else unit_fields(unit, product, has_addend)


def defined_results(unit: Accumulator, product: DotProduct, pairs: RowPairs) -> Array:
    """Return the values that the unit gives, by their definition in numpy. Every NaN is the positive one."""
    pipeline = pipeline_of(unit, product.result, pairs.addend is not None)
    with np.errstate(all="ignore"):
        values = run_operations(
            pipeline.operations, products_of(unit, product, pairs, pipeline), pairs.addend
        )
    return np.where(np.isnan(values), NAN_RESULTS[unit.nan_result], values)
