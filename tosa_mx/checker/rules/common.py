"""How rules are registered, and the conditions that several groups share."""

from collections.abc import Callable, Sequence

from tosa_mx.checker.codes import Code
from tosa_mx.checker.node import Node
from tosa_mx.checker.sizes import UNKNOWN, Shape, Size, differ, dimensions_of, show
from tosa_mx.checker.tensor_types import block_fault
from tosa_mx.checker.type_rows import brief
from tosa_mx.formats import I8
from tosa_mx.support.diagnostics import counted
from tosa_mx.support.errors import Problem

# A rule raises a Problem, or returns the shape that each result must have, with None where it is unknown.
Shapes = Sequence[Shape | None]
Rule = Callable[[Node], Shapes | None]

RULES: dict[str, Rule] = {}

_PLANAR_BLOCK_SIZE = 32  # The deprecated operators have a block_size attribute, but allow only this size.


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule for the named operators.

    A later rule replaces an earlier one, so an operator can override the rule of its group.
    """

    def register(function: Rule) -> Rule:
        RULES.update({f"tosa.{name.removeprefix('tosa.')}": function for name in names})
        return function

    return register


def checked_axis(node: Node, *shapes: Shape | None) -> int:
    """Return the `axis` attribute, after checking that it is in range for each of the shapes."""
    axis: int = node.attributes["axis"]
    if axis < 0:
        raise Problem(Code.AXIS, f"axis {axis} is negative", "count axes from 0, the outermost")
    for shape in shapes:
        if shape is not None and axis >= len(shape):
            raise Problem(Code.AXIS, f"axis {axis} is out of range for rank {len(shape)}")
    return axis


def at_least(node: Node, name: str, least: int, code: Code) -> Shape:
    entries = node.entries(name)
    if any(entry < least for entry in entries):
        raise Problem(code, f"{name} is {show(entries)}, but each value must be at least {least}")
    return entries


def check_length(name: str, entries: Shape, wanted: int, why: str) -> None:
    if len(entries) != wanted:
        raise Problem(
            Code.LENGTH, f"{name} has {counted(len(entries), 'value')}, but must have {wanted}, {why}"
        )


def check_zero_points(node: Node, *names: str) -> None:
    for name in names:
        if (element := node.element(name)) is not I8 and (value := node.scalar(name)) != 0:
            message = f"{name} is {value}, but must be 0 for {brief(element)}; only i8 has zero points"
            raise Problem(Code.ZERO_POINT, message)


def broadcast(shapes: dict[str, Shape], what: str = "shapes") -> Shape:
    """Return the shape that the given shapes broadcast to. They must all have the same rank."""
    result: list[Size] = []
    for sizes in zip(*shapes.values(), strict=True):
        size = next((size for size in sizes if size != 1), UNKNOWN if UNKNOWN in sizes else 1)
        if any(other != 1 and other != size for other in sizes):
            listed = " and ".join(f"{name} {show(shape)}" for name, shape in shapes.items())
            raise Problem(Code.BROADCAST, f"the {what} of {listed} do not broadcast on axis {len(result)}")
        result.append(size)
    return tuple(result)


def planar_scales(data: Shape | None) -> Shape | None:
    """Return the shape of the separate tensor of scales that the deprecated operators pair with `data`."""
    if data is None:
        return None
    if fault := block_fault(dimensions_of(data[-1:]), _PLANAR_BLOCK_SIZE):
        raise fault
    return (*data[:-1], data[-1] // _PLANAR_BLOCK_SIZE)


def check_planar(node: Node, data: Shape | None, scale: Shape | None, name: str) -> None:
    """Check that `data` consists of whole blocks, and that the scales called `name` have the right shape."""
    if "block_size" in node.attributes:
        check_block_size(node, scaled=True)
    if differ(scale, wanted := planar_scales(data)):
        message = f"{name} has shape {show(scale)}, but data of shape {show(data)} needs {show(wanted)}"
        raise Problem(Code.SCALE_SHAPE, message)


def check_block_size(node: Node, *, scaled: bool) -> None:
    found, wanted = node.attributes["block_size"], f"BLOCK_SIZE_{_PLANAR_BLOCK_SIZE if scaled else 1}"
    if found != wanted:
        message = f"block_size is {found}, but must be {wanted} {'with' if scaled else 'without'} scales"
        raise Problem(Code.BLOCK_SIZE, message)


def planar_list(node: Node, name: str) -> bool:
    """Check a list that holds data and perhaps its scales, and return whether it has scales."""
    count, results = len(node.types[name]), len(node.result_types)
    if count not in (1, 2):
        raise Problem(Code.OPERAND_COUNT, f"{name} must be data, or data and scales, not {count} tensors")
    if results != count:
        raise Problem(
            Code.RESULT_COUNT, f"expected {counted(count, 'result')}, as in {name}, found {results}"
        )
    if count == 1:
        check_block_size(node, scaled=False)
    else:
        check_planar(node, node.shape(name), node.shape(name, 1), f"{name}[1]")
    return count == 2
