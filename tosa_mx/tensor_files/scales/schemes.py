"""Names the quantisation scheme of an array whose scales we cannot apply."""

import math
from collections.abc import Sequence

from tosa_mx.formats import F4E2M1FN, F8E4M3FN, F8E8M0FNU, I8, MX, UI8, UI32, FloatFormat, NumberFormat
from tosa_mx.ir import OpaqueType
from tosa_mx.tensor_files.elements import known_format
from tosa_mx.tensor_files.scales.names import bears_on_values, mentions_scales
from tosa_mx.tensor_files.scales.signs import holds_integers
from tosa_mx.tensor_files.stored import Shape, Stored

NVFP4 = OpaqueType("NVFP4")  # as GGUF calls it

_MX_BLOCK, _NVFP4_BLOCK = MX[F4E2M1FN].size, 16
_PADDINGS = ((128, 4), (4, 128))  # the tiles of scales that NVIDIA's kernels take
_SWIZZLED_ROW = 16  # each tile is then stored as 32x16
_FP4_PER_WORD: dict[NumberFormat | OpaqueType, int] = {UI8: 2, I8: 2, UI32: 8}


def describe_scheme(values: Stored, companions: Sequence[Stored]) -> str | None:
    """Return a phrase that says how the array's scales differ from MX, or None if that is not clear."""
    name, format = values.place.name, known_format(values)
    if format == NVFP4:
        return "NVFP4, not MX"
    own = [each for each in companions if bears_on_values(each.place.name, name)]
    scales = [each for each in own if mentions_scales(each.place.name) or known_format(each) is F8E8M0FNU]
    if not scales or any(isinstance(each.format, OpaqueType) for each in scales):
        return None
    main = max(scales, key=lambda each: math.prod(each.shape))
    has_nvfp4_shape = _tile(_fp4_shape(values), main.shape) == (1, _NVFP4_BLOCK)
    if has_nvfp4_shape and format in (F4E2M1FN, *_FP4_PER_WORD) and known_format(main) in (F8E4M3FN, UI8):
        return "NVFP4, not MX"
    could_be_mx = known_format(main) in (F8E8M0FNU, UI8)
    if could_be_mx and (swizzling := _describe_swizzling((values.shape, _fp4_shape(values)), main.shape)):
        return swizzling
    return _describe_groups(values, main, has_more=len(own) > 1)


def _describe_swizzling(readings: Sequence[Shape], scales: Shape) -> str | None:
    """Say how the scales seem to be swizzled or padded, or return None if they do not.

    `readings` are the shapes that the values may have, packed or not.
    """
    if any(_tile(shape, scales) in ((1, _MX_BLOCK), (_MX_BLOCK, 1)) for shape in readings):
        return None
    is_swizzled_shape = len(scales) == 1 or (len(scales) > 1 and scales[-1] % _SWIZZLED_ROW == 0)
    if is_swizzled_shape and any(math.prod(shape) == math.prod(scales) * _MX_BLOCK for shape in readings):
        return "there is one for each block, but in another shape, so they may be swizzled"
    for shape in readings:
        if padding := _padding(shape, scales):
            return f"they have padding to {padding[0]}x{padding[1]}, and may be swizzled"
    return None


def _describe_groups(values: Stored, scales: Stored, has_more: bool) -> str | None:
    """Say which elements share a scale, if that is what keeps the array from being MX."""
    if math.prod(scales.shape) == 1:
        return "one scale for the whole tensor, not MX"
    if scales.shape in (values.shape[:-1], (*values.shape[:-1], 1)) and values.shape[-1] != _MX_BLOCK:
        return "one scale for each row, not MX"
    tile = _tile(values.shape, scales.shape)
    if tile is None or holds_integers(values):  # which may be packed, so that the tile is unknown
        return None
    if tile == (_MX_BLOCK, 1):
        return "its blocks run down the columns, and only blocks along the last axis are read"
    if tile != (1, _MX_BLOCK):
        return f"one scale for each {tile[0]}x{tile[1]} tile, not MX"
    if values.shape[-1] % _MX_BLOCK:
        return "its rows end in part of a block"
    if not has_more and isinstance(scales.format, FloatFormat) and scales.format.bits > 8:
        return "they are not all powers of two, so it is not MX"
    return None


def _fp4_shape(values: Stored) -> Shape:
    """Return the shape that the array has if its integers hold packed fp4."""
    per_word = _FP4_PER_WORD.get(known_format(values), 1)
    return (*values.shape[:-1], values.shape[-1] * per_word) if values.shape else ()


def _tile(values: Shape, scales: Shape) -> tuple[int, int] | None:
    """Return how many rows and columns share a scale, or None if no tile explains the two shapes.

    The last tile in each direction may be smaller.
    """
    if len(values) != len(scales) or not values or values[:-2] != scales[:-2]:
        return None
    sizes = []
    for length, count in zip((1, *values)[-2:], (1, *scales)[-2:], strict=True):
        if not 0 < count <= length:
            return None
        size = length // count if length % count == 0 else 1 << (length // count).bit_length()
        if -(-length // size) != count:
            return None
        sizes.append(size)
    return sizes[0], sizes[1]


def _padding(values: Shape, scales: Shape) -> tuple[int, int] | None:
    """Return the tile to which the scales seem to be padded, or None if their count shows no padding."""
    if not values:
        return None
    rows, columns = math.prod(values[:-1]), values[-1]
    # Blocks along the rows, then down the columns. Only the count tells, as swizzling reshapes the scales.
    for needed, padding in zip(
        ((rows, columns // _MX_BLOCK), (rows // _MX_BLOCK, columns)), _PADDINGS, strict=True
    ):
        padded = [count + (-count % step) for count, step in zip(needed, padding, strict=True)]
        if math.prod(scales) == math.prod(padded) > math.prod(needed):
            return padding
    return None
