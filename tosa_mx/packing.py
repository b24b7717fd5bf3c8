"""Packs narrow codes into a flat stream of bits, with the first element in the lowest bits.

This is the layout of MLIR's narrow-type emulation, and of fp4 and fp6 in a TOSA flatbuffer.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.numerics import CHUNK_ELEMENTS, Array, as_array, format_of, slices
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError

__all__ = ["load", "pack", "packed_size", "store", "unpack"]

Packed = Array | bytes | bytearray | memoryview


def packed_size(count: int, bits: int, container_bits: int = 8) -> int:
    """Return the number of containers that `count` codes take.

    Args:
        count: The number of codes.
        bits: The width of a code.
        container_bits: 8 or 32.
    """
    count, bits = _checked_natural(count, "count"), _checked_width(bits)
    if _checked_natural(container_bits, "container_bits") not in (8, 32):
        raise UsageError(f"container_bits must be 8 or 32, not {container_bits}")
    return -(-count * bits // int(container_bits))


def pack(codes: ArrayLike, bits: int, container_bits: int = 8) -> Array:
    """Flatten codes in row-major order into uint8 or uint32 containers. Spare bits at the end are zero.

    Args:
        codes: Integers that fit in `bits`.
        bits: The width of a code.
        container_bits: 8 or 32.
    """
    bits = _checked_width(bits)
    flat = _codes(codes, bits)
    containers = np.zeros(packed_size(flat.size, bits, container_bits), f"<u{container_bits // 8}")
    _regroup(flat, bits, containers.view(np.uint8)[: packed_size(flat.size, bits)], 8)
    return containers.astype(containers.dtype.newbyteorder("="), copy=False)


def unpack(data: Packed | ArrayLike, bits: int, count: int) -> Array:
    """Return the first `count` codes, as a flat uint8 array.

    Args:
        data: Packed codes: bytes, or an array of 8- or 32-bit containers.
        bits: The width of a code.
        count: How many codes to take.
    """
    bits, containers = _checked_width(bits), _containers(data)
    needed = packed_size(count, bits)
    if containers.nbytes < needed:
        raise UsageError(
            f"{count} codes of {bits} bits take {needed} bytes, but there are {containers.nbytes}"
        )
    stream = np.ascontiguousarray(containers, containers.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    codes = np.empty(count, np.uint8)
    _regroup(stream[:needed], 8, codes, bits)
    return codes


def load(data: Packed, bits: int, index: int) -> int:
    """Return the code at a flat index.

    Args:
        data: As for `unpack`.
        bits: The width of a code.
        index: The position of the code, counted in codes.
    """
    containers = _containers(data)
    places = _bit_positions(containers, bits, index)
    return sum(((int(containers.flat[at]) >> shift) & 1) << bit for bit, (at, shift) in enumerate(places))


def store(data: Packed, bits: int, index: int, code: int) -> None:
    """Replace the code at a flat index, in place. Every other bit stays as it is.

    Args:
        data: A bytearray, or a writeable array of 8- or 32-bit containers.
        bits: The width of a code.
        index: The position of the code, counted in codes.
        code: An integer that fits in `bits`.
    """
    containers = _containers(data)
    if not isinstance(data, np.ndarray | bytearray | memoryview) or not containers.flags.writeable:
        raise UsageError("store needs data that it can write to: a bytearray or a writeable array")
    places = _bit_positions(containers, bits, index)
    codes = _codes(code, _checked_width(bits))
    if codes.size != 1:
        raise UsageError(f"store takes one code, not {codes.size}")
    for bit, (at, shift) in enumerate(places):
        others = int(containers.flat[at]) & ~(1 << shift)
        containers.flat[at] = others | (((int(codes[0]) >> bit) & 1) << shift)


def _regroup(source: Array, source_bits: int, target: Array, target_bits: int) -> None:
    """Fill `target` with the stream of bits in `source`, cut into fields of another width."""
    # After this many bits, fields of both widths are aligned again.
    group_bits = math.lcm(source_bits, target_bits)
    source_fields, target_fields = group_bits // source_bits, group_bits // target_bits
    word = np.min_scalar_type((1 << group_bits) - 1)
    for part in slices(-(-source.size // source_fields), CHUNK_ELEMENTS):
        fields = source[part.start * source_fields : part.stop * source_fields]
        groups = np.zeros(-(-fields.size // source_fields), word)
        for place in range(source_fields):
            column = fields[place::source_fields]
            groups[: column.size] |= column.astype(word) << (place * source_bits)
        fields = target[part.start * target_fields : part.stop * target_fields]
        for place in range(target_fields):
            column = fields[place::target_fields]
            column[:] = (groups[: column.size] >> (place * target_bits)) & ((1 << target_bits) - 1)


def _bit_positions(containers: Array, bits: int, index: int) -> list[tuple[int, int]]:
    """Return, for each bit of one code, the index of its container and its position in that container."""
    bits, index = _checked_width(bits), _checked_natural(index, "index")
    count = containers.nbytes * 8 // bits
    if index >= count:
        raise UsageError(f"index {index} is past the end: the data holds {count} codes of {bits} bits")
    return [divmod(index * bits + bit, containers.itemsize * 8) for bit in range(bits)]


def _containers(data: Packed | ArrayLike) -> Array:
    """Return the data as an array of unsigned containers. A buffer is viewed, never copied."""
    if isinstance(data, bytes | bytearray | memoryview):
        data = np.asarray(memoryview(data))
    if not hasattr(data, "dtype"):  # Python integers have no width, so they are taken as bytes.
        return _codes(data, 8)
    if not isinstance(data, np.ndarray):
        data = as_array(data, "the packed data")
    if data.dtype.kind not in "iu" or data.itemsize not in (1, 4):
        raise UsageError(f"packed data must be bytes, or 8- or 32-bit integers, not {clip(str(data.dtype))}")
    if hasattr(data, "mask"):
        raise UsageError("the packed data is a masked array; choose its masked entries with .filled()")
    return data.view(f"{data.dtype.byteorder}u{data.itemsize}")


def _codes(codes: ArrayLike, bits: int) -> Array:
    array = as_array(
        np.frombuffer(codes, np.uint8) if isinstance(codes, bytes) else codes, "the codes"
    ).reshape(-1)
    if array.size and array.dtype.kind not in "biu":
        if not _is_narrow_type(array.dtype, bits):
            raise UsageError(f"codes of {bits} bits must be integers, not {clip(str(array.dtype))}")
        array = array.view(np.uint8)
    if array.size and (int(array.max()) >> bits or array.min() < 0):
        index = np.argmax((array < 0) | (array >= (1 << bits)))
        raise UsageError(
            f"code {int(array[index])} at flat index {index} does not fit in {bits} unsigned bits"
        )
    return array.astype(np.uint8, copy=False)


def _is_narrow_type(dtype: np.dtype[Any], bits: int) -> bool:
    """Return whether `dtype` is an ml_dtypes type whose bytes hold codes of this width."""
    try:
        return format_of(dtype).bits == bits
    except UsageError:
        return False


def _checked_width(bits: int) -> int:
    if not 1 <= _checked_natural(bits, "bits") <= 8:
        raise UsageError(f"bits must be from 1 to 8, not {bits}")
    return int(bits)


def _checked_natural(number: object, what: str) -> int:
    if isinstance(number, bool) or not isinstance(number, int | np.integer) or number < 0:
        raise UsageError(f"{what} must be an integer, 0 or more, not {clip(repr(number))}")
    return int(number)
