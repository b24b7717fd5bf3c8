"""An operation that is ready to run. The checker's rules and the size limit are applied before its kernel."""

import inspect
from collections.abc import Generator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tosa_mx.checker import Code, check_at_run_time
from tosa_mx.formats import F64, INDEX, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.interpreter.kernels import KERNELS
from tosa_mx.interpreter.step import Flow, Machine, Step
from tosa_mx.ir import Constant, OpaqueType, Operation, ShapeType, TensorType, stored_type
from tosa_mx.numerics import Tensor, real_values
from tosa_mx.support.diagnostics import Source, clip
from tosa_mx.support.errors import OVER_LIMIT, Problem


class _Checked(NamedTuple):
    """Operands that have passed the checker's rules, and the shapes of the results that they give."""

    operand_shapes: list[tuple[int, ...]]
    operand_bytes: dict[int, bytes]  # by position, for each operand whose values the rules looked at
    result_shapes: Sequence[Any]


class Instruction:
    """An operation with its kernel. It holds nothing of any one run, so runs can share it."""

    def __init__(self, operation: Operation, max_tensor_bytes: int) -> None:
        for attribute in operation.attributes.values():
            if isinstance(attribute, Constant) and attribute.unavailable:
                raise Problem(Code.DATA_UNAVAILABLE, attribute.unavailable, severity="unsupported")
        self.operation = operation
        self._kernel = KERNELS[operation.name]
        self._attributes = {name: operation.attributes.get(name) for name in _keywords(operation.name)}
        types = [stored_type(result.type) for result in operation.results]
        for type_ in types:
            limit_size(type_, max_tensor_bytes)
        self.declared_shapes = [type_.shape for type_ in types]
        self._max_tensor_bytes = max_tensor_bytes
        self._elements = tuple(map(_element, types))
        self._last_checked: _Checked | None = None

    def apply(self, machine: Machine, operands: Sequence[Tensor]) -> tuple[Tensor, ...] | Flow:
        step = Step(machine, self.operation, self._elements, self._result_shapes(operands))
        outcome = self._kernel(step, *operands, **self._attributes)
        if isinstance(outcome, Tensor):
            return (outcome,)
        return outcome if isinstance(outcome, Generator) else _as_tensors(step, outcome)

    def _result_shapes(self, operands: Sequence[Tensor]) -> Sequence[Any]:
        """Return the shapes of the results. The last check is reused if it would see the same again."""
        last = self._last_checked
        if (
            last is None
            or last.operand_shapes != [operand.data.shape for operand in operands]
            or (
                last.operand_bytes
                and any(operands[index].data.tobytes() != seen for index, seen in last.operand_bytes.items())
            )
        ):
            if self.operation.name == "func.call":
                return ()
            last = self._last_checked = self._check(operands)
        return last.result_shapes

    def _check(self, operands: Sequence[Tensor]) -> _Checked:
        """Apply the checker's rules to the actual operands.

        This finds what `check` could not know, and refuses a result that is too large before it is allocated.
        """
        operand_bytes = {}

        def values_of(index: int) -> Any:
            operand = operands[index]
            if operand.data.size > 1 and operand.format is not INDEX:
                return None  # the kernel tests the values of large operands
            operand_bytes[index] = operand.data.tobytes()
            return real_values(operand).ravel().tolist()

        types = [
            declared if isinstance(declared, ShapeType) else tensor.type
            for (_, declared), tensor in zip(self.operation.operands, operands, strict=True)
        ]
        shapes = check_at_run_time(self.operation, types, values_of)
        for shape, element in zip(shapes, self._elements, strict=True):
            limit_size(TensorType(shape, element), self._max_tensor_bytes)
        return _Checked([operand.data.shape for operand in operands], operand_bytes, shapes)


def unrounded(operation: Operation, operands: Sequence[Tensor], like: Sequence[Tensor]) -> list[Tensor]:
    """Return an operation's results with floats left in float64, from which the specification measures
    errors.

    `like` holds its ordinary results, on operands of the same shapes. The operands may be float64 too.
    """
    elements = tuple(F64 if isinstance(each.element, FloatFormat) else each.element for each in like)
    step = Step(
        Machine(Source(""), "tosa", 0, 0, None, {}, {}), operation, elements, [each.shape for each in like]
    )
    attributes = {name: operation.attributes.get(name) for name in _keywords(operation.name)}
    return list(_as_tensors(step, KERNELS[operation.name](step, *operands, **attributes)))


def _as_tensors(step: Step, outcome: Any) -> tuple[Tensor, ...]:
    results = outcome if isinstance(outcome, tuple) else (outcome,)
    return tuple(result if isinstance(result, Tensor) else step.round(result) for result in results)


def limit_size(type_: TensorType, max_bytes: int) -> None:
    element, count = _element(type_), type_.size or 0
    if isinstance(element, BlockFormat):
        size = count + count // element.size
    else:
        size = count * np.dtype(element.storage).itemsize
    if size > max_bytes:
        raise Problem(
            OVER_LIMIT,
            f"{clip(str(type_), 120)} takes {size:,} bytes, over the limit of {max_bytes:,}",
            "if there is memory for it, raise the limit with --max-tensor-bytes",
        )


def _element(type_: TensorType) -> NumberFormat | BlockFormat:
    assert not isinstance(type_.element, OpaqueType), "the checker refuses these"
    return type_.element


@cache
def _keywords(operator: str) -> list[str]:
    return inspect.getfullargspec(KERNELS[operator]).kwonlyargs
