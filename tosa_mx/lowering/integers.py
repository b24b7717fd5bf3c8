"""Narrows i64, which TOSA 1.0 lacks, to i32 in each function where that provably changes no number.

The proof gives each integer value a range. An i64 input is taken to fit i32, since it becomes one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tosa_mx.formats import I32, I64, IntFormat
from tosa_mx.ir import (
    Constant,
    Element,
    FreshNames,
    Function,
    Model,
    Operation,
    Value,
    called_names,
    element_of,
    stored_type,
)
from tosa_mx.lowering.emitter import Emitter, Pass
from tosa_mx.numerics import Array
from tosa_mx.rewrites import retyped
from tosa_mx.support.diagnostics import Source

Range = tuple[int, int]  # the least and the greatest number

# Each element of the result of these is an element of an operand.
_CHOOSERS = {
    *("concat", "gather", "identity", "pad", "reshape", "reverse", "row_gather", "scatter", "slice", "tile"),
    *("transpose", "select", "maximum", "minimum", "reduce_max", "reduce_min"),
}
# These give a result that fits i32 whenever their operands do.
_CLOSED = {"bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"}
# The types of these are fixed outside the function.
_TYPED_ELSEWHERE = ("tosa.variable_write", "tosa.custom")
# The extremes of these are at the extremes of their operands.
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
}


class Integers(Pass):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.has_narrowed_ports = False
        self._called: set[str] = set()

    def module(self, model: Model) -> Model:
        self._called = called_names(model)
        return super().module(model)

    def function(self, function: Function) -> Function:
        if function.name in self._called or not _fits_i32(function):
            return function
        self.has_narrowed_ports |= I64 in map(element_of, function.inputs + function.outputs)
        inputs = tuple(retyped(port, _narrow) for port in function.inputs)
        outputs = tuple(retyped(port, _narrow) for port in function.outputs)
        return replace(super().function(function), inputs=inputs, outputs=outputs)

    def definition(self, value: Value, names: FreshNames) -> Value:
        return retyped(value, _narrow)

    def lower(self, operation: Operation, emitter: Emitter) -> bool:
        values = operation.attributes.get("values")
        if operation.name == "tosa.const" and isinstance(values, Constant) and values.type.element is I64:
            narrow = Constant(replace(values.type, element=I32), _numbers_in(values).astype("<i4").tobytes)
            emitter.keep(replace(operation, attributes={"values": narrow}))
            return True
        elements = set(map(element_of, operation.operands + operation.results))
        if operation.name == "tosa.cast" and elements == {I32}:
            emitter.define(operation.results[0], operation.operands[0])
            return True
        return False


def _narrow(element: Element) -> Element:
    return I32 if element is I64 else element


def _fits_i32(function: Function) -> bool:
    """Return whether every i64 in a function fits i32, provided that its inputs do."""
    if function.body is None:
        return False
    ranges: dict[str, Range] = {}
    for operation in function.body.walk():
        wide = [each for each in operation.results if element_of(each) is I64]
        is_tosa = operation.name.startswith(("tosa.", "func.return"))
        is_opaque = bool(operation.regions) or operation.name in _TYPED_ELSEWHERE or not is_tosa
        if is_opaque and I64 in map(element_of, operation.operands):
            return False
        for result in wide:
            found = None if is_opaque else _range_of_result(operation, ranges)
            if found is None or found[0] < I32.minimum or found[1] > I32.maximum:
                return False
            ranges[result.name] = found
    return True


def _range_of_result(operation: Operation, ranges: dict[str, Range]) -> Range | None:
    """Return the range of an operation's i64 result, or None if it is not known."""
    name, whole = operation.name.removeprefix("tosa."), (I32.minimum, I32.maximum)
    operands = [ranges.get(each.name, whole) for each in operation.operands if element_of(each) is I64]
    if name == "const":
        values = operation.attributes["values"]
        assert isinstance(values, Constant)
        return None if values.unavailable else _hull(np.unique(_numbers_in(values)).tolist())
    if name == "cast":
        source = element_of(operation.operands[0])
        is_unsigned = operation.attributes.get("input_unsigned")
        return (source.minimum, source.maximum) if isinstance(source, IntFormat) and not is_unsigned else None
    if name in ("argmax", "argmin"):
        type_ = stored_type(operation.operands[0].type)
        # TOSA has these operators on i32 and i64 elements only with an i64 result.
        return None if type_.element in (I32, I64) else (0, type_.size or I32.maximum)
    if name in _CHOOSERS:
        return _hull([bound for operand in operands for bound in operand])
    if name in _ARITHMETIC:
        return _hull([_ARITHMETIC[name](*corner) for corner in product(*operands)])
    return whole if name in _CLOSED else None


def _numbers_in(constant: Constant) -> Array:
    """Return the numbers of an i64 constant. A splat has only one."""
    return np.frombuffer(constant.decode(), "<i8")


def _hull(numbers: Sequence[int]) -> Range:
    return min(numbers, default=0), max(numbers, default=0)
