"""Brings a user's own tensor to the type that a case needs."""

from tosa_mx.designs import CastKind, Conversion, Design
from tosa_mx.formats import F32, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.ir import Element
from tosa_mx.numerics import Tensor, cast
from tosa_mx.vectors.suite.cases import result_of


def is_castable(element: Element) -> bool:
    """Return whether a tensor of this type may stand for one of another float or MX type."""
    return isinstance(element, FloatFormat) and element.bits > 8


def converted(tensor: Tensor, wanted: NumberFormat | BlockFormat, design: Design) -> Tensor:
    """Return the tensor in the wanted type. Blocks are encoded as the design encodes them."""
    if tensor.element == wanted:
        return tensor
    if isinstance(wanted, BlockFormat):
        return result_of(design, Conversion(CastKind.ENCODE, F32, wanted.value), [cast(tensor, F32)])
    return cast(tensor, wanted)
