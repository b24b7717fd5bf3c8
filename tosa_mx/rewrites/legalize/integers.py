"""Legalizes integer and boolean arithmetic that TOSA has only in a wider type, or not at all."""

from dataclasses import replace

from tosa_mx.formats import BOOL, I8, I16, I32, I64, IntFormat
from tosa_mx.ir import Operation, Scalar, element_of
from tosa_mx.rewrites.emitter import with_element
from tosa_mx.rewrites.legalize.casts import converted
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, is_ranked, tensor_type
from tosa_mx.rewrites.legalize.narrowing import require_fits

COMPARISONS = ("tosa.equal", "tosa.greater", "tosa.greater_equal")
_STAY_IN_RANGE = (
    *("tosa.maximum", "tosa.minimum", "tosa.reduce_max", "tosa.reduce_min"),
    *("tosa.bitwise_and", "tosa.bitwise_or", "tosa.bitwise_xor"),
)
ARITHMETIC = (
    *_STAY_IN_RANGE,
    *("tosa.add", "tosa.sub", "tosa.mul", "tosa.intdiv", "tosa.abs", "tosa.reduce_sum"),
)

_SIGNED = (I8, I16, I32, I64)


def in_i32(operation: Operation, emitter: Emitter) -> bool:
    """Compute one of `ARITHMETIC` or `COMPARISONS` in i32 if its operands are i1, i8 or i16."""
    (result,), values, shift = operation.results, operation.operands[:2], operation.operands[2:]
    source, target = element_of(values[0]), element_of(result)
    if source not in (BOOL, I8, I16) or not is_ranked(*values, result):
        return False
    is_comparison, is_product = operation.name in COMPARISONS, operation.name == "tosa.mul"
    if target is not (BOOL if is_comparison else source) and not (is_product and target in (I16, I64)):
        return False
    if not all(map(emitter.is_zero, shift)):
        return False
    wide = replace(operation, operands=(*(emitter.cast(each, I32) for each in values), *shift))
    if "acc_type" in wide.attributes:
        wide = replace(wide, attributes={**wide.attributes, "acc_type": I32})
    if is_comparison:
        emitter.keep(wide)
    else:
        value = emitter.add_copy(wide, with_element(result, I32), "wide")
        if isinstance(target, IntFormat) and target in (I8, I16) and operation.name not in _STAY_IN_RANGE:
            value = require_fits(value, target, emitter)
        emitter.finish(emitter.add("cast", [value], result.type), result)
    is_sum = operation.name in ("tosa.add", "tosa.reduce_sum")
    emitter.record(Change.BOOLEAN_SUM if source is BOOL and is_sum else Change.WIDENED)
    return True


def boolean_not(operation: Operation, emitter: Emitter) -> bool:
    if element_of(operation.operands[0]) is not BOOL:
        return False
    emitter.keep(replace(operation, name="tosa.logical_not"))
    emitter.record(Change.BOOLEAN_INVERSE)
    return True


def arg_extreme(operation: Operation, emitter: Emitter) -> bool:
    """Compute an ARGMAX or ARGMIN of i32 or i64 with the i64 result that TOSA requires, then narrow it."""
    (value,), (result,) = operation.operands, operation.results
    if element_of(value) not in (I32, I64) or element_of(result) is not I32 or not is_ranked(result):
        return False
    index = emitter.add_copy(operation, with_element(result, I64), "wide")
    size = tensor_type(value).size
    if size is None or size > I32.maximum:
        index = require_fits(index, I32, emitter)
    emitter.finish(emitter.cast(index, I32), result)
    emitter.record(Change.INDICES)
    return True


def widen_indices(operation: Operation, emitter: Emitter) -> bool:
    """Widen the indices of a GATHER or SCATTER to i32, or to i64 if the values are i64, as TOSA requires."""
    values, indices, *rest = operation.operands
    wanted = I64 if element_of(values) is I64 else I32
    if element_of(indices) not in _SIGNED[: _SIGNED.index(wanted)]:
        return False
    emitter.keep(replace(operation, operands=(values, converted(indices, wanted, emitter), *rest)))
    emitter.record(Change.INDICES)
    return True


def clamp(operation: Operation, emitter: Emitter) -> bool:
    (value,), (result,) = operation.operands, operation.results
    if element_of(value) not in (I32, I64) or element_of(value) != element_of(result) or not is_ranked(value):
        return False
    for name, bound in (("maximum", "min_val"), ("minimum", "max_val")):
        limit = operation.attributes[bound]
        assert isinstance(limit, Scalar)
        value = emitter.add_like(name, value, emitter.number(limit.value, value))
    emitter.finish(value, result)
    emitter.record(Change.CLAMP)
    return True
