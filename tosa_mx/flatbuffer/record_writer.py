"""Encodes records as the bytes of a flatbuffer, following the schema."""

from typing import Any

from flatbuffers import Builder

from tosa_mx.flatbuffer.schema import ALIGNMENT, ENUMS, FLAGS, IDENTIFIER, ROOT, UNIONS, Record, fields
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import cannot_convert

# A flatbuffer cannot exceed 2 GiB. If the tensors hold more data than this, all of it is stored after the end
# of the flatbuffer.
MAX_INLINE_DATA = (2 << 30) - (256 << 20)

_WORD = 4


def check_record(table_name: str, record: Record) -> Record:
    """Return the record, after checking that each number and enum case fits its field in the schema.

    The writer calls this as it goes, so that an error can name the operator.
    """
    for field in fields(table_name):
        value = record.get(field.name)
        if value is None or (flags := FLAGS.get(field.type.strip("[]"))) is None or field.type == "[ubyte]":
            continue
        for item in value if isinstance(value, tuple) else [value]:
            if field.type in ENUMS:
                fits = isinstance(item, str) and item in ENUMS[field.type]
            else:
                fits = isinstance(item, int) and flags.min_val <= item <= flags.max_val
            if not fits:
                raise cannot_convert(f"a flatbuffer cannot hold {clip(str(item))} in {field.name}")
    return record


def encode(graph: Record) -> bytes:
    """Return the bytes of the file. This takes the tensors' data out of the records."""
    blocks = [block for region in graph["regions"] for block in region["blocks"]]
    places = [
        (tensor, prefix)
        for block in blocks
        for tensor in block["tensors"]
        for prefix in ("", "scale_")
        if tensor.get(f"{prefix}data")
    ]
    total = sum(len(tensor[f"{prefix}data"]) for tensor, prefix in places)
    if total <= MAX_INLINE_DATA:
        built = _build(graph, total)
        for tensor, prefix in places:  # Free the data before it is copied once more.
            del tensor[f"{prefix}data"]
        return bytes(built)
    outside = [tensor.pop(f"{prefix}data") for tensor, prefix in places]
    for (tensor, prefix), data in zip(places, outside, strict=True):
        tensor |= {f"{prefix}offset": 1, f"{prefix}size": len(data)}
    # An offset's size does not depend on its value, so a trial build shows where the data will start.
    end, pieces = len(_build(graph, 0)), []
    for (tensor, prefix), data in zip(places, outside, strict=True):
        padding = bytes(-end % ALIGNMENT)
        tensor[f"{prefix}offset"] = end + len(padding)
        end += len(padding) + len(data)
        pieces += [padding, data]
    return b"".join([_build(graph, 0), *pieces])


def _build(graph: Record, data_size: int) -> memoryview:
    builder = Builder(data_size + data_size // 64 + 4096)
    builder.Finish(_table(builder, ROOT, graph), IDENTIFIER)
    return memoryview(builder.Bytes)[builder.Head() :]


def _table(builder: Builder, name: str, record: Record) -> int:
    offsets, numbers = {}, {}
    for field in fields(name):
        value = record.get(field.name)
        if field.type in FLAGS:
            if value is not None:
                numbers[field] = ENUMS[field.type][value] if field.type in ENUMS else value
        elif field.type in UNIONS:
            member = UNIONS[field.type][record[f"{field.name}_type"] - 1]
            offsets[field] = _table(builder, member, record[field.name])
        else:
            # Store even an empty field, because Arm's reader follows most offsets without checking them.
            offsets[field] = _part(builder, field.type, value or ())
    # Align first, because releases of flatbuffers differ in how padded tables share vtables.
    builder.Prep(_WORD, 0)
    builder.StartObject(len(fields(name)))
    for field, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(field.slot, offset, 0)
    for field, number in numbers.items():
        builder.PrependSlot(FLAGS[field.type], field.slot, number, field.default or 0)
    return int(builder.EndObject())


def _part(builder: Builder, type_: str, value: Any) -> int:
    if type_ == "string":
        return int(builder.CreateString((value or "").encode(errors="surrogateescape")))
    if type_[0] != "[":
        return _table(builder, type_, value or {})
    if type_ == "[ubyte]":
        # The builder's own CreateByteVector would make two more copies of a weight.
        builder.StartVector(1, len(value), ALIGNMENT)
        builder.head -= len(value)
        memoryview(builder.Bytes)[builder.head : builder.head + len(value)] = value or b""
        return int(builder.EndVector())
    is_numbers = type_ == "[int32]"
    entries = value if is_numbers else [_part(builder, type_[1:-1], item) for item in value]
    builder.StartVector(_WORD, len(entries), _WORD)
    for entry in reversed(entries):
        (builder.PrependInt32 if is_numbers else builder.PrependUOffsetTRelative)(entry)
    return int(builder.EndVector())
