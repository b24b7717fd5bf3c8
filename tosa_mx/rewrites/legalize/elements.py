"""Replaces the element types that TOSA lacks (f64, quantized and unsigned) with types that it has."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress, count

from tosa_mx.formats import F32, F64, I32, I64, UI32, UI64, IntFormat, NumberFormat
from tosa_mx.ir import (
    Attribute,
    Constant,
    Element,
    Function,
    Operation,
    Region,
    Scalar,
    TensorType,
    element_of,
    round_exact,
)
from tosa_mx.rewrites.emitter import retyped
from tosa_mx.rewrites.legalize import unsigned
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass, is_ranked, refusal, unquantized
from tosa_mx.rewrites.legalize.narrowing import require_exact_in_f32


def _legal_element(element: Element) -> Element:
    return F32 if element is F64 else unsigned.SIGNED_TYPE_FOR.get(unquantized(element), unquantized(element))


_retyped = partial(retyped, replacement_for=_legal_element)


def _with_retyped_arguments(region: Region) -> Region:
    return Region(tuple(map(_retyped, region.arguments)), region.operations)


class Elements(Pass):
    def function(self, function: Function) -> Function:
        self._record(map(element_of, function.inputs))
        body = super().function(function).body
        inputs, outputs = (tuple(map(_retyped, ports)) for ports in (function.inputs, function.outputs))
        if body:
            formats = [element and unquantized(element) for element in map(element_of, body.arguments)]
            body = unsigned.with_checked_arguments(_with_retyped_arguments(body), formats, function, self)
        return replace(function, inputs=inputs, outputs=outputs, body=body)

    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        operand_types, result_types = (
            list(map(element_of, each)) for each in (operation.operands, operation.results)
        )
        attribute_types = [each for each in operation.attributes.values() if isinstance(each, Element)]
        if all(
            each is None or _legal_element(each) is each
            for each in (*operand_types, *result_types, *attribute_types)
        ):
            return False
        operand_formats, result_formats = (
            [each and unquantized(each) for each in elements] for elements in (operand_types, result_types)
        )
        # The constants and bounds in the operation's attributes are meant to have this type.
        intended = next(iter(result_formats or attribute_types), None)
        new = replace(
            operation,
            operands=tuple(map(_retyped, operation.operands)),
            results=tuple(map(_retyped, operation.results)),
            attributes={
                name: _attribute(value, intended, self.log.allow_overflow)
                for name, value in operation.attributes.items()
            },
            regions=tuple(map(_with_retyped_arguments, operation.regions)),
        )
        if new.name == "tosa.cast" and operand_formats[:1] and operand_formats[0] in unsigned.SIGNED_TYPE_FOR:
            # The operand now holds its number in a wider signed type, and needs no zero extension.
            new = replace(new, attributes={**new.attributes, "input_unsigned": False})
        if _casts_f64(operation) and isinstance(intended, IntFormat) and intended in (I32, I64, UI32, UI64):
            new = replace(new, operands=(require_exact_in_f32(new.operands[0], intended, emitter),))
        if not unsigned.legalize(new, operand_formats, result_formats, emitter):
            emitter.keep(new)
        self._record([*result_types, *attribute_types])
        return True

    def _record(self, elements: Iterable[Element | None]) -> None:
        for element in filter(None, elements):
            found = {
                Change.F64: element is F64,
                Change.QUANTIZED: unquantized(element) is not element,
                Change.UNSIGNED: unquantized(element) in unsigned.SIGNED_TYPE_FOR,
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


def _attribute(value: Attribute, intended: Element | None, allow_overflow: bool) -> Attribute:
    if isinstance(value, Element):
        return _legal_element(value)
    # This is a bound of a clamp, so it can safely saturate to the range of the new type.
    if isinstance(value, Scalar):
        format = _intended_format(value.format, intended)
        number, legal = format.value_of(value.code), _legal_element(format)
        if format is F64:
            return Scalar(F32, round_exact(_saturated(number), F32))
        if format in unsigned.SIGNED_TYPE_FOR and isinstance(legal, IntFormat):
            return Scalar(legal, min(int(number), legal.maximum))
    if isinstance(value, Constant):
        return _constant(value, intended, allow_overflow)
    return value


def _intended_format(written: NumberFormat, intended: Element | None) -> NumberFormat:
    """Return the format in which to read an attribute's data.

    The data of an unsigned quantized type is often written as signless integers of the same width.
    """
    is_bits = (
        isinstance(intended, IntFormat)
        and intended in unsigned.SIGNED_TYPE_FOR
        and written.name == f"i{intended.bits}"
    )
    return intended if isinstance(intended, IntFormat) and is_bits else written


def _constant(constant: Constant, intended: Element | None, allow_overflow: bool) -> Constant:
    written = constant.type.element
    format = _intended_format(written, intended) if isinstance(written, NumberFormat) else written
    type_ = TensorType(constant.type.shape, _legal_element(format))
    if type_ == constant.type:
        return constant
    if constant.unavailable:
        return replace(constant, type=type_)
    if format is F64:
        return _in_f32(constant, type_, allow_overflow)
    if format is UI64 and not (data := bytes(constant.decode()))[7::8].isascii():  # A top bit is set.
        largest = max(memoryview(data).cast("Q"))
        raise refusal(f"the constant holds {largest}, which is too large for any integer type of TOSA")
    return Constant(type_, partial(_zero_extended, constant, unsigned.SIGNED_TYPE_FOR[format].code_bytes))


def _zero_extended(constant: Constant, new_width: int) -> memoryview:
    """Return the data of an unsigned constant, with each number widened to `new_width` bytes."""
    data, width = bytes(constant.decode()), constant.format.code_bytes
    extended = bytearray(len(data) // width * new_width)
    for byte in range(width):
        extended[byte::new_width] = data[byte::width]
    return memoryview(extended).toreadonly()


def _in_f32(constant: Constant, type_: TensorType, allow_overflow: bool) -> Constant:
    """Return an f64 constant rounded to f32.

    Masks use the largest f64 to mean "as large as possible", so it becomes the largest f32. Any other finite
    number that overflows is refused, unless `allow_overflow` is set.
    """
    numbers = memoryview(constant.decode()).cast("B").cast("d")
    rounded = array("f", numbers)
    for index in compress(count(), map(math.isinf, rounded)):
        number = numbers[index]
        if abs(number) == F64.largest:
            rounded[index] = _saturated(number)
        elif math.isfinite(number) and not allow_overflow:
            remedy = "to let it become infinite, pass --allow-overflow to convert or run"
            raise refusal(f"the constant holds {number}, which is beyond the range of f32", remedy)
    return Constant(type_, rounded.tobytes)


def _saturated(number: float) -> float:
    return max(-F32.largest, min(number, F32.largest)) if math.isfinite(number) else number
