"""The CAST operator, for every pair of element types that the specification allows."""

import math

import numpy as np

from tosa_mx.formats import (
    BOOL,
    F32,
    F64,
    I32,
    UNSIGNED_OF,
    BlockFormat,
    FloatFormat,
    IntFormat,
    NumberFormat,
)
from tosa_mx.ir import Element, OpaqueType
from tosa_mx.numerics import kernel
from tosa_mx.numerics.chunks import CHUNK_ELEMENTS, map_elements, slices
from tosa_mx.numerics.float_mode import keeps_subnormals, require_round_to_nearest
from tosa_mx.numerics.rounding import decode, encode, is_real
from tosa_mx.numerics.scale_rules import limit_of, require_castable
from tosa_mx.numerics.tensor import Array, Tensor
from tosa_mx.support.errors import UsageError

_NATIVE_INTEGERS = {BOOL, *UNSIGNED_OF, *UNSIGNED_OF.values()}
_FORMAT_OF_NUMBERS = {np.dtype(format.storage): format for format in (F32, F64, *_NATIVE_INTEGERS)}


def cast(tensor: Tensor, to: Element, *, input_unsigned: bool = False, scale_rule: str = "tosa") -> Tensor:
    """Return a new tensor cast to `to`. If either type is block-scaled, the other must be a float."""
    assert not isinstance(to, OpaqueType)
    require_round_to_nearest()
    if isinstance(to, BlockFormat):
        return _to_blocks(tensor, to, scale_rule)
    if isinstance(tensor.element, BlockFormat):
        return _from_blocks(tensor, tensor.element, to)
    source, data = tensor.format, tensor.data
    if input_unsigned:
        source = UNSIGNED_OF[source]
        data = data.view(source.storage)
    return Tensor(to, _cast_elements(data, source, to))


def round_results(numbers: Array, to: NumberFormat) -> Array:
    """Return an operator's numbers as elements. NaNs become positive, as processors differ on their sign."""
    numbers = np.asarray(numbers, order="C")  # the order in memory decides the order of a later sum
    source = _FORMAT_OF_NUMBERS.get(numbers.dtype)
    if source is to and (source in _NATIVE_INTEGERS or not holds_nan(numbers)):
        return numbers
    if (source is F32 or source is F64) and isinstance(to, FloatFormat):
        elements = kernel.cast_elements(numbers, source, to, keeps_nan_sign=False)
        if elements is not None:
            return elements
    if numbers.dtype.kind == "f" and holds_nan(numbers):
        numbers = np.where(np.isnan(numbers), np.nan, numbers)
    return encode(numbers, to)


def greatest(tensor: Tensor) -> float:
    """Return the greatest value of a plain tensor, or NaN if it holds one."""
    flat = tensor.data.reshape(-1)
    parts = (narrow_values(flat[part], tensor.format) for part in slices(flat.size, 4 * CHUNK_ELEMENTS))
    with np.errstate(invalid="ignore"):
        return float(np.max([part.max() for part in parts], initial=-np.inf))


def is_all_zeros(tensor: Tensor) -> bool:
    """Return whether every element is a zero of either sign, whatever its scale is."""
    flat = tensor.data.reshape(-1)
    return not any(decode(flat[part], tensor.format).any() for part in slices(flat.size, CHUNK_ELEMENTS))


def holds_nan(numbers: Array) -> bool:
    """Return whether any number is NaN. `argmax` finds one, and is quick on small arrays as well as large."""
    return numbers.size > 0 and math.isnan(numbers.item(numbers.argmax()))


def narrow_values(data: Array, format: NumberFormat) -> Array:
    """Return the exact values in the narrowest type that numpy is quick with: f32, or a native integer.

    The result may be `data` itself, and a NaN may lose its payload. Floats are given as float64 if the
    processor would read an f32 subnormal as zero.
    """
    if format in _NATIVE_INTEGERS:
        return data
    if format is F64 or not is_real(format) or not keeps_subnormals():
        return decode(data, format)
    return data if format is F32 else _cast_elements(data, format, F32)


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


def _cast_elements(data: Array, source: NumberFormat, to: NumberFormat) -> Array:
    if source in _NATIVE_INTEGERS and (to in _NATIVE_INTEGERS or (to is F32 and source.bits <= 32)):
        return data.astype(to.storage, order="C")  # numpy keeps the low bits, and rounds once to f32
    if (elements := kernel.cast_elements(data, source, to, keeps_nan_sign=True)) is not None:
        return elements
    return map_elements(lambda chunk: _cast_values(decode(chunk, source), source, to), data, to.storage)


def _cast_values(values: Array, source: NumberFormat, to: NumberFormat) -> Array:
    if to is BOOL:
        return np.not_equal(values, 0)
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
