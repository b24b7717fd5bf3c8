"""Operators that move elements. A block may be neither split nor moved off the last axis."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import (
    Shapes,
    at_least,
    check_length,
    checked_axis,
    planar_list,
    planar_scales,
    rule,
)
from tosa_mx.checker.sizes import UNKNOWN, Shape, Size, best_known, differ, product, replaced, show
from tosa_mx.formats import BlockFormat
from tosa_mx.support.errors import Problem


def _is_block_scaled(node: Node) -> bool:
    return isinstance(node.element("input1"), BlockFormat)


def _per_axis(node: Node, name: str, each: int = 1) -> Shape:
    """Return the input's shape, after checking that the list `name` has `each` values for every axis."""
    entries = node.entries(name)
    shape = node.ranked("input1", max(len(entries) // each, 1))
    check_length(name, entries, each * len(shape), f"for an input of rank {len(shape)}")
    return shape


@rule("concat")
def concat(node: Node) -> Shapes:
    count = len(node.types["input1"])
    if not count:
        raise Problem(Code.OPERAND_COUNT, "expected at least 1 operand (input1), found 0")
    shapes = [node.shape("input1", index) for index in range(count)]
    ranked = next((shape for shape in (*shapes, node.shape("output")) if shape is not None), None)
    axis = checked_axis(node, ranked)
    if ranked is None:
        return [None]
    common: Shape = (UNKNOWN,) * len(ranked)
    total: Size = 0
    for index in range(count):
        shape = node.ranked("input1", len(ranked), index)
        if differ(shape, common):
            message = f"input1[{index}] has shape {show(shape)}, but the others need {show(common)}"
            raise Problem(Code.DIMENSION_MISMATCH, message)
        common = replaced(tuple(map(best_known, common, shape)), axis, UNKNOWN)
        total = total + shape[axis]
    return [replaced(common, axis, total)]


@rule("pad")
def pad(node: Node) -> Shapes:
    shape, padding = _per_axis(node, "padding", 2), at_least(node, "padding", 0, Code.PADDING)
    return [tuple(padding[2 * axis] + size + padding[2 * axis + 1] for axis, size in enumerate(shape))]


def _reshaped(node: Node, old: Shape | None, name: str) -> Shape:
    new, declared = node.entries(name), node.shape("output")
    if new.count(-1) == 1 and not any(size < 1 and size != -1 for size in new):
        new = _inferred(node, name, _resolve_minus_one(old, new))
    else:
        at_least(node, name, 1, Code.RESHAPE_SIZE)
    if declared is not None and not differ(new, declared):
        new = tuple(map(best_known, new, declared))
    if old is not None and (_cannot_hold(old, product(new)) or _cannot_hold(new, product(old))):
        message = f"{show(old)} has {_count(old)} elements, but {show(new)} has {_count(new)}"
        raise Problem(Code.RESHAPE_SIZE, message)
    return new


def _resolve_minus_one(old: Shape | None, new: Shape) -> Shape:
    count = UNKNOWN if old is None else product(old)
    others = product(size for size in new if size is UNKNOWN or size > 0)
    return replaced(new, new.index(-1), UNKNOWN if count % others != 0 else count // others)


def _inferred(node: Node, name: str, meant: Shape) -> Shape:
    """Report a size of -1, and return the sizes that were `meant`.

    Exporters write -1 for "the rest". TOSA does not allow that, but it is clear enough to run.
    """
    remedy = "compute the size with tosa.dim" if UNKNOWN in meant else f"write {show(meant)}"
    message = f"{name} is {show(node.entries(name))}, but TOSA does not infer a dimension from -1"
    node.remarks.append(Problem(Code.INFERRED_DIMENSION, message, remedy))
    return meant


def _known_factor(shape: Shape) -> Size:
    return product(size for size in shape if size is not UNKNOWN)


def _count(shape: Shape) -> str:
    return f"a multiple of {_known_factor(shape)}" if UNKNOWN in shape else str(_known_factor(shape))


def _cannot_hold(shape: Shape, count: Size) -> bool:
    """Return whether no choice of the unknown dimensions gives `count` elements."""
    return product(shape) != count or count % _known_factor(shape) != 0


@rule("reshape")
def reshape(node: Node) -> Shapes:
    return [_reshaped(node, node.shape("input1"), "shape")]


@rule("reshape_block_scaled")
def reshape_block_scaled(node: Node) -> Shapes:
    scaled = planar_list(node, "input")
    shape = _reshaped(node, node.shape("input"), "new_value_shape")
    return [shape, planar_scales(shape)] if scaled else [shape]


@rule("reverse")
def reverse(node: Node) -> Shapes:
    shape = node.shape("input1")
    checked_axis(node, shape or node.shape("output"))
    return [shape]


@rule("slice")
def slice_(node: Node) -> Shapes:
    shape = _per_axis(node, "start")
    start, size = at_least(node, "start", 0, Code.SLICE_BOUNDS), node.entries("size")
    check_length("size", size, len(shape), f"for an input of rank {len(shape)}")
    meant = tuple(shape[axis] - start[axis] if each == -1 else each for axis, each in enumerate(size))
    if -1 in size and not any(each < 1 for each in meant):
        size = _inferred(node, "size", meant)
    else:
        at_least(node, "size", 1, Code.SLICE_BOUNDS)
    for axis, length in enumerate(shape):
        if start[axis] + size[axis] > length:
            message = f"start {start[axis]} plus size {size[axis]} exceeds dimension {length} on axis {axis}"
            raise Problem(Code.SLICE_BOUNDS, message)
    if isinstance(block := node.element("input1"), BlockFormat) and start[-1] % block.size != 0:
        message = f"start {start[-1]} on the last axis splits a block: it is not a multiple of {block.size}"
        raise Problem(Code.BLOCK_SPLIT, message, "slice whole blocks, or slice before the cast")
    return [size]


@rule("tile")
def tile(node: Node) -> Shapes:
    shape, multiples = _per_axis(node, "multiples"), at_least(node, "multiples", 1, Code.TILE_MULTIPLES)
    return [tuple(size * multiple for size, multiple in zip(shape, multiples, strict=True))]


@rule("transpose")
def transpose(node: Node) -> Shapes:
    shape, perms = _per_axis(node, "perms"), node.attributes["perms"]
    last = len(shape) - 1
    if sorted(perms) != list(range(len(shape))):
        raise Problem(
            Code.PERMUTATION, f"perms is {show(perms)}, but must name each axis from 0 to {last} once"
        )
    if _is_block_scaled(node) and perms[-1] != last:
        message = f"perms {show(perms)} moves the blocks off the last axis; it must end in {last}"
        raise Problem(Code.BLOCK_AXIS, message, "transpose before the cast")
    return [tuple(shape[axis] for axis in perms)]
