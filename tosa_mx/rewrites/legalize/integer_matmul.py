"""Legalizes an integer MATMUL that TOSA lacks, by long multiplication in base 256.

Each operand is split into bytes, TOSA's own i8 MATMUL multiplies each pair of them, and the partial products
are summed in i64. No tensor is larger than an operand or the result.
"""

from itertools import product
from typing import NamedTuple

from tosa_mx.formats import I8, I16, I32, I64, IntFormat
from tosa_mx.ir import Operation, TensorType, Value, element_of
from tosa_mx.rewrites.legalize.casts import converted
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, tensor_type
from tosa_mx.rewrites.legalize.narrowing import require_between, require_fits

_MAX_TERMS = I32.maximum // 255**2  # This many products of two bytes cannot overflow MATMUL's accumulator.


class _Digit(NamedTuple):
    place: int  # The digit counts 256 to this power.
    codes: Value  # i8
    zero_point: Value


def matmul(operation: Operation, emitter: Emitter) -> bool:
    (left, right, *zero_points), (result,) = operation.operands, operation.results
    if any(element_of(each) not in (I8, I16, I32, I64) for each in (left, right, result)):
        return False
    shapes = [tensor_type(each).static_shape or () for each in (left, right)]
    if any(len(shape) != 3 for shape in shapes) or not all(map(emitter.is_zero, zero_points)):
        return False
    (batch, height, depth), (other_batch, _, width) = shapes
    partial_type = TensorType((max(batch, other_batch), height, width), I32)

    # These are the pairs of digits whose products count each power of 256.
    pairs: dict[int, list[tuple[_Digit, _Digit]]] = {}
    for start in range(0, depth, _MAX_TERMS):
        rows = _digits(_some_terms(left, 2, start, emitter), emitter)
        columns = _digits(_some_terms(right, 1, start, emitter), emitter)
        for a, b in product(rows, columns):
            pairs.setdefault(a.place + b.place, []).append((a, b))

    total = None
    for place in sorted(pairs, reverse=True):
        total = total and _times_256(total, emitter)
        for a, b in pairs[place]:
            operands = (a.codes, b.codes, a.zero_point, b.zero_point)
            term = emitter.cast(emitter.add("matmul", operands, partial_type), I64)
            total = emitter.add_like("add", total, term) if total else term
    target = element_of(result)
    assert total is not None and isinstance(target, IntFormat)
    if target is not I64:
        total = converted(require_fits(total, target, emitter), target, emitter)
    emitter.finish(total, result)
    emitter.record(Change.MATMUL)
    return True


def _some_terms(operand: Value, axis: int, start: int, emitter: Emitter) -> Value:
    """Return the part of an operand that has up to `_MAX_TERMS` terms of each sum, from `start` on."""
    sizes = list(tensor_type(operand).static_shape or ())
    if sizes[axis] <= _MAX_TERMS:
        return operand
    starts = [start if each == axis else 0 for each in range(len(sizes))]
    sizes[axis] = min(sizes[axis] - start, _MAX_TERMS)
    type_ = TensorType(tuple(sizes), tensor_type(operand).element)
    return emitter.add("slice", [operand, emitter.shape(starts), emitter.shape(sizes)], type_)


def _digits(operand: Value, emitter: Emitter) -> list[_Digit]:
    """Return an operand's bytes. The top one is signed, and a zero point makes the others unsigned."""
    format = element_of(operand)
    assert isinstance(format, IntFormat)
    digits = []
    for place in range(format.code_bytes):
        distance = emitter.number(8 * place, operand)
        shifted = (
            emitter.add_like("arithmetic_right_shift", operand, distance, round=False) if place else operand
        )
        codes = converted(shifted, I8, emitter)
        zero_point = 0 if place == format.code_bytes - 1 else I8.minimum
        if zero_point:  # Flipping the top bit of an unsigned byte subtracts 128 from it.
            codes = emitter.add_like("bitwise_xor", codes, emitter.number(zero_point, codes))
        digits.append(_Digit(place, codes, emitter.constant(TensorType((1,), I8), [zero_point])))
    return digits


def _times_256(total: Value, emitter: Emitter) -> Value:
    """Multiply an i64 by 256. TOSA's MUL would wrap around, so a product that does not fit fails the run."""
    total = require_between(total, I64.minimum >> 8, I64.maximum >> 8, I64, emitter)
    return emitter.product(total, emitter.number(256, total))
