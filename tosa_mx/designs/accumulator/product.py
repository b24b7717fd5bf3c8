"""The dot products that vectors exist for, and their operands."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.blocks import E8M0, LANE_COUNT
from tosa_mx.designs.conversions import CastKind, Conversion, short_name
from tosa_mx.formats import BF16, F32, MX, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, Tensor, decode

ROW_BLOCKS = 4  # in a row of most directed cases: enough for two groups of 64
LENGTH = ROW_BLOCKS * LANE_COUNT


@dataclass(frozen=True)
class DotProduct:
    """The types of a dot product, and what else a unit's ports fix about it."""

    a: NumberFormat  # of the values
    b: NumberFormat
    result: FloatFormat
    has_scales: bool = True
    has_addend: bool = False
    length: int | None = None  # of every row, if the unit takes only one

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
    """`a` has shape `[N, H, C]`, `b` has `[N, W, C]` or `[1, W, C]`, and any addend `c` has `[N, H, W]`.

    Result `[n, h, w]` is row `h` of `a` times row `w` of `b`. An operand without scales has scales of 1.
    """

    a: Tensor
    b: Tensor
    c: Tensor | None = None

    def tensors(self) -> list[Tensor]:
        """Return the operands in order, without an addend that is absent."""
        return [tensor for tensor in self if tensor is not None]

    @property
    def length(self) -> int:
        return self.a.shape[-1]

    @property
    def result_shape(self) -> tuple[int, int, int]:
        return self.a.shape[0], self.a.shape[1], self.b.shape[1]

    def pairs(self, results: Array) -> "RowPairs":
        """Return the rows behind the results with these flat indices."""
        n, h, w = np.unravel_index(results, self.result_shape)
        addend = None if self.c is None else decode(self.c.data[n, h, w], self.c.format)
        return RowPairs(*_rows(self.a, n, h), *_rows(self.b, n % self.b.shape[0], w), addend)


class RowPairs(NamedTuple):
    """Codes and scale bytes, with a row for each result, and the value of each result's addend."""

    a: Array
    a_scales: Array
    b: Array
    b_scales: Array
    addend: Array | None = None

    def arrays(self) -> list[Array]:
        """Return the fields in order, without an addend that is absent."""
        return [array for array in self if array is not None]


def _rows(operand: Tensor, batches: Array, rows: Array) -> tuple[Array, Array]:
    if operand.scales is not None:
        return operand.data[batches, rows], operand.scales[batches, rows]
    blocks = -(-operand.shape[-1] // LANE_COUNT)
    return operand.data[batches, rows], np.full((len(rows), blocks), E8M0.bias, np.uint8)
