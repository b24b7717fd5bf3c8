"""Values, operations and functions. An `offset` points into the text of the model's source."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tosa_mx.ir.attributes import Attributes
from tosa_mx.ir.types import Element, TensorType, Type

TENSOR_NAME = "tosa.tensor_name"
CONSTANTS = ("tosa.const", "tosa.const_shape")


class Value(NamedTuple):
    """A definition or a use of a value, with the type written there. The checker matches them by name.

    The name has no `%`. The results of the group `%r:2` are `r` and `r#1`.
    In a flatbuffer it is the tensor's name.
    """

    name: str
    type: Type


@dataclass(frozen=True, slots=True, eq=False)
class Region:
    """A single block. It ends in `tosa.yield`, or in `func.return` if it is a function's body."""

    arguments: tuple[Value, ...]
    operations: tuple["Operation", ...]

    def walk(self) -> Iterator["Operation"]:
        """Yield every operation, including nested ones, in the order of the text."""
        pending = list(reversed(self.operations))
        while pending:
            operation = pending.pop()
            yield operation
            for region in reversed(operation.regions):
                pending.extend(reversed(region.operations))


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    name: str  # with its dialect: `tosa.add`, `func.call`, `func.return`
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    # The attributes in the operator's signature, under the specification's names and with defaults filled in.
    # `func.call` has `callee`, which is a str.
    attributes: Attributes = field(default_factory=dict)
    regions: tuple[Region, ...] = ()
    annotations: Attributes = field(default_factory=dict)  # every other attribute
    offset: int | None = None
    location: str | None = None  # a readable form of `loc(...)`, such as `model.py:3:4`

    @property
    def callee(self) -> str | None:
        """The name of the function that this calls, or None if it is not a call."""
        return str(self.attributes.get("callee")) if self.name == "func.call" else None


@dataclass(frozen=True, slots=True, eq=False)
class Port:
    """An argument or a result in a function's signature."""

    type: Type
    annotations: Attributes = field(default_factory=dict)

    @property
    def tensor_name(self) -> str | None:
        name = self.annotations.get(TENSOR_NAME)
        return name if isinstance(name, str) else None


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Function:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    body: Region | None  # None for a declaration
    private: bool = False
    annotations: Attributes = field(default_factory=dict)
    offset: int | None = None


def element_of(item: Value | Port) -> Element | None:
    """Return the element type of a value or a port, or None if it is not a tensor."""
    return item.type.element if isinstance(item.type, TensorType) else None
