"""Variables. No kernel writes to an operand, so reading and writing need no copy."""

from tosa_mx.interpreter.failures import FailedRequire
from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.ir import Constant
from tosa_mx.numerics import Tensor, tensor_of
from tosa_mx.support.diagnostics import clip


@kernel
def variable(step: Step, *, name: str, initial_value: Constant | None) -> tuple[()]:
    if initial_value is not None and name not in step.machine.variables:
        step.machine.variables[name] = tensor_of(initial_value)
    return ()


@kernel
def variable_read(step: Step, *, name: str) -> Tensor:
    if name not in step.machine.variables:
        raise FailedRequire(f"@{clip(name)} has no initial value and has not been written")
    return step.machine.variables[name]


@kernel
def variable_write(step: Step, input1: Tensor, *, name: str) -> tuple[()]:
    step.machine.variables[name] = input1
    return ()
