"""Opens input files, and moves bytes between files and arrays with no second copy of a whole array."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

import numpy as np

from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import note_input
from tosa_mx.tensor_files.stored import TensorPlace

_PIECE_BYTES = 8 << 20
_LFS_POINTER = b"version https://git-lfs"


@contextmanager
def open_input(path: Path) -> Iterator[BufferedReader]:
    try:
        if str(path) == "-" or not stat.S_ISREG(path.stat().st_mode):
            raise not_a_file(path)
        file = path.open("rb")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    with file:
        note_input(path, os.fstat(file.fileno()))
        if file.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
            raise UsageError(
                f"{path} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"
            )
        yield file


def read_json(path: Path, max_bytes: int) -> Any:
    with open_input(path) as file:
        if file_size(file) > max_bytes:
            raise UsageError(f"{path} is over the limit of {max_bytes} bytes")
        try:
            return json.loads(file.read())
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not JSON: {clip(str(error), 200)}") from None


def not_a_file(path: Path) -> UsageError:
    if path.is_dir():
        return UsageError(f"cannot read {path}: it is a folder, not a file of tensors")
    return UsageError(
        f"cannot read tensors from {path}, which is a pipe or a device; save them to a file first"
    )


def file_size(file: BufferedReader) -> int:
    return os.fstat(file.fileno()).st_size


def require_held(place: TensorPlace, needed: int, held: int) -> None:
    if needed > held:
        raise place.error(f"is truncated: it needs {needed} bytes, and the file holds {max(held, 0)}")


def read_bytes(file: BufferedReader, place: TensorPlace, offset: int, size: int) -> Array:
    data = np.empty(size, np.uint8)
    file.seek(offset)
    require_held(place, size, file.readinto(data.data))
    return data


def from_bytes(data: Array, format: NumberFormat, byte_order: str = "<") -> Array:
    """View newly read bytes as elements of `format`, swapping them in place if their order is foreign."""
    stored = np.dtype(format.storage).newbyteorder("<" if byte_order == "<" else ">")
    values = data.view(format.storage)
    return values if stored.isnative else values.byteswap(inplace=True)


def write_array(file: IO[bytes], array: Array, header: bytes = b"") -> None:
    file.write(header)
    file.writelines(piece.data for piece in pieces(array))


def pieces(array: Array, size: int = _PIECE_BYTES) -> Iterator[Array]:
    """Yield an array's bytes in pieces, little-endian and in C order, as views of it where possible."""
    dtype = array.dtype.newbyteorder("<")
    if array.flags.c_contiguous and array.dtype == dtype:
        data = array.reshape(-1).view(np.uint8)
        yield from (data[start : start + size] for start in range(0, data.size, size))
        return
    length = size // array.itemsize
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for run in np.nditer(array, flags, op_dtypes=[dtype], order="C", buffersize=length):
        yield np.array(run).view(np.uint8)  # a copy, since the iterator reuses its buffer
