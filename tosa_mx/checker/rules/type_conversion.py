"""CAST, RESCALE, the deprecated block casts, and MLIR's operators that join and split data and scales."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import DRAFT, need_of
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import (
    Shapes,
    check_block_size,
    check_planar,
    check_zero_points,
    planar_scales,
    rule,
)
from tosa_mx.checker.sizes import UNKNOWN, Shape, best_known, differ
from tosa_mx.checker.type_rows import brief
from tosa_mx.formats import I8, I16, I32, I48, I64
from tosa_mx.support.errors import Problem


@rule("cast")
def cast(node: Node) -> Shapes:
    if node.attributes.get("input_unsigned"):
        if (element := node.element("input")) not in (I8, I16, I32, I48, I64):
            raise Problem(Code.UNSIGNED, f"input_unsigned needs an integer input, not {brief(element)}")
        node.needs.append(need_of("input_unsigned", DRAFT))
    return [node.shape("input")]


def _data_shape(node: Node, operand: str = "input_data", result: str = "output_data") -> Shape | None:
    """Return the operand's shape, with any unknown dimensions taken from the result's."""
    shape, declared = node.shape(operand), node.shape(result)
    if shape is None or declared is None or differ(shape, declared):
        return shape or declared
    return tuple(map(best_known, shape, declared))


@rule("cast_to_block_scaled")
def cast_to_block_scaled(node: Node) -> Shapes:
    check_block_size(node, scaled=True)
    shape = _data_shape(node)
    return [shape, planar_scales(shape)]


@rule("cast_from_block_scaled")
def cast_from_block_scaled(node: Node) -> Shapes:
    shape = _data_shape(node)
    check_planar(node, shape, node.shape("input_scale"), "input_scale")
    return [shape]


@rule("compose_block_scaled")
def compose_block_scaled(node: Node) -> Shapes:
    shape = _data_shape(node, "data", "output")
    check_planar(node, shape, node.shape("scale"), "scale")
    return [shape]


@rule("decompose_block_scaled")
def decompose_block_scaled(node: Node) -> Shapes:
    shape = _data_shape(node, "input", "data")
    return [shape, planar_scales(shape)]


@rule("rescale")
def rescale(node: Node) -> Shapes:
    _check_unsigned(node)
    _check_multiplier(node)
    for side in ("input", "output"):
        name = f"{side}_zp"
        if node.element(name) is not I16 or not node.attributes[f"{side}_unsigned"]:
            check_zero_points(node, name)
        elif (value := node.scalar(name) % (1 << 16)) != 0 and value != 1 << 15:
            raise Problem(Code.ZERO_POINT, f"{name} is {value}, but must be 0 or 32768 for unsigned i16")

    shape, per_channel = node.shape("input"), node.attributes["per_channel"]
    known = node.shape("output") if shape is None else shape
    if per_channel and known == ():
        raise Problem(Code.RANK, "input has rank 0, but per_channel needs rank 1 or more")
    (count,), wanted = node.named("NC"), (known or (UNKNOWN,))[-1] if per_channel else 1
    if count != wanted:
        why = "one for each channel" if per_channel else "without per_channel"
        raise Problem(Code.LENGTH, f"multiplier and shift have length {count}, but must have {wanted}, {why}")
    return [shape]


def _check_unsigned(node: Node) -> None:
    unsigned = [name for name in ("input_unsigned", "output_unsigned") if node.attributes[name]]
    if len(unsigned) == 2:
        raise Problem(Code.UNSIGNED, "input_unsigned and output_unsigned cannot both be set")
    for side in ("input", "output"):
        if unsigned and (element := node.element(side)) in (I32, I48):
            raise Problem(
                Code.UNSIGNED, f"{unsigned[0]} needs i8 or i16 on both sides, but {side} is {element}"
            )


def _check_multiplier(node: Node) -> None:
    scale32 = node.attributes["scale32"]
    if scale32 and node.element("input") is I48:
        raise Problem(Code.RESCALE_MODE, "an i48 input needs scale32 false, with an i16 multiplier")
    if not scale32 and node.attributes["rounding_mode"] == "DOUBLE_ROUND":
        raise Problem(Code.RESCALE_MODE, "DOUBLE_ROUND needs scale32 true")
    if (element := node.element("multiplier")) is not (wanted := I32 if scale32 else I16):
        message = f"multiplier must hold {wanted} with scale32 {str(scale32).lower()}, not {brief(element)}"
        raise Problem(Code.ELEMENT_MISMATCH, message)
