"""Rewrites `pow` by a constant integer to allow a negative base, which RMSNorm and GELU need.

TOSA leaves a negative base undefined. Any other base must give the same bits as before, so a cube does not
become two multiplications, which would round twice.
"""

import math
from dataclasses import replace

from tosa_mx.checker import faults_alone
from tosa_mx.formats import BOOL, F32, FloatFormat, IntFormat
from tosa_mx.ir import Operation, TensorType, Value, element_of
from tosa_mx.rewrites.emitter import with_element
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass, is_ranked, tensor_type

_EXACT_IN_EVERY_FLOAT = 256  # the integers up to this survive a cast to any type that POW takes


class Powers(Pass):
    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        if operation.name != "tosa.pow" or faults_alone(operation):
            return False
        (base, exponent), (result,) = operation.operands, operation.results
        source, power = emitter.source_of(base), _integer(exponent, emitter)
        if power is None or not is_ranked(base, result) or (source and source.name == "tosa.abs"):
            return False
        if power == 2 and tensor_type(exponent).size == 1:
            emitter.finish(emitter.product(base, base), result)
        else:
            of_magnitude = replace(operation, operands=(emitter.add_like("abs", base), exponent))
            if power % 2:
                magnitude = emitter.add_copy(of_magnitude, result.type)
                emitter.finish(_with_sign_of(base, magnitude, emitter), result)
            else:
                emitter.keep(of_magnitude)
        emitter.record(Change.POWER)
        self.log.powers.append(operation)
        return True


def _integer(value: Value, emitter: Emitter) -> int | None:
    """Return the integer that fills a constant, looking through one cast, or None if there is none."""
    source, limit = emitter.source_of(value), math.inf
    if source and source.name == "tosa.cast" and not faults_alone(source):
        value, limit = source.operands[0], _EXACT_IN_EVERY_FLOAT
        if source.attributes["input_unsigned"]:
            return None
    data = emitter.data_of(value)
    if data is None or not isinstance(data.type.element, FloatFormat | IntFormat):
        return None
    codes, width = bytes(data.decode()), data.format.code_bytes
    if codes != codes[:width] * (len(codes) // width):
        return None
    number = data.format.value_of(int.from_bytes(codes[:width], "little"))
    return int(number) if number % 1 == 0 and abs(number) <= limit else None


def _with_sign_of(base: Value, magnitude: Value, emitter: Emitter) -> Value:
    """Return `magnitude` with the sign of `base`. A zero base is returned as it is, to keep its sign."""
    zero, flags = emitter.number(0, base), with_element(base, BOOL)
    zero_point = emitter.constant(TensorType((1,), element_of(base) or F32), [0])
    negated = emitter.add_like("negate", magnitude, zero_point, zero_point)
    is_negative = emitter.add("greater", [zero, base], flags)
    is_zero = emitter.add("equal", [base, zero], flags)
    signed = emitter.add("select", [is_negative, negated, magnitude], magnitude.type)
    return emitter.add("select", [is_zero, base, signed], magnitude.type)
