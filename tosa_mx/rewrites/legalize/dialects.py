"""Replaces the operations of the arith and tensor dialects that exporters and tests mix with TOSA."""

from dataclasses import replace

from tosa_mx.formats import INDEX, NumberFormat
from tosa_mx.ir import Constant, Operation, Scalar, TensorType, Value
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass, is_ranked, tensor_type, unquantized


class Dialects(Pass):
    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        if operation.name not in _HANDLERS or len(operation.results) != 1 or operation.regions:
            return False
        return _HANDLERS[operation.name](operation, emitter)


def _constant(operation: Operation, emitter: Emitter) -> bool:
    annotations = dict(operation.annotations)
    value = annotations.pop("value", None)
    if isinstance(value, Constant) and is_ranked(*operation.results):
        emitter.keep(
            replace(operation, name="tosa.const", attributes={"values": value}, annotations=annotations)
        )
        emitter.record(Change.ARITH_CONSTANT)
        return True
    # TOSA has no scalar constants, but this one can be dropped if only tensor.empty uses it, as a size.
    emitter.builder.expendable.add(operation)
    return False


def _cast(operation: Operation, emitter: Emitter) -> bool:
    if len(operation.operands) != 1:
        return False
    emitter.keep(identity := replace(operation, name="tosa.identity"))
    # Such a cast usually feeds printMemref, whose call the next pass removes.
    if not is_ranked(*operation.results):
        emitter.builder.expendable.add(identity)
    emitter.record(Change.TENSOR_CAST)
    return True


def _empty(operation: Operation, emitter: Emitter) -> bool:
    (result,) = operation.results
    sizes = [_constant_size(operand, emitter) for operand in operation.operands]
    if not is_ranked(result) or None in sizes:
        return False
    declared = tensor_type(result)
    shape, element = declared.shape or (), unquantized(declared.element)
    if shape.count(None) != len(sizes) or not isinstance(element, NumberFormat):
        return False
    type_ = TensorType(tuple(sizes.pop(0) if size is None else size for size in shape), declared.element)
    values = Constant(TensorType(type_.shape, element), lambda: bytes(element.code_bytes))
    zeros = emitter.add("const", [], type_, values=values)
    emitter.finish(zeros if type_ == declared else emitter.add_like("identity", zeros), result)
    emitter.record(Change.TENSOR_EMPTY)
    return True


def _constant_size(value: Value, emitter: Emitter) -> int | None:
    writer = emitter.builder.writers.get(value.name)
    size = writer.annotations.get("value") if writer and writer.name == "arith.constant" else None
    return int(size.value) if isinstance(size, Scalar) and size.format is INDEX and size.value >= 0 else None


_HANDLERS = {"arith.constant": _constant, "tensor.cast": _cast, "tensor.empty": _empty}
