"""`.npy` files as Arm's reference model and `tosa_verify` read and write them."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from tosa_mx.formats import BF16, F8E4M3FN, I4, SCALE, UI8, NumberFormat
from tosa_mx.ir.types import BlockScaledType, TensorType
from tosa_mx.limits import MAX_TENSOR_BYTES
from tosa_mx.numerics.rounding import decode
from tosa_mx.numerics.tensor import Array, Tensor
from tosa_mx.tensor_files import npy
from tosa_mx.tensor_files.fitting import Wanted, fit_arrays
from tosa_mx.tensor_files.packed_rows import is_packable, pack_rows
from tosa_mx.tensor_files.stored import SCALE_SUFFIX, Stored, value_format

# Arm's tools compare these as text. Every other format has the descr of its storage.
_DESCRS: dict[NumberFormat, str] = {BF16: "<V2", F8E4M3FN: "<V1", SCALE: "<V1"}


def read_arm(path: Path, type: TensorType, name: str, max_bytes: int = MAX_TENSOR_BYTES) -> Tensor:
    with ExitStack() as stack:
        arrays = {name: _as_arm_means_it(stack.enter_context(npy.open_array(path, name)), type)}
        if isinstance(type.element, BlockScaledType):
            key = name + SCALE_SUFFIX
            arrays[key] = stack.enter_context(npy.open_array(npy.scale_path(path), key))
        return fit_arrays(arrays, [Wanted((name,), type)], path, max_bytes)[0]


def _as_arm_means_it(stored: Stored, type_: TensorType) -> Stored:
    format = value_format(type_.element)
    open_ended = type_.shape is None or type_.shape[-1:] == (None,)
    packed = isinstance(format, NumberFormat) and is_packable(format) and stored.format is UI8
    if packed and open_ended and stored.shape and isinstance(format, NumberFormat):
        shape = (*stored.shape[:-1], stored.shape[-1] * 8 // format.bits)
        return replace(stored, recorded=stored.recorded or TensorType(shape, type_.element))
    return stored


def write_arm(path: Path, tensor: Tensor) -> None:
    files = [_file(path, tensor.data, tensor.format)]
    if tensor.scales is not None:
        files.append(_file(npy.scale_path(path), tensor.scales, SCALE))
    npy.write_arrays(files)


def _file(path: Path, data: Array, format: NumberFormat) -> tuple[Path, bytes, Array]:
    if is_packable(format):
        data = pack_rows(data, format.bits)
    elif format is I4:
        data = decode(data, I4).astype(np.int8)
    return path, npy.header_bytes(data, _DESCRS.get(format)), data
