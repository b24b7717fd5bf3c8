"""`.safetensors` files.

The library parses and validates the header. It cannot hand the narrow types to numpy, nor write one tensor
at a time, so the data is read and written here.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any

from tosa_mx import formats
from tosa_mx.formats import F4E2M1FN, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, OpaqueType, TensorType
from tosa_mx.numerics import Array, Tensor, format_of
from tosa_mx.packing import pack, unpack
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file
from tosa_mx.tensor_files.containers import raw
from tosa_mx.tensor_files.stored import (
    FORMAT_VERSION,
    Axes,
    Contents,
    Put,
    Shape,
    Stored,
    TensorPlace,
    parse_type,
    parts,
    require_extra,
    require_usable_names,
    require_version,
    shape_in_bytes,
    unreadable,
    with_axis,
)

_FORMATS: dict[str, NumberFormat] = {
    "BOOL": formats.BOOL,
    "F4": F4E2M1FN,
    "F8_E4M3": formats.F8E4M3FN,
    "F8_E5M2": formats.F8E5M2,
    "F8_E8M0": formats.F8E8M0FNU,
    **{name.upper(): formats.FORMATS[name] for name in ("bf16", "f16", "f32", "f64")},
    **{f"I{bits}": formats.FORMATS[f"i{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": formats.FORMATS[f"ui{bits}"] for bits in (8, 16, 32, 64)},
}
_DTYPES = {format: dtype for dtype, format in _FORMATS.items()}

_METADATA = "__metadata__"
_OURS = "tosa_mx."
_VERSION_KEY = _OURS + "format_version"
_TYPE_PREFIX = _OURS + "type."
_AXIS_PREFIX = _OURS + "axis."
_FOR_TRANSFORMERS = {"format": "pt"}  # version 4 refuses metadata that lacks this key


@contextmanager
def open_contents(path: Path) -> Iterator[Contents]:
    library = require_extra("safetensors", path)
    with raw.open_input(path) as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        try:
            with library.safe_open(path, "numpy", backend="pread") as checked:
                metadata = checked.metadata() or {}
                names = checked.offset_keys()
            header = json.loads(file.read(start - 8))
        except (library.SafetensorError, OSError, ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a valid safetensors file: {clip(str(error), 200)}") from None
        require_version(path, metadata.get(_VERSION_KEY, FORMAT_VERSION))
        arrays = {}
        for name in names:
            place = TensorPlace(path, name)
            arrays[name] = _array(file, place, header[name], start)
            if record := metadata.get(_TYPE_PREFIX + name):
                arrays[name] = replace(arrays[name], recorded=parse_type(place, record))
            if _AXIS_PREFIX + name in metadata:
                arrays[name] = with_axis(arrays[name], metadata[_AXIS_PREFIX + name])
        kept = {key: metadata[key] for key in sorted(metadata) if not key.startswith(_OURS)}
        yield Contents(arrays, kept)


def _array(file: BufferedReader, place: TensorPlace, info: Any, start: int) -> Stored:
    if not isinstance(info, dict):
        raise place.error("has a damaged entry in the header")
    dtype, shape, (begin, end) = str(info["dtype"]), tuple(info["shape"]), info["data_offsets"]

    def data() -> Array:
        return raw.read_bytes(file, place, start + begin, end - begin)

    if dtype not in _FORMATS:
        why = (
            "whose bit order safetensors leaves open" if dtype.startswith("F6") else "which is not supported"
        )
        rows = shape_in_bytes(shape, _bits(dtype))
        as_bytes = Stored(place, rows, formats.UI8, lambda: data().reshape(rows))
        return replace(
            unreadable(place, shape, dtype, why), as_bytes=as_bytes, must_keep_type=_bits(dtype) <= 8
        )
    format = _FORMATS[dtype]

    def read() -> Array:
        if format is F4E2M1FN:
            return unpack(data(), 4, math.prod(shape)).reshape(shape)
        return raw.from_bytes(data(), format).reshape(shape)

    return Stored(place, shape, format, read)


@contextmanager
def writer(
    path: Path, types: Mapping[str, TensorType], metadata: Mapping[str, Any], axes: Axes
) -> Iterator[Put]:
    require_usable_names(path, types)
    if _METADATA in types:
        raise TensorPlace(path, _METADATA).error("has a name that is reserved in safetensors; rename it")
    records = {_VERSION_KEY: str(FORMAT_VERSION)}
    records |= {
        _TYPE_PREFIX + name: str(type_)
        for name, type_ in types.items()
        if not isinstance(type_.element, OpaqueType)
    }
    records |= {_AXIS_PREFIX + name: str(axis) for name, axis in axes.items()}
    header: dict[str, Any] = {_METADATA: {**_FOR_TRANSFORMERS, **metadata, **records}}
    arrays = [array for name, type_ in types.items() for array in _plan(name, type_)]
    end = 0
    # The format allows no padding, so the widest types go first, which keeps every array aligned.
    for name, dtype, shape in sorted(arrays, key=lambda array: -max(_bits(array[1]), 8)):
        begin, end = end, end + math.prod(shape) * _bits(dtype) // 8
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (begin, end)}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with atomic_file(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)

        def put(name: str, tensor: Tensor) -> None:
            for key, array in parts(name, tensor):
                file.seek(8 + len(text) + header[key]["data_offsets"][0])
                data = pack(array, 4) if header[key]["dtype"] == _DTYPES[F4E2M1FN] else array
                raw.write_array(file, data)

        yield put


def data_bytes(types: Mapping[str, TensorType]) -> int:
    """Return the size of a safetensors file of these tensors, not counting its header."""
    arrays = (array for name, type_ in types.items() for array in _plan(name, type_))
    return sum(math.prod(shape) * _bits(dtype) // 8 for _, dtype, shape in arrays)


def _plan(name: str, type_: TensorType) -> Iterator[tuple[str, str, Shape]]:
    """Yield the name, dtype and shape of each array that stores the tensor.

    An opaque type comes from a safetensors file that is being copied, so its text is a valid dtype.
    """
    format, shape = value_format(type_.element), type_.static_shape
    assert shape is not None
    if isinstance(format, OpaqueType):
        yield name, format.text, shape
        return
    whole_bytes = format is not F4E2M1FN or (shape and shape[-1] % 2 == 0)
    yield name, _DTYPES[format if format in _DTYPES and whole_bytes else format_of(format.storage)], shape
    if isinstance(type_.element, BlockFormat):
        yield name + SCALE_SUFFIX, _DTYPES[type_.element.scale], type_.element.scale_shape(shape)


def _bits(dtype: str) -> int:
    """Return the width of a safetensors dtype, which is the first number in its name, or 8 for `BOOL`."""
    width = re.search("[0-9]+", dtype)
    return int(width[0]) if width else 8
