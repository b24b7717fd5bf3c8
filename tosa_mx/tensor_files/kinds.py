"""The kinds of tensor file, and how to tell them apart."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from tosa_mx.errors import UsageError
from tosa_mx.ir.types import TensorType
from tosa_mx.tensor_files import gguf_file, gguf_header, npy, npz, safetensors_file
from tosa_mx.tensor_files.raw import open_input
from tosa_mx.tensor_files.stored import Contents, Put


class Kind(NamedTuple):
    suffix: str
    start: bytes  # a pattern for the first bytes
    open: Callable[[Path], AbstractContextManager[Contents]]
    writer: Callable[[Path, Mapping[str, TensorType], Mapping[str, Any]], AbstractContextManager[Put]]


NPY = Kind(".npy", npy.MAGIC, npy.open_contents, npy.writer)
KINDS = (
    Kind(".npz", rb"PK\x03\x04|PK\x05\x06", npz.open_contents, npz.writer),
    NPY,
    Kind(".safetensors", rb"....\0\0\0\0\{", safetensors_file.open_contents, safetensors_file.writer),
    Kind(".gguf", gguf_header.MAGIC, gguf_file.open_contents, gguf_file.writer),
)
SUFFIXES = ", ".join(kind.suffix for kind in KINDS)


def kind_named(path: Path) -> Kind | None:
    return next((kind for kind in KINDS if kind.suffix == path.suffix.lower()), None)


def kind_of(path: Path) -> Kind:
    """By content, or else by name, so that the right reader reports a damaged file."""
    kind = _kind_inside(path) or kind_named(path)
    if kind is None:
        raise UsageError(f"{path} is not a file of tensors ({SUFFIXES})")
    return kind


def is_tensor_file(path: Path) -> bool:
    """False for a model. A pipe is not looked into, as that would use it up."""
    if not path.is_file():
        return kind_named(path) is not None
    with open_input(path) as file:
        is_flatbuffer = file.read(8)[4:] == b"TOSA"
    return not is_flatbuffer and (_kind_inside(path) or kind_named(path)) is not None


def _kind_inside(path: Path) -> Kind | None:
    with open_input(path) as file:
        head = file.read(9)
    return next((kind for kind in KINDS if re.match(kind.start, head, re.DOTALL)), None)
