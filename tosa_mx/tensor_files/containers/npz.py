"""Reads and writes `.npz` archives, which hold our format version and types beside the arrays."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, Element, OpaqueType, TensorType
from tosa_mx.numerics import Array, Tensor
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.output import atomic_file
from tosa_mx.tensor_files.containers import npy
from tosa_mx.tensor_files.containers.archive import MAC_FOLDER, SUFFIX, Member, add_member, list_members
from tosa_mx.tensor_files.containers.raw import open_input
from tosa_mx.tensor_files.stored import (
    AXIS_PREFIX,
    FORMAT_VERSION,
    TYPE_PREFIX,
    VERSION_KEY,
    Axes,
    Contents,
    Put,
    Stored,
    TensorPlace,
    parse_type,
    parts,
    require_usable_names,
    require_version,
    storage_bytes,
    with_axis,
)

_MAX_NAME_BYTES = 65_000  # a zip name has a 16-bit length
_WORTH_RESERVING = 8 << 20


def write_npz(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with writer(path, {name: tensor.type for name, tensor in tensors.items()}, {}, {}) as put:
        for name, tensor in tensors.items():
            put(name, tensor)


@contextmanager
def open_contents(path: Path, expected: Sequence[Element] = ()) -> Iterator[Contents]:
    with open_input(path) as file:
        members, others = list_members(path, file)
        if VERSION_KEY in members:
            require_version(path, _number(members.pop(VERSION_KEY)))
        arrays = {}
        for name, member in members.items():
            if name.startswith((TYPE_PREFIX, AXIS_PREFIX)):
                # Opening a record checks its name. If that were damaged, its tensor would lose its type.
                member.head(0)
                continue
            arrays[name] = _array(member)
            if record := members.get(TYPE_PREFIX + name):
                arrays[name] = replace(
                    arrays[name], recorded=parse_type(member.place, _text(record), expected)
                )
            if axis := members.get(AXIS_PREFIX + name):
                arrays[name] = with_axis(arrays[name], _number(axis))
        yield Contents(arrays, passed_over=others)


def _array(member: Member) -> Stored:
    header = npy.parse_header(member.place, member.head(npy.HEAD_BYTES))
    source = member.place, header, member.info.file_size, partial(member.read, header.size)
    array = npy.stored_array(*source)
    return array if array.is_readable else replace(array, as_bytes=npy.as_bytes(*source))


def _number(member: Member) -> object:
    return _array(member).load(8).tolist()


def _text(member: Member) -> str:
    head = member.head(npy.HEAD_BYTES)
    header = npy.parse_header(member.place, head)
    encoding = {"<U": "utf-32-le", ">U": "utf-32-be", "|S": "ascii"}.get(header.descr[:2])
    if encoding is None or len(head) == npy.HEAD_BYTES:
        raise member.place.error("must hold a type, as one short string")
    return head[header.size :].decode(encoding, errors="replace").rstrip("\0")


@contextmanager
def writer(
    path: Path, types: Mapping[str, TensorType], metadata: Mapping[str, Any], axes: Axes
) -> Iterator[Put]:
    require_usable_names(path, types)
    for name in types:
        _require_storable(TensorPlace(path, name), types)
    ours = {name: type_ for name, type_ in types.items() if not isinstance(type_.element, OpaqueType)}
    with atomic_file(path) as file, _room_reserved(file, ours), ZipFile(file, "w") as archive:

        def add(name: str, array: Array) -> None:
            add_member(archive, name, npy.header_bytes(array), array)

        def put(name: str, tensor: Tensor) -> None:
            if name in ours:
                for part in parts(name, tensor):
                    add(*part)
            else:  # an opaque type is a dtype of the file being copied
                header = npy.header_bytes(
                    tensor.data, str(types[name].element), shape=types[name].static_shape
                )
                add_member(archive, name, header, tensor.data)

        yield put
        add(VERSION_KEY, np.array(FORMAT_VERSION, np.int32))
        for name, type_ in ours.items():
            add(TYPE_PREFIX + name, np.array(str(type_)))
        for name, axis in axes.items():
            add(AXIS_PREFIX + name, np.array(axis, np.int32))


@contextmanager
def _room_reserved(file: BinaryIO, types: Mapping[str, TensorType]) -> Iterator[None]:
    """Allocate disk space for a large file in advance, and trim it afterwards.

    This is only for speed. Without it, ext4 flushes all the data before it replaces an existing file.
    """
    size = sum(map(storage_bytes, types.values()))
    if size > _WORTH_RESERVING:
        scales_and_headers = size // 16 + 4096 * len(types)
        with suppress(OSError, AttributeError):  # Not every system or kind of file supports this.
            os.posix_fallocate(file.fileno(), 0, size + scales_and_headers)
    yield
    file.truncate()


def _require_storable(place: TensorPlace, types: Mapping[str, TensorType]) -> None:
    name = place.name
    if name == VERSION_KEY or name.startswith((TYPE_PREFIX, AXIS_PREFIX, MAC_FOLDER)):
        raise place.error("has a name that is reserved in an npz; rename it")
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise place.error(f"has a name of over {_MAX_NAME_BYTES} bytes, which a zip archive cannot hold")
    scaled = isinstance(types[name].element, BlockFormat)
    for key in (name, name + SCALE_SUFFIX) if scaled else (name,):
        if key + SUFFIX in types:
            raise place.error(f"would hide {quoted(key + SUFFIX)} from np.load; rename one of them")
