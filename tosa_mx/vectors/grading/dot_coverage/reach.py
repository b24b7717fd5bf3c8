"""What the types and ports of a dot product put within reach. Every impossible bin follows from this.

- A type may lack a class of element, and a unit may lack an addend, scales or a lane. A unit that takes one
  block and no addend takes no step.
- The exponents of the total and of the group have limits, and so their distance does.
- A group is a whole multiple of the smallest product, so it has a limited number of bits. The sum of 32 E2M1
  products has at most 13, and is never a tie of f32 by itself.
"""

import math

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, every_value
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import exponent_of


def exponent_range(format: NumberFormat) -> tuple[int, int]:
    """Return the exponents of the smallest and the largest magnitude of an element format."""
    return int(exponent_of(format.value_of(1))), int(exponent_of(max(map(abs, _ends(format)))))


def _ends(format: NumberFormat) -> tuple[float, float]:
    values = every_value(format)
    return float(values[np.isfinite(values)].min()), float(values[np.isfinite(values)].max())


class Reach:
    """Bounds on the total and on the group, which is the sum of one block. No operands can exceed them."""

    def __init__(self, product: DotProduct) -> None:
        self.product, self.result = product, product.result
        self.lanes = min(product.length or LANE_COUNT, LANE_COUNT)
        self.scale = E8M0.bias * product.has_scales  # This is the largest exponent of one scale.
        self.has_total = product.has_addend or (product.length or math.inf) > LANE_COUNT
        self.lowest_result = int(exponent_of(self.result.value_of(1)))

        smallest = product.a.value_of(1) * product.b.value_of(1)
        extremes = np.outer(_ends(product.a), _ends(product.b))
        self.lowest_group = int(exponent_of(smallest)) - 2 * self.scale
        # These are for a positive and for a negative group. They differ only for two's complement elements.
        self.highest_groups = (
            exponent_of(self.lanes * np.array([extremes.max(), extremes.min()])) + 2 * self.scale
        )

        # A group is a whole multiple of the smallest product. It has the most bits when that multiple is odd,
        # which takes one product of two odd significands, and when the other products are the largest.
        largest_odd = (2**product.a.precision - 1) * (2**product.b.precision - 1)
        self.widest_group = (self.lanes - 1) * int(np.abs(extremes).max() / smallest) + largest_odd
        self.group_bits = self.widest_group.bit_length()

        # An addend can be any result. Any other total is a multiple of the smallest product.
        self.lowest_total = (
            self.lowest_result if product.has_addend else max(self.lowest_result, self.lowest_group)
        )
        self.highest_total = self.result.max_exponent

    @property
    def reaches_below_results(self) -> bool:
        """Whether a sum can have bits below the smallest subnormal result."""
        return self.lowest_group < self.lowest_result

    @property
    def can_round(self) -> bool:
        """Whether a sum can have more bits than a normal result holds."""
        return self.has_total or self.group_bits > self.result.precision
