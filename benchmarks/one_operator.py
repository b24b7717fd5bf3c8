"""Times a model of one operator through `tosa_mx.run`, beside numpy code that gives the same result."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import tosa_mx
from benchmarks.harness import Row, best_times, settled
from tosa_mx.formats import FORMATS
from tosa_mx.ir import Model
from tosa_mx.numerics import Array, format_of

SHAPE = (1500, 3000)

Recipe = Callable[..., Any]  # It takes arrays and returns one.


class Constant(NamedTuple):
    """An operand of shape [1] that the model holds, such as a zero point."""

    value: int
    element: str


class Work(NamedTuple):
    """An operator with its operands, of which each list is a shape, and a recipe that takes the arrays."""

    operator: str
    operands: Sequence[Array | Constant | list[int]]
    recipe: Recipe
    attributes: str = ""

    @property
    def inputs(self) -> list[Array]:
        return [each for each in self.operands if isinstance(each, np.ndarray)]


def dtype_of(name: str) -> np.dtype[Any]:
    format_ = FORMATS[name]
    return np.dtype(getattr(ml_dtypes, format_.ml_dtype) if format_.ml_dtype else format_.storage)


@cache
def sample(element: str, shape: tuple[int, ...] = SHAPE, seed: int = 0) -> Array:
    """Return Gaussian numbers with a deviation of 20, or for booleans their signs."""
    numbers = np.random.default_rng(seed).standard_normal(shape, np.float32) * 20
    return numbers > 0 if element == "i1" else numbers.astype(dtype_of(element))


def timed(label: str, work: Work, goal: float, repeats: int = 15) -> Row:
    return beside_numpy(label, _model_of(work), work.inputs, work.recipe, goal, repeats)


def beside_numpy(
    label: str, model: Model, inputs: Sequence[Array], recipe: Recipe, goal: float, repeats: int
) -> Row:
    """Time both in processor time, which counts all our threads and none of the machine's other work."""
    ours, theirs = partial(tosa_mx.run, model, inputs), partial(recipe, *inputs)

    def measure() -> Iterator[Row]:
        times = best_times(ours, theirs, repeats=repeats, clock=time.process_time)
        yield Row(f"`tosa_mx.run`: {label}", times[0], "numpy or ml_dtypes", times[1], goal)

    with warnings.catch_warnings(action="ignore"):
        (result,) = ours().values()
        if not isinstance(result, np.ndarray) or result.tobytes() != theirs().tobytes():
            raise SystemExit(f"{label}: the two results differ, so their times cannot be compared")
        return settled(measure)[0]


def _model_of(work: Work) -> Model:
    arguments, lines, types = [], [], []
    for index, operand in enumerate(work.operands):
        if isinstance(operand, Constant):
            types.append(f"tensor<1x{operand.element}>")
            value = operand.value if operand.element.startswith("i") else float(operand.value)
            lines.append(f"%x{index} = tosa.const values(dense<{value}> : {types[-1]}) : () -> {types[-1]}")
        elif isinstance(operand, list):
            types.append(f"!tosa.shape<{len(operand)}>")
            values = f"dense<{operand}> : tensor<{len(operand)}xindex>"
            lines.append(f"%x{index} = tosa.const_shape values({values}) : () -> {types[-1]}")
        else:
            types.append(_type_of(operand))
            arguments.append(f"%x{index}: {types[-1]}")
    with warnings.catch_warnings(action="ignore"):
        result = _type_of(work.recipe(*work.inputs))
    operands = ", ".join(f"%x{index}" for index in range(len(types)))
    signature = f"({', '.join(types)}) -> {result}"
    lines.append(f'%y = "tosa.{work.operator}"({operands}) {{{work.attributes}}} : {signature}')
    heading = f"func.func @main({', '.join(arguments)}) -> {result} {{"
    return tosa_mx.parse("\n".join([heading, *lines, f"return %y : {result}", "}"]))


def _type_of(array: Array) -> str:
    return f"tensor<{'x'.join([*map(str, array.shape), format_of(array.dtype).name])}>"
