"""The values that an operation can see."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.ledger import Ledger
from tosa_mx.checker.operations import Known, Unread
from tosa_mx.ir import Operation, Place, Type, Value, spell
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Problem


class Scope:
    """The values that one region defines. MLIR can see those of outer regions, but TOSA may not use them."""

    def __init__(self, ledger: Ledger, outer: "Scope | None" = None) -> None:
        self._ledger = ledger
        self._values: dict[str, tuple[Type, Known]] = {}
        self._outer: tuple[Scope, ...] = () if outer is None else (outer, *outer._outer)
        self._reported: set[str] = set()
        self._suspect: set[str] = set()  # results of invalid operations, whose types may be wrong
        self.depth = len(self._outer)

    def define(self, place: Place, value: Value, known: Known, *, suspect: bool = False) -> None:
        if suspect:
            self._suspect.add(value.name)
        if value.name in self._values or (self._outer and self._outside(value.name)):
            self._report(place, value, Code.REDEFINED_VALUE, "is already defined")
        self._values[value.name] = value.type, known

    def use(self, operation: Operation) -> list[Known] | None:
        """Check an operation's operands, and return what is known of each.

        Return None if one has the wrong type, because that would mislead the operator's rule.
        """
        known: list[Known] = []
        for value in operation.operands:
            entry = self._values.get(value.name)
            if entry is None:
                self._report_unseen(operation, value)
                known.append(Unread.CONSTANT)
            elif entry[0] is value.type or entry[0] == value.type:
                known.append(entry[1])
            elif value.name not in self._suspect:
                defined, used = (clip(spell(type_), 120) for type_ in (entry[0], value.type))
                self._report(operation, value, Code.USE_TYPE, f"is defined as {defined}, but used as {used}")
        return known if len(known) == len(operation.operands) else None

    def _report_unseen(self, operation: Operation, value: Value) -> None:
        if self._outside(value.name):
            remedy = "pass it as an operand of the enclosing operation, and use the region's argument"
            self._report(operation, value, Code.REGION_CAPTURE, "comes from outside the region", remedy)
        else:
            self._report(operation, value, Code.UNDEFINED_VALUE, "is not defined before this use")

    def _outside(self, name: str) -> bool:
        return any(name in scope._values for scope in self._outer)

    def _report(
        self, place: Place, value: Value, code: Code, problem: str, remedy: str | None = None
    ) -> None:
        if value.name not in self._reported:
            self._reported.add(value.name)
            name = f"tensor {quoted(value.name)}" if place.offset is None else f"%{clip(value.name)}"
            self._ledger.report(place, Problem(code, f"{name} {problem}", remedy))
