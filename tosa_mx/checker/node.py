"""The view of an operation that a rule sees, with operands and attributes under the specification's names."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import Need
from tosa_mx.checker.sizes import UNKNOWN, Shape, Size, shape_of
from tosa_mx.ir import Element, Operation, ShapeType, TensorType, Type
from tosa_mx.spec import Argument, Operator
from tosa_mx.support.diagnostics import counted
from tosa_mx.support.errors import Problem

# A function from an operand's position to its elements, or to None if they are not known yet.
ValuesOf = Callable[[int], Sequence[Any] | None]

LIST_KINDS = ("tensors", "shapes")


class Node:
    def __init__(
        self, operation: Operation, operator: Operator, operand_types: Sequence[Type], values_of: ValuesOf
    ) -> None:
        self.operator = operator
        self.attributes: Any = operation.attributes  # their kinds have been checked
        self.regions = operation.regions
        self.operand_types = operand_types
        self.result_types = [result.type for result in operation.results]
        self.positions = positions(operator.inputs, len(operand_types), "operand")
        self._values_of = values_of
        # An operand and a result never share a name.
        self.types = {name: [operand_types[at] for at in span] for name, span in self.positions.items()}
        for name, span in positions(operator.outputs, len(self.result_types), "result").items():
            self.types[name] = [self.result_types[at] for at in span]

        self.sizes: dict[str, Size] = {}  # the dimensions that the signature names, such as `KH`
        self.needs: list[Need] = []
        self.remarks: list[Problem] = []  # problems that leave the result well defined
        self.folded: Shape | None = None  # the result of a shape operator

    def values(self) -> Iterator[tuple[Argument, int, Type]]:
        """Yield the argument, the index within that argument, and the type of every operand and result."""
        for argument in (*self.operator.inputs, *self.operator.outputs):
            for index, type_ in enumerate(self.types[argument.name]):
                yield argument, index, type_

    def tensor(self, name: str, index: int = 0) -> TensorType:
        type_ = self.types[name][index]
        assert isinstance(type_, TensorType)
        return type_

    def element(self, name: str) -> Element:
        return self.tensor(name).element

    def shape(self, name: str, index: int = 0) -> Shape | None:
        """Return a tensor's shape, or None if it is unranked."""
        dimensions = self.tensor(name, index).shape
        return None if dimensions is None else shape_of(dimensions)

    def ranked(self, name: str, rank: int, index: int = 0) -> Shape:
        """Return a tensor's shape. For an unranked tensor, return `rank` unknown dimensions."""
        shape = self.shape(name, index)
        return (UNKNOWN,) * rank if shape is None else shape

    def named(self, names: str) -> Shape:
        """Return the dimensions that have the given names in the signature, such as `N IH IW C`."""
        return tuple(self.sizes.get(name, UNKNOWN) for name in names.split())

    def elements(self, name: str, index: int = 0) -> Sequence[Any] | None:
        """Return an operand's values, or None if they are not known."""
        return self._values_of(self.positions[name][index])

    def scalar(self, name: str) -> Size:
        """Return the value of a one-element operand, such as a zero point or a shift, or UNKNOWN."""
        elements = self.elements(name)
        return UNKNOWN if elements is None else elements[0]

    def entries(self, name: str, index: int = 0) -> Shape:
        """Return a list of integers, which may be held by an attribute or by a shape operand."""
        if name not in self.positions:
            return tuple(self.attributes[name])
        type_, elements = self.types[name][index], self.elements(name, index)
        assert isinstance(type_, ShapeType)
        return (UNKNOWN,) * type_.length if elements is None else tuple(elements)


def positions(arguments: Sequence[Argument], count: int, noun: str) -> dict[str, range]:
    """Return each argument's positions among `count` operands or results. A list takes all that remain."""
    singles = sum(argument.kind not in LIST_KINDS for argument in arguments)
    has_list = singles < len(arguments)
    if count < singles or (count > singles and not has_list):
        names = f" ({', '.join(argument.name for argument in arguments)})" if arguments else ""
        expected = f"at least {counted(singles, noun)}" if has_list else counted(singles, noun)
        raise Problem(
            Code.OPERAND_COUNT if noun == "operand" else Code.RESULT_COUNT,
            f"expected {expected}{names}, found {count}",
        )
    spans, start = {}, 0
    for argument in arguments:
        stop = start + (count - singles if argument.kind in LIST_KINDS else 1)
        spans[argument.name], start = range(start, stop), stop
    return spans


def title(argument: Argument, index: int) -> str:
    return f"{argument.name}[{index}]" if argument.kind in LIST_KINDS else argument.name
