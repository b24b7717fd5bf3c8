"""Reads and writes GGUF files.

An MXFP4 block is stored as its scale and then 16 bytes. Byte j holds element j in its low half, and
element j + 16 in its high half.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from io import BufferedReader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tosa_mx.formats import F4E2M1FN, F8E8M0FNU, FORMATS, UI8, BlockFormat, NumberFormat
from tosa_mx.ir import SCALE_SUFFIX, Element, OpaqueType, TensorType
from tosa_mx.numerics import Array, Tensor
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file
from tosa_mx.tensor_files.containers import raw
from tosa_mx.tensor_files.containers.gguf_header import (
    ALIGNMENT,
    ALIGNMENT_KEY,
    GgufHeader,
    TensorInfo,
    header_bytes,
    text_value,
)
from tosa_mx.tensor_files.stored import (
    Axes,
    Contents,
    Put,
    Stored,
    TensorPlace,
    require_extra,
    require_usable_names,
    show_shape,
    unreadable,
)

ARCHITECTURE_KEY, NO_ARCHITECTURE = "general.architecture", text_value("unknown")

_MXFP4 = BlockFormat(F4E2M1FN, F8E8M0FNU, 32)  # GGUF fixes all three; `_declare` refuses any other
_HALF = _MXFP4.size // 2
_BLOCK_BYTES = 1 + _HALF
_ELEMENTS: dict[str, Element] = {
    "MXFP4": _MXFP4,
    **{name.upper(): FORMATS[name] for name in ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")},
}
_NAMES = {element: name for name, element in _ELEMENTS.items()}
_STALE_KEYS = (ALIGNMENT_KEY, "general.file_type")  # they describe the layout and types of the old file
_GGML_MAX_RANK, _GGML_MAX_NAME_BYTES = 4, 63


@contextmanager
def open_contents(path: Path) -> Iterator[Contents]:
    library = require_extra("gguf", path)
    with raw.open_input(path) as file:
        header = GgufHeader(path, file)
        arrays: dict[str, Stored] = {}
        end: int | None = 0  # where the previous tensor ends, if its size is known
        for info in sorted(header.tensors, key=lambda info: (info.offset, math.prod(info.shape))):
            place = TensorPlace(path, info.name)
            if end is not None and info.offset != end + (-end % header.alignment):
                raise place.error(f"is inconsistent: its data starts at byte {info.offset}, not after {end}")
            if info.type in library.GGML_QUANT_SIZES:
                kind, size = _kind_and_size(library, place, info)
                raw.require_held(place, size, max(raw.file_size(file) - header.data_start - info.offset, 0))
                found, end = _arrays(library, file, header, place, info, kind, size), info.offset + size
            else:  # The type is from a fork of ggml, or from a later version.
                found = [unreadable(place, info.shape, f"GGUF-{info.type}", "which gguf does not know")]
                end = None
            for array in found:
                if arrays.setdefault(array.place.name, array) is not array:
                    raise array.place.error("is in the file twice, or has the name of another's scales")
        yield Contents(arrays, header.metadata)


def _kind_and_size(library: ModuleType, place: TensorPlace, info: TensorInfo) -> tuple[Any, int]:
    kind = library.GGMLQuantizationType(info.type)
    block_size, block_bytes = library.GGML_QUANT_SIZES[kind]
    if (info.shape or (1,))[-1] % block_size:
        shape = show_shape(info.shape)
        raise place.error(f"is inconsistent: shape {shape} is not made of {kind.name} blocks of {block_size}")
    return kind, math.prod(info.shape) // block_size * block_bytes


@cache
def _can_decode(library: ModuleType, kind: Any) -> bool:
    """Return whether the gguf library can decode this type. The only way to find out is to try."""
    try:
        library.dequantize(np.zeros(library.GGML_QUANT_SIZES[kind][1], np.uint8), kind)
    except NotImplementedError:
        return False
    return True


def _arrays(
    library: ModuleType,
    file: BufferedReader,
    header: GgufHeader,
    place: TensorPlace,
    info: TensorInfo,
    kind: Any,
    size: int,
) -> list[Stored]:
    shape, element = info.shape, _ELEMENTS.get(kind.name)

    def data() -> Array:
        return raw.read_bytes(file, place, header.data_start + info.offset, size)

    def numbers(format: NumberFormat) -> Array:
        return raw.from_bytes(data(), format, header.byte_order).reshape(shape)

    def values() -> Array:
        pairs = data().reshape(-1, _BLOCK_BYTES)[:, 1:]
        return np.reshape(np.concatenate([pairs & 0xF, pairs >> 4], axis=1), shape)

    def scales() -> Array:
        return data()[::_BLOCK_BYTES].copy().reshape(_MXFP4.scale_shape(shape))

    def decoded() -> Array:
        with np.errstate(all="ignore"):
            return np.reshape(library.dequantize(data(), kind) if size else np.empty(0, "f4"), shape)

    if isinstance(element, NumberFormat):
        return [Stored(place, shape, element, lambda: numbers(element))]
    if element is None:
        undecoded = unreadable(place, shape, kind.name, "which gguf cannot decode")
        if header.byte_order == ">":  # Big-endian blocks cannot even be copied: we write little-endian.
            return [undecoded]
        array = Stored(place, shape, undecoded.format, decoded) if _can_decode(library, kind) else undecoded
        rows = library.quant_shape_to_byte_shape(shape, kind)
        return [replace(array, as_bytes=Stored(place, rows, UI8, lambda: data().reshape(rows)))]
    return [
        Stored(place, shape, F4E2M1FN, values, TensorType(shape, element)),
        Stored(replace(place, name=place.name + SCALE_SUFFIX), _MXFP4.scale_shape(shape), F8E8M0FNU, scales),
    ]


@contextmanager
def writer(
    path: Path, types: Mapping[str, TensorType], metadata: Mapping[str, Any], axes: Axes
) -> Iterator[Put]:
    library = require_extra("gguf", path)
    require_usable_names(path, types)
    if axes:
        raise UsageError(
            f"cannot write {path}: GGUF has blocks only along the last axis; write .safetensors or .npz"
        )
    tensors, offset = [], 0
    for name, type_ in types.items():
        place = TensorPlace(path, name)
        tensors.append(_declare(library, place, type_, offset))
        _, size = _kind_and_size(library, place, tensors[-1])
        offset += size + (-size % ALIGNMENT)
    kept = {key: value for key, value in metadata.items() if key not in _STALE_KEYS}
    with atomic_file(path) as file:

        def pad() -> None:
            file.write(bytes(-file.tell() % ALIGNMENT))

        def put(name: str, tensor: Tensor) -> None:
            raw.write_array(
                file, tensor.data if tensor.scales is None else _blocks(tensor.data, tensor.scales)
            )
            pad()

        file.write(header_bytes({ARCHITECTURE_KEY: NO_ARCHITECTURE, **kept}, tensors))
        pad()
        yield put


def _declare(library: ModuleType, place: TensorPlace, type_: TensorType, offset: int) -> TensorInfo:
    """Return the header's entry for a tensor. An opaque type is a GGUF type of the file being copied."""
    shape, element = type_.static_shape, type_.element
    assert shape is not None
    kind = element.text if isinstance(element, OpaqueType) else _NAMES.get(element)
    if kind is None:
        raise place.error(
            f"has type {type_.element}, and GGUF holds only {', '.join(_ELEMENTS)}; "
            "write .safetensors or .npz, or leave it out with --exclude"
        )
    if len(shape) > _GGML_MAX_RANK or len(place.name.encode()) > _GGML_MAX_NAME_BYTES:
        warnings.warn(
            f"{place} has over {_GGML_MAX_RANK} dimensions or a name of over {_GGML_MAX_NAME_BYTES} bytes, "
            "so ggml will not load this file",
            stacklevel=1,
        )
    return TensorInfo(place.name, shape, library.GGMLQuantizationType[kind], offset)


def _blocks(codes: Array, scales: Array) -> Array:
    halves = codes.reshape(-1, 2, _HALF)
    return np.concatenate([scales.reshape(-1, 1), halves[:, 0] | (halves[:, 1] << 4)], axis=1)
