"""Replaces a size of -1 in a reshape or a slice, which exporters write to mean "the rest"."""

import math
from dataclasses import replace
from functools import reduce

from tosa_mx.checker import Code, faults_alone
from tosa_mx.ir import Operation, ShapeType, Value
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass, is_ranked, tensor_type

Size = int | Value  # a static size, or a shape of length 1 that is computed as the model runs

_SHAPE_OF_LENGTH_1 = ShapeType(1)


class Sizes(Pass):
    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        if operation.name not in ("tosa.reshape", "tosa.slice") or len(operation.operands) < 2:
            return False
        tensor, *shapes = operation.operands
        known = [emitter.entries_of(shape) for shape in shapes]
        if -1 not in (known[-1] or ()) or None in known or not is_ranked(tensor):
            return False
        if faults_alone(operation, [None, *known]) != {Code.INFERRED_DIMENSION}:
            return False
        first, written = known[0] or (), known[-1] or ()
        sizes: list[Size] = list(written)
        for axis in (axis for axis, size in enumerate(written) if size == -1):
            if operation.name == "tosa.slice":
                sizes[axis] = _subtract(_dimension(tensor, axis, emitter), first[axis], emitter)
            else:
                sizes[axis] = _inferred_size(tensor, -math.prod(written), emitter)
        emitter.keep(replace(operation, operands=(tensor, *shapes[:-1], _joined(sizes, emitter))))
        emitter.record(Change.SIZE)
        return True


def _dimension(tensor: Value, axis: int, emitter: Emitter) -> Size:
    size = (tensor_type(tensor).shape or ())[axis]
    return emitter.add("dim", [tensor], _SHAPE_OF_LENGTH_1, axis=axis) if size is None else size


def _subtract(size: Size, start: int, emitter: Emitter) -> Size:
    if isinstance(size, int):
        return size - start
    return emitter.add_like("sub_shape", size, emitter.shape([start])) if start else size


def _inferred_size(tensor: Value, others: int, emitter: Emitter) -> Size:
    """Return the tensor's number of elements divided by `others`, the product of the other sizes."""
    sizes = [_dimension(tensor, axis, emitter) for axis in range(len(tensor_type(tensor).shape or ()))]
    known = math.prod(size for size in sizes if isinstance(size, int))
    factors = [size for size in sizes if isinstance(size, Value)]
    if not factors:
        return known // others
    common = math.gcd(known, others)
    if known != common:
        factors.append(emitter.shape([known // common]))
    count = reduce(lambda left, right: emitter.add_like("mul_shape", left, right), factors)
    return (
        count
        if others == common
        else emitter.add_like("div_floor_shape", count, emitter.shape([others // common]))
    )


def _joined(sizes: list[Size], emitter: Emitter) -> Value:
    if len(known := [size for size in sizes if isinstance(size, int)]) == len(sizes):
        return emitter.shape(known)
    parts = [emitter.shape([size]) if isinstance(size, int) else size for size in sizes]
    return emitter.add("concat_shape", parts, ShapeType(len(parts)))
