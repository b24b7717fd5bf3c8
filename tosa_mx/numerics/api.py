"""The public block casts, and the conversions between users' arrays and tensors."""

import sys
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosa_mx.formats import (
    BF16,
    F8E4M3FN,
    F8E5M2,
    F16,
    F32,
    F64,
    FORMATS,
    I48,
    INDEX,
    MX,
    BlockFormat,
    FloatFormat,
    NumberFormat,
    format_named,
)
from tosa_mx.numerics.casts import cast, require_whole_blocks
from tosa_mx.numerics.chunks import map_elements
from tosa_mx.numerics.rounding import decode, to_float64
from tosa_mx.numerics.tensor import Array, Tensor
from tosa_mx.numerics.torch_tensors import from_torch, is_torch_tensor
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError

__all__ = ["BlockScaled", "from_block_scaled", "to_block_scaled"]

_OUTPUT_FORMATS = (F32, F16, BF16, F8E4M3FN, F8E5M2, F64)

# Where formats share a storage dtype, the dtype means the one whose numbers it holds.
_FORMAT_OF_DTYPE = {
    format.ml_dtype or format.storage: format
    for format in FORMATS.values()
    if format not in (INDEX, I48) and not format.is_fixed_point
}


@dataclass(frozen=True, eq=False)
class BlockScaled:
    """An MX tensor: each run of 32 values along the last axis shares one scale.

    Args:
        values: uint8 codes, one element to an entry; or an ml_dtypes array or torch tensor of the value type.
        scales: uint8 f8E8M0FNU codes, one to a block. Byte `b` is 2^(b - 127), and 255 is NaN.
        value_type: The format of the values, such as "f4E2M1FN".
    """

    values: Array
    scales: Array
    value_type: str

    def __post_init__(self) -> None:
        self._hold(block_tensor(self))

    def _hold(self, tensor: Tensor) -> None:
        vars(self).update(values=tensor.data, scales=tensor.scales, value_type=tensor.format.name)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.values)

    def __eq__(self, other: object) -> bool:
        """Return whether both have the same type, shape and bits."""
        if not isinstance(other, BlockScaled):
            return NotImplemented
        return (
            self.value_type == other.value_type
            and np.array_equal(self.scales, other.scales)
            and np.array_equal(self.values, other.values)
        )

    def __repr__(self) -> str:
        return f"<BlockScaled {self.value_type} of shape {self.shape}>"

    def __hash__(self) -> int:
        return hash((self.value_type, self.shape))  # the codes are left out because they are mutable


def to_block_scaled(x: ArrayLike, value_type: str | DTypeLike, scale_rule: str = "tosa") -> BlockScaled:
    """Cast real numbers to an MX format, in blocks of 32 along the last axis.

    Each element is rounded once from the number given, whatever its dtype.

    Args:
        x: An array, a torch tensor or nested lists, whose last dimension is a multiple of 32.
        value_type: "f8E4M3FN", "f8E5M2", "f6E3M2FN", "f6E2M3FN", "f4E2M1FN" or "mxint8", or the dtype.
        scale_rule: How a block's scale follows from its largest magnitude: "tosa" (the 1.1 draft), "tosa-
            legacy" (before March 2026), or torchao's "floor" (OCP MX 1.0), "ceil", "rceil" or "even".
    """
    block = block_format(value_type)
    return _block_scaled(cast(float_tensor(x), block, scale_rule=scale_rule))


def from_block_scaled(mx: BlockScaled, to: str | DTypeLike = "f32") -> Array:
    """Multiply each value by its scale and round once. Overflow gives infinity, or NaN in f8E4M3FN.

    Args:
        mx: From `to_block_scaled` or `run`, or made of codes.
        to: "f32", "f16", "bf16", "f8E4M3FN", "f8E5M2" or "f64", or the dtype.
    """
    format = output_format(to)
    return _user_array(cast(block_tensor(mx), format))


def output_format(to: str | DTypeLike) -> NumberFormat:
    return _one_of(_OUTPUT_FORMATS, to, "the result type")


def format_of(type_: str | DTypeLike | NumberFormat) -> NumberFormat:
    """Return the format for an MLIR type name, a dtype of numpy or ml_dtypes, or the name of such a dtype."""
    if isinstance(type_, NumberFormat):
        return type_
    if isinstance(type_, str):
        return _FORMAT_OF_DTYPE.get(type_) or format_named(type_)
    if isinstance(type_, np.dtype | type) and (name := np.dtype(type_).name) in _FORMAT_OF_DTYPE:
        return _FORMAT_OF_DTYPE[name]
    raise UsageError(f"{clip(repr(type_))} is not a number type; give a name such as 'f32', or a dtype")


def to_user(tensor: Tensor) -> Array | BlockScaled:
    return _user_array(tensor) if tensor.scales is None else _block_scaled(tensor)


def _block_scaled(tensor: Tensor) -> BlockScaled:
    """Wrap a tensor as a `BlockScaled`, skipping the validation that our own codes do not need."""
    mx = object.__new__(BlockScaled)
    mx._hold(tensor)
    return mx


def block_tensor(mx: BlockScaled) -> Tensor:
    """Validate a user's `BlockScaled`, and return it as a tensor.

    This is done again at each use, because the user may have written to its arrays.
    """
    if not isinstance(mx, BlockScaled):
        raise UsageError(f"expected a BlockScaled(values, scales, value_type), not {type(mx).__name__}")
    block = block_format(mx.value_type)
    values, scales = _codes(mx.values, block.value, "values"), _codes(mx.scales, block.scale, "scales")
    require_whole_blocks(values.shape, block)
    if scales.shape != (wanted := block.scale_shape(values.shape)):
        raise UsageError(
            f"values of shape {values.shape} need scales of shape {wanted}, one for each "
            f"{block.size} unpacked values, but the scales have shape {scales.shape}"
        )
    return Tensor(block, values, scales)


def as_array(given: ArrayLike, what: str) -> Array:
    """Return an array-like or a dense torch tensor as an array in native byte order.

    `what` names the argument in the `UsageError` that is raised if that fails.
    """
    if _has_mask(given):
        raise UsageError(f"{what} holds a masked array; choose values for the masked entries with .filled()")
    try:
        array = from_torch(given) if is_torch_tensor(given) else np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{what} cannot be read as an array: {clip(str(error), 200)}") from None
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _has_mask(given: object) -> bool:
    """Return whether there is a masked array at any depth, whose mask `np.asarray` would drop."""
    if "numpy.ma" not in sys.modules:  # then no masked array exists, and long lists need no search
        return False
    pending, seen = [given], set()
    while pending:
        item = pending.pop()
        if isinstance(item, np.ma.MaskedArray):
            return True
        if isinstance(item, list | tuple | deque) and id(item) not in seen:
            seen.add(id(item))
            if not set(map(type, item)) <= {float, int, bool}:
                pending += item
    return False


def block_format(value_type: str | DTypeLike, what: str = "a block's value type") -> BlockFormat:
    return MX[_one_of(MX, value_type, what)]


def _one_of(formats: Collection[NumberFormat], type_: str | DTypeLike, what: str) -> NumberFormat:
    try:
        format = format_of(type_)
    except UsageError:
        format = None
    if format is None or format not in formats:
        names = ", ".join(format.name for format in formats)
        raise UsageError(f"{what} must be one of {names}, not {clip(repr(format or type_))}")
    return format


def float_tensor(x: ArrayLike) -> Tensor:
    if isinstance(x, BlockScaled):
        raise UsageError("the input is already block-scaled; decode it with from_block_scaled first")
    array = as_array(x, "the input")
    format = _FORMAT_OF_DTYPE.get(array.dtype.name)
    if isinstance(format, FloatFormat):
        return Tensor(format, array.view(format.storage))
    if array.dtype.kind in "biuf":
        return Tensor(F64, map_elements(to_float64, array, np.float64))
    if format is not None:
        return Tensor(F64, decode(array.view(format.storage), format).astype(np.float64))
    if np.can_cast(array.dtype, np.float64):  # ml_dtypes and torch have more types than we do
        return Tensor(F64, array.astype(np.float64))
    hint = (
        "; if it was saved from ml_dtypes, restore its type with .view()" if array.dtype.kind == "V" else ""
    )
    raise UsageError(f"the input must hold real numbers, not {clip(str(array.dtype))}{hint}")


def _codes(given: ArrayLike, format: NumberFormat, what: str) -> Array:
    array = as_array(given, what)
    if array.dtype.name == format.ml_dtype or (format.is_fixed_point and array.dtype == np.int8):
        array = array.view(np.uint8)
    if array.size and array.dtype.kind not in "iu":
        raise UsageError(f"{what} must be {format} codes, as uint8, not {clip(str(array.dtype))}")
    largest = (1 << format.bits) - 1
    may_be_out_of_range = array.size and (array.dtype != np.uint8 or format.bits < 8)
    if may_be_out_of_range and (array.max() > largest or (array.dtype.kind == "i" and array.min() < 0)):
        index = np.unravel_index(np.argmax((array < 0) | (array > largest)), array.shape)
        hint = "; if they are packed, use tosa_mx.packing.unpack" if format.bits < 8 else ""
        raise UsageError(
            f"{what}{list(map(int, index))} is {int(array[index]):#x}, "
            f"but {format} codes go from 0 to {largest:#x}{hint}"
        )
    return array.astype(np.uint8, copy=False)


def _user_array(tensor: Tensor) -> Array:
    if tensor.format.ml_dtype is None:
        return tensor.data
    import ml_dtypes  # slow to load, and needed nowhere else

    return np.asarray(tensor.data.view(getattr(ml_dtypes, tensor.format.ml_dtype)))
