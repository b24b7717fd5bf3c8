"""Element types that TOSA lacks: f64, quantized and unsigned. A type that holds their numbers stands in."""

import math
import struct
from dataclasses import replace
from typing import TypeVar

from tosa_mx.formats import F32, F64, I32, I64, UI32, UI64, IntFormat, NumberFormat
from tosa_mx.ir import (
    Attribute,
    Constant,
    Element,
    Function,
    Operation,
    Port,
    Region,
    Scalar,
    TensorType,
    Value,
    round_exact,
)
from tosa_mx.rewrites.legalize import unsigned
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.mending import (
    Mender,
    Pass,
    constant_of,
    element_of,
    is_ranked,
    refusal,
    unquantized,
)
from tosa_mx.rewrites.legalize.narrowing import former_f64

_Typed = TypeVar("_Typed", Value, Port)


def _legal(element: Element) -> Element:
    return F32 if element is F64 else unsigned.HOLDERS.get(unquantized(element), unquantized(element))


def _retyped(item: _Typed) -> _Typed:
    type_ = item.type
    if not isinstance(type_, TensorType) or (element := _legal(type_.element)) is type_.element:
        return item
    type_ = TensorType(type_.shape, element)
    return Value(item.name, type_) if isinstance(item, Value) else Port(type_, item.annotations)


def _with_retyped_arguments(region: Region) -> Region:
    return Region(tuple(map(_retyped, region.arguments)), region.operations)


class Elements(Pass):
    def function(self, function: Function) -> Function:
        self._note([port.type.element for port in function.inputs if isinstance(port.type, TensorType)])
        body = super().function(function).body
        inputs, outputs = (tuple(map(_retyped, ports)) for ports in (function.inputs, function.outputs))
        if body:
            formats = [element and unquantized(element) for element in map(element_of, body.arguments)]
            body = unsigned.with_checked_arguments(_with_retyped_arguments(body), formats, function, self)
        return replace(function, inputs=inputs, outputs=outputs, body=body)

    def mend(self, operation: Operation, mender: Mender) -> bool:
        taken, given = (list(map(element_of, each)) for each in (operation.operands, operation.results))
        named = [each for each in operation.attributes.values() if isinstance(each, Element)]
        if all(each is None or _legal(each) is each for each in (*taken, *given, *named)):
            return False
        taken_as, given_as = (
            [each and unquantized(each) for each in elements] for elements in (taken, given)
        )
        # The type that the operation's own numbers are meant to have.
        own = next(iter(given_as or named), None)
        new = replace(
            operation,
            operands=tuple(map(_retyped, operation.operands)),
            results=tuple(map(_retyped, operation.results)),
            attributes={
                name: _attribute(value, own, self.log.allow_overflow)
                for name, value in operation.attributes.items()
            },
            regions=tuple(map(_with_retyped_arguments, operation.regions)),
        )
        if new.name == "tosa.cast" and taken_as[:1] and taken_as[0] in unsigned.HOLDERS:
            new = replace(new, attributes={**new.attributes, "input_unsigned": False})  # it is a number now
        if _casts_f64(operation) and isinstance(own, IntFormat) and own in (I32, I64, UI32, UI64):
            new = replace(new, operands=(former_f64(new.operands[0], own, mender),))
        if not unsigned.mend(new, taken_as, given_as, mender):
            mender.keep(new)
        self._note([*given, *named])
        return True

    def _note(self, elements: list[Element | None] | list[Element]) -> None:
        for element in filter(None, elements):
            found = {
                Change.F64: element is F64,
                Change.QUANTIZED: unquantized(element) is not element,
                Change.UNSIGNED: unquantized(element) in unsigned.HOLDERS,
            }
            self.log.changes.update(change for change, applies in found.items() if applies)


def _casts_f64(operation: Operation) -> bool:
    values = (*operation.operands, *operation.results)
    return (
        operation.name == "tosa.cast"
        and len(operation.results) == 1
        and list(map(element_of, operation.operands)) == [F64]
        and is_ranked(*values)
        and not operation.attributes.get("input_unsigned")
    )


def _attribute(value: Attribute, own: Element | None, allow_overflow: bool) -> Attribute:
    if isinstance(value, Element):
        return _legal(value)
    if isinstance(value, Scalar):  # a bound of a clamp, which may be as far out as it likes
        format = _meant(value.format, own)
        number, legal = format.value_of(value.code), _legal(format)
        if format is F64:
            return Scalar(F32, round_exact(_saturated(number), F32))
        if format in unsigned.HOLDERS and isinstance(legal, IntFormat):
            return Scalar(legal, min(int(number), legal.maximum))
    if isinstance(value, Constant):
        return _constant(value, own, allow_overflow)
    return value


def _meant(written: NumberFormat, own: Element | None) -> NumberFormat:
    """The data of an unsigned quantized type is often written as signless bits."""
    is_bits = isinstance(own, IntFormat) and own in unsigned.HOLDERS and written.name == f"i{own.bits}"
    return own if isinstance(own, IntFormat) and is_bits else written


def _constant(constant: Constant, own: Element | None, allow_overflow: bool) -> Constant:
    written = constant.type.element
    format = _meant(written, own) if isinstance(written, NumberFormat) else written
    type_ = TensorType(constant.type.shape, _legal(format))
    if type_ == constant.type:
        return constant
    if constant.unavailable:
        return replace(constant, type=type_)
    if format is F64:
        return _in_f32(constant, type_, allow_overflow)
    assert isinstance(format, IntFormat)
    numbers = [
        number
        for (number,) in struct.iter_unpack("<" + "BHIQ"[format.bits.bit_length() - 4], constant.decode())
    ]
    if max(numbers, default=0) >> 63:
        raise refusal(f"the constant holds {max(numbers)}, which no integer type of TOSA does")
    return constant_of(type_, numbers)


def _in_f32(constant: Constant, type_: TensorType, allow_overflow: bool) -> Constant:
    """The largest f64 stands for "as far as it goes", as in a mask. Any other number must stay finite."""
    numbers = [number for (number,) in struct.iter_unpack("<d", constant.decode())]
    numbers = [_saturated(number) if abs(number) == F64.largest else number for number in numbers]
    try:
        data = struct.pack(f"<{len(numbers)}f", *numbers)
    except OverflowError:
        if allow_overflow:
            return constant_of(type_, numbers)
        worst = max(filter(math.isfinite, numbers), key=abs)
        remedy = "to let it become infinite, pass --allow-overflow to convert or run"
        raise refusal(f"the constant holds {worst}, which is beyond the range of f32", remedy) from None
    return Constant(type_, lambda: data)


def _saturated(number: float) -> float:
    return max(-F32.largest, min(number, F32.largest)) if math.isfinite(number) else number
