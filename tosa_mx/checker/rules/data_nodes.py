"""Constants and variables. Matching a variable's uses to its declaration is in `symbols.py`."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.levels import type_needs
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import rule
from tosa_mx.checker.tensor_types import type_fault
from tosa_mx.ir import variable_type
from tosa_mx.support.errors import Problem


@rule("const")
def const(node: Node) -> None:
    written, declared = node.attributes["values"].type, node.tensor("output")
    if written != declared:
        raise Problem(Code.CONSTANT_TYPE, f"the values are of type {written}, but the result is {declared}")


@rule("variable")
def variable(node: Node) -> None:
    declared = variable_type(node.attributes)
    if any(size < 0 for size in node.attributes["var_shape"]):
        raise Problem(Code.VARIABLE_TYPE, "a variable's shape must be static")
    if fault := type_fault(declared):
        raise fault
    initial = node.attributes.get("initial_value")
    if initial is not None and initial.type != declared:
        raise Problem(Code.CONSTANT_TYPE, f"the initial value is of type {initial.type}, not {declared}")
    node.needs += type_needs(declared)


@rule("variable_read", "variable_write", "custom", "yield")
def unconstrained(node: Node) -> None:
    """Check nothing: the types of these operators are fixed elsewhere in the model, or outside it."""
