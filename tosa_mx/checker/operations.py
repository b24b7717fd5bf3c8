"""Checks one TOSA operation on its own, before a model runs or while it does."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from tosa_mx.checker.attributes import attribute_faults
from tosa_mx.checker.codes import Code
from tosa_mx.checker.levels import level_needs
from tosa_mx.checker.needs import Need, need_of
from tosa_mx.checker.node import Node, ValuesOf, title
from tosa_mx.checker.rules import RULES
from tosa_mx.checker.signature import check_dimensions, check_kinds
from tosa_mx.checker.sizes import Shape, differ, dimensions_of, shape_of, show
from tosa_mx.checker.tensor_types import type_fault
from tosa_mx.checker.type_rows import enum_needs, type_need
from tosa_mx.ir import Constant, Dimensions, Operation, TensorType, Type
from tosa_mx.spec import Operator, operator
from tosa_mx.support.errors import Problem


class Unread(Enum):
    """An operand whose values no rule reads."""

    CONSTANT = auto()  # The values are constant, or are assumed to be because of an earlier error.
    COMPUTED = auto()  # The values are computed as the model runs.


# What is known of an operand: its values, the constant that holds them, or only where they come from.
Known = tuple[Any, ...] | Constant | Unread

# These errors are not reported once the element types are known to be wrong, since they follow from that.
_FOLLOW_FROM_TYPES = (
    Code.ELEMENT_MISMATCH,
    Code.ZERO_POINT,
    Code.TABLE_SIZE,
    Code.MUL_SHIFT,
    Code.RESIZE_MODE,
    Code.CONDITION,
)


class Verdict(NamedTuple):
    problems: tuple[Problem, ...] = ()
    needs: tuple[Need, ...] = ()
    folded: Shape | None = None


def judge(operation: Operation, operator: Operator, known: Sequence[Known]) -> Verdict:
    """Check an operation, and return its problems, its needs and any folded value.

    Its attributes must already fit its signature, and its types must be legal.
    """
    problems: list[Problem] = []
    try:
        types = [operand.type for operand in operation.operands]
        node = Node(operation, operator, types, lambda position: _values(known[position]))
        check_kinds(node)
    except Problem as problem:
        return Verdict((problem.with_traceback(None),))
    # Element types and shapes can be wrong independently, so check and report both.
    for stage in (_row_needs, _rule_needs):
        try:
            node.needs += list(stage(node))
        except Problem as problem:
            if not (problems and problem.code in _FOLLOW_FROM_TYPES):
                problems.append(problem.with_traceback(None))
    if not problems:
        try:
            node.needs += _constant_needs(node, known)
        except Problem as problem:
            problems.append(problem.with_traceback(None))
    return Verdict((*problems, *node.remarks), tuple(dict.fromkeys(node.needs)), node.folded)


def faults_alone(operation: Operation, values: Sequence[tuple[Any, ...] | None] = ()) -> set[str]:
    """Check one TOSA operation outside any model, and return the codes of its errors.

    `values` holds the values of its first operands, with None for each that is unknown.
    """
    signature = operator(operation.name)
    types = (value.type for value in (*operation.operands, *operation.results))
    problems = [*attribute_faults(operation, signature), *filter(None, map(type_fault, types))]
    if not problems:
        given = [*values, *[None] * (len(operation.operands) - len(values))]
        problems += judge(operation, signature, [each or Unread.CONSTANT for each in given]).problems
    return {problem.code for problem in problems if problem.severity != "warning"}


def check_at_run_time(
    operation: Operation, operand_types: Sequence[Type], operand_values: ValuesOf
) -> tuple[Dimensions | None, ...]:
    """Apply the rules to the real operands of an operation in a checked model.

    Return the shape of each result. It is None for a shape value, and for a result whose shape is known
    only after a region has run.
    """
    return _result_shapes(Node(operation, operator(operation.name), operand_types, operand_values))


def inferred(operation: Operation, values_of: ValuesOf) -> tuple[tuple[Dimensions | None, ...], Shape | None]:
    """Return the shapes that an operation's rule gives its results, and its value if it is a shape operator.

    The operation is one of a checked model, with operands whose types may since have become more precise.
    """
    node = Node(operation, operator(operation.name), [each.type for each in operation.operands], values_of)
    return _result_shapes(node), node.folded


def _values(known: Known) -> Sequence[Any] | None:
    if isinstance(known, Unread):
        return None
    if not isinstance(known, Constant):
        return known
    if known.unavailable:
        message = f"a rule needs the data of a constant operand, but {known.unavailable}"
        raise Problem(Code.DATA_UNAVAILABLE, message, severity="unsupported")
    return known.values


def _row_needs(node: Node) -> Iterator[Need]:
    if need := type_need(node):
        yield need
    yield from enum_needs(node)


def _rule_needs(node: Node) -> Iterator[Need]:
    _result_shapes(node)
    return level_needs(node)


def _constant_needs(node: Node, known: Sequence[Known]) -> Iterator[Need]:
    # Shape values count as constants: the specification has a backend resolve them as it compiles.
    for argument in node.operator.inputs:
        if argument.kind == "tensor" and argument.constant_under:
            if known[node.positions[argument.name][0]] is not Unread.COMPUTED:
                continue
            if not argument.variable_under:
                raise Problem(Code.NOT_CONSTANT, f"{argument.name} must come straight from a tosa.const")
            reason = f"{argument.name} from anywhere but a tosa.const"
            yield need_of(reason, *argument.variable_under, code=Code.NOT_CONSTANT)


def _result_shapes(node: Node) -> tuple[Dimensions | None, ...]:
    """Apply the operator's rule, check the declared results against its shapes, and return those shapes."""
    check_dimensions(node)
    shapes = RULES[node.operator.name](node) or [None] * len(node.result_types)
    results = [value for value in node.values() if value[0].name not in node.positions]
    inferred = tuple(None if shape is None else dimensions_of(shape) for shape in shapes)
    for (argument, index, declared), dimensions in zip(results, inferred, strict=True):
        if dimensions is None or not isinstance(declared, TensorType) or dimensions == declared.shape:
            continue
        shape = shape_of(dimensions)
        if differ(shape, written := node.shape(argument.name, index)):
            message = f"{title(argument, index)} has shape {show(written)}, but should have {show(shape)}"
            raise Problem(Code.RESULT_SHAPE, message)
        if fault := type_fault(TensorType(dimensions, declared.element)):
            raise fault
    return inferred
