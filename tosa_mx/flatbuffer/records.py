"""Decodes bytes to records, following the schema. Every offset is checked, and the work is bounded."""

import struct
from functools import cache
from typing import Any

from flatbuffers.table import Table

from tosa_mx.flatbuffer.problems import damaged
from tosa_mx.flatbuffer.schema import ENUMS, FLAGS, ROOT, UNIONS, Field, Record, fields
from tosa_mx.support.errors import OVER_LIMIT, Problem
from tosa_mx.support.limits import MAX_SHARED_BYTES, MAX_SHARED_PARTS

_WORD = 4
_LONG_STRING = 1024  # Reusing a shorter string, such as a name, does not count towards MAX_SHARED_PARTS.
_CASES = {enum: {value: case for case, value in cases.items()} for enum, cases in ENUMS.items()}


@cache
def defaults(table_name: str) -> Record:
    """Return the record of a table in which no field is stored."""
    return {field.name: _default(field) for field in fields(table_name)}


def _default(field: Field) -> Any:
    if field.type in _CASES:
        return _CASES[field.type][field.default or 0]
    if field.type in FLAGS:
        return FLAGS[field.type].py_type(field.default or 0)
    return {"string": "", "[ubyte]": memoryview(b"")}.get(field.type, () if field.type[0] == "[" else None)


class Buffer:
    """A flatbuffer's bytes, with limits on how much may be decoded from them.

    Any number of offsets may point at the same table, vector or string, so a small file can describe an
    enormous model. There are therefore two limits. The parts that are visited for the first time must
    together fit in the file, and repeated visits must stay within `MAX_SHARED_PARTS`.
    """

    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        self._file = Table(self._data, 0)
        self._layouts: dict[tuple[str, int], list[tuple[Field, int]]] = {}
        self._strings: dict[int, str] = {}
        self._visited: set[int] = set()
        self._unvisited_bytes = len(data)
        self._usable_bytes = len(data) + MAX_SHARED_BYTES
        self._shared_parts = 0

    def root(self, *wanted: str) -> Record:
        """Decode and return the root table. Only the `wanted` fields are read."""
        try:
            return self._table(ROOT, self._file.Indirect(0), wanted)
        except (struct.error, TypeError):  # The flatbuffers package raises these for a bad offset.
            raise damaged(f"an offset points outside its {len(self._data):,} bytes") from None

    def span(self, start: int, size: int) -> memoryview:
        if start + size > len(self._data):
            raise damaged(f"it has {len(self._data):,} bytes, but a part of it ends at byte {start + size:,}")
        return self._data[start : start + size]

    def use(self, data: memoryview) -> memoryview:
        """Count `data` towards the limit on the model's data, and return it.

        The limit is larger than the file, because constants may share their data, as tied weights do.
        """
        self._usable_bytes -= len(data)
        if self._usable_bytes < 0:
            message = f"the file uses its data again for more than {MAX_SHARED_BYTES:,} bytes"
            raise Problem(OVER_LIMIT, message)
        return data

    def count_shared(self, parts: int) -> None:
        self._shared_parts += parts
        if self._shared_parts > MAX_SHARED_PARTS:
            raise Problem(OVER_LIMIT, f"the file uses its parts again more than {MAX_SHARED_PARTS:,} times")

    def _visit(self, at: int, parts: int) -> None:
        """Count a visit to the `parts` words at offset `at` towards the limits."""
        if at in self._visited:
            self.count_shared(parts)
        else:
            self._visited.add(at)
            self._unvisited_bytes -= parts * _WORD
            if self._unvisited_bytes < 0:
                raise damaged("its parts overlap")

    def _table(self, name: str, at: int, wanted: tuple[str, ...] = ()) -> Record:
        self._visit(at, 1)
        record = defaults(name).copy()
        for field, offset in self._layout(name, at):
            if wanted and field.name not in wanted:
                continue
            type_ = field.type
            if type_ in FLAGS:
                number = self._file.Get(FLAGS[type_], at + offset)
                record[field.name] = _CASES[type_].get(number, number) if type_ in _CASES else number
            elif type_ not in UNIONS:
                record[field.name] = self._part(type_, self._file.Indirect(at + offset))
            elif 0 < (tag := record[f"{field.name}_type"]) <= len(UNIONS[type_]):
                record[field.name] = self._table(UNIONS[type_][tag - 1], self._file.Indirect(at + offset))
        return record

    def _layout(self, name: str, at: int) -> list[tuple[Field, int]]:
        """Return the fields that a table stores, with their offsets. The result is cached by vtable."""
        key = name, at - self._file.Get(FLAGS["int32"], at)
        if key not in self._layouts:
            table = Table(self._data, at)
            offsets = ((field, table.Offset(_WORD + 2 * field.slot)) for field in fields(name))
            self._layouts[key] = [(field, offset) for field, offset in offsets if offset]
        return self._layouts[key]

    def _part(self, type_: str, at: int) -> Any:
        if type_ == "string":
            return self._string(at)
        if type_[0] != "[":
            return self._table(type_, at)
        start, count = at + _WORD, self._file.Get(FLAGS["uint32"], at)
        if type_ == "[ubyte]":
            return self.span(start, count)
        entries = self.span(start, count * _WORD)
        self._visit(at, count)
        if type_ == "[int32]":
            return struct.unpack(f"<{count}i", entries)
        places = range(start, start + len(entries), _WORD)
        return [self._part(type_[1:-1], self._file.Indirect(place)) for place in places]

    def _string(self, at: int) -> str:
        if at not in self._strings:
            text = self.span(at + _WORD, self._file.Get(FLAGS["uint32"], at) + 1)
            if text[-1]:
                raise damaged(f"the string at byte {at:,} has no end")
            self._visit(at, len(text) // _WORD)
            self._strings[at] = str(text[:-1], "utf-8", "surrogateescape")
        elif len(self._strings[at]) > _LONG_STRING:
            self.count_shared(len(self._strings[at]) // _LONG_STRING)
        return self._strings[at]
