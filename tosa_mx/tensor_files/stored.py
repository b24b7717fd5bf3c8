"""The records and helpers that all the file formats share. The main one is `Stored`, a single array."""

import importlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tosa_mx import formats
from tosa_mx.formats import FORMATS, MX, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, Element, OpaqueType, TensorType, spell
from tosa_mx.numerics import Array, Tensor
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UnsupportedError, UsageError
from tosa_mx.support.limits import MAX_FILE_RANK

Shape = tuple[int, ...]
Axes = Mapping[str, int]  # for each tensor that was transposed to be cut into blocks, its `Stored.axis`
Put = Callable[[str, Tensor], None]  # writes the next tensor of a file

# The version of what we record beside the arrays, in any kind of file. Version 1 has no block axes.
FORMAT_VERSION = 2
VERSION_KEY, TYPE_PREFIX, AXIS_PREFIX = "__format_version__", "__type__", "__axis__"  # our keys in an npz
RECORDS = (VERSION_KEY, TYPE_PREFIX, AXIS_PREFIX)

VOID = OpaqueType("void")  # one-byte codes whose type `np.save` has lost

BYTES = (formats.UI8, VOID)
UNSIGNED = (formats.UI8, formats.UI16)  # how codes are stored

_ELEMENTS: dict[str, Element] = {spell(element): element for element in (*FORMATS.values(), *MX.values())}


@dataclass(frozen=True)
class TensorPlace:
    """Names a tensor in a message."""

    path: Path | None
    name: str

    def __str__(self) -> str:
        tensor = f"tensor {quoted(self.name)}"
        return f"{self.path}: {tensor}" if self.path else tensor

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self} {problem}")


@dataclass(frozen=True)
class Stored:
    """One array as a file holds it, before it is known whether it means codes, numbers or scales.

    `read` returns an array of dtype `format.storage`. For VOID it returns uint8, and for any other opaque
    format it returns float32 numbers or raises an error.
    """

    place: TensorPlace
    shape: Shape
    format: NumberFormat | OpaqueType  # as far as the file's own dtype tells
    read: Callable[[], Array]
    recorded: TensorType | None = None  # the tensor's type, where the file states it
    packed: bool = False  # whether the file's convention is to pack fp4 and fp6
    axis: int | None = None  # the original position of the block axis, if it was moved last
    is_readable: bool = True
    as_bytes: "Stored | None" = None  # for an opaque format, the same data undecoded
    # If this is set, a copy as ui8 is refused, since its text or codes would then pass for numbers.
    must_keep_type: bool = False

    def __post_init__(self) -> None:
        # Even an empty array needs strides that fit in 64 bits.
        if len(self.shape) > MAX_FILE_RANK or math.prod(filter(None, self.shape)) >= 2**56:
            raise self.place.error(f"has an impossible shape, {show_shape(self.shape)}")

    @property
    def is_recorded_as_scaled(self) -> bool:
        return self.recorded is not None and isinstance(self.recorded.element, BlockFormat)

    def load(self, max_bytes: int) -> Array:
        format = self.format
        if isinstance(format, OpaqueType):
            format = formats.UI8 if format is VOID else formats.F32
        require_within(self.place, TensorType(self.shape, format), max_bytes)
        try:
            return self.read()
        except OSError as error:
            raise self.place.error(f"cannot be read: {error.strerror or error}") from None

    def describe(self) -> str:
        format = self.format
        kind = format.storage if isinstance(format, NumberFormat) and not is_coded(format) else format
        return f"{kind} of shape {show_shape(self.shape)}"


@dataclass(frozen=True)
class Contents:
    arrays: dict[str, Stored]
    metadata: Mapping[str, Any] = field(default_factory=dict)  # for a writer of the same file format
    passed_over: Sequence[str] = ()  # the members of an archive that are not arrays


def is_coded(format: NumberFormat) -> bool:
    """Return whether arrays of this format hold codes, because numpy has no dtype for its numbers."""
    return format.ml_dtype is not None or format.is_fixed_point


CODED_NAMES = [name for name, format in FORMATS.items() if is_coded(format)]


def is_narrow(format: NumberFormat | OpaqueType) -> bool:
    """Return whether the format is held as one-byte codes, as the values of a block are."""
    return isinstance(format, NumberFormat) and is_coded(format) and format.bits <= 8


def original_shape(shape: Shape, axis: int | None) -> Shape:
    """Return the shape that a tensor had before `axis` was moved last."""
    return shape if axis is None else (*shape[:axis], shape[-1], *shape[axis:-1])


def show_shape(shape: Shape) -> str:
    return clip(str(list(shape)), 120)


def storage_bytes(type_: TensorType) -> int:
    """Return the bytes of memory that the values of a static type take, not counting their scales."""
    format = value_format(type_.element)
    assert isinstance(format, NumberFormat) and type_.size is not None
    return type_.size * np.dtype(format.storage).itemsize


def require_within(place: TensorPlace, type_: TensorType, max_bytes: int) -> None:
    size = storage_bytes(type_)
    if size > max_bytes:
        raise place.error(f"takes {size} bytes, over the limit of {max_bytes}; --max-tensor-bytes raises it")


def require_version(path: Path | str, version: object) -> None:
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise UsageError(
            f"{path} has format version {clip(str(version))}, and this tosa-mx reads versions "
            f"1 to {FORMAT_VERSION}; upgrade tosa-mx"
        )


def with_axis(array: Stored, axis: object) -> Stored:
    """Return the array with the block axis that its file records, after checking that the axis is valid."""
    if not array.is_recorded_as_scaled or str(axis) not in map(str, range(len(array.shape))):
        raise array.place.error(f"cannot have {quoted(str(axis))} as its recorded block axis")
    return replace(array, axis=int(str(axis)))


def parse_type(place: TensorPlace, text: str, expected: Sequence[Element] = ()) -> TensorType | None:
    """Parse a recorded type, whose element type must be one of TOSA's or one of `expected`.

    Return None for ui8 and ui16, since such arrays may hold codes of any type.
    """
    known = _ELEMENTS | {spell(each): each for each in expected if not isinstance(each, OpaqueType)}
    match = re.fullmatch(r"tensor<((?:[0-9]{1,18}x)*)(.*)>", text.replace("mxi8", spell(formats.MXINT8)))
    if not match or match[2] not in known:
        raise place.error(f"has an unknown recorded type, {quoted(text)}; write it as MLIR does, with no '?'")
    shape, element = tuple(map(int, match[1].split("x")[:-1])), known[match[2]]
    if isinstance(element, BlockFormat) and not element.holds(shape):
        raise place.error(f"has the recorded type {quoted(text)}, which is not made of whole blocks")
    return None if element in UNSIGNED else TensorType(shape, element)


def unreadable(place: TensorPlace, shape: Shape, kind: str, why: str) -> Stored:
    """Return an array that can be listed, but raises an error when it is read."""

    def refuse() -> Array:
        raise UnsupportedError(f"{place} has type {kind}, {why}")

    return Stored(place, shape, OpaqueType(kind), refuse, is_readable=False)


def shape_in_bytes(shape: Shape, bits: int) -> Shape:
    """Return the shape of an array's raw bytes. It keeps the rows if each is a whole number of bytes."""
    row_bits = math.prod(shape[-1:]) * bits
    return (math.prod(shape) * bits // 8,) if row_bits % 8 else (*shape[:-1], row_bits // 8)


def require_usable_names(path: Path, types: Mapping[str, TensorType]) -> None:
    for name, type_ in types.items():
        if "\0" in name or name.encode(errors="replace").decode() != name:
            raise TensorPlace(path, name).error("has a name that a file cannot hold; rename it")
        if isinstance(type_.element, BlockFormat) and name + SCALE_SUFFIX in types:
            other = quoted(name + SCALE_SUFFIX)
            raise TensorPlace(path, name).error(f"needs the name {other} for its scales, but a tensor has it")


def parts(name: str, tensor: Tensor) -> list[tuple[str, Array]]:
    """Return the name and data of each array that stores a tensor: its values, and then any scales."""
    return [(name, tensor.data)] + ([] if tensor.scales is None else [(name + SCALE_SUFFIX, tensor.scales)])


def require_extra(name: str, path: Path) -> ModuleType:
    """Import the library that the extra of the same name installs."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UsageError(
            f"{path} needs the {name} extra: in tosa-mx's checkout, pip install '.[{name}]'"
        ) from None
