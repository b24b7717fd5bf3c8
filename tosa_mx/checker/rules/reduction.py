"""Reductions along an axis, including ARGMAX and ARGMIN."""

from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import Shapes, checked_axis, rule
from tosa_mx.checker.sizes import UNKNOWN, replaced
from tosa_mx.spec import operator_names


@rule(*operator_names("reduction"))
def reduce(node: Node) -> Shapes:
    shape, declared = node.shape("input"), node.shape("output")
    if shape is None and declared is not None:
        shape = (UNKNOWN,) * len(declared)
    axis = checked_axis(node, shape)
    return [shape and replaced(shape, axis, 1)]


@rule("argmax", "argmin")
def argmax(node: Node) -> Shapes:
    shape, declared = node.shape("input"), node.shape("output")
    if shape is None and declared is not None:
        shape = (UNKNOWN,) * (len(declared) + 1)
    axis = checked_axis(node, shape)
    return [shape and shape[:axis] + shape[axis + 1 :]]
