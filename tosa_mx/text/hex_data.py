"""Reads constants that are written as a hex string. Each element takes whole bytes, little-endian."""

import string
from binascii import b2a_base64, hexlify, unhexlify
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tosa_mx.formats import BOOL, I4, NumberFormat
from tosa_mx.text.problems import TextCode, bad_literal, problem_at

Decoder = Callable[[], bytes]

_HEX_DIGITS = b"0123456789abcdefABCDEF"
_TO_BOOL = bytes([0] + [1] * 255)
_LOW_NIBBLE = bytes(byte & 0xF for byte in range(256))
_CHUNK_DIGITS = 1 << 16  # This must be even, and small enough to stay in the cache.

# Hex splits bytes into 4-bit digits and base64 into 6-bit digits, so they can unpack codes without numpy. For
# each width, this gives the encoder and its alphabet.
PACKED_WIDTHS: dict[int, tuple[Callable[[bytes], bytes], str]] = {
    4: (hexlify, "0123456789abcdef"),
    6: (
        partial(b2a_base64, newline=False),
        f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/",
    ),
}


class HexDigits(NamedTuple):
    """A range of the source text. It is not copied, so that a model's weights are never held twice."""

    text: str
    start: int
    end: int

    @classmethod
    def quoted_at(cls, text: str, quote: int, end: int) -> "HexDigits":
        """Validate the string `"0x..."` at `quote`, and return its digits without decoding them."""
        start, end = quote + len('"0x'), end - len('"')
        pieces = (text[at : min(at + _CHUNK_DIGITS, end)] for at in range(start, end, _CHUNK_DIGITS))
        if not (text.startswith('"0x', quote) and all(map(_is_hex, pieces))):
            raise bad_literal(quote, 'expected "0x" and an even number of hex digits')
        return cls(text, start, end)

    @property
    def byte_count(self) -> int:
        return (self.end - self.start) // 2

    def decode(self) -> bytes:
        return unhexlify(self.text[self.start : self.end])


def _is_hex(digits: str) -> bool:
    try:
        unhexlify(digits)
    except ValueError:
        return False
    return True


def hex_decoder(digits: HexDigits, format: NumberFormat, count: int) -> Decoder:
    """Return a decoder for the digits, which must hold `count` elements or a single one to repeat."""
    if format is BOOL:
        return _bool_decoder(digits, count)
    if digits.byte_count not in (format.code_bytes, count * format.code_bytes):
        packed = format.bits < 8 and digits.byte_count == -(-count * format.bits // 8)
        raise bad_literal(
            digits.start,
            f"{count} elements of {format} take {count * format.code_bytes} bytes, not {digits.byte_count}",
            "MLIR text never packs: give each element a byte of its own" if packed else None,
        )
    if format.bits >= 8:
        return digits.decode
    sign_extension = b"fF" if format is I4 else b""
    allowed = _HEX_DIGITS[: 1 << (format.bits - 4)] + sign_extension
    high_nibbles = digits.text[digits.start : digits.end : 2].encode()
    if stray := high_nibbles.translate(None, allowed):
        index = high_nibbles.index(stray[0])
        message = f"element {index} has bits set above the {format.bits} of {format}"
        raise bad_literal(digits.start + 2 * index, message)
    return (lambda: digits.decode().translate(_LOW_NIBBLE)) if format is I4 else digits.decode


def packed_decoder(digits: HexDigits, bits: int, count: int) -> Decoder:
    """Return a decoder for codes that are packed end to end, least significant bit first."""
    spell, alphabet = PACKED_WIDTHS[bits]

    def decode() -> bytes:
        data = digits.decode() + bytes(-digits.byte_count % 3)  # base 64 takes three bytes at a time
        # Hex and base64 both start from the most significant bit, hence the reversals.
        spelled = spell(data[::-1])[::-1]
        return spelled[:count].translate(bytes.maketrans(alphabet.encode(), bytes(range(1 << bits))))

    return decode


def _bool_decoder(digits: HexDigits, count: int) -> Decoder:
    """Return a decoder for an i1 hex string.

    LLVM 21 and 22 pack eight elements into a byte, and later releases use a byte for each. The length usually
    shows which was meant. If it does not, and the two readings differ, the string is refused.
    """
    unpacked = digits.byte_count in (1, count)
    packed = digits.byte_count == -(-count // 8)

    def one_to_a_byte() -> bytes:
        return digits.decode().translate(_TO_BOOL)

    def eight_to_a_byte() -> bytes:
        spread = [bytes((byte >> bit) & 1 for bit in range(8)) for byte in range(256)]
        return b"".join(map(spread.__getitem__, digits.decode()))[:count]

    if unpacked and packed and set(eight_to_a_byte()) != set(one_to_a_byte()):
        old, new = list(eight_to_a_byte()), list(one_to_a_byte() * count)
        message = f"this i1 hex string is ambiguous: it is {old} up to LLVM 22, and {new} from LLVM 23 on"
        remedy = "write the elements as a list of true and false"
        raise problem_at(digits.start, TextCode.AMBIGUOUS, message, remedy)
    if not (unpacked or packed):
        message = (
            f"{count} elements of i1 take {count} bytes, or {-(-count // 8)} packed, not {digits.byte_count}"
        )
        raise bad_literal(digits.start, message)
    return one_to_a_byte if unpacked else eight_to_a_byte
