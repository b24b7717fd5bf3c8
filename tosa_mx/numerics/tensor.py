"""A tensor with its element type, as the interpreter and the tensor files pass it around."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tosa_mx.formats import BlockFormat, NumberFormat, value_format
from tosa_mx.ir import TensorType

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Tensor:
    element: NumberFormat | BlockFormat
    data: Array  # of dtype `format.storage`; any strides, and perhaps read-only
    scales: Array | None = None  # a code for each block, when block-scaled

    def __post_init__(self) -> None:
        assert isinstance(self.element, BlockFormat) == (self.scales is not None)

    @property
    def format(self) -> NumberFormat:
        """The format of the elements, or of the values if the tensor is block-scaled."""
        return value_format(self.element)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.element)
