"""Views a tensor as a matrix with one block in each row, so that it can be worked on in pieces."""

from tosa_mx.formats import BlockFormat
from tosa_mx.numerics.tensor import Tensor


def as_rows(tensor: Tensor, size: int) -> Tensor:
    assert not isinstance(tensor.element, BlockFormat) or tensor.element.size == size
    scales = None if tensor.scales is None else tensor.scales.reshape(-1, 1)
    return Tensor(tensor.element, tensor.data.reshape(-1, size), scales)
