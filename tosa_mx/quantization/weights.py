"""Finds and computes the weights of a model: the values that depend only on constants."""

from tosa_mx.checker import require_valid
from tosa_mx.interpreter import Settings, execute
from tosa_mx.ir import Function, Model, Operation, Port, Region, Value
from tosa_mx.numerics import Tensor
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import Source
from tosa_mx.support.errors import Error, cannot_convert

# Operators of these groups have effects, or are layers in their own right.
_NEVER_FOLDED = ("control-flow", "variable", "custom", "tensor")


class Weights:
    """Tracks the weights of one region. Call `visit` on each of the region's operations, in order."""

    def __init__(self, source: Source, scale_rule: str) -> None:
        self._source, self._scale_rule = source, scale_rule
        self._operations: list[Operation] = []
        self._writer_index: dict[str, int] = {}

    def visit(self, operation: Operation) -> None:
        known = find_operator(operation.name)
        if known and known.group not in _NEVER_FOLDED and all(each in self for each in operation.operands):
            self._writer_index |= {value.name: len(self._operations) for value in operation.results}
            self._operations.append(operation)

    def __contains__(self, value: Value) -> bool:
        return value.name in self._writer_index

    def producers_of(self, value: Value) -> list[Operation]:
        """Return the operations that compute a weight, in order, or an empty list for any other value."""
        found: set[int] = set()
        pending = [value] if value in self else []
        while pending:
            index = self._writer_index[pending.pop().name]
            if index not in found:
                found.add(index)
                pending += self._operations[index].operands
        return [self._operations[index] for index in sorted(found)]

    def compute(self, value: Value) -> Tensor:
        """Return a weight's tensor, or raise a Problem if `run` could not compute it either."""
        body = Region((), (*self.producers_of(value), Operation("func.return", (value,), ())))
        function = Function("main", (), (Port(value.type),), body)
        model = Model(self._source, (function,))
        try:
            require_valid(model)
            (tensor,) = execute(model, function, [], Settings(self._scale_rule)).values()
        except Error as error:
            reason = next(each.message for each in error.diagnostics if each.severity != "warning")
            raise cannot_convert(f"its weight cannot be computed: {reason}") from None
        return tensor
