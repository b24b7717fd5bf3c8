"""The types and the data of a flatbuffer's tensors and shapes."""

import math
from functools import partial

import numpy as np

from tosa_mx import packing
from tosa_mx.flatbuffer.problems import malformed
from tosa_mx.flatbuffer.records import Buffer
from tosa_mx.flatbuffer.schema import ALIGNMENT, FORMAT_OF_DTYPE, UNKNOWN_SIZE, Record
from tosa_mx.formats import BOOL, INDEX, MX, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import Constant, OpaqueType, ShapeType, TensorType, block_shape
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Problem
from tosa_mx.support.limits import MAX_STORED_RANK


def type_of(tensor: Record) -> TensorType | ShapeType:
    if "rank" in tensor:
        return ShapeType(_checked_rank(tensor, tensor["rank"]))
    sizes = tensor["shape"]
    _checked_rank(tensor, len(sizes))
    if min(sizes, default=0) < UNKNOWN_SIZE:
        raise _malformed(tensor, f"has a dimension of {min(sizes)}")
    if tensor["type"] == "SHAPE" and len(sizes) <= 1 and UNKNOWN_SIZE not in sizes:
        # Files used this form before shapes had a table of their own.
        return ShapeType(_checked_rank(tensor, sum(sizes)))
    shape = tuple(None if size == UNKNOWN_SIZE else size for size in sizes)
    return TensorType(None if tensor["is_unranked"] else shape, _element(tensor))


def _checked_rank(tensor: Record, rank: int) -> int:
    if rank > MAX_STORED_RANK:
        raise _malformed(tensor, f"has {rank:,} dimensions; no level allows even {MAX_STORED_RANK}")
    return rank


def _element(tensor: Record) -> NumberFormat | BlockFormat:
    format = FORMAT_OF_DTYPE.get(tensor["type"])
    if format is None:
        raise _malformed(tensor, f"has the element type {tensor['type']}, which is none of TOSA's")
    shape, scale = tensor["block_shape"], tensor["scale_type"]
    if shape == scale == "UNKNOWN":
        return format
    block = MX.get(format)
    if block is None or shape != block_shape(block) or FORMAT_OF_DTYPE.get(scale) is not block.scale:
        parts = f"{shape}:{scale}:{tensor['type']}"
        raise _malformed(tensor, f"has the block-scaled type {parts}, which is none of TOSA's")
    return block


def has_data(tensor: Record) -> bool:
    return bool(tensor["data"]) or tensor["offset"] > 1


def trim_zero_points(block: Record) -> list[Problem]:
    """Trim the oversized weight zero points that ExecuTorch writes, and return a warning for each.

    ExecuTorch stores a zero for each channel, although the zero point's shape is [1].
    """
    names = {
        each["inputs"][-1] for each in block["operators"] if "CONV" in str(each["op"]) and each["inputs"]
    }
    warnings = []
    for tensor in block["tensors"]:
        data = tensor["data"]
        if (
            tensor["name"] in names
            and list(tensor["shape"]) == [1]
            and len(data) > ALIGNMENT
            and not any(data)
        ):
            tensor["data"] = data[:ALIGNMENT]
            message = (
                f"the zero point {quoted(tensor['name'])} stores a zero for each channel, "
                "but TOSA has one for all; it is read as 0, as in Arm's model"
            )
            warnings.append(Problem("beyond-specification", message, severity="warning"))
    return warnings


def read_constant(tensor: Record, buffer: Buffer) -> Constant:
    type_ = type_of(tensor)
    if isinstance(type_, ShapeType):
        type_ = TensorType((type_.length,), INDEX)
    shape = type_.static_shape
    if shape is None:
        raise _malformed(tensor, "is a constant, but its shape is not known")
    count, element, scales = math.prod(shape), type_.element, None
    assert not isinstance(element, OpaqueType)
    if isinstance(element, BlockFormat):
        if not element.holds(shape):
            message = f"is block-scaled, but its last dimension is not a multiple of {element.size}"
            raise _malformed(tensor, message)
        scales = bytes(_data(tensor, "scale_", count // element.size * element.scale.code_bytes, buffer))
    format = value_format(element)
    size = packing.packed_size(count, format.bits) if _is_packed(format) else count * format.code_bytes
    return Constant(type_, partial(from_stored, _data(tensor, "", size, buffer), count, format), scales)


def from_stored(stored: memoryview, count: int, format: NumberFormat) -> bytes | memoryview:
    """Convert data from a flatbuffer's layout to that of a `Constant`."""
    if format is BOOL:
        return np.frombuffer(stored, np.uint8).astype(bool).tobytes()
    return packing.unpack(stored, format.bits, count).tobytes() if _is_packed(format) else stored


def to_stored(codes: bytes | memoryview, format: NumberFormat) -> bytes | memoryview:
    """Convert data from the layout of a `Constant` to a flatbuffer's."""
    if not _is_packed(format):
        return codes
    return packing.pack(np.frombuffer(codes, np.uint8), format.bits).tobytes()


def _is_packed(format: NumberFormat) -> bool:
    return format.bits < 8 and format is not BOOL


def _data(tensor: Record, prefix: str, size: int, buffer: Buffer) -> memoryview:
    """Return the `size` bytes of a tensor's data, or of its scales if `prefix` is "scale_".

    A file of over 2 GB keeps the bytes after the flatbuffer. An offset of 0 or 1 means they are inline.
    """
    offset = tensor.get(f"{prefix}offset", 0)
    data: memoryview = buffer.span(offset, tensor[f"{prefix}size"]) if offset > 1 else tensor[f"{prefix}data"]
    # Any excess beyond padding would mean that the data is not in the layout that we assume.
    if not size <= len(data) <= max(size + (-size % ALIGNMENT), ALIGNMENT):
        what = "scales" if prefix else "data"
        message = f"has {len(data):,} bytes of {what}, but {clip(str(type_of(tensor)), 120)} takes {size:,}"
        raise _malformed(tensor, message)
    return buffer.use(data[:size])


def _malformed(tensor: Record, problem: str) -> Problem:
    return malformed(f"the tensor {quoted(tensor['name'])} {problem}")
