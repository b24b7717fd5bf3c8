"""The marks with which a lowered model records what its i8 inputs and outputs hold.

TOSA 1.0 has no MX types, so lowering stores their codes and scales as i8. Each such port passes through a
`tosa.identity` whose location names the original type, because both text and flatbuffers keep a location.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosa_mx.formats import I8, MX, BlockFormat, NumberFormat
from tosa_mx.ir import Function, Operation, TensorType, Value

_PREFIX = "tosa_mx.holds="
_MARK = re.compile(rf"{re.escape(_PREFIX)}[\w.]+")


class OriginalPort(NamedTuple):
    """A port of the model before it was lowered."""

    positions: range  # of the ports that stand for it: its codes, and then any scales
    type: TensorType


def marks_for(element: NumberFormat | BlockFormat) -> tuple[str, ...]:
    """Return the mark of each port that stands for a tensor of this element type."""
    if isinstance(element, BlockFormat):
        return f"{_PREFIX}{element.value}.codes", f"{_PREFIX}{element.value}.scales"
    return (f"{_PREFIX}{element}",)


def stored_types(type_: TensorType) -> tuple[TensorType, ...]:
    """Return the types of the i8 tensors that hold the codes of an MX tensor, and then any scales."""
    codes, block = TensorType(type_.shape, I8), type_.element
    if not isinstance(block, BlockFormat):
        return (codes,)
    *rows, length = type_.shape or (None,)
    return codes, TensorType((*rows, length and length // block.size), I8)


MX_TYPES = frozenset(each for block in MX.values() for each in (block, block.value, block.scale))
_ELEMENTS = {marks_for(each)[0]: each for each in MX_TYPES}


def lowered_inputs(function: Function) -> list[OriginalPort]:
    """Return the inputs that lowering replaced with i8 tensors."""
    assert function.body is not None
    marks = {each.operands[0].name: mark for each, mark in _marked(function)}
    return list(_originals(function.body.arguments, marks))


def lowered_outputs(function: Function) -> list[OriginalPort]:
    """Return the outputs that lowering replaced with i8 tensors."""
    assert function.body is not None
    marks = {each.results[0].name: mark for each, mark in _marked(function)}
    return list(_originals(function.body.operations[-1].operands, marks))


def _marked(function: Function) -> Iterator[tuple[Operation, str]]:
    for operation in function.body.operations if function.body else ():
        if operation.name == "tosa.identity" and (mark := _MARK.search(operation.location or "")):
            yield operation, mark[0]


def _originals(ports: Sequence[Value], marks: dict[str, str]) -> Iterator[OriginalPort]:
    """Yield the original of each run of ports that has the marks and the types that lowering gives it."""
    for first, port in enumerate(ports):
        element = _ELEMENTS.get(marks.get(port.name, ""))
        if element and isinstance(port.type, TensorType) and port.type.static_shape is not None:
            original = TensorType(port.type.shape, element)
            wanted = list(zip(marks_for(element), stored_types(original), strict=True))
            if wanted == [(marks.get(each.name), each.type) for each in ports[first : first + len(wanted)]]:
                yield OriginalPort(range(first, first + len(wanted)), original)
