"""The header of a GGUF file.

The library's reader trusts the counts in it: a short file that claims a long array makes it run until memory
is gone. It also builds several numpy arrays for each token of a vocabulary. Its writer loses empty arrays,
and the types within nested ones.
"""

import struct
from collections.abc import Mapping, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_FILE_RANK, MAX_GGUF_HEADER_ITEMS, MAX_GGUF_NESTING
from tosa_mx.tensor_files.containers.raw import file_size
from tosa_mx.tensor_files.stored import Shape

MAGIC = b"GGUF"
ALIGNMENT_KEY = "general.alignment"
ALIGNMENT = 32  # unless that key says otherwise

_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}


class MetadataValue(NamedTuple):
    content: Any  # a number, bytes, or a list; an array within an array is a MetadataValue again
    type: int
    item_type: int | None = None  # of an array


class TensorInfo(NamedTuple):
    name: str
    shape: Shape
    type: int
    offset: int  # from `GgufHeader.data_start`


class GgufHeader:
    def __init__(self, path: Path, file: BufferedReader) -> None:
        self._path, self._file = path, file
        self._bytes_left, self._items_left = file_size(file), MAX_GGUF_HEADER_ITEMS
        self._reading = "the header"
        if self._bytes(4) != MAGIC:
            raise UsageError(f"{path} is not a GGUF file")
        version = self._bytes(4)
        self.byte_order = ">" if version.startswith(b"\0") else "<"
        if (number := struct.unpack(self.byte_order + "I", version)[0]) not in (2, 3):
            raise UsageError(f"{path} is GGUF version {number}; versions 2 and 3 are supported")
        tensor_count, key_count = self._count(weight=10), self._count(weight=10)
        self.metadata = dict(self._key_and_value() for _ in range(key_count))
        self.tensors = [self._tensor() for _ in range(tensor_count)]
        alignment = self.metadata.get(ALIGNMENT_KEY, MetadataValue(ALIGNMENT, 4)).content
        if not isinstance(alignment, int) or alignment <= 0 or alignment.bit_count() != 1:
            raise UsageError(f"{path} is damaged: {ALIGNMENT_KEY} is not a power of two")
        self.alignment = alignment
        self.data_start = file.tell() + (-file.tell() % alignment)

    def _key_and_value(self) -> tuple[str, MetadataValue]:
        key = self._name("key")
        type_ = self._number("I")
        if type_ != _ARRAY:
            return key, MetadataValue(self._items(type_, 1)[0], type_)
        return key, self._array(depth=1)

    def _array(self, depth: int) -> MetadataValue:
        if depth > MAX_GGUF_NESTING:
            raise UsageError(
                f"{self._path}: {self._reading} nests arrays past the limit of {MAX_GGUF_NESTING}"
            )
        item_type, count = self._number("I"), self._count()
        if item_type == _ARRAY:
            return MetadataValue([self._array(depth + 1) for _ in range(count)], _ARRAY, item_type)
        return MetadataValue(self._items(item_type, count), _ARRAY, item_type)

    def _items(self, type_: int, count: int) -> list[Any]:
        if type_ == _STRING:
            return [self._bytes(self._number("Q")) for _ in range(count)]
        if type_ not in _NUMBERS:
            raise self._damaged(f"values of type {type_} are not allowed here")
        layout = struct.Struct(f"{self.byte_order}{count}{_NUMBERS[type_]}")
        return list(layout.unpack(self._bytes(layout.size)))

    def _tensor(self) -> TensorInfo:
        name = self._name("tensor")
        if (rank := self._number("I")) > MAX_FILE_RANK:
            raise self._damaged(f"it claims {rank} dimensions")
        fastest_first = [self._number("Q") for _ in range(rank)]
        return TensorInfo(name, tuple(reversed(fastest_first)), self._number("I"), self._number("Q"))

    def _name(self, what: str) -> str:
        try:
            name = self._bytes(self._number("Q")).decode()
        except UnicodeDecodeError:
            raise self._damaged(f"the name of the next {what} is not UTF-8") from None
        self._reading = f"{what} {quoted(name)}"
        return name

    def _count(self, weight: int = 1) -> int:
        """Read a count, and charge `weight` for each item against the limit on the header's size."""
        count = self._number("Q")
        self._items_left -= count * weight
        if self._items_left < 0:
            raise UsageError(
                f"{self._path}: {self._reading} claims {count} items, which takes the header past the limit "
                f"of {MAX_GGUF_HEADER_ITEMS}"
            )
        return count

    def _number(self, code: str) -> int:
        return int.from_bytes(
            self._bytes(struct.calcsize(code)), "big" if self.byte_order == ">" else "little"
        )

    def _bytes(self, size: int) -> bytes:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise self._damaged("it claims more than the file holds")
        return self._file.read(size)

    def _damaged(self, problem: str) -> UsageError:
        return UsageError(f"{self._path} is truncated or damaged at {self._reading}: {problem}")


def text_value(text: str) -> MetadataValue:
    return MetadataValue(text.encode(), _STRING)


def header_bytes(metadata: Mapping[str, MetadataValue], tensors: Sequence[TensorInfo]) -> bytes:
    """Return a little-endian header of GGUF version 3, without the padding that follows it."""
    pieces = [MAGIC, struct.pack("<IQQ", 3, len(tensors), len(metadata))]
    for key, value in metadata.items():
        pieces += [_string_bytes(key.encode()), struct.pack("<I", value.type), _value_bytes(value)]
    for name, shape, type_, offset in tensors:
        fields = struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), type_, offset)
        pieces += [_string_bytes(name.encode()), fields]
    return b"".join(pieces)


def _value_bytes(value: MetadataValue) -> bytes:
    if value.item_type is None:
        return _items_bytes(value.type, [value.content])
    return struct.pack("<IQ", value.item_type, len(value.content)) + _items_bytes(
        value.item_type, value.content
    )


def _items_bytes(type_: int, items: list[Any]) -> bytes:
    if type_ in _NUMBERS:
        return struct.pack(f"<{len(items)}{_NUMBERS[type_]}", *items)
    return b"".join(map(_string_bytes if type_ == _STRING else _value_bytes, items))


def _string_bytes(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text
