"""Joins a data tensor and its scales into one block-scaled tensor, by rewriting what produces them."""

from collections.abc import Sequence
from dataclasses import replace

from tosa_mx.checker import type_fault
from tosa_mx.formats import MX, BlockFormat, FloatFormat, IntFormat
from tosa_mx.ir import Attribute, Constant, Dimensions, Operation, TensorType, Type, Value, codes_in
from tosa_mx.rewrites.walk import RegionBuilder
from tosa_mx.spec import find_operator, operator
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Problem, cannot_convert
from tosa_mx.support.limits import MAX_NESTING, MAX_SPLAT_SCALES

# These operators can move a whole block-scaled tensor, provided that its blocks stay on the last axis.
_MOVES = ("tosa.identity", "tosa.reshape", "tosa.transpose")


class Pairs:
    """Joins the pairs of data and scales in one region.

    It only adds operations. The old ones stay as long as anything else uses their results.
    """

    def __init__(self, builder: RegionBuilder) -> None:
        self._builder = builder
        self._joined: dict[tuple[str, str], Value | Problem] = {}

    def join(self, data: Value, scale: Value, depth: int = 0) -> Value:
        """Return the block-scaled tensor for a pair, or raise a Problem that says why there is none."""
        key = data.name, scale.name
        if key not in self._joined:
            try:
                shape, block = _joined_type(data, scale)
                stem = data.name.partition("#")[0]
                producer = self._producer(data, scale, block, depth)
                self._joined[key] = self._builder.add(producer, f"mx_{stem}", TensorType(shape, block))
                self._builder.expendable |= {self._builder.writers[name] for name in key}
            except Problem as problem:
                self._joined[key] = problem
        if isinstance(joined := self._joined[key], Problem):
            raise joined.with_traceback(None)
        return joined

    def _producer(self, data: Value, scale: Value, block: BlockFormat, depth: int) -> Operation:
        """Return an operation that produces the data and the scales as one block-scaled tensor."""
        for value in (data, scale):
            if value.name not in self._builder.writers:
                raise cannot_convert(
                    f"{quoted(value.name)} is an input, and joining it to another would change the signature",
                    "declare one input of a block-scaled type in place of the two",
                )
        writer, scale_writer = self._builder.writers[data.name], self._builder.writers[scale.name]
        if is_deprecated(writer) and writer.results == (data, scale):
            operands = checked_operands(writer)
            if writer.name != "tosa.cast_to_block_scaled":
                operands = (self.join(operands[0], operands[1], depth + 1), *operands[2:])
            return successor_of(writer, operands)
        if (codes := self._builder.constant(data)) and (scales := self._builder.constant(scale)):
            return replace(writer, attributes={"values": _joined_constant(codes, scales, block)})
        if _move_alike(writer, scale_writer, block) and depth < MAX_NESTING:
            source = self.join(writer.operands[0], scale_writer.operands[0], depth + 1)
            return replace(writer, operands=(source, *writer.operands[1:]))
        raise cannot_convert(
            f"the data {quoted(data.name)} ({clip(writer.name)}) and the scales {quoted(scale.name)} "
            f"({clip(scale_writer.name)}) are not made as a pair, and no operator joins them"
        )


def is_deprecated(operation: Operation) -> bool:
    known = find_operator(operation.name)
    return known is not None and known.successor is not None


def checked_operands(deprecated: Operation) -> tuple[Value, ...]:
    """Return the operands of a deprecated operator, or raise a Problem if any of its types is illegal.

    The checker applies no rule to such an operator, so it may even have the wrong number of operands.
    """
    for value in (*deprecated.operands, *deprecated.results):
        if fault := type_fault(value.type):
            raise cannot_convert(fault.message, fault.remedy)
    return deprecated.operands


def successor_of(deprecated: Operation, operands: Sequence[Value], **given: Attribute) -> Operation:
    """Return the operation that replaces a deprecated one, with its default attributes filled in."""
    name = operator(deprecated.name).successor
    assert name is not None
    attributes = {**given, **operator(name).defaults}
    return replace(deprecated, name=name, operands=tuple(operands), attributes=attributes)


def _joined_type(data: Value, scale: Value) -> tuple[Dimensions | None, BlockFormat]:
    match data.type, scale.type:
        case TensorType(shape, FloatFormat() | IntFormat() as value), TensorType(_, element) if (
            value in MX and element is MX[value].scale
        ):
            return shape, MX[value]
    raise cannot_convert(f"no block-scaled type has the elements of {data.type} and {scale.type}")


def _has_one_scale_per_block(data: Type, scale: Type, block: BlockFormat) -> bool:
    """Return whether the types prove that there is one scale for each block.

    A dynamic shape proves nothing, because two reshapes could then separate a block from its scale.
    """
    if not (isinstance(data, TensorType) and isinstance(scale, TensorType) and (shape := data.static_shape)):
        return False
    return block.holds(shape) and scale.shape == block.scale_shape(shape)


def _joined_constant(codes: Constant, scales: Constant, block: BlockFormat) -> Constant:
    if codes.unavailable is not None:
        raise cannot_convert(codes.unavailable)
    data, blocks = bytes(codes_in(scales)), scales.type.size or 0
    if not _has_one_scale_per_block(codes.type, scales.type, block):
        raise cannot_convert("its constants do not have one scale for each block")
    if len(data) == 1 and blocks > MAX_SPLAT_SCALES:
        raise cannot_convert(f"a block-scaled constant lists every scale, and this one would have {blocks:,}")
    every_scale = data * blocks if len(data) == 1 else data
    return Constant(TensorType(codes.type.shape, block), codes.decode, every_scale)


def _move_alike(first: Operation, second: Operation, block: BlockFormat) -> bool:
    """Return whether two operations move data and scales in the same way, keeping each block whole."""
    if first.name not in _MOVES or first.name != second.name or first.attributes != second.attributes:
        return False
    perms = first.attributes.get("perms")
    if isinstance(perms, tuple) and perms[-1:] != (len(perms) - 1,):
        return False
    before, after = (first.operands[0], second.operands[0]), (first.results[0], second.results[0])
    return all(_has_one_scale_per_block(data.type, scale.type, block) for data, scale in (before, after))
