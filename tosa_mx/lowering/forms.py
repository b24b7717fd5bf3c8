"""The plain tensors that stand for one MX tensor, and the operators that move them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import F8E4M3FN, F8E5M2, F32, MX, BlockFormat, NumberFormat
from tosa_mx.ir import Constant, Operation, Port, TensorType, Value, stored_type
from tosa_mx.lowering.casts import decode_codes, dequantise, numbers_of
from tosa_mx.lowering.emitter import Emitter, cannot_lower, element_of, shape_of
from tosa_mx.numerics import tensor_of
from tosa_mx.port_marks import stored_types

FP8 = (F8E4M3FN, F8E5M2)
# These hold the codes or the scales for the deprecated operators. Unlike fp8, they are not in TOSA 1.0.
_BARE_TYPES = {part for block in MX.values() for part in (block.value, block.scale)}.difference(FP8)


class Forms(NamedTuple):
    """One tensor in two forms. Both are emitted, and the one that nothing uses is dropped.

    Arithmetic uses the numbers. Ports use the stored form, since numbers do not tell which scale they had.
    """

    numbers: Value  # f32: the decoded values, or the bytes of a tensor of scales
    stored: tuple[Value, ...]  # i8 codes and then any i8 scales, or an fp8 tensor as it is


def has_mx_type(value: Value | Port) -> bool:
    """Return whether a value has an MX element type that TOSA 1.0 lacks."""
    return isinstance(element := element_of(value), BlockFormat) or element in _BARE_TYPES


def from_stored(emitter: Emitter, original: Value, stored: tuple[Value, ...]) -> Forms:
    """Return the forms of an MX tensor, given its codes and any scales."""
    element = element_of(original)
    shape_of(original)
    if isinstance(element, BlockFormat):
        codes, scales = stored
        elements = decode_codes(emitter, codes, element.value)
        scale_bytes = decode_codes(emitter, scales, element.scale)
        return Forms(dequantise(emitter, elements, scale_bytes, element.size), stored)
    assert isinstance(element, NumberFormat)
    return Forms(decode_codes(emitter, stored[0], element), stored)


def from_constant(emitter: Emitter, original: Value, constant: Constant) -> Forms:
    """Return the forms of an MX or fp8 constant. The caller keeps the operation of an fp8 one."""
    if constant.unavailable:
        raise cannot_lower(constant.unavailable)

    def decoded() -> bytes:
        is_splat = constant.scales is None and len(constant.decode()) == 1
        source = replace(constant, type=replace(constant.type, shape=(1,))) if is_splat else constant
        return np.asarray(numbers_of(tensor_of(source)), "<f4").tobytes()

    numbers = emitter.deferred_constant(replace(constant.type, element=F32), decoded)
    if not has_mx_type(original):
        return Forms(numbers, (original,))
    planes = (lambda: bytes(constant.decode()), lambda: constant.scales or b"")
    return Forms(numbers, tuple(map(emitter.deferred_constant, stored_types(constant.type), planes)))


def moved(emitter: Emitter, move: Operation, sources: list[Forms], result: Value) -> Forms:
    """Apply an operator that moves elements to each form. `sources` stand for its first operands."""
    type_, element = stored_type(result.type), element_of(result)
    others = move.operands[len(sources) :]

    def apply(planes: list[Value], plane_type: TensorType, last_axis_divisor: int = 1) -> Value:
        rest = others
        if move.name == "tosa.reshape":
            rest = (emitter.shape(shape_of(Value(result.name, plane_type))),)
        elif move.name == "tosa.slice":
            *rows, column = emitter.integers_in(others[0], "start")
            sizes = shape_of(Value(result.name, plane_type))
            rest = emitter.shape([*rows, column // last_axis_divisor]), emitter.shape(sizes)
        return emitter.add_copy(replace(move, operands=(*planes, *rest)), plane_type)

    numbers = apply([each.numbers for each in sources], replace(type_, element=F32))
    if not has_mx_type(result):  # The fp8 result keeps its name, as operators that are not lowered use it.
        emitter.builder.keep(kept := replace(move, results=(result,)))
        emitter.builder.expendable.add(kept)
        return Forms(numbers, (result,))
    shape_of(result)
    divisors = (1, element.size) if isinstance(element, BlockFormat) else (1,)
    planes = map(list, zip(*(each.stored for each in sources), strict=True))
    return Forms(numbers, tuple(map(apply, planes, stored_types(type_), divisors)))
