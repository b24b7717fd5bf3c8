"""An operation that is ready to run. The checker's rules and the size limit are applied before its kernel."""

import inspect
from collections.abc import Generator, Sequence
from functools import cache
from typing import Any

import numpy as np

from tosa_mx.checker import Code, check_at_run_time
from tosa_mx.formats import F64, INDEX, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.interpreter.kernels import KERNELS
from tosa_mx.interpreter.step import Flow, Machine, Step
from tosa_mx.ir import Constant, OpaqueType, Operation, ShapeType, TensorType, stored_type
from tosa_mx.numerics import Tensor, real_values
from tosa_mx.support.diagnostics import Source, clip
from tosa_mx.support.errors import OVER_LIMIT, Problem


class Instruction:
    def __init__(self, machine: Machine, operation: Operation) -> None:
        for attribute in operation.attributes.values():
            if isinstance(attribute, Constant) and attribute.unavailable:
                raise Problem(Code.DATA_UNAVAILABLE, attribute.unavailable, severity="unsupported")
        self.operation = operation
        self._kernel = KERNELS[operation.name]
        self._attributes = {name: operation.attributes.get(name) for name in _keywords(operation.name)}
        types = [stored_type(result.type) for result in operation.results]
        for type_ in types:
            limit_size(type_, machine.max_tensor_bytes)
        self._step = Step(machine, operation, tuple(map(_element, types)))
        self._checked_shapes: list[tuple[int, ...]] | None = None
        self._has_run = False
        self._constant: Tensor | None = None

    def apply(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...] | Flow:
        if self._constant is not None:
            return (self._constant,)
        step = self._step
        if self.operation.name != "func.call":
            self._check(operands)
        outcome = self._kernel(step, *operands, **self._attributes)
        if self._has_run and self.operation.name == "tosa.const":
            # Cache a constant only when it runs a second time, so that weights that are used once can be
            # freed.
            self._constant = outcome
        self._has_run = True
        if isinstance(outcome, Tensor):
            return (outcome,)
        return outcome if isinstance(outcome, Generator) else _as_tensors(step, outcome)

    def _check(self, operands: Sequence[Tensor]) -> None:
        """Apply the checker's rules to the actual operands, and set the shapes of the results.

        This finds what `check` could not know, and refuses a result that is too large before it is allocated.
        """
        shapes = [operand.data.shape for operand in operands]
        if shapes == self._checked_shapes:
            return
        self._checked_shapes = shapes

        def values_of(index: int) -> Any:
            operand = operands[index]
            if operand.data.size > 1 and operand.format is not INDEX:
                return None  # the kernel tests the values of large operands
            # The verdict depends on values as well as shapes, so it cannot be reused.
            self._checked_shapes = None
            return real_values(operand).ravel().tolist()

        step = self._step
        types = [
            declared if isinstance(declared, ShapeType) else tensor.type
            for (_, declared), tensor in zip(self.operation.operands, operands, strict=True)
        ]
        step.shapes = check_at_run_time(self.operation, types, values_of)
        for shape, element in zip(step.shapes, step.elements, strict=True):
            limit_size(TensorType(shape, element), step.machine.max_tensor_bytes)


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
