"""Checks the arguments of `Design.matmul_t`."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosa_mx.designs.accumulator.product import DotOperands, DotProduct
from tosa_mx.formats import BF16, F16, F32, MX, FloatFormat
from tosa_mx.numerics import (
    BlockScaled,
    Tensor,
    as_array,
    block_tensor,
    cast,
    float_tensor,
    format_of,
    real_values,
)
from tosa_mx.support.errors import UsageError


def operands_from(
    a: BlockScaled | ArrayLike, b: BlockScaled | ArrayLike, c: ArrayLike | None, to: str | DTypeLike
) -> tuple[DotProduct, DotOperands]:
    """Return the dot product that a caller asks for, and its operands."""
    result = format_of(to)
    if not (isinstance(result, FloatFormat) and result in (F32, BF16, F16)):
        raise UsageError(f"the result of a dot product is f32, bf16 or f16, not {result}")
    left, right = _factor(a, "a"), _factor(b, "b")
    has_rank_3 = len(left.shape) == len(right.shape) == 3
    if not (has_rank_3 and left.shape[2] == right.shape[2] > 0 and right.shape[0] in (1, left.shape[0])):
        raise UsageError(
            "a and b must have the shapes [N, H, C] and [N, W, C], "
            f"not {list(left.shape)} and {list(right.shape)}"
        )
    operands = DotOperands(left, right)
    if c is not None:
        operands = operands._replace(c=_addend(c, result, operands.result_shape))
    has_scales = left.scales is not None or right.scales is not None
    return DotProduct(left.format, right.format, result, has_scales, has_addend=c is not None), operands


def _factor(given: BlockScaled | ArrayLike, name: str) -> Tensor:
    if isinstance(given, BlockScaled):
        return block_tensor(given)
    array = as_array(given, name)
    if array.dtype.kind in "biuOSU" or (format := format_of(array.dtype)) not in MX:
        raise UsageError(
            f"{name} must be a BlockScaled, or an ml_dtypes array of fp8, fp6 or fp4, not {array.dtype}; "
            "make one with to_block_scaled"
        )
    return Tensor(format, array.view(format.storage))


def _addend(given: ArrayLike, result: FloatFormat, shape: tuple[int, ...]) -> Tensor:
    numbers = float_tensor(given)
    if numbers.shape != shape:
        raise UsageError(f"c must have the result's shape, {list(shape)}, not {list(numbers.shape)}")
    addend = cast(numbers, result)
    if not np.array_equal(real_values(addend), real_values(numbers), equal_nan=True):
        raise UsageError(f"c holds numbers that {result} does not have; convert it to that type first")
    return addend
