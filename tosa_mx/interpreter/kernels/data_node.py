"""Constants and copies."""

from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.ir.attributes import Constant
from tosa_mx.numerics.constants import tensor_of
from tosa_mx.numerics.tensor import Tensor


@kernel
def const(step: Step, *, values: Constant) -> Tensor:
    return tensor_of(values)


@kernel
def identity(step: Step, input1: Tensor) -> Tensor:
    return input1
