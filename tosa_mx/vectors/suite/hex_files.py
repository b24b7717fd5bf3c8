"""`$readmemh` files. A line is one word: a block with lane 0 in its low bits, and its scale on top."""

import codecs
import math
import os
import re
from pathlib import Path

import numpy as np

from tosa_mx.designs import codes_of, tensor_of
from tosa_mx.formats import BlockFormat
from tosa_mx.numerics import NAN_SCALE, Tensor
from tosa_mx.packing import pack, unpack
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_HEX_BYTES
from tosa_mx.support.output import note_input
from tosa_mx.vectors.suite.forms import WordFormat

_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_HEX = b"0123456789abcdef"
_UNKNOWN_AS_ZERO = bytes.maketrans(b"xz", b"00")


def write_hex(path: Path, format: WordFormat, tensor: Tensor) -> None:
    codes, bits = codes_of(tensor).reshape(-1, format.lanes), format.lane_bits
    if format.is_packed:
        words = pack(codes.reshape(-1), bits).reshape(len(codes), -1)
    else:
        words = np.ascontiguousarray(codes, codes.dtype.newbyteorder("<")).view(np.uint8)
    if tensor.scales is not None:
        words = np.column_stack([words, tensor.scales.reshape(-1)])
    digits = np.frombuffer(words[:, ::-1].tobytes().hex().encode(), np.uint8).reshape(len(words), -1)
    digits = digits[:, -math.ceil(format.bits / 4) :]
    if tensor.scales is not None:
        digits = np.insert(digits, 2, ord("_"), axis=1)
    path.write_bytes(np.insert(digits, digits.shape[1], ord("\n"), axis=1).tobytes())


def read_hex(path: Path, format: WordFormat) -> Tensor:
    """Read a file, allowing what simulators write: comments, addresses, short words, and x in a NaN block."""
    shape, element, bits = format.shape, format.element, format.bits
    count, scaled = math.prod(shape) // format.lanes, isinstance(element, BlockFormat)
    words = _words(path, max(MAX_HEX_BYTES, count * (math.ceil(bits / 4) + len("_\r\n"))))
    while len(words) > count and not words[-1].strip(b"x"):  # the unused end of a larger memory
        words.pop()
    if len(words) != count:
        raise UsageError(f"{path} holds {len(words)} words; expected {count}, each of {bits} bits")
    width = 2 * math.ceil(bits / 8)
    for number, word in enumerate(words):
        words[number] = word = word.lstrip(b"0").rjust(width, b"0")
        if scaled and word.startswith(b"%02x" % NAN_SCALE):  # a NaN block's elements may be anything
            words[number] = word = word.translate(_UNKNOWN_AS_ZERO)
        if word.translate(None, _HEX) or int(word, 16) >> bits:
            undriven = set(word.translate(None, _HEX)) in ({*b"x"}, {*b"z"}, {*b"xz"})
            problem = "has unknown (x or z) bits" if undriven else f"is not a number of {bits} bits in hex"
            raise UsageError(f"{path}: word {number}, {quoted(clip(word.decode('latin-1'), 80))}, {problem}")
    data = np.frombuffer(bytes.fromhex(b"".join(words).decode()), np.uint8).reshape(count, -1)[:, ::-1]
    scales = None
    if isinstance(element, BlockFormat):
        data, scales, element = data[:, :-1], data[:, -1].reshape(element.scale_shape(shape)), element.value
    data = np.ascontiguousarray(data)
    if format.is_packed:
        codes = unpack(data.reshape(-1), format.lane_bits, count * format.lanes)
    else:
        codes = data.view(f"<u{element.code_bytes}")
    return tensor_of(codes.reshape(shape), element, scales)


def _words(path: Path, most_bytes: int) -> list[bytes]:
    with path.open("rb") as file:
        note_input(path, os.fstat(file.fileno()))
        text = file.read(most_bytes + 1)
    if len(text) > most_bytes:
        raise UsageError(f"{path} is larger than the limit of {most_bytes} bytes")
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(f"{path} is in UTF-16; write it as ASCII")
    text = _COMMENT.sub(b" ", text.removeprefix(codecs.BOM_UTF8)).lower().replace(b"_", b"")
    words: list[bytes] = []
    for word in text.split():
        if not word.startswith(b"@"):
            words.append(word)
        elif word[1:].lstrip(b"0") != (b"%x" % len(words)).lstrip(b"0"):
            raise UsageError(
                f"{path}: the address {quoted(word.decode('latin-1'))} is not that of word {len(words)}"
            )
    if words and all(word.startswith(b"0x") for word in words):
        raise UsageError(f"{path}: every word starts with 0x, where $readmemh would read x as unknown bits")
    if not text[-1:].isspace() and _last_is_truncated(words):
        raise UsageError(f"{path} is truncated: it ends in the middle of word {len(words) - 1}")
    return words


def _last_is_truncated(words: list[bytes]) -> bool:
    """Return whether the last word is truncated. That shows only in a file that writes leading zeros."""
    widths = {len(word) for word in words[:-1]}
    padded = any(word.startswith(b"0") for word in words[:-1])
    return padded and len(widths) == 1 and len(words[-1]) < min(widths)
