"""The emitter with which a pass writes the operations that replace one operation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from tosa_mx.ir import Attribute, Element, Operation, Port, TensorType, Type, Value, element_of, stored_type
from tosa_mx.rewrites.walk import RegionBuilder
from tosa_mx.spec import operator

_Typed = TypeVar("_Typed", Value, Port)


def with_element(value: Value, element: Element) -> TensorType:
    """Return a tensor type with the shape of `value` and the given element type."""
    return TensorType(stored_type(value.type).shape, element)


def retyped(item: _Typed, replacement_for: Callable[[Element], Element]) -> _Typed:
    """Return a value or a port with its element type replaced. One that is not a tensor is unchanged."""
    if not isinstance(item.type, TensorType):
        return item
    type_ = TensorType(item.type.shape, replacement_for(item.type.element))
    return Value(item.name, type_) if isinstance(item, Value) else Port(type_, item.annotations)


def transposition_of(matrices: Value) -> tuple[tuple[int, ...], TensorType]:
    """Return the `perms` that exchange the last two axes of a ranked value, and the type of the result."""
    type_ = stored_type(matrices.type)
    assert type_.shape is not None
    *batch, rows, columns = range(len(type_.shape))
    perms = (*batch, columns, rows)
    return perms, TensorType(tuple(type_.shape[axis] for axis in perms), type_.element)


class BaseEmitter:
    """Emits the operations that replace one operation. Whatever `add` emits is dropped if nothing uses it.

    They take the original's location, so that a later error points to it, and names made from its result's.
    """

    def __init__(self, original: Operation, builder: RegionBuilder) -> None:
        self.builder, self._original = builder, original

    def operation(self, name: str, operands: Sequence[Value], **attributes: Attribute) -> Operation:
        """Return the TOSA operator `name` with default attributes and no results, without emitting it."""
        signature, place = operator(f"tosa.{name}"), self._original
        attributes = {**signature.defaults, **attributes}
        return Operation(
            signature.name, tuple(operands), (), attributes, (), {}, place.offset, place.location
        )

    def keep(self, operation: Operation) -> None:
        """Emit an operation with the results that it already has."""
        self.builder.keep(operation)

    def add(self, name: str, operands: Sequence[Value], type_: Type, **attributes: Attribute) -> Value:
        """Emit the TOSA operator `name` with one result of type `type_`, and return that result."""
        return self.add_copy(self.operation(name, operands, **attributes), type_)

    def add_copy(self, template: Operation, type_: Type, role: str | None = None) -> Value:
        """Emit a copy of `template`, and return its result, which is named after `role` or the operator."""
        role = role or template.name.removeprefix("tosa.")
        named = self._original.results or self._original.operands
        return self.builder.add(template, f"{role}_{named[0].name}".replace("#", "_"), type_)

    def finish(self, last: Value, result: Value) -> None:
        """Make the operation that defines `last` define `result`, a result of the original operation."""
        self.keep(replace(self.builder.writers[last.name], results=(result,)))

    def cast(self, value: Value, element: Element) -> Value:
        if element_of(value) == element:
            return value
        return self.add("cast", [value], with_element(value, element))
