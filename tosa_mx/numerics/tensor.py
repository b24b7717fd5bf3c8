"""A tensor with its element type, as the interpreter and the tensor files pass it around."""

from collections.abc import Callable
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

    def map_arrays(self, function: Callable[[Array], Array]) -> "Tensor":
        """Return the tensor with a function applied to its elements, and to its scales if it has any."""
        scales = None if self.scales is None else function(self.scales)
        return Tensor(self.element, function(self.data), scales)

    def part(self, *index: slice | int | Array) -> "Tensor":
        """Return the part at an index. The last axis of a block-scaled tensor must stay whole."""
        return self.map_arrays(lambda array: array[index])

    def copy(self) -> "Tensor":
        """Return the same tensor in memory of its own, in C order."""
        return self.map_arrays(lambda array: array.copy())
