"""Conversions between a model's constants and tensors."""

import numpy as np

from tosa_mx.formats import BOOL, I48, BlockFormat
from tosa_mx.ir import Constant
from tosa_mx.numerics.tensor import Array, Tensor


def tensor_of(constant: Constant) -> Tensor:
    """Return a constant as a tensor, which is a view of its data if possible. A splat is broadcast."""
    shape, format = constant.type.static_shape, constant.format
    assert shape is not None
    raw = np.frombuffer(constant.decode(), np.uint8)
    if format is BOOL:
        data = raw != 0
    elif format is I48:
        padded = np.pad(raw.reshape(-1, I48.code_bytes), [(0, 0), (8 - I48.code_bytes, 0)])
        data = padded.view("<i8").reshape(-1) >> (64 - I48.bits)
    else:
        data = np.require(raw.view(np.dtype(format.storage).newbyteorder("<")), format.storage, "A")
    block = constant.type.element
    if not isinstance(block, BlockFormat):
        return Tensor(format, _spread(data, shape))
    assert constant.scales is not None
    scales = np.frombuffer(constant.scales, np.uint8)
    return Tensor(block, _spread(data, shape), _spread(scales, block.scale_shape(shape)))


def constant_of(tensor: Tensor) -> Constant:
    little_endian = np.ascontiguousarray(tensor.data, tensor.data.dtype.newbyteorder("<"))
    data = little_endian.reshape(-1, 1).view(np.uint8)[:, : tensor.format.code_bytes].tobytes()
    return Constant(tensor.type, lambda: data, None if tensor.scales is None else tensor.scales.tobytes())


def _spread(flat: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(flat.reshape(()), shape) if flat.size == 1 else flat.reshape(shape)
