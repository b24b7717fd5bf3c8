"""Views a tensor as a matrix with one block in each row."""

from tosa_mx.formats import F4E2M1FN, F64, MX, BlockFormat, FloatFormat
from tosa_mx.ir import Element
from tosa_mx.numerics import Array, Tensor, real_values

DEFAULT_BLOCK = MX[F4E2M1FN]  # how a plain tensor is divided and cast, unless the user names a format


def block_of(element: Element) -> BlockFormat:
    return element if isinstance(element, BlockFormat) else DEFAULT_BLOCK


def as_rows(tensor: Tensor, size: int) -> Tensor:
    assert tensor.scales is None or block_of(tensor.element).size == size
    scales = None if tensor.scales is None else tensor.scales.reshape(-1, 1)
    return Tensor(tensor.element, tensor.data.reshape(-1, size), scales)


def take_rows(rows: Tensor, which: slice | Array) -> Tensor:
    return Tensor(rows.element, rows.data[which], None if rows.scales is None else rows.scales[which])


def as_floats(tensor: Tensor) -> Tensor:
    """Return the same values in a float type, from which they can be cast to block-scaled."""
    if tensor.scales is None and isinstance(tensor.format, FloatFormat):
        return tensor
    return Tensor(F64, real_values(tensor))
