"""Constants and copies."""

from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.ir import Constant
from tosa_mx.numerics import Tensor, tensor_of


@kernel
def const(step: Step, *, values: Constant) -> Tensor:
    known = step.machine.constants
    tensor = known.get(step.operation) or tensor_of(values)
    known[step.operation] = tensor if step.operation in known else None
    return tensor


@kernel
def identity(step: Step, input1: Tensor) -> Tensor:
    return input1
