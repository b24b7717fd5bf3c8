"""Names the types that a level may keep its sums in, from the widths that were measured."""

import math

from tosa_mx.designs import LANE_COUNT
from tosa_mx.designs.accumulator import Accumulator, DotProduct, FixedPoint, number_type
from tosa_mx.diagnosis.dot_products.measures import Measures

_NAMED_BY_FRACTION_BITS = {7: ["bf16"], 10: ["f16", "e8m10"], 23: ["f32"], 52: ["f64"]}
_WIDEST_FRACTION, _WIDEST_FIXED_POINT = 49, 299
_OTHER_EXPONENT_BITS = 5, 6, 7, 9, 10
_MOST_BITS_LACKING = 7


def around(number: int) -> list[int]:
    """Return the numbers that lie 1, 2 and 4 below and above the given one, the nearest first."""
    return [number + sign * step for step in (1, 2, 4) for sign in (-1, 1)]


def float_types(fraction_bits: int) -> list[str]:
    """Return the names of the likely float types with so many fraction bits, or none if a design has none.

    The last has at least the exponent range of f32.
    """
    unnamed = [f"e8m{fraction_bits}"] if 0 < fraction_bits <= _WIDEST_FRACTION else []
    return _NAMED_BY_FRACTION_BITS.get(fraction_bits, unnamed)


def _fixed_point_type(integer_bits: int, fraction_bits: int) -> str:
    """Return a fixed-point type's name, such as "q24.16", with both widths clamped to a design's limits."""
    integer_bits, fraction_bits = (min(bits, _WIDEST_FIXED_POINT) for bits in (integer_bits, fraction_bits))
    return f"q{max(integer_bits, 1)}.{max(fraction_bits, 0)}"


class LikelyTypes:
    """Lists types for the levels of one dot product."""

    def __init__(self, product: DotProduct, measures: Measures) -> None:
        """Keep the dot product's types, and the measurements of the unit from which widths are taken."""
        self._product, self._measures = product, measures
        # These integer bits, the sign included, hold any sum of a block's unscaled products.
        self._bits_for_a_block = math.frexp(product.a.largest * product.b.largest * LANE_COUNT)[1] + 1

    def as_key_value(self, type_: str, level: Accumulator) -> str:
        """Return how a level's key `type` spells a type: the outermost level calls the result's "result"."""
        return "result" if type_ == self._product.result.name and not level.is_inner else type_

    def rounded_to(self, level: Accumulator) -> str | None:
        """Return the name of the type that a level rounds its running sums to, or None if they stay exact."""
        if level.type == "exact" or (level.sum == "exact" and level.type == "result"):
            return None
        return self._product.result.name if level.type == "result" else level.type

    def fraction_bits(self, level: Accumulator) -> int | None:
        """Return the fraction bits of the type that a level rounds its sums to, or None if they are exact."""
        type_ = self.rounded_to(level)
        return None if type_ is None else number_type(type_).fraction_bits

    def as_narrow_as_the_results(self, level: Accumulator) -> list[str]:
        """Return float types for a level's sums that explain why no result uses all its fraction bits."""
        names = [name for bits in self._measures.fraction_bits for name in float_types(bits)[-1:]]
        return [self.as_key_value(name, level) for name in names]

    def measured(self, level: Accumulator) -> list[str]:
        """Return types for a level's sums: a float of each measured width, and any measured fixed point."""
        widths = [*self._measures.fraction_bits, *self._measures.widths]
        names = [name for bits in widths for name in reversed(float_types(bits))]
        names += self.fixed_point(is_scaled=level.apply_scales == "no")[-1:]
        return list(dict.fromkeys(self.as_key_value(name, level) for name in names))

    def replacements(self, level: Accumulator, with_other_ranges: bool) -> list[str]:
        """Return types to try in place of a level's: usual ones, measured ones, and those near its own.

        `with_other_ranges` adds floats of the level's precision that have other numbers of exponent bits.
        """
        names = ["f32", "bf16", "f16", "f64", "result" if level.sum == "exact" else "exact", "e10m23"]
        names += [*self.measured(level), *self.fixed_point(is_scaled=level.apply_scales == "no")]
        format = number_type(type_) if (type_ := self.rounded_to(level)) else None
        if isinstance(format, FixedPoint):
            integer, fraction = format
            names += [_fixed_point_type(each, fraction) for each in [*around(integer), _WIDEST_FIXED_POINT]]
            names += [_fixed_point_type(integer, each) for each in around(fraction)]
        elif format is not None:
            bits = format.fraction_bits
            names += [name for each in [bits, *around(bits)] for name in float_types(each)]
            if with_other_ranges and bits <= _WIDEST_FRACTION:  # e5m10 is f16, which is listed above.
                names += [f"e{each}m{bits}" for each in _OTHER_EXPONENT_BITS if (each, bits) != (5, 10)]
        return list(dict.fromkeys(self.as_key_value(name, level) for name in names))

    def fixed_point(self, is_scaled: bool) -> list[str]:
        """Return the fixed-point types that the results suggest, if any, for scaled or for unscaled products.

        The last has the measured fraction bits, with enough integer bits that no sum overflows.
        """
        measured = self._measures.scaled_fixed_points if is_scaled else self._measures.unscaled_fixed_points
        ample_bits = _WIDEST_FIXED_POINT if is_scaled else self._bits_for_a_block
        roomy = [(ample_bits, fraction_bits) for _, fraction_bits in measured[:1]]
        return [_fixed_point_type(*each) for each in [*measured, *roomy]]

    def overflowing_fixed_point(self, level: Accumulator) -> list[str]:
        """Return fixed-point types that lack a few of the integer bits that a block's unscaled sum can need.

        They keep the level's fraction bits if it is in fixed point, and otherwise hold any product exactly.
        """
        format = number_type(type_) if (type_ := self.rounded_to(level)) else None
        smallest_product = self._product.a.value_of(1) * self._product.b.value_of(1)
        fraction = (
            format.fraction_bits if isinstance(format, FixedPoint) else 1 - math.frexp(smallest_product)[1]
        )
        lacking = range(1, _MOST_BITS_LACKING + 1)
        return [_fixed_point_type(self._bits_for_a_block - bits, fraction) for bits in lacking]
