"""The layout of a `.tosa` file, and how its names map to ours. The reader and the writer share it."""

from functools import cache
from typing import Any, NamedTuple

from flatbuffers import number_types

from tosa_mx import formats
from tosa_mx.spec import table

Record = dict[str, Any]  # a table's fields by name; an enum's value is the name of its case

_FACTS = table("flatbuffer")

RELEASE: tuple[int, ...] = tuple(_FACTS["release"])  # the release of tosa-tools that the schema comes from
IDENTIFIER: bytes = _FACTS["identifier"].encode()
ROOT: str = _FACTS["root"]
ENUMS: dict[str, dict[str, int]] = _FACTS["enums"]
UNIONS: dict[str, list[str]] = _FACTS["unions"]  # a member's tag is its position, counted from 1
ATTRIBUTE_TABLES = dict(zip(list(ENUMS["Op"])[1:], UNIONS["Attribute"], strict=True))

# The flatbuffers package's description of each type of number in the schema.
FLAGS = {
    "bool": number_types.BoolFlags,
    "ubyte": number_types.Uint8Flags,
    "int32": number_types.Int32Flags,
    **dict.fromkeys(["uint32", *ENUMS], number_types.Uint32Flags),
    **dict.fromkeys(["uint64", "ulong"], number_types.Uint64Flags),
}

FORMAT_OF_DTYPE: dict[str, formats.NumberFormat] = {
    "BOOL": formats.BOOL,
    "INT4": formats.I4,
    "INT8": formats.I8,
    "INT16": formats.I16,
    "INT32": formats.I32,
    "INT48": formats.I48,
    "INT64": formats.I64,
    "FP32": formats.F32,
    "FP16": formats.F16,
    "BF16": formats.BF16,
    "FP8E4M3": formats.F8E4M3FN,
    "FP8E5M2": formats.F8E5M2,
    "FP6E2M3": formats.F6E2M3FN,
    "FP6E3M2": formats.F6E3M2FN,
    "FP4E2M1": formats.F4E2M1FN,
    "FP8UE8M0": formats.F8E8M0FNU,
    "MXINT8": formats.MXINT8,
}
DTYPE_OF_FORMAT: dict[object, str] = {format: dtype for dtype, format in FORMAT_OF_DTYPE.items()}
RENAMED_CASES = {"NEAREST": "NEAREST_NEIGHBOR"}
UNKNOWN_SIZE = -1
ALIGNMENT = 8  # data starts at a multiple of this, and may be padded to one
VERSION_ANNOTATION = "tosa.fbs_version"  # where a module keeps the file's version, as in Arm's tools


class Field(NamedTuple):
    name: str
    slot: int
    type: str  # as the schema spells it
    default: int | None  # the value of a number that is not stored; None means 0


@cache
def fields(table_name: str) -> tuple[Field, ...]:
    return tuple(Field(name, *facts) for name, facts in _FACTS["tables"][table_name].items())


def feature_bit(feature: str) -> int:
    return 1 << ENUMS["CompatibilityFeature"][feature]
