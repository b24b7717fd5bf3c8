"""Converts PyTorch's tensors to arrays. We never import torch, since a caller with a tensor has done so."""

import sys
from typing import Any

import numpy as np

from tosa_mx.numerics.tensor import Array


def is_torch_tensor(given: object) -> bool:
    return isinstance(given, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_torch(tensor: Any) -> Array:
    """Return the tensor's bits as an array, with an ml_dtypes dtype if needed. It may share memory."""
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8", "float4")):
        return np.asarray(tensor.numpy(force=True))
    import ml_dtypes  # slow to load

    integer = torch.int16 if name == "bfloat16" else torch.uint8
    codes = tensor.detach().resolve_neg().view(integer).numpy(force=True)
    if name.endswith("_x2"):  # two to a byte, the first in the low half
        axis, pairs = _packed_axis(tensor), np.atleast_1d(codes)
        shape = [2 * size if each == axis else size for each, size in enumerate(pairs.shape)]
        codes = np.stack([pairs & 0xF, pairs >> 4], axis + 1).reshape(shape)
    return np.asarray(codes.view(getattr(ml_dtypes, name.removesuffix("_x2"))))


def _packed_axis(tensor: Any) -> int:
    """Return the axis along which each byte holds two elements.

    That was the last axis when the tensor was packed. After a transpose it is the one whose stride is 1.
    """
    strides = tensor.stride()
    if strides == sys.modules["torch"].empty(tensor.shape, device="meta").stride():
        return max(len(strides) - 1, 0)
    if strides.count(1) != 1:
        raise ValueError(
            f"its strides, {strides}, do not tell which axis is packed; unpack it with "
            "tosa_mx.packing.unpack before you slice or transpose it"
        )
    return int(strides.index(1))
