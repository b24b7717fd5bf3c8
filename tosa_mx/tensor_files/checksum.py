"""The CRC-32 of a zip member, several times faster than zlib computes it."""

import zlib

from tosa_mx.numerics.tensor import Array

# CRC-32 is a remainder modulo a polynomial that divides x^91639 + x^41678 + 1, and so divides its eighth
# power too. Hence a byte can be dropped from the front of a message, without changing the remainder, by
# XORing it into the two bytes at these distances. numpy does that to long runs at the speed of the cache.
_FAR = 91639
_NEAR = _FAR - 41678
_ALL_ONES = 0xFFFFFFFF


def crc32(piece: Array, previous: int = 0) -> int:
    """`zlib.crc32` of a flat uint8 array, which is copied and so should be small."""
    if piece.size < 2 * _FAR:
        return zlib.crc32(piece.data, previous)
    work = piece.copy()
    work[:4].view("<u4")[0] ^= previous ^ _ALL_ONES  # the initial state counts as part of the message
    front, near, far = work[:-_FAR], work[_NEAR : _NEAR - _FAR], work[_FAR:]
    for start in range(0, front.size, _NEAR):
        run = slice(start, start + _NEAR)
        near[run] ^= front[run]
        far[run] ^= front[run]
    return zlib.crc32(work[-_FAR:].data, _ALL_ONES)
