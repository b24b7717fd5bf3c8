"""Packs fp4 and fp6 along the last axis, least significant bit first, padding each row to whole bytes.

Arm's tools take these types only in rows of whole blocks, which need no padding.
"""

import math

import numpy as np

from tosa_mx.formats import FloatFormat, NumberFormat
from tosa_mx.numerics import Array
from tosa_mx.packing import pack, packed_size, unpack
from tosa_mx.tensor_files.stored import Shape, TensorPlace


def is_packable(format: NumberFormat) -> bool:
    return isinstance(format, FloatFormat) and format.bits < 8


def pack_rows(codes: Array, bits: int) -> Array:
    if not codes.shape:
        return codes
    *outer, count = codes.shape
    whole = _pad_rows(codes, -count % _group(bits))
    data = pack(whole.reshape(-1), bits).reshape(*outer, whole.shape[-1] * bits // 8)
    return data[..., : packed_size(count, bits)]


def unpack_rows(place: TensorPlace, data: Array, bits: int, shape: Shape) -> Array:
    """Unpack bytes into codes of this shape. `data` has a row for each row of codes, or is flat."""
    count = shape[-1] if data.ndim == len(shape) else math.prod(shape)
    padded = count + (-count % _group(bits))
    whole = _pad_rows(data, padded * bits // 8 - data.shape[-1])
    codes = unpack(whole.reshape(-1), bits, whole.size * 8 // bits).reshape(*data.shape[:-1], padded)
    if codes[..., count:].any():
        raise place.error(f"has stray bits in the padding after a row of {count} packed codes")
    return codes[..., :count].reshape(shape)


def _group(bits: int) -> int:
    """Return the smallest number of codes that fills a whole number of bytes."""
    return 8 // math.gcd(8, bits)


def _pad_rows(array: Array, count: int) -> Array:
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, count)]) if count else array
