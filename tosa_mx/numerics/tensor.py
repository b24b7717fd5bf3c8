"""A tensor with its element type, as the interpreter and the tensor files pass it around."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tosa_mx.formats import NumberFormat
from tosa_mx.ir.types import BlockScaledType, TensorType

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Tensor:
    format: NumberFormat  # of the values, when block-scaled
    data: Array  # of dtype `format.storage`; any strides, and perhaps read-only
    scales: Array | None = None  # uint8, one for each block, when block-scaled

    @property
    def element(self) -> NumberFormat | BlockScaledType:
        return self.format if self.scales is None else BlockScaledType(self.format)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.element)
