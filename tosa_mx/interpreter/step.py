"""The interface between the interpreter and its kernels: how they register, and what they are given."""

import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tosa_mx.formats import F32, F64, BlockFormat, NumberFormat, value_format
from tosa_mx.interpreter.failures import FailedRequire, index_at
from tosa_mx.interpreter.pieces import Box, for_each
from tosa_mx.interpreter.unit import Unit
from tosa_mx.ir import Function, Operation, Region
from tosa_mx.numerics import (
    Array,
    Tensor,
    code_dtype,
    decode,
    keeps_subnormals,
    map_elements,
    narrow_values,
    require_round_to_nearest,
    round_results,
)
from tosa_mx.support.diagnostics import Source

_CHUNK = 1 << 14  # elements; a few float64 temporaries of this size stay in the cache
_NARROW_CHUNK_BYTES = 1 << 18

Kernel = TypeVar("Kernel", bound=Callable[..., object])

KERNELS: dict[str, Callable[..., Any]] = {}


def kernel(function: Kernel) -> Kernel:
    """Register the kernel of the operator that the function is named after.

    It takes a Step, the operands, and by keyword the attributes that it names. It returns a result or a
    tuple of them. A Tensor is taken as it is; an array holds numbers, to be rounded to the result's type.
    """
    KERNELS[f"tosa.{function.__name__.removesuffix('_')}"] = function
    return function


def elementwise_kernels(*, narrow: bool = False, **functions: Callable[..., Array]) -> None:
    """Register the operators that are no more than a function of their operands' numbers.

    With `narrow`, the functions meet the condition of `Step.map_narrow`.
    """
    for name, function in functions.items():
        KERNELS[f"tosa.{name}"] = partial(_map, Step.map_narrow if narrow else Step.map, function)


def _map(
    method: Callable[..., Tensor], function: Callable[..., Array], step: "Step", *operands: Tensor
) -> Tensor:
    return method(step, function, *operands)


class Enter(NamedTuple):
    """A request to run a region. A control-flow kernel yields it, and is sent the region's results."""

    region: Region
    arguments: Sequence[Tensor]
    callee: Function | None = None  # the function whose body it is


Flow: TypeAlias = Generator[Enter, tuple[Tensor, ...], tuple[Tensor, ...]]


@dataclass(slots=True)
class Machine:
    """The state that all the operations of one run share."""

    source: Source
    scale_rule: str
    max_iterations: int
    max_tensor_bytes: int
    unit: Unit | None
    functions: Mapping[str, Function]
    variables: dict[str, Tensor]  # the variables that hold a value, by name
    refuses_doubtful_casts: bool = False  # If this is false, such a cast only gives a warning.
    warned: set[Operation] = field(default_factory=set)  # so that a loop does not repeat a warning
    # Each `tosa.const` that has run, with its tensor only if it has run twice, so that weights that are used
    # once can be freed.
    constants: dict[Operation, Tensor | None] = field(default_factory=dict)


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
        format_ = self.format
        return Tensor(format_, round_results(numbers, format_))

    def fill(self, numbers_in: Callable[[Box], Array], pieces: Iterable[Box]) -> Tensor:
        """Compute and round the result a piece at a time."""
        output = np.empty(self.shape, self.format.storage)

        def store(box: Box) -> None:
            output[box] = self.round(numbers_in(box)).data

        for_each(pieces, store)
        return Tensor(self.format, output)

    def map(self, function: Callable[..., Array], *operands: Tensor) -> Tensor:
        """Apply an elementwise function to the operands' numbers, broadcasting, and round the result.

        The numbers are float64 or int64.
        """
        require_round_to_nearest()
        only, *others = operands
        if not others and only.format.bits in (8, 16) and only.data.size >= 4 << only.format.bits:
            with suppress(FailedRequire):  # the code that fails may not be among the operand's
                return self._look_up(function, only)
        return self._map(function, operands, decode, _CHUNK)

    def map_narrow(self, function: Callable[..., Array], *operands: Tensor) -> Tensor:
        """Do what `map` does, for a function whose rounded result is the same on `narrow_values`.

        That is so if the function is exact, or is one addition, subtraction, multiplication or division:
        each wider type has over twice the precision of the result's, so rounding twice does no harm.
        """
        if self.elements[0] is F64:
            return self.map(function, *operands)
        require_round_to_nearest()
        if isinstance(function, np.ufunc) and keeps_subnormals():
            numbers = [each.data for each in operands if each.element is F32 or each.data.dtype.kind in "ib"]
            if len(numbers) == len(operands):  # nothing is decoded, so there are no temporaries to keep small
                return self.round(function(*numbers))
        first = operands[0].data
        width = first.itemsize if first.dtype.kind == "i" else F32.code_bytes
        return self._map(function, operands, narrow_values, _NARROW_CHUNK_BYTES // width)

    def _look_up(self, function: Callable[..., Array], operand: Tensor) -> Tensor:
        """Compute a function once for each code of the operand's format, and look up every element."""
        unsigned = code_dtype(operand.format)
        every_code = np.arange(1 << operand.format.bits, dtype=unsigned).view(operand.data.dtype)
        table = self.round(function(decode(every_code, operand.format))).data
        return Tensor(self.format, map_elements(table.take, operand.data.view(unsigned), table.dtype))

    def _map(
        self,
        function: Callable[..., Array],
        operands: Sequence[Tensor],
        read: Callable[[Array, NumberFormat], Array],
        chunk_size: int,
    ) -> Tensor:
        if math.prod(self.shapes[0]) <= chunk_size:
            with suppress(FailedRequire):  # the loop below finds its index in the broadcast shape
                return self.round(function(*[read(each.data, each.format) for each in operands]))
        output = np.empty(self.shape, self.format.storage)
        access: Any = [["readonly"]] * len(operands) + [["writeonly"]]
        chunks = np.nditer(
            [*(operand.data for operand in operands), output],
            flags=["external_loop", "buffered"],
            op_flags=access,
            order="C",
            buffersize=chunk_size,
        )
        with chunks:
            for *codes, result in chunks:
                numbers = [read(chunk, each.format) for chunk, each in zip(codes, operands, strict=True)]
                try:
                    result[...] = self.round(function(*numbers)).data
                except FailedRequire as failure:
                    index = index_at(chunks.iterindex + failure.index[0], output.shape)
                    raise FailedRequire(failure.reason, index) from None
        return Tensor(self.format, output)
