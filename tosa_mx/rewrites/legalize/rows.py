"""Legalizes operators that use TOSA's element types in a combination that no profile or extension has."""

from collections.abc import Callable

from tosa_mx.checker import Code, faults_alone
from tosa_mx.formats import BF16, F32
from tosa_mx.ir import Operation, element_of
from tosa_mx.rewrites.emitter import with_element
from tosa_mx.rewrites.legalize import integer_matmul, integers, scales
from tosa_mx.rewrites.legalize.casts import legalize_cast
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass


def _matmul(operation: Operation, emitter: Emitter) -> bool:
    (result,) = operation.results
    if any(element_of(each) is not BF16 for each in (*operation.operands, result)):
        return integer_matmul.matmul(operation, emitter)
    emitter.finish(emitter.cast(emitter.add_copy(operation, with_element(result, F32), "wide"), BF16), result)
    emitter.record(Change.BF16_MATMUL)
    return True


_HANDLERS: dict[str, Callable[[Operation, Emitter], bool]] = {
    **dict.fromkeys((*integers.ARITHMETIC, *integers.COMPARISONS), integers.in_i32),
    "tosa.argmax": integers.arg_extreme,
    "tosa.argmin": integers.arg_extreme,
    "tosa.bitwise_not": integers.boolean_not,
    "tosa.cast": legalize_cast,
    "tosa.clamp": integers.clamp,
    "tosa.gather": integers.widen_indices,
    "tosa.matmul": _matmul,
    "tosa.reshape": scales.reshape,
    "tosa.scatter": integers.widen_indices,
    "tosa.slice": scales.slice_,
}


class TypeRows(Pass):
    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        handler = _HANDLERS.get(operation.name)
        return (
            handler is not None
            and faults_alone(operation) == {Code.TYPE_COMBINATION}
            and handler(operation, emitter)
        )
