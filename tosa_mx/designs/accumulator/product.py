"""The dot products that vectors exist for, and their operands."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.blocks import E8M0, LANE_COUNT, block_count
from tosa_mx.designs.conversions import CastKind, Conversion, short_name
from tosa_mx.formats import BF16, F16, F32, MX, BlockFormat, FloatFormat, NumberFormat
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
    has_batch: bool = False  # whether some cases have a batch above 1

    @property
    def name(self) -> str:
        """The name, which states only the types, so that a design's table applies at any length."""
        a, b = map(short_name, self.elements)
        return f"dot-{a}-{b}-to-{self.result}"

    @property
    def elements(self) -> tuple[NumberFormat | BlockFormat, NumberFormat | BlockFormat]:
        """The element types of the two factors."""
        return (MX[self.a], MX[self.b]) if self.has_scales else (self.a, self.b)

    @property
    def is_basic(self) -> bool:
        """Whether it is TOSA's product of two MX matrices, with nothing added or fixed."""
        return self.result is not F16 and self == DotProduct(self.a, self.b, self.result)

    def with_ports(self, length: int | None, addend: bool, batch: bool) -> "DotProduct":
        """Return the dot product of the same types, as a unit with these ports computes it."""
        return replace(self, length=length, has_addend=addend, has_batch=batch)

    @property
    def result_cast(self) -> Conversion:
        """A cast whose result is stored and compared as this dot product's is."""
        return Conversion(CastKind.PLAIN, F32, self.result)


@cache
def dot_products() -> dict[str, DotProduct]:
    """Return the dot products by name, with the basic ones first."""
    floats = [format for format in MX if isinstance(format, FloatFormat)]
    products = [
        *(DotProduct(a, b, result) for a in MX for b in MX for result in (F32, BF16)),
        *(DotProduct(a, b, F16) for a in MX for b in MX),
        *(DotProduct(a, b, to, has_scales=False) for a in floats for b in floats for to in (F32, BF16, F16)),
    ]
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

    def cut(self, length: int | None) -> "DotOperands":
        """Return the operands without the spare lanes that `filled` adds to rows of this length."""
        a, b = (replace(factor, data=factor.data[..., :length]) for factor in (self.a, self.b))
        return self._replace(a=a, b=b)

    def filled(self) -> "DotOperands":
        """Return the operands with a short last block filled up, as files and `BlockScaled` need it.

        The spare lanes hold zero in `a`, and only the sign bit in `b`. So each spare product is -0, and
        a unit that adds it gets the same sum, even in the sign of a zero.
        """
        spare = -self.length % LANE_COUNT
        if self.a.scales is None or not spare:
            return self
        a, b = (
            replace(factor, data=np.pad(factor.data, [(0, 0), (0, 0), (0, spare)], constant_values=code))
            for factor, code in ((self.a, 0), (self.b, 1 << (self.b.format.bits - 1)))
        )
        return self._replace(a=a, b=b)

    def pairs(self, results: Array) -> "RowPairs":
        """Return the rows behind the results with these flat indices."""
        n, h, w = np.unravel_index(results, self.result_shape)
        addend = None if self.c is None else decode(self.c.data[n, h, w], self.c.format)
        a, b, of_a, of_b = self.a, self.b, (n, h), (n % self.b.shape[0], w)
        return RowPairs(a.data[of_a], scale_bytes_of(a)[of_a], b.data[of_b], scale_bytes_of(b)[of_b], addend)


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


def scale_bytes_of(operand: Tensor) -> Array:
    """Return an operand's scale bytes, which all stand for 1 if it has none."""
    if operand.scales is not None:
        return operand.scales
    return np.broadcast_to(np.uint8(E8M0.bias), (*operand.shape[:-1], block_count(operand.shape[-1])))
