"""The interface through which a run takes its casts and block-scaled products from a model of a device."""

from typing import Protocol

from tosa_mx.formats import BlockFormat, NumberFormat
from tosa_mx.numerics import Tensor


class Unit(Protocol):
    def cast(
        self, operand: Tensor, to: NumberFormat | BlockFormat, *, input_unsigned: bool, scale_rule: str
    ) -> Tensor:
        """Return the result of a cast. `scale_rule` is the run's, which holds unless the unit has its own."""

    def takes_over_sum(self, a: Tensor, b: Tensor, to: NumberFormat) -> bool:
        """Return whether the products of these factors are to be summed by `multiply`."""

    def multiply(self, a: Tensor, b: Tensor, addend: Tensor | None, to: NumberFormat) -> Tensor:
        """Multiply each row of `a`, [N, H, C], by each row of `b`, [N or 1, W, C], and give [N, H, W]."""
