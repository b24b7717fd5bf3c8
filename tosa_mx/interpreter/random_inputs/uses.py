"""Finds what a function does with its inputs, as far as that matters for choosing them.

An input is identified by its position. Nothing here stores a set of inputs for each value, because that
would take quadratic memory.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tosa_mx.formats import BOOL, FloatFormat, IntFormat
from tosa_mx.ir import Constant, Function, Operation, TensorType, Value, stored_type
from tosa_mx.spec import find_operator

_GATHERS = ("tosa.gather", "tosa.row_gather", "tosa.row_gather_block_scaled")
_REDUCES_TO_INDEX = ("tosa.argmax", "tosa.argmin")
_OFFSETS_KEPT = 8

Dimension = tuple[int, int]  # the position of an input, and an axis


class IntegerUse(NamedTuple):
    """Describes what happens to an integer value for as long as it stays an integer."""

    rows: int = 0  # the number of rows in the largest tensor that it indexes
    is_scattered: bool = False
    is_cast_away: bool = False  # whether it becomes a float or a boolean, as a mask does
    offsets: tuple[int, ...] = ()  # the first few constants that are added to it or subtracted from it

    def joined(self, later: "IntegerUse") -> "IntegerUse":
        """Return the description of a value that has both uses."""
        return IntegerUse(
            max(self.rows, later.rows),
            self.is_scattered or later.is_scattered,
            self.is_cast_away or later.is_cast_away,
            tuple(dict.fromkeys(self.offsets + later.offsets))[:_OFFSETS_KEPT],
        )


class Uses:
    """Holds how one function uses its inputs.

    A call, or an operation with regions, counts as one operation that reads all its operands.
    """

    def __init__(self, function: Function) -> None:
        assert function.body is not None
        self._operations = function.body.operations[:-1]
        self._arguments = function.body.arguments
        self._position = {value.name: index for index, value in enumerate(self._arguments)}
        self._producer = {value.name: each for each in self._operations for value in each.results}
        writes = [each for each in self._operations if each.name == "tosa.variable_write"]
        self._written = [operand for each in writes for operand in each.operands]
        self.zero_points: set[int] = set()
        self.sizes: dict[Dimension, int] = {}  # the sizes that an operator's signature fixes
        for operation in self._operations:
            self._note_signature(operation)
        self.of_integer = self._integer_uses()

    def sizes_behind(self, operation: Operation) -> Iterator[int]:
        """Yield the inputs whose shapes can affect an operation, nearest first."""
        return self._inputs_behind(operation, _operands)

    def values_behind(self, operation: Operation) -> Iterator[int]:
        """Yield the inputs whose values reach an operation's operands, nearest first."""
        return self._inputs_behind(operation, _value_sources)

    def could_refuse(self, resizable: Iterable[int], nan_casts: bool) -> tuple[Operation, ...]:
        """Return the operations that might fail for some inputs, and those that they depend on.

        Most of a float network is not among them, so trying them costs little. With `nan_casts`, a cast
        that has no defined result for NaN counts as one that might fail.
        """
        resized = self._reached_from((self._arguments[index] for index in resizable), _operands)
        varying = self._reached_from(self._arguments, _operands if nan_casts else _value_sources)
        needed: set[str] = set()
        kept = []
        for operation in reversed(self._operations):
            is_restricted = nan_casts and cannot_cast_nan(operation)
            restricted = operation.operands if is_restricted else _restricted_operands(operation)
            if (
                any(result.name in needed for result in operation.results)
                or any(operand.name in resized for operand in operation.operands)
                or any(operand.name in varying for operand in restricted)
            ):
                kept.append(operation)
                needed.update(operand.name for operand in operation.operands)
        return tuple(reversed(kept))

    def _inputs_behind(
        self, operation: Operation, sources: Callable[[Operation], Sequence[Value]]
    ) -> Iterator[int]:
        # Later operands come first, because a REQUIRE is seldom about the first.
        pending = deque(reversed(operation.operands))
        seen = set()
        while pending:
            name = pending.popleft().name
            if name not in seen:
                seen.add(name)
                if name in self._position:
                    yield self._position[name]
                elif self._producer[name].name == "tosa.variable_read":
                    pending.extend(self._written)
                else:
                    pending.extend(reversed(sources(self._producer[name])))

    def _reached_from(
        self, values: Iterable[Value], sources: Callable[[Operation], Sequence[Value]]
    ) -> set[str]:
        reached = {value.name for value in values}
        for operation in self._operations:
            if any(source.name in reached for source in sources(operation)):
                reached.update(result.name for result in operation.results)
        return reached

    def _note_signature(self, operation: Operation) -> None:
        """Record zero points and fixed sizes. Trial and error is slow when several operands are wrong."""
        operator = find_operator(operation.name)
        if operator is None or operation.regions or len(operator.inputs) != len(operation.operands):
            return
        values = (*operation.operands, *operation.results)
        pairs = list(zip((*operator.inputs, *operator.outputs), values, strict=False))
        named = {
            name: size
            for argument, value in pairs
            if isinstance(value.type, TensorType)
            for name, size in zip(argument.layout, value.type.shape or (), strict=False)
            if size
        }
        for argument, value in pairs:
            if (index := self._position.get(value.name)) is not None:
                if argument.name.endswith("_zp"):
                    self.zero_points.add(index)
                for axis, name in enumerate(argument.layout):
                    if name in named:
                        self.sizes.setdefault((index, axis), named[name])

    def _integer_uses(self) -> list[IntegerUse]:
        """Carry each use of an integer back to the inputs that it is computed from."""
        uses: dict[str, IntegerUse] = {}

        def note(values: Iterable[Value], use: IntegerUse) -> None:
            for name, _ in values:
                uses[name] = use.joined(uses.get(name, IntegerUse()))

        for operation in reversed(self._operations):
            operands = operation.operands
            for result in operation.results:
                if result.name in uses and _is_integer(result) and operation.name not in _REDUCES_TO_INDEX:
                    note(_value_sources(operation), uses[result.name])
            if operation.name in (*_GATHERS, "tosa.scatter"):
                shape = stored_type(operands[0].type).shape
                indices = filter(_is_integer, operands[1:2] if len(operands) < 4 else operands[2:3])
                note(indices, IntegerUse((shape and shape[1]) or 1, operation.name == "tosa.scatter"))
            elif operation.name == "tosa.cast" and not _is_integer(operation.results[0]):
                note(operands, IntegerUse(is_cast_away=True))
            elif operation.name in ("tosa.add", "tosa.sub"):
                note(operands, IntegerUse(offsets=tuple(self._integer_scalars(operands))))
        return [uses.get(argument.name, IntegerUse()) for argument in self._arguments]

    def _integer_scalars(self, values: Iterable[Value]) -> Iterator[int]:
        for value in values:
            if _is_integer(value) and (producer := self._producer.get(value.name)):
                constant = producer.attributes.get("values")
                if isinstance(constant, Constant) and constant.type.size == 1 and not constant.unavailable:
                    yield int(constant.values[0])


def cannot_cast_nan(operation: Operation) -> bool:
    """Return whether this is a cast of floats to a type without NaN, for which NaN is unpredictable."""
    if operation.name != "tosa.cast":
        return False
    source, result = operation.operands[0], operation.results[0]
    target = stored_type(result.type).element
    lacks_nan = _is_integer(result) or (isinstance(target, FloatFormat) and target.nan_code is None)
    return lacks_nan and isinstance(stored_type(source.type).element, FloatFormat)


def _operands(operation: Operation) -> Sequence[Value]:
    return operation.operands


def _value_sources(operation: Operation) -> Sequence[Value]:
    """Return the operands that a result's values come from. A gather's indices only pick among values."""
    return operation.operands[:1] if operation.name in _GATHERS else operation.operands


def _restricted_operands(operation: Operation) -> Iterable[Value]:
    """Return the operands that may not take every value. Any integer can overflow, or be out of range."""
    operator = find_operator(operation.name)
    if operator is None or operation.regions or operation.name == "tosa.pow":
        return operation.operands
    parameters = zip(reversed(operator.inputs), reversed(operation.operands), strict=False)
    zero_points = [operand for argument, operand in parameters if argument.name.endswith("_zp")]
    return [*filter(_is_integer, operation.operands), *zero_points]


def _is_integer(value: Value) -> bool:
    element = stored_type(value.type).element
    return isinstance(element, IntFormat) and element is not BOOL and not element.is_fixed_point
