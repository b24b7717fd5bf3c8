"""Moves bare scales, which torch-mlir reshapes and slices on their way into a block-scaled product.

TOSA moves scales only together with their data. So each scale is given a block of zeros as a placeholder, and
the operators for separate data and scales move the two. Only the scales are used afterwards.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from tosa_mx.checker import Code, faults_alone
from tosa_mx.formats import F8E4M3FN, I32, MX
from tosa_mx.ir import Operation, TensorType, Value
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, tensor_type

_BLOCK = MX[F8E4M3FN]  # Any block format would do. This is the one that torch-mlir's exports need anyway.
_TOLERATED = {Code.TYPE_COMBINATION, Code.INFERRED_DIMENSION}

Pair = tuple[Value, Value]  # placeholder data, and the scales


def reshape(operation: Operation, emitter: Emitter) -> bool:
    if _shape_operands(operation, emitter) is None:
        return False
    source, result = operation.operands[0], operation.results[0]
    _reshape(_with_placeholder(source, emitter), result, emitter)
    emitter.record(Change.SCALES)
    return True


def slice_(operation: Operation, emitter: Emitter) -> bool:
    """Rewrite a slice as a gather from the flattened scales, with one index for each row of the result."""
    if (shapes := _shape_operands(operation, emitter)) is None:
        return False
    source, result, (starts, _) = operation.operands[0], operation.results[0], shapes
    shape, (*outer_sizes, row_length) = _shape(source), _shape(result)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    first = sum(start * stride for start, stride in zip(starts, strides, strict=True))
    steps = (range(0, size * stride, stride) for size, stride in zip(outer_sizes, strides, strict=False))
    row_starts = [first + sum(offsets) for offsets in product(*steps)]

    column, gathered = (_column_of(each, emitter) for each in (source, result))
    operands = (
        *_reshape(_with_placeholder(source, emitter), column, emitter),
        emitter.constant(TensorType((1, len(row_starts)), I32), row_starts),
        emitter.constant(TensorType((1,), I32), [row_length]),
    )
    _reshape(_emit("row_gather_block_scaled", operands, gathered, emitter), result, emitter)
    emitter.record(Change.SCALES)
    return True


def _shape_operands(operation: Operation, emitter: Emitter) -> list[tuple[int, ...]] | None:
    """Return the constant shape operands of a move of scales whose only fault is its type, or else None."""
    source, *shapes = operation.operands
    types = map(tensor_type, (source, *operation.results))
    if not all(each.element is _BLOCK.scale and each.static_shape for each in types):
        return None
    known = [entries for shape in shapes if (entries := emitter.entries_of(shape))]
    if len(known) < len(shapes) or faults_alone(operation, [None, *known]) - _TOLERATED:
        return None
    return known


def _shape(scales: Value) -> tuple[int, ...]:
    return tensor_type(scales).static_shape or ()


def _column_of(scales: Value, emitter: Emitter) -> Value:
    """Return a new value that has as many scales, with each in a row of its own."""
    type_ = TensorType((1, math.prod(_shape(scales)), 1), _BLOCK.scale)
    return Value(emitter.builder.names.fresh("scales"), type_)


def _placeholder_type(scales: Value) -> TensorType:
    *outer_sizes, blocks = _shape(scales)
    return TensorType((*outer_sizes, blocks * _BLOCK.size), _BLOCK.value)


def _with_placeholder(scales: Value, emitter: Emitter) -> Pair:
    return emitter.constant(_placeholder_type(scales), [0]), scales


def _reshape(pair: Pair, result: Value, emitter: Emitter) -> Pair:
    shape = emitter.shape(_placeholder_type(result).static_shape or ())
    return _emit("reshape_block_scaled", [*pair, shape], result, emitter)


def _emit(name: str, operands: Sequence[Value], scales: Value, emitter: Emitter) -> Pair:
    """Emit an operator that gives placeholder data and `scales`, and return the two."""
    results = Value(emitter.builder.names.fresh("placeholder"), _placeholder_type(scales)), scales
    operation = emitter.operation(name, operands, block_size=f"BLOCK_SIZE_{_BLOCK.size}")
    emitter.keep(replace(operation, results=results))
    return results
