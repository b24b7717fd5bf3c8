"""Finds the casts from a float to an integer whose results cannot be trusted, and stops the run or warns."""

import math
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from tosa_mx.formats import I8, UI8
from tosa_mx.interpreter.failures import index_at
from tosa_mx.interpreter.per_model import remembered
from tosa_mx.interpreter.step import Step
from tosa_mx.ir import Function, Operation
from tosa_mx.numerics import Array, Tensor, decode_f32, greatest, map_elements
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Problem, RoundingWarning


def check_cast_to_integer(step: Step, operand: Tensor) -> None:
    """Object to a cast of NaN, and to a cast that saturates at 127 where uint8 was probably meant."""
    largest = greatest(operand)
    if math.isnan(largest):
        _object_to_nan(step, operand)
    elif step.format is I8 and largest > I8.maximum:
        _object_to_saturation(step, operand, largest)


def _object_to_nan(step: Step, operand: Tensor) -> None:
    meets = f"meets a NaN at index {_first(np.isnan, operand)}"
    if step.machine.refuses_doubtful_casts:
        raise _refusal(
            f"it {meets}, and the specification gives no integer for that",
            "pass --allow-overflow to go on with the integer that Arm's model gives",
        )
    _warn(step, f"{meets}; the specification does not say which integer that gives")


def _object_to_saturation(step: Step, operand: Tensor, largest: float) -> None:
    """Refuse a saturating cast to i8 that torch-mlir exported, and warn of another if its numbers fit uint8.

    The model is valid and its result is TOSA's, so only its pattern or its numbers show that uint8 was meant.
    """
    functions = step.machine.functions.values()
    if step.machine.refuses_doubtful_casts and any(
        step.operation in remembered(_casts_from_torch, function) for function in functions
    ):
        index = _first(lambda numbers: numbers > I8.maximum, operand)
        raise _refusal(
            f"it saturates at 127 at index {index}, which PyTorch does not. This is how torch-mlir "
            "exports a cast to uint8, which it writes as i8",
            "export with a wider type, or pass --allow-overflow to saturate as TOSA does",
        )
    if largest <= UI8.maximum and _where(_fits_uint8, operand).all():
        _warn(
            step,
            "saturates at 127, and all its numbers would fit uint8. torch-mlir writes uint8 as i8, so this "
            "may differ from PyTorch; if so, export with a wider type",
        )


def _casts_from_torch(function: Function) -> set[Operation]:
    """Return the casts of `select(negative, ceil(x), floor(x))`, which is torch-mlir's cast to an integer."""
    if function.body is None:
        return set()
    inner = [region for operation in function.body.walk() for region in operation.regions]
    return {cast for region in (function.body, *inner) for cast in _truncating_casts(region.operations)}


def _truncating_casts(operations: tuple[Operation, ...]) -> Iterator[Operation]:
    writers = {value.name: operation for operation in operations for value in operation.results}
    for operation in operations:
        choice = writers.get(operation.operands[0].name) if operation.name == "tosa.cast" else None
        if choice and choice.name == "tosa.select":
            branches = [writers.get(value.name) for value in choice.operands[1:]]
            if [branch and branch.name for branch in branches] == ["tosa.ceil", "tosa.floor"]:
                yield operation


def _fits_uint8(numbers: Array) -> Array:
    return np.asarray(numbers == np.clip(np.floor(numbers), 0, UI8.maximum))


def _where(test: Callable[[Array], Array], tensor: Tensor) -> Array:
    return map_elements(lambda codes: test(decode_f32(codes, tensor.format)), tensor.data, bool)


def _first(test: Callable[[Array], Array], tensor: Tensor) -> list[int]:
    """Return the index of the first element that passes the test. There must be one."""
    return list(index_at(int(np.argmax(_where(test, tensor))), tensor.shape))


def _refusal(reason: str, remedy: str) -> Problem:
    return Problem("doubtful-cast", reason, remedy, severity="unsupported")


def _warn(step: Step, what: str) -> None:
    if step.operation not in step.machine.warned:
        step.machine.warned.add(step.operation)
        which = f"the cast to {quoted(step.operation.results[0].name)}"
        warnings.warn(f"{step.machine.source.path}: {which} {what}", RoundingWarning, stacklevel=1)
