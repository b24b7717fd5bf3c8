"""The ways in which checkpoints store an MX tensor as two arrays, of values and of scales.

In all of them the blocks lie along the last axis, packed codes start in the lowest bits, and a value is
multiplied by its scale, even by one named `scale_inv`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import (
    BF16,
    F4E2M1FN,
    F6E2M3FN,
    F8E4M3FN,
    F8E8M0FNU,
    F16,
    F32,
    F64,
    I8,
    MX,
    UI8,
    UI32,
    BlockFormat,
    NumberFormat,
)
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Array, decode, encode
from tosa_mx.packing import packed_size, unpack
from tosa_mx.tensor_files.elements import known_format
from tosa_mx.tensor_files.stored import BYTES, Stored

_FLOATS = (F32, BF16, F16, F64)


@dataclass(frozen=True)
class CheckpointLayout:
    """How one library names and packs the two arrays of an MX tensor.

    Values need not be packed in the library's way if their dtype is an MX type or the user names their type.
    """

    values: str  # how the name of each array ends
    scales: str
    plain: str = ""  # how the name of the whole tensor ends
    words: NumberFormat | None = None  # the integer type in which the library packs codes
    packs: tuple[NumberFormat, ...] = ()  # the types that it packs, which their widths tell apart
    row_per_block: bool = False  # whether the values have one more dimension than the scales


_OURS = CheckpointLayout("", SCALE_SUFFIX)  # compressed-tensors stores MXFP8 in this way too.
LAYOUTS = (
    _OURS,
    CheckpointLayout("_blocks", "_scales", words=UI8, packs=(F4E2M1FN,), row_per_block=True),  # gpt-oss
    CheckpointLayout(".blocks", ".scales", words=UI8, packs=(F4E2M1FN,), row_per_block=True),  # gpt-oss
    CheckpointLayout("_packed", "_scale", words=UI8, packs=(F4E2M1FN, F6E2M3FN)),  # compressed-tensors
    CheckpointLayout(".weight", ".scales", ".weight", words=UI32, packs=(F4E2M1FN, F8E4M3FN)),  # MLX
    CheckpointLayout(".weight", ".scale", ".weight", words=I8, packs=(F4E2M1FN,)),  # DeepSeek
    CheckpointLayout("_weight_qdata", "_weight_scale", "weight", words=UI8, packs=(F4E2M1FN,)),  # torchao
    CheckpointLayout("", "_scale_inv", words=I8, packs=(F4E2M1FN,)),  # transformers
)


class Pair(NamedTuple):
    """The two arrays of an MX tensor. Both read as unpacked codes, and keep the names that the file has."""

    name: str
    type: TensorType
    values: Stored
    scales: Stored
    layout: CheckpointLayout


def find_pair(
    name: str,
    arrays: Mapping[str, Stored],
    bare_codes: NumberFormat | None,
    max_bytes: int,
    *,
    is_declared: bool,
) -> Pair | None:
    """Return the MX tensor whose values are the array of that name, or None if there is none.

    `is_declared` says that a configuration calls the checkpoint quantised.
    """
    values = arrays[name]
    for layout in LAYOUTS:
        stem = name.removesuffix(layout.values)
        scales, plain = arrays.get(stem + layout.scales), stem + layout.plain
        if not name.endswith(layout.values) or scales is None or (plain != name and plain in arrays):
            continue
        # We record an MX tensor as one tensor, except in a copy that keeps the layout of a configuration.
        is_recorded_apart = values.recorded and scales.recorded and is_ours(layout, scales)
        if is_recorded_apart and not is_declared and bare_codes is not known_format(values):
            continue
        for block in _blocks_to_try(layout, values, scales, bare_codes):
            codes = _value_codes(layout, values, scales, block)
            if codes and (scale_codes := _scale_codes(scales, max_bytes)):
                return Pair(plain, TensorType(codes.shape, block), codes, scale_codes, layout)
    return None


def is_ours(layout: CheckpointLayout, scales: Stored) -> bool:
    """Return whether a pair has tosa-mx's own layout: `x`, with codes for its scales in `x_scale`."""
    return layout is _OURS and known_format(scales) in (F8E8M0FNU, *BYTES)


def _blocks_to_try(
    layout: CheckpointLayout, values: Stored, scales: Stored, bare_codes: NumberFormat | None
) -> list[BlockFormat]:
    format = known_format(values)
    if isinstance(format, NumberFormat) and format in MX:
        return [MX[format]]
    blocks = [MX[bare_codes]] if bare_codes in MX and format in (*BYTES, I8, layout.words) else []
    # With float scales, words of other types are likelier to hold the integers of another scheme.
    if format is layout.words and (format is UI8 or known_format(scales) not in _FLOATS):
        blocks += [MX[each] for each in layout.packs]
    return blocks


def _value_codes(
    layout: CheckpointLayout, values: Stored, scales: Stored, block: BlockFormat
) -> Stored | None:
    """Return the values as unpacked codes, or None unless there is one block of them for each scale."""
    if not scales.shape:
        return None
    *outer, count = scales.shape
    shape, bits = (*outer, count * block.size), block.value.bits
    format = known_format(values)
    if values.shape == shape and format not in (I8, layout.words) and not layout.row_per_block:
        return values  # one code to an entry
    if format not in (UI8, I8, layout.words):
        return None
    words = packed_size(block.size, bits, 32 if format is UI32 else 8)
    if values.shape != ((*outer, count, words) if layout.row_per_block else (*outer, count * words)):
        return None

    def read() -> Array:
        return unpack(values.read(), bits, math.prod(shape)).reshape(shape)

    return Stored(values.place, shape, block.value, read)


def _scale_codes(scales: Stored, max_bytes: int) -> Stored | None:
    """Return the scales as f8E8M0FNU codes, or None unless that type holds each of them exactly."""
    format = known_format(scales)
    if format in (F8E8M0FNU, *BYTES):
        return scales
    if not isinstance(format, NumberFormat) or format not in _FLOATS:
        return None
    fractions, exponents = np.frexp(decode(scales.load(max_bytes), format))
    if not ((fractions == 0.5) & (np.abs(exponents - 1) <= F8E8M0FNU.bias)).all():
        return None
    return Stored(
        scales.place, scales.shape, F8E8M0FNU, lambda: encode(decode(scales.read(), format), F8E8M0FNU)
    )
