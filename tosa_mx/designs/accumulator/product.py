"""The dot products that vectors exist for, and their operands."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.designs.conversions import CastKind, Conversion, short_name
from tosa_mx.formats import BF16, F32, MX, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, Tensor

ROW_BLOCKS = 4  # in a row of most directed cases: enough for two groups of 64
LENGTH = ROW_BLOCKS * LANE_COUNT


@dataclass(frozen=True)
class DotProduct:
    a: NumberFormat  # of the values
    b: NumberFormat
    result: FloatFormat

    @property
    def name(self) -> str:
        return f"dot-{short_name(MX[self.a])}-{short_name(MX[self.b])}-to-{self.result}"

    @property
    def result_cast(self) -> Conversion:
        """A cast whose result is stored and compared as this dot product's is."""
        return Conversion(CastKind.PLAIN, F32, self.result)


@cache
def dot_products() -> dict[str, DotProduct]:
    products = (DotProduct(a, b, result) for a in MX for b in MX for result in (F32, BF16))
    return {product.name: product for product in products}


class DotOperands(NamedTuple):
    """Of shapes `[1, H, C]` and `[1, W, C]`. Result `h * W + w` is row `h` of `a` times row `w` of `b`."""

    a: Tensor
    b: Tensor

    @property
    def length(self) -> int:
        return self.a.shape[-1]

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return 1, self.a.shape[1], self.b.shape[1]

    def pairs(self, results: Array) -> "RowPairs":
        """The rows behind the results with these numbers."""
        h, w = np.divmod(results, self.b.shape[1])
        assert self.a.scales is not None and self.b.scales is not None
        return RowPairs(self.a.data[0, h], self.a.scales[0, h], self.b.data[0, w], self.b.scales[0, w])


class RowPairs(NamedTuple):
    """Codes and scale bytes, with a row for each result."""

    a: Array
    a_scales: Array
    b: Array
    b_scales: Array
