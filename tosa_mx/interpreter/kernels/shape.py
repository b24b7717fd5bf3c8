"""Shape operators. A shape is a tensor of `index`."""

import numpy as np

from tosa_mx.checker import FOLDS
from tosa_mx.interpreter.step import KERNELS, Step, kernel
from tosa_mx.ir import Constant, stored_type
from tosa_mx.numerics import Array, Tensor, tensor_of


@kernel
def const_shape(step: Step, *, values: Constant) -> Array:
    (length,) = stored_type(step.operation.results[0].type).shape or ()
    return tensor_of(values).data[:length]  # older MLIR gives the empty shape one unused value


@kernel
def dim(step: Step, input1: Tensor, *, axis: int) -> Array:
    return np.array([input1.shape[axis]])


@kernel
def assert_equal_shape(step: Step, input1: Tensor, input2: Tensor) -> tuple[()]:
    return ()  # the checker's rule has made the comparison already


@kernel
def concat_shape(step: Step, *inputs: Tensor) -> Array:
    return np.concatenate([each.data for each in inputs])


@kernel
def slice_shape(step: Step, input_: Tensor, start: Tensor, size: Tensor) -> Array:
    return input_.data[start.data.item() :][: size.data.item()]


def _entry_by_entry(step: Step, *inputs: Tensor) -> Array:
    """Apply the checker's folding function to each entry. The checker's rules have tested the REQUIREs."""
    entries = map(FOLDS[step.operation.name], *(each.data.tolist() for each in inputs))
    return np.array(list(entries), np.int64)


KERNELS.update(dict.fromkeys(FOLDS, _entry_by_entry))
