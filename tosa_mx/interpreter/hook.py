"""Hooks, through which a caller observes or changes the values in a run."""

from collections.abc import Sequence
from typing import NamedTuple

from tosa_mx.ir import Function, Operation, Value
from tosa_mx.numerics import Tensor


class Site(NamedTuple):
    """The function and nesting in which an operation runs."""

    callee: Function | None = None  # None within the entry function
    is_nested: bool = False  # whether in a region or a call

    def name_of(self, value: Value) -> str:
        return value.name if self.callee is None else f"{self.callee.name}.{value.name}"


class Hook:
    """The base class of hooks, which is called around each operation and changes nothing."""

    def before(self, site: Site, operation: Operation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the operands that an operation or a terminator should take in place of `operands`."""
        return operands

    def after(self, site: Site, values: Sequence[Value], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return what an operation's results, or a region's arguments, should hold in place of `tensors`."""
        return tensors


class OperationCounter(Hook):
    """Counts the entry function's own operations as they begin, to show the progress of a run."""

    def __init__(self) -> None:
        self.begun = 0

    def before(self, site: Site, operation: Operation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        self.begun += not site.is_nested and operation.name != "tosa.variable"
        return operands
