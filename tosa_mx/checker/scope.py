"""The values that an operation can see."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.findings import Finding, Place
from tosa_mx.checker.ledger import Ledger
from tosa_mx.checker.operations import Known
from tosa_mx.diagnostics import clip
from tosa_mx.ir.model import Operation, Value
from tosa_mx.ir.types import Type, spell


class Scope:
    """One region's values. Those of outer regions are visible in MLIR, but TOSA may not use them."""

    def __init__(self, ledger: Ledger, outer: "Scope | None" = None) -> None:
        self._ledger = ledger
        self._values: dict[str, tuple[Type, Known]] = {}
        self._outer: tuple[Scope, ...] = () if outer is None else (outer, *outer._outer)
        self._reported: set[str] = set()
        self.depth = len(self._outer)

    def define(self, place: Place, value: Value, known: Known) -> None:
        if value.name in self._values or (self._outer and self._outside(value.name)):
            self._report(place, value, Code.REDEFINED_VALUE, "is already defined")
        self._values[value.name] = value.type, known

    def use(self, operation: Operation, value: Value) -> Known:
        """What is known of the value; after a fault, nothing that could set off another."""
        if (entry := self._values.get(value.name)) is None:
            if self._outside(value.name):
                remedy = "pass it as an operand of the enclosing operation, and use the region's argument"
                self._report(operation, value, Code.REGION_CAPTURE, "comes from outside the region", remedy)
            else:
                self._report(operation, value, Code.UNDEFINED_VALUE, "is not defined before this use")
            return ()
        defined, known = entry
        if defined is not value.type and defined != value.type:
            problem = f"is defined as {clip(spell(defined), 120)}, but used as {clip(spell(value.type), 120)}"
            self._report(operation, value, Code.USE_TYPE, problem)
            return ()
        return known

    def _outside(self, name: str) -> bool:
        return any(name in scope._values for scope in self._outer)

    def _report(
        self, place: Place, value: Value, code: Code, problem: str, remedy: str | None = None
    ) -> None:
        if value.name not in self._reported:
            self._reported.add(value.name)
            name = f"tensor {clip(value.name)!r}" if place.offset is None else f"%{clip(value.name)}"
            self._ledger.report(place, Finding(code, f"{name} {problem}", remedy))
