"""A flatbuffer's operators: their order, attributes and locations."""

import re
from collections.abc import Container, Sequence

from tosa_mx.flatbuffer.problems import malformed
from tosa_mx.flatbuffer.records import Buffer, defaults
from tosa_mx.flatbuffer.schema import ATTRIBUTE_TABLES, FORMAT_OF_DTYPE, RENAMED_CASES, UNIONS, Record
from tosa_mx.formats import NumberFormat
from tosa_mx.ir import Attribute, Scalar, TensorType, Value, take_marks
from tosa_mx.spec import operator
from tosa_mx.support.diagnostics import quoted

_STRING = r'"((?:[^"\\]|\\[0-9A-F]{2})*)"'
_MLIR_LOCATION = re.compile(rf"loc\((?:unknown|(?:{_STRING}\()?{_STRING}(:[0-9]+:[0-9]+)?\)?)\)")
# This is what remains of a location once the scale rule's mark is removed.
_LOCATION_WITH_MARK_REMOVED = re.compile(r'loc\(fused<"">\[(.*)\]\)')


def describe(stored: Record) -> str:
    """Return how messages refer to an operator. It has no line number, so its first tensor is named."""
    name = f"tosa.{stored['op'].lower()}" if stored["op"] in ATTRIBUTE_TABLES else "the operator"
    if stored["outputs"]:
        return f"{name} writing {quoted(stored['outputs'][0])}"
    return f"{name} reading {quoted(stored['inputs'][0])}" if stored["inputs"] else name


def in_dataflow_order(operators: Sequence[Record], given: Container[str]) -> list[Record]:
    """Return the operators in their stored order, but with each moved ahead of its first user.

    The tensors in `given` are available from the start.
    """
    writers: dict[str, int] = {}
    for index, stored in enumerate(operators):
        for name in stored["outputs"]:
            if name not in given:
                writers.setdefault(name, index)
    ordered: dict[int, Record] = {}
    waiting = set()
    pending = list(reversed(range(len(operators))))
    while pending:
        index = pending.pop()
        needs = (writers[name] for name in operators[index]["inputs"] if name in writers)
        if index in ordered:
            continue
        if not (missing := [need for need in needs if need not in ordered]):
            ordered[index] = operators[index]
        elif index in waiting:
            raise malformed(f"{describe(operators[index])} depends on its own result")
        else:
            waiting.add(index)
            pending += [index, *reversed(missing)]
    return list(ordered.values())


def attribute_fields(stored: Record) -> Record:
    """Return the operator's attribute table, which a file may omit if it holds only defaults."""
    table = ATTRIBUTE_TABLES[stored["op"]]
    if stored["attribute"] is None or not defaults(table):
        return defaults(table)
    if (found := UNIONS["Attribute"][stored["attribute_type"] - 1]) != table:
        raise malformed(f"{describe(stored)} has a {found} in place of its {table}")
    return dict(stored["attribute"])


def attributes_of(name: str, stored: Record, values: Sequence[Value], buffer: Buffer) -> dict[str, Attribute]:
    """Return the operator's attributes in the IR's forms, except for regions and constants.

    `values` holds the operands, followed by the results.
    """
    fields = attribute_fields(stored)
    attributes: dict[str, Attribute] = {}
    for argument in operator(name).attributes:
        value = fields.get(argument.name)
        match argument.kind:
            case "enum" if value == "UNKNOWN":
                value = argument.default
            case "enum":
                value = RENAMED_CASES.get(str(value), str(value))
            case "type":
                value = FORMAT_OF_DTYPE.get(str(value))
            case "scalar":
                value = _scalar(stored, argument.name, values)
            case "string" if isinstance(value, memoryview):
                value = str(buffer.use(value), "utf-8", "surrogateescape")
            case "region":
                continue
        if value is not None:
            attributes[argument.name] = value
    return attributes


def _scalar(stored: Record, name: str, values: Sequence[Value]) -> Scalar | None:
    """Return a bound of CLAMP, which is stored as raw bytes in the format of the operator's input."""
    type_ = values[0].type if values else None
    if not isinstance(type_, TensorType) or not isinstance(format := type_.element, NumberFormat):
        return None
    data = attribute_fields(stored)[name][: format.code_bytes]
    if len(data) < format.code_bytes:
        raise malformed(f"{describe(stored)} has a {name} of {len(data)} bytes, too few for {format}")
    return Scalar(format, int.from_bytes(data, "little") % (1 << format.bits))


def location_of(stored: Record, marked_rules: set[str]) -> str | None:
    """Return the operator's location, and add any scale rule that it names to `marked_rules`.

    The stored location may be any text. tosa-translate writes MLIR's `loc(...)` there.
    """
    text = take_marks(stored["location"]["text"] if stored["location"] else "", marked_rules)
    if match := _LOCATION_WITH_MARK_REMOVED.fullmatch(text):
        text = f"loc({match[1]})"
    if match := _MLIR_LOCATION.fullmatch(text):
        name, file, position = map(_unescaped, match.groups(""))
        text = f"{name} at {file}{position}" if name else file + position
    return text or None


def _unescaped(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    data = re.sub(rb"\\(..)", lambda match: bytes([int(match[1], 16)]), data)
    return data.decode(errors="surrogateescape")
