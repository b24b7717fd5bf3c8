"""The `.npy` format. We parse its header ourselves, since `np.load` refuses some that `np.save` writes."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosa_mx.formats import BF16, F8E5M2, FORMATS, I8, UI8, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, OpaqueType, TensorType
from tosa_mx.numerics import Array, Tensor, format_of
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_NPY_HEADER_BYTES
from tosa_mx.support.output import atomic_file, protecting_inputs, remove, together
from tosa_mx.tensor_files.containers import raw
from tosa_mx.tensor_files.stored import (
    FORMAT_VERSION,
    VOID,
    Axes,
    Contents,
    Put,
    Shape,
    Stored,
    TensorPlace,
    is_narrow,
    parse_type,
    require_version,
    shape_in_bytes,
    with_axis,
)

MAGIC = b"\x93NUMPY"
HEAD_BYTES = 12 + MAX_NPY_HEADER_BYTES

_ALIGNMENT = 64
_DESCRS: dict[str, NumberFormat | OpaqueType] = {
    **{np.dtype(format.storage).str[1:]: format_of(format.storage) for format in FORMATS.values()},
    **{format.ml_dtype: format for format in FORMATS.values() if format.ml_dtype},
    # What `np.save` leaves of ml_dtypes' types. Only one of them has two bytes, and only one has kind `f`.
    "V2": BF16,
    "f1": F8E5M2,
    "V1": VOID,
}


@dataclass(frozen=True)
class NpyHeader:
    descr: str
    fortran_order: bool
    shape: Shape
    size: int  # where the data starts
    recorded: TensorType | None
    axis: str | None


class NpyFile(NamedTuple):
    path: Path
    header: bytes
    array: Array


def parse_header(place: TensorPlace, head: bytes) -> NpyHeader:
    if len(head) < 10 or not head.startswith(MAGIC) or head[6] not in (1, 2, 3):
        raise place.error("is truncated or damaged: it does not start with an npy header")
    start = 10 if head[6] == 1 else 12
    length = int.from_bytes(head[8:start], "little")
    if length > MAX_NPY_HEADER_BYTES:
        raise place.error(f"has a header of {length} bytes, over the limit of {MAX_NPY_HEADER_BYTES}")
    raw.require_held(place, start + length, len(head))
    text = head[start : start + length].decode("latin-1").replace('"', "'")
    descr = re.search(r"'descr' *: *(?:'([^']*)'|\[)", text)
    order = re.search(r"'fortran_order' *: *(True|False)", text)
    shape = re.search(r"'shape' *: *\( *((?:[0-9]{1,20}L? *(?:, *|(?=\))))*)\)", text)
    if not (descr and order and shape):
        raise place.error(f"has a damaged header: {quoted(text.strip())}")
    recorded = axis = None
    if comment := re.search(r"# tosa-mx (\S+) (\S+)(?: axis (\S+))?", text):
        axis = comment[3]
        require_version(place.path or Path(), comment[1])
        recorded = parse_type(place, comment[2])
    sizes = tuple(map(int, re.findall("[0-9]+", shape[1])))
    return NpyHeader(descr[1] or "records", order[1] == "True", sizes, start + length, recorded, axis)


def stored_array(
    place: TensorPlace, header: NpyHeader, file_bytes: int, read_data: Callable[[], Array]
) -> Stored:
    """Describe the array that this header begins. `read_data` returns the bytes after the header."""
    format = _DESCRS.get(header.descr.lstrip("<>|="))
    if format is None:
        return _not_numbers(place, header)
    storage = format if isinstance(format, NumberFormat) else UI8
    needed, held = math.prod(header.shape) * np.dtype(storage.storage).itemsize, file_bytes - header.size
    raw.require_held(place, needed, held)
    if held > needed:
        raise place.error(f"is damaged: its header accounts for {needed} bytes, and {held} follow")

    def read() -> Array:
        values = raw.from_bytes(read_data(), storage, ">" if header.descr.startswith(">") else "<")
        return values.reshape(header.shape, order="F" if header.fortran_order else "C")

    array = Stored(place, header.shape, format, read, header.recorded)
    return array if header.axis is None else with_axis(array, header.axis)


def _not_numbers(place: TensorPlace, header: NpyHeader) -> Stored:
    def refuse() -> Array:
        if header.descr.lstrip("<>|=").startswith("O"):
            raise place.error(
                "holds pickled Python objects, which are never loaded; save an array of numbers"
            )
        raise place.error(
            f"has dtype {quoted(header.descr)}; expected real numbers or codes, of up to 64 bits"
        )

    format, is_text = OpaqueType(clip(header.descr)), header.descr.lstrip("<>|=").startswith(("S", "U"))
    return Stored(place, header.shape, format, refuse, is_readable=False, must_keep_type=is_text)


def as_bytes(
    place: TensorPlace, header: NpyHeader, file_bytes: int, read_data: Callable[[], Array]
) -> Stored | None:
    """Return the raw bytes, in C order, of an array of strings, dates or complex numbers.

    Return None for records and pickled objects, which cannot be copied in that way.
    """
    if not (
        match := re.fullmatch(r"[<>|=]?([SUVcfMm])([1-9][0-9]{0,6})(\[[0-9A-Za-z]{1,9}\])?", header.descr)
    ):
        return None
    size = int(match[2]) * (4 if match[1] == "U" else 1)
    if math.prod(header.shape) * size != file_bytes - header.size:
        return None
    rows = shape_in_bytes(header.shape, 8 * size)

    def read() -> Array:
        items = read_data().view(f"V{size}").reshape(header.shape, order="F" if header.fortran_order else "C")
        return items.ravel().view(np.uint8).reshape(rows)

    return Stored(place, rows, UI8, read)


def header_bytes(
    array: Array, descr: str | None = None, comment: str = "", shape: Shape | None = None
) -> bytes:
    """Return the npy header for an array. `descr` and `shape` override the array's own."""
    shape = array.shape if shape is None else shape
    descr = descr or array.dtype.newbyteorder("<").str
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}{comment}"
    text += " " * (-(len(text) + 11) % _ALIGNMENT) + "\n"
    return MAGIC + b"\1\0" + len(text).to_bytes(2, "little") + text.encode()


def scale_path(path: Path) -> Path:
    return path.with_name(path.stem + SCALE_SUFFIX + path.suffix)


@contextmanager
def open_array(path: Path, name: str) -> Iterator[Stored]:
    with raw.open_input(path) as file:
        place, size = TensorPlace(path, name), raw.file_size(file)
        header = parse_header(place, file.read(HEAD_BYTES))
        yield stored_array(
            place, header, size, lambda: raw.read_bytes(file, place, header.size, size - header.size)
        )


@contextmanager
def open_contents(path: Path) -> Iterator[Contents]:
    """Open `x.npy` as the array `x`, and also `x_scale.npy` if `x` could be the values of an MX tensor."""
    with ExitStack() as stack:
        array = stack.enter_context(open_array(path, path.stem))
        arrays = {path.stem: array}
        if _takes_scales(array.format, array.recorded) and (array.recorded or scale_path(path).exists()):
            name = path.stem + SCALE_SUFFIX
            arrays[name] = stack.enter_context(open_array(scale_path(path), name))
        yield Contents(arrays)


def _takes_scales(format: NumberFormat | OpaqueType, recorded: TensorType | None) -> bool:
    if recorded is not None:
        return isinstance(recorded.element, BlockFormat)
    return is_narrow(format) or format in (VOID, UI8, I8)


def _has_own_scales(path: Path) -> bool:
    """Return whether this file and the scales beside it are a pair that tosa-mx wrote."""
    with protecting_inputs(False), suppress(UsageError), open_contents(path) as contents:
        values, *scales = contents.arrays.values()
        if values.recorded is not None and isinstance(block := values.recorded.element, BlockFormat):
            return block.holds(values.shape) and (scales[0].format, scales[0].shape) == (
                UI8,
                block.scale_shape(values.shape),
            )
    return False


def write_files(files: Iterable[NpyFile]) -> None:
    """Write the files, so that none appears until all are complete."""
    with together():
        for path, header, array in files:
            with atomic_file(path) as file:
                raw.write_array(file, array, header)


@contextmanager
def writer(
    path: Path, types: Mapping[str, TensorType], metadata: Mapping[str, Any], axes: Axes
) -> Iterator[Put]:
    if len(types) != 1:
        raise UsageError(
            f"{path} can hold one tensor, not {len(types)}; pick one with --select, or write an .npz"
        )

    ((name, type_),) = types.items()
    format = value_format(type_.element)
    assert isinstance(format, NumberFormat)
    # The header is a Python literal, so a comment can hold a type that the dtype does not tell.
    dtype_tells_type = type_.element is format_of(format.storage)
    comment = "" if dtype_tells_type else f" # tosa-mx {FORMAT_VERSION} {type_}"
    comment += f" axis {axes[name]}" if axes else ""

    scales = scale_path(path)
    replaces_pair = _has_own_scales(path)
    if (
        os.path.lexists(scales)
        and not replaces_pair
        and _takes_scales(format, None if dtype_tells_type else type_)
    ):
        fate = "be read as its scales" if dtype_tells_type else "be replaced by its scales"
        raise UsageError(f"cannot write {path}: {scales} would {fate}; remove that, or choose another name")

    def put(name: str, tensor: Tensor) -> None:
        files = [NpyFile(path, header_bytes(tensor.data, comment=comment), tensor.data)]
        with together():
            if tensor.scales is not None:
                files.append(NpyFile(scales, header_bytes(tensor.scales), tensor.scales))
            elif replaces_pair:
                remove(scales)
            write_files(files)

    yield put
