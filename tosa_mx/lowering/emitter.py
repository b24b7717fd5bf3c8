"""The base class of the lowering passes, and the emitter with which they write plain operations."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.formats import BOOL, F32, I8, INDEX, NumberFormat
from tosa_mx.ir import (
    CONSTANTS,
    Constant,
    Dimensions,
    Operation,
    ShapeType,
    TensorType,
    Type,
    Value,
    element_of,
    stored_type,
)
from tosa_mx.numerics import Tensor, constant_of, encode
from tosa_mx.rewrites import BaseEmitter, RegionBuilder, Rewrite
from tosa_mx.support.diagnostics import Source, clip, quoted
from tosa_mx.support.errors import Problem

Shape = tuple[int, ...]

_COMPARISONS = ("equal", "greater", "greater_equal")


def cannot_lower(reason: str, remedy: str | None = None) -> Problem:
    return Problem("cannot-lower", f"cannot be lowered: {reason}", remedy, severity="unsupported")


def dimensions_of(value: Value) -> Dimensions:
    """Return the sizes of a value, which may include a `?`. Raise a Problem if its rank is unknown."""
    shape = stored_type(value.type).shape
    return shape_of(value) if shape is None else shape


def shape_of(value: Value) -> Shape:
    """Return the shape of a value, or raise a Problem if part of it is unknown."""
    if (shape := stored_type(value.type).static_shape) is None:
        raise cannot_lower(
            f"{quoted(value.name)} is {clip(str(value.type))}, and TOSA 1.0 cannot compute with a size that "
            "is not known",
            "fix the size of each input with --shape, as in --shape x=1x128",
        )
    return shape


class Emitter(BaseEmitter):
    """Emits plain operations. The emitters of one region share their small constants."""

    def __init__(self, original: Operation, builder: RegionBuilder, shared: dict[Hashable, Value]) -> None:
        super().__init__(original, builder)
        self._shared = shared

    def keep_if_used(self, operation: Operation) -> None:
        """Emit an operation with the results that it already has, and drop it if nothing uses them."""
        self.keep(operation)
        self.builder.expendable.add(operation)

    def define(self, result: Value, value: Value) -> None:
        """Define a result of the original operation as `value`, with a cast if their types differ."""
        name = "identity" if element_of(value) == element_of(result) else "cast"
        self.keep(replace(self.operation(name, [value]), results=(result,)))

    def apply(self, name: str, *operands: Value | float) -> Value:
        """Emit an elementwise operator on values that broadcast. A number stands for an f32 constant."""
        shape = np.broadcast_shapes(*(shape_of(each) for each in operands if isinstance(each, Value)))
        values = [each if isinstance(each, Value) else self.number(each, len(shape)) for each in operands]
        element = BOOL if name in _COMPARISONS else stored_type(values[-1].type).element
        shift = [self.number(0, 1, I8)] if name == "mul" else []
        return self.add(name, [*values, *shift], TensorType(shape, element))

    def reshape(self, value: Value, shape: Shape) -> Value:
        type_ = replace(stored_type(value.type), shape=shape)
        return value if type_ == value.type else self.add("reshape", [value, self.shape(shape)], type_)

    def number(self, number: float, rank: int, format: NumberFormat = F32) -> Value:
        """Return a constant of one element, which broadcasts against any value of this rank."""
        values = Constant.from_numbers(TensorType((1,) * rank, format), [number])
        return self._shared_constant("const", values, values.type)

    def constant(self, numbers: ArrayLike, format: NumberFormat = F32) -> Value:
        """Return a constant that holds `numbers`. A region has only one copy of it."""
        values = constant_of(Tensor(format, encode(np.asarray(numbers), format)))
        return self._shared_constant("const", values, values.type)

    def shape(self, sizes: Sequence[int]) -> Value:
        values = Constant.from_numbers(TensorType((len(sizes),), INDEX), sizes)
        return self._shared_constant("const_shape", values, ShapeType(len(sizes)))

    def deferred_constant(self, type_: TensorType, compute: Callable[[], bytes]) -> Value:
        """Emit a large constant, whose data is computed only if the constant is used."""
        return self.add("const", [], type_, values=Constant(type_, cache(compute)))

    def integers_in(self, value: Value, role: str) -> Shape:
        """Return the numbers in an operand, or raise a Problem that names its `role` if it is no constant."""
        constant = self.builder.constant(value)
        if constant is None or constant.unavailable:
            raise cannot_lower(
                f"its {role} is not a constant", "if it follows from an input's size, fix that with --shape"
            )
        return tuple(map(int, constant.values))

    def _shared_constant(self, name: str, values: Constant, type_: Type) -> Value:
        key = type_, bytes(values.decode())
        if key not in self._shared:
            template = replace(self.operation(name, [], values=values), location=None)
            self._shared[key] = self.builder.add(template, f"lowered_{name}", type_)
        return self._shared[key]


class Pass(Rewrite):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._constants_in: Callable[[RegionBuilder], dict[Hashable, Value]] = cache(lambda _: {})

    def lower(self, operation: Operation, emitter: Emitter) -> bool:
        """Emit the replacement for an operation and return True, or return False to keep the operation."""
        raise NotImplementedError

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        if not self.lower(operation, Emitter(operation, builder, self._constants_in(builder))):
            builder.keep(operation)
        if operation.name in CONSTANTS:
            builder.expendable.add(operation)
