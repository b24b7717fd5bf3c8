"""Replaces a cast that TOSA lacks with several casts through i32 or f32, which round at most once."""

from tosa_mx.formats import BF16, BOOL, F8E4M3FN, F8E5M2, F16, F32, I8, I16, I32, I64
from tosa_mx.ir import Element, Operation, Value, element_of
from tosa_mx.rewrites.emitter import with_element
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, is_ranked
from tosa_mx.rewrites.legalize.narrowing import require_fits

_INTEGERS = (BOOL, I8, I16, I32, I64)
_FLOATS = (F8E4M3FN, F8E5M2, F16, BF16, F32)


def legalize_cast(operation: Operation, emitter: Emitter) -> bool:
    (value,), (result,) = operation.operands, operation.results
    source, target = element_of(value), element_of(result)
    if source == target:
        emitter.finish(emitter.add_like("identity", value), result)
        emitter.record(Change.SAME_CAST)
        return True
    if source not in _INTEGERS + _FLOATS or target not in _INTEGERS + _FLOATS or not is_ranked(value):
        return False
    if operation.attributes["input_unsigned"]:
        if source not in (I8, I16):
            return False
        value = emitter.add("cast", [value], with_element(value, I32), input_unsigned=True)
    assert target is not None
    emitter.finish(converted(value, target, emitter), result)
    emitter.record(Change.CAST_IN_STEPS)
    return True


def converted(value: Value, target: Element, emitter: Emitter) -> Value:
    """Emit a cast between any two of `_INTEGERS` and `_FLOATS`, and return its result.

    An i64 reaches a float through i32, so the run fails if it does not fit i32.
    """
    source = element_of(value)
    if source is target:
        return value
    if source in _FLOATS:
        value = emitter.cast(value, F32)
        return _f32_to_i64(value, emitter) if target is I64 else emitter.cast(value, target)
    if source is I64 and target in _FLOATS:
        value = require_fits(value, I32, emitter)
    value = emitter.cast(value, I32)
    return emitter.cast(emitter.cast(value, F32) if target in (F8E4M3FN, F8E5M2) else value, target)


def _f32_to_i64(value: Value, emitter: Emitter) -> Value:
    """Emit a cast from f32 to i64, which computes the high and low 32 bits separately.

    It saturates as TOSA's casts do, rather than fail, because the T5 model casts log(0) and then discards the
    result.
    """

    def reaches(number: Value, limit: float) -> Value:
        return emitter.add(
            "greater_equal", [number, emitter.number(limit, number)], with_element(number, BOOL)
        )

    def shifted(number: Value, bits: int) -> Value:
        return emitter.product(number, emitter.number(2**bits, number))

    value = emitter.add_like("maximum", value, emitter.number(I64.minimum, value))
    too_large = reaches(value, 2**63)
    value = emitter.add("select", [too_large, emitter.number(0, value), value], value.type)
    high = emitter.cast(shifted(value, -32), I32)
    rest = emitter.add_like("sub", value, shifted(emitter.cast(high, F32), 32))  # from -2**31 to 2**31
    # A NaN is replaced with zero, or it would overflow the sum below.
    is_number = emitter.add("equal", [rest, rest], with_element(rest, BOOL))
    rest = emitter.add("select", [is_number, rest, emitter.number(0, rest)], rest.type)
    clipped = emitter.cast(reaches(rest, 2**31), I64)
    low = emitter.add_like("add", emitter.cast(emitter.cast(rest, I32), I64), clipped)
    whole = emitter.add_like("add", shifted(emitter.cast(high, I64), 32), low)
    return emitter.add("select", [too_large, emitter.number(I64.maximum, whole), whole], whole.type)
