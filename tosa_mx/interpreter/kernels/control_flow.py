"""Branches, loops and calls."""

from itertools import count

from tosa_mx.interpreter.failures import RUN_TIME_SHAPE
from tosa_mx.interpreter.step import KERNELS, Enter, Flow, Step, kernel
from tosa_mx.numerics import Tensor
from tosa_mx.support.errors import OVER_LIMIT, Problem


@kernel
def cond_if(step: Step, condition: Tensor, *inputs: Tensor) -> Flow:
    then_graph, else_graph = step.operation.regions
    graph = then_graph if _is_true(condition) else else_graph
    return (yield Enter(graph, inputs))


@kernel
def while_loop(step: Step, *inputs: Tensor) -> Flow:
    cond_graph, body_graph = step.operation.regions
    shapes = [each.shape for each in inputs]
    for done in count():
        (condition,) = yield Enter(cond_graph, inputs)
        if not _is_true(condition):
            break
        if done >= step.machine.max_iterations:
            raise Problem(
                OVER_LIMIT,
                f"still running after {done:,} iterations",
                "if it does end, raise --max-iterations",
            )
        inputs = yield Enter(body_graph, inputs)
        if (changed := [each.shape for each in inputs]) != shapes:
            raise Problem(
                RUN_TIME_SHAPE, f"the body changes the shapes of its operands from {shapes} to {changed}"
            )
    return inputs


def call(step: Step, *arguments: Tensor, callee: str) -> Flow:
    function = step.machine.functions[callee]
    assert function.body is not None, "the checker has no verdict on such a call"
    return (yield Enter(function.body, arguments, function))


KERNELS["func.call"] = call


def _is_true(condition: Tensor) -> bool:
    if condition.data.size != 1:
        raise Problem(RUN_TIME_SHAPE, f"the condition is a {condition.type}, not a single element")
    return bool(condition.data.item())
