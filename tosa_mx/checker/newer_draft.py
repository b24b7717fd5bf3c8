"""What the draft has gained and lost since the commit that the tables come from.

Each number is a pull request of github.com/arm/tosa-specification. Their descriptions tell what changed, but
not the new signatures and type rows, so what has been added gets no verdict.
"""

from tosa_mx.checker.codes import Code
from tosa_mx.formats import F8E4M3FN, F8E5M2, F16, IntFormat
from tosa_mx.ir import BARE_MX_TYPES, Operation, ShapeType, TensorType, Type, element_of
from tosa_mx.spec import operator, specification_commit
from tosa_mx.support.errors import Problem

_RENAMED = {
    "tosa.avg_pool2d_v2": "tosa.avg_pool2d_adaptive",
    "tosa.max_pool2d_v2": "tosa.max_pool2d_adaptive",
}


def addition(operation: Operation) -> Problem | None:
    """Return why the operation gets no verdict, if it uses something that only the newer draft has."""
    name, operands = operation.name, operation.operands
    if name in _RENAMED:
        return _added("this operator", 102, f"use {_RENAMED[name]}, which is its earlier name")
    if name in ("tosa.gather", "tosa.scatter"):
        if len(operands) == len(operator(name).inputs) + 1 and _may_be_a_count(operands[-1].type):
            return _added("the operand row_count", 94, "give an index for each row, and leave row_count out")
    elif (
        name == "tosa.matmul_t"
        and [element_of(result) for result in operation.results] == [F16]
        and len(operands) == len(operator(name).inputs)
        and all(element_of(factor) in (F8E4M3FN, F8E5M2) for factor in operands[:2])
    ):
        return _added("fp8 by fp8 to f16", 103, "give the result the type f32, and cast that to f16")
    return None


def has_bare_mx_type(operation: Operation) -> bool:
    """Return whether this is a CONST or a DIM of an MX element type that is not in a block-scaled tensor."""
    return operation.name in ("tosa.const", "tosa.dim") and any(
        element_of(value) in BARE_MX_TYPES for value in (*operation.operands, *operation.results)
    )


def bare_mx_type_warning() -> Problem:
    message = (
        "the latest draft of the specification has removed fp4, fp6, mxint8 and f8E8M0FNU elements "
        "from CONST and DIM (pull request 96)"
    )
    return Problem(Code.DEPRECATED, message, "use a !tosa.block_scaled tensor", severity="warning")


def row_gather_warning() -> Problem:
    message = "the latest draft of the specification has removed this operator (pull request 100)"
    remedy = "use tosa.gather, with an index for each row"
    return Problem(Code.DEPRECATED, message, remedy, severity="warning")


def _added(subject: str, pull_request: int, remedy: str) -> Problem:
    message = (
        f"{subject} is in a newer draft of TOSA 1.1 (pull request {pull_request}) than the one that tosa-mx "
        f"follows (commit {specification_commit()[:7]})"
    )
    return Problem(Code.UNSUPPORTED_OPERATOR, message, remedy, severity="unsupported")


def _may_be_a_count(type_: Type) -> bool:
    if isinstance(type_, TensorType):
        return isinstance(type_.element, IntFormat) and type_.size in (1, None)
    return isinstance(type_, ShapeType)
