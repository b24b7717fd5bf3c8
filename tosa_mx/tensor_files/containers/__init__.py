"""The kinds of file that hold arrays, and how to tell them apart. Each lists its arrays as `Stored`."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tosa_mx.ir import TensorType
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files.containers import gguf_file, gguf_header, npy, npz, safetensors_file
from tosa_mx.tensor_files.containers.raw import open_input
from tosa_mx.tensor_files.stored import Axes, Contents, Put


class Container(NamedTuple):
    suffix: str
    start: bytes  # a pattern for the first bytes
    open: Callable[[Path], AbstractContextManager[Contents]]
    # This takes the path, the type of each tensor, the metadata to keep, and the block axes that were moved.
    writer: Callable[[Path, Mapping[str, TensorType], Mapping[str, Any], Axes], AbstractContextManager[Put]]


NPZ = Container(".npz", rb"PK\x03\x04|PK\x05\x06", npz.open_contents, npz.writer)
NPY = Container(".npy", npy.MAGIC, npy.open_contents, npy.writer)
SAFETENSORS = Container(
    ".safetensors", rb"....\0\0\0\0\{", safetensors_file.open_contents, safetensors_file.writer
)
GGUF = Container(".gguf", gguf_header.MAGIC, gguf_file.open_contents, gguf_file.writer)
CONTAINERS = (NPZ, NPY, SAFETENSORS, GGUF)
SUFFIXES = ", ".join(container.suffix for container in CONTAINERS)


def container_named(path: Path) -> Container | None:
    return next((container for container in CONTAINERS if container.suffix == path.suffix.lower()), None)


def container_of(path: Path) -> Container:
    """Return a file's format, judged by its first bytes or else by its suffix.

    The suffix lets the right reader report a file whose first bytes are damaged.
    """
    container = _container_inside(path) or container_named(path)
    if container is None:
        raise UsageError(f"{path} is not a file of tensors ({SUFFIXES})")
    return container


def is_tensor_file(path: Path) -> bool:
    """Return whether the file holds tensors. A pipe is judged by name, since reading would use it up."""
    if not path.is_file():
        return container_named(path) is not None
    with open_input(path) as file:
        is_flatbuffer = file.read(8)[4:] == b"TOSA"
    return not is_flatbuffer and (_container_inside(path) or container_named(path)) is not None


def _container_inside(path: Path) -> Container | None:
    with open_input(path) as file:
        head = file.read(9)
    return next((container for container in CONTAINERS if re.match(container.start, head, re.DOTALL)), None)
