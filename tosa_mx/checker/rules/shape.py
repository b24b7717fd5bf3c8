"""Shape operators. They are folded, so that later rules see their values."""

from collections.abc import Callable
from operator import add, floordiv, mod, mul, sub

from tosa_mx.checker.codes import Code
from tosa_mx.checker.levels import within
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import at_least, check_length, checked_axis, rule
from tosa_mx.checker.sizes import UNKNOWN, Shape, Size, show
from tosa_mx.formats import INDEX
from tosa_mx.ir import ShapeType
from tosa_mx.support.diagnostics import counted
from tosa_mx.support.errors import Problem

FOLDS: dict[str, Callable[..., int]] = {
    "tosa.add_shape": add,
    "tosa.sub_shape": sub,
    "tosa.mul_shape": mul,
    "tosa.max_shape": max,
    "tosa.min_shape": min,
    "tosa.div_floor_shape": floordiv,
    "tosa.div_ceil_shape": lambda dividend, divisor: -(-dividend // divisor),
    "tosa.mod_shape": mod,
    "tosa.exp2_shape": lambda exponent: 1 << exponent,
    "tosa.log2_floor_shape": lambda value: value.bit_length() - 1,
    "tosa.log2_ceil_shape": lambda value: (value - 1).bit_length(),
}


def _declared_length(node: Node) -> int:
    (declared,) = node.result_types
    assert isinstance(declared, ShapeType)
    return declared.length


def _check_result_length(node: Node, wanted: int) -> None:
    if wanted != (length := _declared_length(node)):
        raise Problem(Code.RESULT_SHAPE, f"output has {counted(length, 'value')}, but should have {wanted}")


def _set_result(node: Node, values: Shape) -> None:
    _check_result_length(node, len(values))
    if any(value < INDEX.minimum or value > INDEX.maximum for value in values):
        raise Problem(Code.SHAPE_VALUE, f"the result {show(values)} overflows 64 bits")
    node.folded = values


def _columns(node: Node) -> list[tuple[Size, ...]]:
    first, *others = (node.entries(name) for name in node.positions)
    for other in others:
        check_length("input2", other, len(first), "like input1")
    if node.result_types:
        _check_result_length(node, len(first))
    return list(zip(first, *others, strict=True))


@rule(*FOLDS)
def elementwise(node: Node) -> None:
    fold = FOLDS[node.operator.name]
    _set_result(node, tuple(UNKNOWN if UNKNOWN in column else fold(*column) for column in _columns(node)))


@rule("div_floor_shape", "div_ceil_shape", "mod_shape")
def divide(node: Node) -> None:
    # Arm's conformance tests divide a negative number by another. That quotient is unambiguous.
    if node.operator.name != "tosa.mod_shape" and any(a < 0 and b < 0 for a, b in _columns(node)):
        message = "Arm's conformance tests divide negative values, but the specification does not define that"
        node.remarks.append(Problem(Code.BEYOND_SPECIFICATION, message, severity="warning"))
    for dividend, divisor in _columns(node):
        if (dividend < 0 or divisor < 1) and not (node.remarks and dividend < 0 and divisor < 0):
            message = (
                f"cannot divide {dividend} by {divisor}: input1 must be at least 0, and input2 at least 1"
            )
            raise Problem(Code.SHAPE_VALUE, message)
    elementwise(node)


@rule("log2_floor_shape", "log2_ceil_shape")
def log2(node: Node) -> None:
    _check_result_length(node, len(node.entries("input")))
    at_least(node, "input", 1, Code.SHAPE_VALUE)
    elementwise(node)


@rule("exp2_shape")
def exp2(node: Node) -> None:
    _check_result_length(node, len(node.entries("input")))
    for exponent in at_least(node, "input", 0, Code.SHAPE_VALUE):
        node.needs += within("a width in bits", exponent + 1, "max_log2_size")
    elementwise(node)


@rule("const_shape")
def const_shape(node: Node) -> None:
    constant, length = node.attributes["values"], _declared_length(node)
    # Older releases of MLIR write the empty shape with one unused value.
    if constant.type.element is not INDEX or constant.type.shape not in ((length,), (length or 1,)):
        message = f"the values are of type {constant.type}, but the result needs tensor<{length}xindex>"
        raise Problem(Code.CONSTANT_TYPE, message)
    if constant.unavailable:
        raise Problem(Code.DATA_UNAVAILABLE, constant.unavailable, severity="unsupported")
    _set_result(node, constant.values[:length])


@rule("dim")
def dim(node: Node) -> None:
    shape = node.shape("input1")
    axis = checked_axis(node, shape)
    _set_result(node, (UNKNOWN if shape is None else shape[axis],))


@rule("concat_shape")
def concat_shape(node: Node) -> None:
    parts = [node.entries("input", index) for index in range(len(node.types["input"]))]
    if not parts:
        raise Problem(Code.OPERAND_COUNT, "expected at least 1 operand (input), found 0")
    if () in parts:
        raise Problem(Code.LENGTH, f"input[{parts.index(())}] is empty, but must have at least 1 value")
    _set_result(node, tuple(value for part in parts for value in part))


@rule("slice_shape")
def slice_shape(node: Node) -> None:
    values, start, size = node.entries("input"), node.scalar("start"), node.scalar("size")
    if start < 0 or size < 1 or start + size > len(values):
        message = f"start {start} and size {size} must pick at least 1 of the input's {len(values)} values"
        raise Problem(Code.SLICE_BOUNDS, f"{message}, and no others")
    if isinstance(start, int) and isinstance(size, int):
        _set_result(node, values[start : start + size])


@rule("assert_equal_shape")
def assert_equal_shape(node: Node) -> None:
    broadcasts = node.attributes["allow_broadcast"]
    if any(a != b and not (broadcasts and 1 in (a, b)) for a, b in _columns(node)):
        shapes = f"{show(node.entries('input1'))} and {show(node.entries('input2'))}"
        raise Problem(
            Code.SHAPE_ASSERTION, f"{shapes} {'do not broadcast' if broadcasts else 'are not equal'}"
        )
