"""The interface between the interpreter and its kernels: how they register, and what they are given."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tosa_mx.formats import F32, BlockFormat, NumberFormat, value_format
from tosa_mx.interpreter.failures import FailedRequire, index_at
from tosa_mx.interpreter.pieces import Box, for_each
from tosa_mx.interpreter.unit import Unit
from tosa_mx.ir import Function, Operation, Region
from tosa_mx.numerics import Array, Tensor, decode, encode, keeps_subnormals, require_round_to_nearest
from tosa_mx.support.diagnostics import Source

_CHUNK = 1 << 14  # elements; a few float64 temporaries of this size stay in the cache

Kernel = TypeVar("Kernel", bound=Callable[..., object])

KERNELS: dict[str, Callable[..., Any]] = {}


def kernel(function: Kernel) -> Kernel:
    """Register the kernel of the operator that the function is named after.

    It takes a Step, the operands, and by keyword the attributes that it names. It returns a result or a
    tuple of them. A Tensor is taken as it is; an array holds numbers, to be rounded to the result's type.
    """
    KERNELS[f"tosa.{function.__name__.removesuffix('_')}"] = function
    return function


def elementwise_kernels(**functions: Callable[..., Array]) -> None:
    """Register the operators that are no more than a function of their operands' numbers."""
    for name, function in functions.items():
        KERNELS[f"tosa.{name}"] = partial(_map, function)


def _map(function: Callable[..., Array], step: "Step", *operands: Tensor) -> Tensor:
    return step.map(function, *operands)


class Enter(NamedTuple):
    """A request to run a region. A control-flow kernel yields it, and is sent the region's results."""

    region: Region
    arguments: Sequence[Tensor]
    callee: Function | None = None  # the function whose body it is


Flow: TypeAlias = Generator[Enter, tuple[Tensor, ...], tuple[Tensor, ...]]


@dataclass(frozen=True)
class Machine:
    """The state that all the operations of one run share."""

    source: Source
    scale_rule: str
    max_iterations: int
    max_tensor_bytes: int
    unit: Unit | None
    functions: Mapping[str, Function]
    variables: dict[str, Tensor]  # the variables that hold a value, by name
    warned: set[Operation] = field(default_factory=set)  # so that a loop does not repeat a warning


@dataclass(slots=True)
class Step:
    """The operation that a kernel is computing. `format` and `shape` are those of its first result."""

    machine: Machine
    operation: Operation
    elements: tuple[NumberFormat | BlockFormat, ...]
    shapes: Sequence[Any] = ()  # as the checker's rules work them out from the operands at hand

    @property
    def format(self) -> NumberFormat:
        return value_format(self.elements[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.shapes[0])

    def round(self, numbers: Array) -> Tensor:
        """Round numbers to the result's format. NaNs become positive, as processors differ on their sign."""
        if numbers.dtype.kind == "f" and (is_nan := np.isnan(numbers)).any():
            numbers = np.where(is_nan, np.nan, numbers)
        return Tensor(self.format, encode(numbers, self.format))

    def fill(self, numbers_in: Callable[[Box], Array], pieces: Iterable[Box]) -> Tensor:
        """Compute and round the result a piece at a time."""
        output = np.empty(self.shape, self.format.storage)

        def store(box: Box) -> None:
            output[box] = self.round(numbers_in(box)).data

        for_each(pieces, store)
        return Tensor(self.format, output)

    def map_basic(self, operation: np.ufunc, function: Callable[..., Array], *operands: Tensor) -> Tensor:
        """Do what `map` does with `function`, but use the faster `operation` if every type is f32.

        `operation` must be one addition, subtraction or multiplication. Those give the same bits in f32 as in
        float64 rounded to f32, because float64 has over twice the precision.
        """
        if {self.format, *(operand.format for operand in operands)} != {F32} or not keeps_subnormals():
            return self.map(function, *operands)
        require_round_to_nearest()
        output = np.empty(self.shape, np.float32)
        operation(*(operand.data for operand in operands), out=output)
        if np.isnan(output.max()):
            output[np.isnan(output)] = np.nan
        return Tensor(F32, output)

    def map(self, function: Callable[..., Array], *operands: Tensor) -> Tensor:
        """Apply an elementwise function to the operands' numbers, broadcasting, and round the result."""
        output = np.empty(self.shape, self.format.storage)
        access: Any = [["readonly"]] * len(operands) + [["writeonly"]]
        chunks = np.nditer(
            [*(operand.data for operand in operands), output],
            flags=["external_loop", "buffered"],
            op_flags=access,
            order="C",
            buffersize=_CHUNK,
        )
        with chunks:
            for *codes, result in chunks:
                numbers = [decode(chunk, each.format) for chunk, each in zip(codes, operands, strict=True)]
                try:
                    result[...] = self.round(function(*numbers)).data
                except FailedRequire as failure:
                    index = index_at(chunks.iterindex + failure.index[0], output.shape)
                    raise FailedRequire(failure.reason, index) from None
        return Tensor(self.format, output)
