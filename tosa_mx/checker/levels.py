"""Checks the levels' limits. Exceeding level 8k needs level none, and exceeding that is an error."""

import re
from collections.abc import Iterator

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import DRAFT, NO_LEVEL, Need, need_of
from tosa_mx.checker.node import LIST_KINDS, Node
from tosa_mx.checker.sizes import UNKNOWN, Size, product
from tosa_mx.checker.tensor_types import byte_size
from tosa_mx.ir import ShapeType, TensorType, Type
from tosa_mx.spec import Argument, level_limit
from tosa_mx.support.errors import Problem

# The names that the tables give to the entries of each list. A shorter list uses the last names.
_AXES = ("d", "y", "x")
_SIDES = ("d0", "d1", "top", "bottom", "left", "right")
_ENTRIES = {
    "kernel": _AXES,
    "stride": _AXES,
    "dilation": _AXES,
    "pad": _SIDES,
    "out_pad": _SIDES,
    "scale": ("y_n", "y_d", "x_n", "x_d"),
}


def within(what: str, amount: Size, limit: str) -> Iterator[Need]:
    if amount > (most := level_limit("none", limit)):
        raise Problem(Code.LEVEL, f"{what} of {amount} is over the {most} that any level allows")
    if amount > (most := level_limit("8k", limit)):
        yield need_of(f"{what} of {amount}, over level 8k's {most},", NO_LEVEL, code=Code.LEVEL)


def type_needs(type_: Type) -> Iterator[Need]:
    if not isinstance(type_, TensorType):
        return
    if type_.shape is None:
        yield need_of("an unranked tensor", NO_LEVEL, code=Code.LEVEL)
        return
    if None in type_.shape:
        yield need_of("a ? dimension", DRAFT, NO_LEVEL)
    yield from within("a rank", len(type_.shape), "max_rank")
    yield from within("a size in bytes", byte_size(type_), "max_bytes")


def level_needs(node: Node) -> Iterator[Need]:
    for type_ in {*node.operand_types, *node.result_types}:
        yield from type_needs(type_)
    for argument in (*node.operator.inputs, *node.operator.attributes, *node.operator.outputs):
        for expression, limit in argument.level_limits:
            if expression.startswith("length(") and limit != "max_rank":
                yield from within(f"{argument.name}'s length", _length(node, argument), limit)
            elif limit != "max_rank":
                yield from within(expression, _evaluate(node, expression), limit)


def _length(node: Node, argument: Argument) -> int:
    types = node.types[argument.name]
    return (
        types[0].length if argument.kind not in LIST_KINDS and isinstance(types[0], ShapeType) else len(types)
    )


def _evaluate(node: Node, expression: str) -> Size:
    """Evaluate an expression from the tables: a name, a product such as `dilation_y * KH`, or a quotient."""
    terms = [_term(node, name) for name in re.findall(r"\w+", expression)]
    if "/" in expression:
        return terms[0] // terms[1]
    return product(term for term in terms if term is not UNKNOWN)  # an unknown factor is at least 1


def _term(node: Node, name: str) -> Size:
    for argument, suffixes in _ENTRIES.items():
        if name.startswith(f"{argument}_"):
            return node.entries(argument)[suffixes.index(name[len(argument) + 1 :]) - len(suffixes)]
    return node.sizes.get(name, UNKNOWN)
