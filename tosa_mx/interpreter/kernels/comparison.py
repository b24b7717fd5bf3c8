"""Comparisons. All are false on NaN, as numpy's are."""

import numpy as np

from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics.tensor import Tensor


@kernel
def equal(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map(np.equal, input1, input2)


@kernel
def greater(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map(np.greater, input1, input2)


@kernel
def greater_equal(step: Step, input1: Tensor, input2: Tensor) -> Tensor:
    return step.map(np.greater_equal, input1, input2)
