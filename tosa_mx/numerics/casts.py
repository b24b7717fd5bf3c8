"""The CAST operator, for every pair of element types that the specification allows."""

import numpy as np

from tosa_mx.formats import BOOL, F64, I32, BlockFormat, FloatFormat, IntFormat, NumberFormat
from tosa_mx.ir import Element, OpaqueType
from tosa_mx.numerics import kernel
from tosa_mx.numerics.chunks import map_elements
from tosa_mx.numerics.float_mode import require_round_to_nearest
from tosa_mx.numerics.rounding import decode, encode, is_real
from tosa_mx.numerics.scale_rules import limit_of, require_castable
from tosa_mx.numerics.tensor import Array, Tensor
from tosa_mx.support.errors import UsageError


def cast(tensor: Tensor, to: Element, *, input_unsigned: bool = False, scale_rule: str = "tosa") -> Tensor:
    """Return a new tensor cast to `to`. If either type is block-scaled, the other must be a float."""
    assert not isinstance(to, OpaqueType)
    require_round_to_nearest()
    if isinstance(to, BlockFormat):
        return _to_blocks(tensor, to, scale_rule)
    if isinstance(tensor.element, BlockFormat):
        return _from_blocks(tensor, tensor.element, to)

    def cast_chunk(data: Array) -> Array:
        return _cast_elements(data, tensor.format, to, input_unsigned)

    return Tensor(to, map_elements(cast_chunk, tensor.data, to.storage))


def real_values(tensor: Tensor) -> Array:
    """Return the exact values of a tensor, as `decode` gives them, with any scales applied."""
    return decode(tensor.data, tensor.format) if tensor.scales is None else cast(tensor, F64).data


def require_whole_blocks(shape: tuple[int, ...], block: BlockFormat) -> None:
    if not shape:
        raise UsageError(f"a scalar cannot be block-scaled: a block is {block.size} values on the last axis")
    if not block.holds(shape):
        raise UsageError(
            f"the last dimension of shape {shape} is {shape[-1]}, not a multiple of the block size "
            f"{block.size}; pad it to {block.padded(shape[-1])}, or move another axis last"
        )


def _to_blocks(tensor: Tensor, block: BlockFormat, rule: str) -> Tensor:
    assert isinstance(tensor.element, FloatFormat)
    require_castable(block)
    require_whole_blocks(tensor.shape, block)
    limit_of(block.value, rule)  # a wrong rule is an error even with no block to apply it to
    codes, scales = kernel.quantise(tensor.data.reshape(-1, block.size), tensor.format, block, rule)
    return Tensor(block, codes.reshape(tensor.shape), scales.reshape(block.scale_shape(tensor.shape)))


def _from_blocks(tensor: Tensor, block: BlockFormat, to: NumberFormat) -> Tensor:
    assert isinstance(to, FloatFormat) and tensor.scales is not None
    require_castable(block)
    data = kernel.dequantise(tensor.data.reshape(-1, block.size), tensor.scales.reshape(-1), block, to)
    return Tensor(to, data.reshape(tensor.shape))


def _cast_elements(data: Array, source: NumberFormat, to: NumberFormat, input_unsigned: bool) -> Array:
    values = decode(data, source)
    if to is BOOL:
        return np.not_equal(values, 0)
    if input_unsigned:
        values = values.astype(np.uint64) & ((1 << source.bits) - 1)
    if is_real(to):
        return encode(values, to)
    assert isinstance(to, IntFormat)
    return encode(_nearest_integers(values, to) if is_real(source) else low_bits(values, to), to)


def _nearest_integers(values: Array, to: IntFormat) -> Array:
    assert to.bits <= F64.fraction_bits  # otherwise float64 would round the bounds
    # The specification leaves the result for NaN unpredictable, so we give what Arm's model gives.
    nan_result = to.minimum if to is I32 else 0
    return np.where(np.isnan(values), nan_result, np.rint(values).clip(to.minimum, to.maximum))


def low_bits(integers: Array, to: IntFormat) -> Array:
    """Keep the low bits, and extend their sign."""
    spare = 64 - to.bits
    return (integers.astype(np.int64) << spare) >> spare
