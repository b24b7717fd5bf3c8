"""RESIZE."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import Shapes, at_least, rule
from tosa_mx.checker.sizes import Size, best_known
from tosa_mx.checker.type_rows import brief
from tosa_mx.formats import BlockFormat, IntFormat
from tosa_mx.support.errors import Problem

_SIZE_LIMIT = 16384
_MAX_NUMERATOR = 1 << 11
_MAX_SHRINK = 16


@rule("resize")
def resize(node: Node) -> Shapes:
    at_least(node, "scale", 1, Code.RESIZE_SCALE)
    height, width = (
        _resized(node, 0, "height", *node.named("IH OH")),
        _resized(node, 1, "width", *node.named("IW OW")),
    )
    _check_mode(node)
    batch, channels = node.named("N C")
    return [(batch, height, width, channels)]


def _resized(node: Node, at: int, axis: str, size: Size, declared: Size) -> Size:
    numerator, denominator = node.entries("scale")[2 * at : 2 * at + 2]
    offset, border = node.entries("offset")[at], node.entries("border")[at]
    scale = f"the {axis}'s scale {numerator}/{denominator}"
    if numerator > _MAX_NUMERATOR:
        raise Problem(Code.RESIZE_SCALE, f"{scale} has a numerator over {_MAX_NUMERATOR}")
    if denominator >= _MAX_SHRINK * numerator:
        raise Problem(Code.RESIZE_SCALE, f"{scale} must be more than 1/{_MAX_SHRINK}")
    for code, name, value, least, stop in (
        (Code.RESIZE_OFFSET, "offset", offset, -1 * numerator, _MAX_SHRINK * numerator),
        (Code.RESIZE_BORDER, "border", border, -_MAX_SHRINK * numerator, numerator),
    ):
        if value < least or value >= stop:
            raise Problem(code, f"the {axis}'s {name} is {value}, but must be from {least} to {stop - 1}")
    span = (size - 1) * numerator - offset + border
    if span % denominator != 0:
        message = f"({axis} - 1) * {numerator} - offset + border is {span}, not a multiple of {denominator}"
        raise Problem(Code.RESIZE_SIZE, message)
    result = span // denominator + 1
    for side, amount in (("input", size), ("output", best_known(result, declared))):
        if amount >= _SIZE_LIMIT:
            raise Problem(Code.RESIZE_SIZE, f"the {side}'s {axis} {amount} must be less than {_SIZE_LIMIT}")
    return result


def _check_mode(node: Node) -> None:
    source, result, mode = node.element("input"), node.element("output"), node.attributes["mode"]
    if isinstance(source, BlockFormat | IntFormat):
        # Interpolating integers gives a wider, unscaled result. Block-scaled values can only be copied.
        wanted = "NEAREST_NEIGHBOR" if source == result else "BILINEAR"
        if mode != wanted:
            raise Problem(
                Code.RESIZE_MODE, f"{brief(source)} to {brief(result)} needs mode {wanted}, not {mode}"
            )
