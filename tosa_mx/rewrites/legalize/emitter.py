"""The base class of the legalizing passes, and the emitter with which they write replacement operations."""

import re
from collections.abc import Sequence
from functools import cache

from tosa_mx.formats import FORMATS, I8, INDEX
from tosa_mx.ir import (
    CONSTANTS,
    Attribute,
    Constant,
    Element,
    OpaqueType,
    Operation,
    ShapeType,
    TensorType,
    Type,
    Value,
    locate,
    used_names,
)
from tosa_mx.rewrites.emitter import BaseEmitter
from tosa_mx.rewrites.legalize.changes import Change, Log
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite
from tosa_mx.support.diagnostics import Source
from tosa_mx.support.errors import Problem

_ONLY_MOVE_ELEMENTS = ("tosa.identity", "tosa.reshape", "tosa.tile", "tosa.transpose")
_QUANTIZED = re.compile(r"!quant\.(?:uniform|any)\s*<\s*(u|ui|i|si)([0-9]+)\b")


@cache
def unquantized(element: Element) -> Element:
    """Return the integer type that a quantized type stores. Any other type is returned unchanged."""
    if isinstance(element, OpaqueType) and (match := _QUANTIZED.match(element.text)):
        return FORMATS.get(("ui" if match[1].startswith("u") else "i") + match[2], element)
    return element


def tensor_type(value: Value) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


def is_ranked(*values: Value) -> bool:
    return all(isinstance(value.type, TensorType) and value.type.shape is not None for value in values)


def refusal(message: str, remedy: str | None = None) -> Problem:
    return Problem("cannot-legalize", message, remedy)


class Emitter(BaseEmitter):
    """Emits operations in a model that may be invalid, and looks up the constants behind its values."""

    def __init__(self, original: Operation, builder: RegionBuilder, log: Log) -> None:
        super().__init__(original, builder)
        self._log = log

    def record(self, change: Change) -> None:
        """Count a change in the log."""
        self._log.changes[change] += 1

    def add_like(self, name: str, *operands: Value, **attributes: Attribute) -> Value:
        """Emit an operator whose result has the type of its first operand, and return that result."""
        return self.add(name, operands, operands[0].type, **attributes)

    def number(self, number: float, beside: Value) -> Value:
        """Emit a constant with the element type and rank of `beside`, so that it broadcasts against it."""
        type_ = tensor_type(beside)
        return self.constant(TensorType((1,) * len(type_.shape or ()), type_.element), [number])

    def constant(self, type_: TensorType, numbers: Sequence[float]) -> Value:
        return self.add("const", [], type_, values=Constant.from_numbers(type_, numbers))

    def shape(self, sizes: Sequence[int]) -> Value:
        values = Constant.from_numbers(TensorType((len(sizes),), INDEX), sizes)
        return self.add("const_shape", [], ShapeType(len(sizes)), values=values)

    def product(self, left: Value, right: Value, type_: Type | None = None) -> Value:
        return self.add("mul", [left, right, self.constant(TensorType((1,), I8), [0])], type_ or left.type)

    def source_of(self, value: Value) -> Operation | None:
        """Return the operation that computed a value's elements, looking through any that only move them."""
        writer, seen = self.builder.writers.get(value.name), set()
        while writer and writer.name in _ONLY_MOVE_ELEMENTS and writer.operands and writer not in seen:
            seen.add(writer)  # a name that is defined twice can make a cycle
            writer = self.builder.writers.get(writer.operands[0].name)
        return writer

    def data_of(self, value: Value) -> Constant | None:
        """Return the constant that a value's elements come from, or None if there is none with data."""
        source = self.source_of(value)
        data = source.attributes.get("values") if source and source.name in CONSTANTS else None
        return data if isinstance(data, Constant) and not data.unavailable else None

    def is_zero(self, value: Value) -> bool:
        """Return whether a value is a constant whose bits are all zero."""
        data = self.data_of(value)
        return data is not None and not any(data.decode())

    def entries_of(self, shape: Value) -> tuple[int, ...] | None:
        """Return the entries of a shape operand, or None if it is not a constant."""
        data = self.data_of(shape)
        if data is None or shape.type != ShapeType(data.type.size or 0) or data.format is not INDEX:
            return None
        return tuple(map(int, data.values))


class Pass(Rewrite):
    def __init__(self, source: Source, log: Log) -> None:
        super().__init__(source)
        self.log = log
        self._used_in = cache(used_names)

    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        """Emit the replacement for an operation and return True, or return False to keep the operation.

        Raising a `Problem` keeps the operation too, and logs a refusal.
        """
        raise NotImplementedError

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        try:
            is_replaced = self.legalize(operation, Emitter(operation, builder, self.log))
        except Problem as problem:
            self.log.refusals.append(locate(problem, self.source, operation))
            is_replaced = False
        if not is_replaced:
            builder.keep(operation)
        # Drop a constant whose users were all replaced, but keep one that the model never used.
        if operation.name in CONSTANTS:
            used = self._used_in(builder.original)
            builder.expendable.update(builder.writers[v.name] for v in operation.results if v.name in used)
