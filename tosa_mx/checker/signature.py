"""Checks the kinds, ranks and named dimensions of operands and results against the tables."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.node import Node, title
from tosa_mx.checker.sizes import UNKNOWN, show
from tosa_mx.ir import ShapeType, TensorType, spell
from tosa_mx.spec import Argument
from tosa_mx.support.diagnostics import clip, counted
from tosa_mx.support.errors import Problem


def check_kinds(node: Node) -> None:
    for argument, index, type_ in node.values():
        is_shape = argument.kind in ("shape", "shapes")
        if isinstance(type_, ShapeType if is_shape else TensorType):
            continue
        if node.operator.name == "tosa.apply_scale":
            message = "only tensors are supported, not scalars or vectors"
            raise Problem(Code.UNSUPPORTED_OPERATOR, message, severity="unsupported")
        wanted = "a !tosa.shape" if is_shape else "a tensor"
        raise Problem(Code.VALUE_KIND, f"{title(argument, index)} must be {wanted}, not {clip(spell(type_))}")


def check_dimensions(node: Node) -> None:
    """Check ranks and lengths, and fill `node.sizes`."""
    for argument, index, type_ in node.values():
        if isinstance(type_, ShapeType):
            _check_length(argument, type_.length)
        elif isinstance(type_, TensorType) and type_.shape is not None:
            _check_rank(argument, index, len(type_.shape))
    for argument in node.operator.attributes:
        if argument.kind == "ints":
            _check_length(argument, len(node.attributes[argument.name]))
    _bind_dimensions(node)


def _check_rank(argument: Argument, index: int, rank: int) -> None:
    if argument.rank is None:
        return
    least, greatest = argument.rank
    fixed = least == greatest  # Any other upper bound comes from the level, and is checked there.
    if rank < int(least) or (fixed and rank > int(least)):
        layout = f", {argument.shape}" if argument.layout else ""
        wanted = f"{least}{layout}" if fixed else f"{least} or more"
        raise Problem(Code.RANK, f"{title(argument, index)} has rank {rank}, but must have rank {wanted}")


def _check_length(argument: Argument, length: int) -> None:
    layout = argument.layout
    if layout and layout[0].isdigit() and length != int(layout[0]):
        raise Problem(
            Code.LENGTH, f"{argument.name} has {counted(length, 'value')}, but must have {layout[0]}"
        )


def _bind_dimensions(node: Node) -> None:
    """Record each named dimension in `node.sizes`, and check that the operands agree on it.

    A result only supplies dimensions that are still unknown, because the operator's rule checks its shape.
    """
    origins: dict[str, str] = {}
    for argument, _, _ in node.values():
        layout = argument.layout
        if argument.kind != "tensor" or not layout or (shape := node.shape(argument.name)) is None:
            continue
        for name, size in zip(layout, shape, strict=True):
            if name.isdigit() and not size == int(name):
                raise Problem(Code.LENGTH, f"{argument.name} has shape {show(shape)}, but must have [{name}]")
            if not name.isidentifier() or size is UNKNOWN:
                continue
            first = node.sizes.setdefault(name, size)
            origin = origins.setdefault(name, argument.name)
            if first != size and argument.name in node.positions:
                message = f"dimension {name} is {first} in {origin}, but {size} in {argument.name}"
                raise Problem(Code.DIMENSION_MISMATCH, f"{message} {argument.shape}")
