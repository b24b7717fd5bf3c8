"""Reads and writes the members of a zip archive, within limits on what a damaged one can cost."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from tosa_mx.numerics import Array
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO
from tosa_mx.tensor_files.containers.npy import MAGIC
from tosa_mx.tensor_files.containers.raw import file_size, pieces, require_held, write_array
from tosa_mx.tensor_files.stored import TensorPlace

SUFFIX = ".npy"
MAC_FOLDER = "__MACOSX/"  # where the Finder puts a file of attributes for each member, under its name

_DIRECTORY_MARK = b"PK\1\2"
_UNIX, _PLAIN_FILE = 3, 0o100644 << 16
_READ_BYTES = 1 << 20  # zipfile copies what it reads, so a piece should fit the cache
# What zipfile raises on damage. RuntimeError covers encryption, and features that it does not know.
_DAMAGE = (BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, OverflowError, RuntimeError)


@dataclass(frozen=True)
class Member:
    place: TensorPlace
    info: ZipInfo
    archive: ZipFile

    def head(self, size: int) -> bytes:
        with self._open() as stream:
            return bytes(stream.read(size))

    def read(self, skip: int) -> Array:
        """Return all but the first `skip` bytes, after checking the checksum of the whole member."""
        data = np.empty(self.info.file_size - skip, np.uint8)
        with self._open() as stream:
            stream.read(skip)
            filled = sum(stream.readinto(piece.data) for piece in pieces(data, _READ_BYTES))
        require_held(self.place, data.size, filled)
        return data

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with self.archive.open(self.info) as stream:
                yield stream
        except _DAMAGE as error:
            raise self.place.error(f"is damaged ({clip(str(error) or 'it ends early', 100)})") from None


def list_members(path: Path, file: BufferedReader) -> tuple[dict[str, Member], list[str]]:
    """Return the arrays under the names that `np.load` gives them, and the names of the other files.

    As in numpy, a member whose name does not end in `.npy` is an array if it starts like one.
    """
    try:
        archive = ZipFile(file)
    except _DAMAGE:
        raise UsageError(f"{path} is truncated or damaged, or is not an npz archive") from None
    members: dict[str, Member] = {}
    others = []
    size = file_size(file)
    unclaimed, expansion = size, max(MAX_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO * size)
    for info in archive.infolist():
        place = TensorPlace(path, info.filename.removesuffix(SUFFIX))
        member = Member(place, info, archive)
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise place.error("is compressed with a method other than deflate, which is the one numpy writes")
        if _DIRECTORY_MARK in info.comment + info.extra[28:] or len(info.comment) > unclaimed:
            raise place.error("is damaged (its entry in the directory runs into the next)")
        stored = info.compress_type == ZIP_STORED
        claimed = max(info.file_size, info.compress_size) if stored else info.compress_size
        require_held(place, claimed, unclaimed)  # also stops members that share their data
        unclaimed -= claimed
        expansion -= info.file_size
        if expansion < 0:
            raise place.error(
                f"expands the archive past {MAX_ARCHIVE_BYTES} bytes and {MAX_ARCHIVE_RATIO} times its size, "
                "which is the limit; save it uncompressed, with np.savez"
            )
        is_named_array = info.filename.endswith(SUFFIX) and not info.filename.startswith(MAC_FOLDER)
        if not (is_named_array or member.head(len(MAGIC)) == MAGIC):
            others.append(info.filename)
        elif members.setdefault(place.name, member) is not member:
            raise place.error("is in the archive twice")
    if others and not members:
        raise _explain_no_arrays(path, others)
    return members, [name for name in others if not (name.startswith(MAC_FOLDER) or name.endswith("/"))]


def _explain_no_arrays(path: Path, names: list[str]) -> UsageError:
    if any(name.endswith("data.pkl") for name in names):
        return UsageError(
            f"{path} holds no arrays: it is a PyTorch file, which is a pickle and is never loaded; "
            "save its tensors with safetensors.torch.save_file"
        )
    return UsageError(f"{path} is a zip archive with no arrays; it holds {clip(', '.join(names), 200)}")


def add_member(archive: ZipFile, name: str, header: bytes, array: Array) -> None:
    info = ZipInfo(name + SUFFIX)  # dated 1980, so that the bytes do not depend on the clock
    info.create_system, info.external_attr = _UNIX, _PLAIN_FILE
    info.file_size = len(header) + array.nbytes  # tells zipfile whether it needs 64-bit fields
    with archive.open(info, "w") as member:
        write_array(member, array, header)
