"""What makes a type legal, whichever operator has it."""

import math
from functools import cache

from tosa_mx.checker.codes import Code
from tosa_mx.formats import F64, BlockFormat, IntFormat
from tosa_mx.ir import Element, ShapeType, TensorType, Type, spell
from tosa_mx.spec import level_limit, operator
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import Problem


@cache
def _legal_elements() -> frozenset[Element | str]:
    """Return TOSA's element types, which are those that CONST can produce."""
    return frozenset(row.types[0] for row in operator("tosa.const").rows)


def type_fault(type_: Type) -> Problem | None:
    if isinstance(type_, ShapeType):
        return _beyond_levels("the length of a shape", type_.length, level_limit("none", "max_shape_len"))
    if not isinstance(type_, TensorType):
        return None
    if type_.element not in _legal_elements():
        message = f"{clip(spell(type_.element))} is not a TOSA element type"
        return Problem(Code.ELEMENT_TYPE, message, _element_remedy(type_.element))
    if type_.shape is None:
        return None
    if any(size is not None and size < 1 for size in type_.shape):
        return Problem(Code.ZERO_DIMENSION, f"every dimension must be at least 1, unlike those of {type_}")
    if isinstance(type_.element, BlockFormat) and (
        fault := block_fault(type_.shape[-1:], type_.element.size)
    ):
        return fault
    return _beyond_levels("the rank", len(type_.shape), level_limit("none", "max_rank")) or _beyond_levels(
        f"the size in bytes of {type_}", byte_size(type_), level_limit("none", "max_bytes")
    )


def block_fault(last: tuple[int | None, ...], size: int) -> Problem | None:
    """Return a problem unless the last dimension holds whole blocks. `last` is empty for a scalar."""
    if not last:
        return Problem(Code.BLOCK_SHAPE, "a block-scaled tensor needs rank 1 or more, not rank 0")
    if last[0] is not None and last[0] % size:
        return Problem(
            Code.BLOCK_SHAPE,
            f"last dimension {last[0]} is not a multiple of {size}, the size of a block",
            f"pad the last dimension to {last[0] + (-last[0] % size)}, or move another axis last",
        )
    return None


def byte_size(type_: TensorType) -> int:
    """Return a tensor's size as levels count it, or 0 if a dimension is unknown.

    An element that is narrower than a byte counts as a whole byte.
    """
    element = type_.element.value if isinstance(type_.element, BlockFormat) else type_.element
    return math.prod(type_.static_shape or [0]) * getattr(element, "code_bytes", 1)


def _beyond_levels(what: str, amount: int, limit: int) -> Problem | None:
    if amount <= limit:
        return None
    return Problem(Code.LEVEL, f"{what} is {amount}, and no level allows more than {limit}")


def _element_remedy(element: Element) -> str | None:
    if element is F64:
        return "use f32"
    if isinstance(element, IntFormat) and not element.signed:
        return f"use i{element.bits}, with input_unsigned or output_unsigned on tosa.rescale"
    if str(element).startswith("!quant."):
        return "use the integer storage type; TOSA takes scales and zero points as operands"
    return None
