"""Rules for COND_IF and WHILE_LOOP, which check the types that pass in and out of their regions."""

from collections.abc import Sequence

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import spell_all
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import rule
from tosa_mx.checker.sizes import differ, shape_of
from tosa_mx.formats import BOOL
from tosa_mx.ir import Region, TensorType, Type
from tosa_mx.support.errors import Problem


@rule("cond_if")
def cond_if(node: Node) -> None:
    _check_condition("the condition is", node.types["condition"])
    for name, region in zip(("then", "else"), node.regions, strict=True):
        _match(f"the {name} region takes", _taken(region), "the inputs are", node.types["input_list"])
        _match(f"the {name} region yields", _yielded(region), "the results are", node.result_types)


@rule("while_loop")
def while_loop(node: Node) -> None:
    condition, body = node.regions
    for what, types in (
        ("the results are", node.result_types),
        ("the condition region takes", _taken(condition)),
        ("the body takes", _taken(body)),
        ("the body yields", _yielded(body)),
    ):
        _match(what, types, "the inputs are", node.operand_types)
    _check_condition("the condition region yields", _yielded(condition))


def _taken(region: Region) -> list[Type]:
    return [argument.type for argument in region.arguments]


def _yielded(region: Region) -> list[Type] | None:
    """Return the types that a region yields, or None if it has no terminator, which is reported elsewhere."""
    if not region.operations or region.operations[-1].name != "tosa.yield":
        return None
    return [operand.type for operand in region.operations[-1].operands]


def _match(what: str, types: Sequence[Type] | None, other: str, wanted: Sequence[Type]) -> None:
    if types is not None and (len(types) != len(wanted) or not all(map(_compatible, types, wanted))):
        raise Problem(Code.REGION_TYPE, f"{what} {spell_all(types)}, but {other} {spell_all(wanted)}")


def _compatible(first: Type, second: Type) -> bool:
    if not (isinstance(first, TensorType) and isinstance(second, TensorType)):
        return False
    shapes = [None if type_.shape is None else shape_of(type_.shape) for type_ in (first, second)]
    return first.element == second.element and not differ(*shapes)


def _check_condition(what: str, types: Sequence[Type] | None) -> None:
    match types:
        case None:
            return
        case [TensorType(shape, element)] if element is BOOL and set(shape or ()) <= {1, None}:
            return
    raise Problem(Code.CONDITION, f"{what} {spell_all(types)}, but must be one i1 tensor of one element")
