"""Says how a tensor of any type is divided into blocks and prepared for a cast."""

from tosa_mx.formats import F4E2M1FN, F64, MX, BlockFormat, FloatFormat
from tosa_mx.ir import Element
from tosa_mx.numerics import Tensor, real_values

DEFAULT_BLOCK = MX[F4E2M1FN]  # how a plain tensor is divided and cast, unless the user names a format


def block_of(element: Element) -> BlockFormat:
    return element if isinstance(element, BlockFormat) else DEFAULT_BLOCK


def as_floats(tensor: Tensor) -> Tensor:
    """Return the same values in a float type, from which they can be cast to block-scaled."""
    if tensor.scales is None and isinstance(tensor.format, FloatFormat):
        return tensor
    return Tensor(F64, real_values(tensor))
