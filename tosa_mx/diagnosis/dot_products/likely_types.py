"""Names the types that a level may keep its sums in, from the widths that were measured."""

import math

from tosa_mx.designs import LANE_COUNT
from tosa_mx.designs.accumulator import Accumulator, DotProduct, FixedPoint, number_type
from tosa_mx.diagnosis.dot_products.measures import Measures

_NAMED_BY_FRACTION = {7: ["bf16"], 10: ["f16", "e8m10"], 23: ["f32"], 52: ["f64"]}
_WIDEST_FRACTION, _WIDEST_FIXED_POINT = 49, 299
_OTHER_EXPONENTS = 5, 6, 7, 9, 10
_MOST_BITS_LACKING = 7


def around(number: int) -> list[int]:
    """Return some numbers near the given one."""
    return [number + sign * step for step in (1, 2, 4) for sign in (-1, 1)]


def floats(fraction_bits: int) -> list[str]:
    """Return the likely floats with so many fraction bits. The last has at least the exponents of f32."""
    unnamed = [f"e8m{fraction_bits}"] if 0 < fraction_bits <= _WIDEST_FRACTION else []
    return _NAMED_BY_FRACTION.get(fraction_bits, unnamed)


def _fixed(integer_bits: int, fraction_bits: int) -> str:
    integer_bits, fraction_bits = (min(bits, _WIDEST_FIXED_POINT) for bits in (integer_bits, fraction_bits))
    return f"q{max(integer_bits, 1)}.{max(fraction_bits, 0)}"


class LikelyTypes:
    """Lists types for the levels of one dot product."""

    def __init__(self, product: DotProduct, measures: Measures) -> None:
        self._product, self._measures = product, measures
        # These integer bits, the sign included, hold any sum of a block's unscaled products.
        self._block_bits = math.frexp(product.a.largest * product.b.largest * LANE_COUNT)[1] + 1

    def named(self, type_: str, level: Accumulator) -> str:
        """Return the usual name of a type in this level."""
        return "result" if type_ == self._product.result.name and not level.is_inner else type_

    def own(self, level: Accumulator) -> str | None:
        """Return the type that the level rounds its sums to, or None if they stay exact."""
        if level.type == "exact" or (level.sum == "exact" and level.type == "result"):
            return None
        return self._product.result.name if level.type == "result" else level.type

    def fraction_bits(self, level: Accumulator) -> int | None:
        """Return the fraction bits of the level's type, if it has one."""
        own = self.own(level)
        return None if own is None else number_type(own).fraction_bits

    def narrow(self, level: Accumulator) -> list[str]:
        """Return the types that would explain why no result uses all its bits."""
        return [
            self.named(name, level) for bits in self._measures.fraction_bits for name in floats(bits)[-1:]
        ]

    def measured(self, level: Accumulator) -> list[str]:
        """Return the types that have a measured width or grid."""
        measures = self._measures
        names = [
            name for bits in [*measures.fraction_bits, *measures.widths] for name in reversed(floats(bits))
        ]
        names += self.fixed(is_scaled=level.apply_scales == "no")[-1:]
        return list(dict.fromkeys(self.named(name, level) for name in names))

    def others(self, level: Accumulator, with_other_ranges: bool) -> list[str]:
        """Return the usual types, the measured ones, and those that are near the level's own."""
        names = ["f32", "bf16", "f16", "f64", "result" if level.sum == "exact" else "exact", "e10m23"]
        names += [*self.measured(level), *self.fixed(is_scaled=level.apply_scales == "no")]
        format = number_type(own) if (own := self.own(level)) else None
        if isinstance(format, FixedPoint):
            integer, fraction = format
            names += [_fixed(each, fraction) for each in [*around(integer), _WIDEST_FIXED_POINT]]
            names += [_fixed(integer, each) for each in around(fraction)]
        elif format is not None:
            bits = format.fraction_bits
            names += [name for each in [bits, *around(bits)] for name in floats(each)]
            if with_other_ranges and bits <= _WIDEST_FRACTION:
                names += [f"e{each}m{bits}" for each in _OTHER_EXPONENTS if (each, bits) != (5, 10)]
        return list(dict.fromkeys(self.named(name, level) for name in names))

    def fixed(self, is_scaled: bool) -> list[str]:
        """Return the measured fixed-point types. The last has room for any block, or for any scaled sum."""
        measured = self._measures.fixed_points(is_scaled)
        ample = _WIDEST_FIXED_POINT if is_scaled else self._block_bits
        return [_fixed(*each) for each in [*measured, *((ample, fraction) for _, fraction in measured[:1])]]

    def cramped(self, level: Accumulator) -> list[str]:
        """Return fixed-point types for unscaled products that lack the bits for a block's largest sums."""
        format = number_type(own) if (own := self.own(level)) else None
        exact_bits = 1 - math.frexp(self._product.a.value_of(1) * self._product.b.value_of(1))[1]
        fraction = format.fraction_bits if isinstance(format, FixedPoint) else exact_bits
        return [_fixed(self._block_bits - lacking, fraction) for lacking in range(1, _MOST_BITS_LACKING + 1)]
