"""Activations, comparisons and the elementwise operators."""

import math

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import need_of
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import Shapes, broadcast, check_zero_points, rule
from tosa_mx.checker.sizes import Shape, best_known, differ, show
from tosa_mx.checker.type_rows import brief
from tosa_mx.formats import I32, IntFormat
from tosa_mx.spec import operator_names
from tosa_mx.support.errors import Problem

_MAX_SHIFT = 63


@rule(*operator_names("activation", "elementwise-unary"), "identity")
def same_shape(node: Node) -> Shapes:
    return [node.shape(node.operator.inputs[0].name)]


@rule(*operator_names("elementwise-binary", "elementwise-ternary", "comparison"))
def broadcasting(node: Node) -> Shapes:
    shapes = {name: node.shape(name) for name in node.positions if name.startswith("input")}
    ranks = {name: len(shape) for name, shape in shapes.items() if shape is not None}
    if len(set(ranks.values())) > 1:
        listed = " and ".join(f"{name} has rank {rank}" for name, rank in ranks.items())
        remedy = "add dimensions of 1 with tosa.reshape"
        raise Problem(Code.BROADCAST, f"{listed}, but broadcasting needs equal ranks", remedy)
    if not ranks:
        return [None]
    return [broadcast({name: node.ranked(name, max(ranks.values())) for name in shapes})]


@rule("clamp")
def clamp(node: Node) -> Shapes | None:
    element = node.element("input")
    for name in ("min_val", "max_val"):
        bound = node.attributes[name]
        if bound.format is not element:
            message = f"{name} is of type {bound.format}, but input holds {brief(element)}"
            raise Problem(Code.ELEMENT_MISMATCH, message)
        if math.isnan(bound.value):
            raise Problem(Code.CLAMP_BOUNDS, f"{name} is NaN")
    low, high = node.attributes["min_val"].value, node.attributes["max_val"].value
    if high < low:
        raise Problem(Code.CLAMP_BOUNDS, f"max_val {high} is less than min_val {low}")
    return same_shape(node)


@rule("negate")
def negate(node: Node) -> Shapes | None:
    check_zero_points(node, "input1_zp", "output_zp")
    return same_shape(node)


@rule("arithmetic_right_shift")
def arithmetic_right_shift(node: Node) -> Shapes | None:
    if node.attributes["round"]:
        node.needs.append(need_of("rounding", "pro_int"))
    return broadcasting(node)


@rule("mul")
def mul(node: Node) -> Shapes | None:
    shift, element = node.scalar("shift"), node.element("input1")
    if element is not I32 and shift != 0:
        raise Problem(
            Code.MUL_SHIFT, f"shift is {shift}, but must be 0 for {brief(element)}; only i32 shifts"
        )
    if shift < 0 or shift > _MAX_SHIFT:
        raise Problem(Code.MUL_SHIFT, f"shift is {shift}, but must be from 0 to {_MAX_SHIFT}")
    return broadcasting(node)


@rule("table")
def table(node: Node) -> Shapes | None:
    (length,), element = node.named("TABLE_SIZE"), node.element("input1")
    for row in node.operator.rows:
        if row.types[0] is element and length != (wanted := int(str(row.types[-1]))):
            raise Problem(Code.TABLE_SIZE, f"table has length {length}, but {element} input needs {wanted}")
    return same_shape(node)


@rule("apply_scale")
def apply_scale(node: Node) -> Shapes:
    result: Shape | None = None
    for name in node.types:
        element = node.element(name)
        if not isinstance(element, IntFormat) or element.fraction_bits:
            raise Problem(Code.TYPE_COMBINATION, f"{name} must hold integers, not {brief(element)}")
    for name in node.positions:
        if differ(shape := node.shape(name), result):
            raise Problem(Code.DIMENSION_MISMATCH, f"{name} has shape {show(shape)}, not {show(result)}")
        if shape is not None:
            result = tuple(map(best_known, shape, result or shape))
    return [result]
