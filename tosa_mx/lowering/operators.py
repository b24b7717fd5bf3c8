"""The pass that rewrites what only TOSA 1.1 has, on plain types. An operator with no rewrite is kept."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tosa_mx.formats import BOOL, F32, I8, I32, FloatFormat, NumberFormat
from tosa_mx.ir import Operation, Value, element_of, stored_type
from tosa_mx.lowering.emitter import Emitter, Pass, Shape, dimensions_of, shape_of
from tosa_mx.rewrites import transposition_of, with_element
from tosa_mx.spec import VERSIONS, operator
from tosa_mx.support.diagnostics import Source

# Each takes its two factors first and their zero points last.
PRODUCTS = ("matmul", "matmul_t", "conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d")


class Operators(Pass):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.has_sums = False  # whether the model has a matrix product or a convolution

    def lower(self, operation: Operation, emitter: Emitter) -> bool:
        name = operation.name.removeprefix("tosa.")
        self.has_sums |= name in PRODUCTS
        last = _LOWERINGS[name](operation, emitter) if name in _LOWERINGS else None
        if last:
            emitter.finish(last, operation.results[0])
        return last is not None


def _product(operation: Operation, emitter: Emitter) -> Value:
    """Emit a matrix product or a convolution, in f32 if TOSA 1.0 does not have its types."""
    (result,) = operation.results
    type_ = wanted = stored_type(result.type)
    if isinstance(type_.element, FloatFormat) and not _has_released_types(operation):
        *operands, _, _ = operation.operands
        operands = [*(emitter.cast(each, F32) for each in operands), *[emitter.number(0, 1)] * 2]
        accumulator = {"acc_type": F32} if "acc_type" in operation.attributes else {}
        attributes = {**operation.attributes, **accumulator}
        operation = replace(operation, operands=tuple(operands), attributes=attributes)
        type_ = replace(type_, element=F32)
    if operation.name in ("tosa.matmul", "tosa.matmul_t"):
        return emitter.cast(_matmul(operation, Value(result.name, type_), emitter), wanted.element)
    return emitter.cast(emitter.add_copy(operation, type_), wanted.element)


def _has_released_types(product: Operation) -> bool:
    """Return whether TOSA 1.0 has this product's types, with MATMUL standing in for MATMUL_T."""
    accumulator = [product.attributes["acc_type"]] if "acc_type" in product.attributes else []
    types = (*map(element_of, (*product.operands[:2], *product.results)), *accumulator)
    rows = operator(product.name.removesuffix("_t")).rows
    return any(row.version == VERSIONS[0] and row.types[: len(types)] == types for row in rows)


def _matmul(operation: Operation, result: Value, emitter: Emitter) -> Value:
    """Emit a MATMUL whose factors have rank 3 and the same batch, as TOSA 1.0 requires."""
    left, right, *zero_points = operation.operands
    left_batch, right_batch = (dimensions_of(each)[:-2] for each in (left, right))
    if operation.name == "tosa.matmul_t":
        perms, transposed = transposition_of(right)
        right = emitter.add("transpose", [right], transposed, perms=perms)
    product = replace(operation, name="tosa.matmul", operands=(left, right, *zero_points))
    if len(left_batch) == 1 and left_batch == right_batch:
        return emitter.add_copy(product, result.type)

    *batch, rows, columns = shape_of(result)
    depth = shape_of(left)[-1]
    if math.prod(shape_of(right)[:-2]) == 1:  # One weight serves the whole batch, so needs no copies.
        count, rows = 1, math.prod(batch) * rows
    else:
        count = math.prod(batch)
        left, right = (_broadcast(each, tuple(batch), emitter) for each in (left, right))
    factors = emitter.reshape(left, (count, rows, depth)), emitter.reshape(right, (count, depth, columns))
    type_ = replace(stored_type(result.type), shape=(count, rows, columns))
    sums = emitter.add_copy(replace(product, operands=(*factors, *zero_points)), type_)
    return emitter.reshape(sums, shape_of(result))


def _broadcast(matrices: Value, batch: Shape, emitter: Emitter) -> Value:
    """Repeat a batch of matrices until it has the shape `batch`."""
    wanted = (*batch, *shape_of(matrices)[-2:])
    own = (1,) * (len(wanted) - len(shape_of(matrices))) + shape_of(matrices)
    matrices = emitter.reshape(matrices, own)
    if own == wanted:
        return matrices
    multiples = emitter.shape([after // before for after, before in zip(wanted, own, strict=True)])
    return emitter.add("tile", [matrices, multiples], replace(stored_type(matrices.type), shape=wanted))


def _row_gather(operation: Operation, emitter: Emitter) -> Value:
    """Emit a GATHER with an index for each row."""
    values, indices, row_count = operation.operands
    (count,) = emitter.integers_in(row_count, "row_count")
    if count > 1:
        (batch, runs), format = shape_of(indices), element_of(indices)
        assert isinstance(format, NumberFormat)
        offsets = emitter.constant(np.arange(count).reshape(1, 1, count), format)
        rows = emitter.apply("add", emitter.reshape(indices, (batch, runs, 1)), offsets)
        indices = emitter.reshape(rows, (batch, runs * count))
    gather = replace(emitter.operation("gather", [values, indices]), results=operation.results)
    return _indexed_booleans(gather, emitter) or emitter.add_copy(gather, operation.results[0].type)


def _indexed_booleans(operation: Operation, emitter: Emitter) -> Value | None:
    """Emit a GATHER or a SCATTER of booleans as one of i8."""
    type_ = stored_type(operation.results[0].type)
    if type_.element is not BOOL:
        return None
    operands = (emitter.cast(each, I8) if element_of(each) is BOOL else each for each in operation.operands)
    in_bytes = emitter.add_copy(replace(operation, operands=tuple(operands)), replace(type_, element=I8))
    return emitter.cast(in_bytes, BOOL)


def _cast(operation: Operation, emitter: Emitter) -> Value | None:
    """Emit a cast between f32 and booleans, or from an unsigned integer, without one."""
    (value,), (result,) = operation.operands, operation.results
    source, type_ = element_of(value), stored_type(result.type)
    if (shape := stored_type(value.type).shape) is None:
        return None
    splat = partial(emitter.number, rank=len(shape))
    if (source, type_.element) == (BOOL, F32):
        return emitter.add("select", [value, splat(1), splat(0)], type_)
    if (source, type_.element) == (F32, BOOL):
        return emitter.add("logical_not", [emitter.add("equal", [value, splat(0)], type_)], type_)
    if operation.attributes.get("input_unsigned") and isinstance(source, NumberFormat) and source.bits < 32:
        operands = [emitter.cast(value, I32), splat((1 << source.bits) - 1, format=I32)]
        unsigned = emitter.add("bitwise_and", operands, with_element(value, I32))
        return emitter.cast(unsigned, type_.element)
    return None


def _adaptive_pool(operation: Operation, emitter: Emitter) -> Value | None:
    """Emit the pool that takes its window as attributes, if the window is constant."""
    *operands, kernel, stride, pad = operation.operands
    shapes = {"kernel": kernel, "stride": stride, "pad": pad}
    if not all(map(emitter.builder.constant, shapes.values())):
        return None
    window = {role: emitter.integers_in(shape, role) for role, shape in shapes.items()}
    name = operation.name.removeprefix("tosa.").removesuffix("_adaptive")
    return emitter.add(name, operands, operation.results[0].type, **operation.attributes, **window)


_LOWERINGS: dict[str, Callable[[Operation, Emitter], Value | None]] = {
    **dict.fromkeys(PRODUCTS, _product),
    "row_gather": _row_gather,
    "gather": _indexed_booleans,
    "scatter": _indexed_booleans,
    "cast": _cast,
    "avg_pool2d_adaptive": _adaptive_pool,
    "max_pool2d_adaptive": _adaptive_pool,
}
