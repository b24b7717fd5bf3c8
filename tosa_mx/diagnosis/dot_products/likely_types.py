"""Names the types that a level may keep its sums in, from the widths that were measured."""

import math
from collections.abc import Iterable

from tosa_mx.designs import LANE_COUNT
from tosa_mx.designs.accumulator import Accumulator, DotProduct, FixedPoint, number_type
from tosa_mx.diagnosis.dot_products.measures import Measures

_NAMED_BY_FRACTION_BITS = {7: ["bf16"], 10: ["f16", "e8m10"], 23: ["f32"], 52: ["f64"]}
WIDEST_FRACTION = 49  # A design can name floats up to e10m49.
_WIDEST_FIXED_POINT = 299  # A design can name fixed-point types up to q299.299.
_OTHER_EXPONENT_BITS = 5, 6, 7, 9, 10
_MOST_BITS_LACKING = 7


def around(number: int) -> list[int]:
    """Return the numbers that lie 1, 2 and 4 below and above the given one, the nearest first."""
    return [number + sign * step for step in (1, 2, 4) for sign in (-1, 1)]


def float_types(fraction_bits: int) -> list[str]:
    """Return the names of the likely float types with so many fraction bits, or none if a design has none.

    They are in order of rising exponent range. For 10 bits they are f16 and e8m10, and for 13 only e8m13.
    """
    unnamed = [f"e8m{fraction_bits}"] if 0 < fraction_bits <= WIDEST_FRACTION else []
    return _NAMED_BY_FRACTION_BITS.get(fraction_bits, unnamed)


def wide_range_floats(fraction_bits: Iterable[int]) -> list[str]:
    """Return a float type with at least f32's exponent range for each of these numbers of fraction bits.

    For 7 and 10 they are bf16 and e8m10. A number is skipped if a design cannot name such a type.
    """
    return [types[-1] for bits in fraction_bits if (types := float_types(bits))]


def _has_scaled_terms(level: Accumulator) -> bool:
    """Return whether a level's terms come scaled, which is assumed unless it applies the scales itself."""
    return level.apply_scales == "no"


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

    def as_result_if_same(self, type_: str, level: Accumulator) -> str:
        """Return the type's name, or "result" if the outermost level is to have the type of the results."""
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
        """Return float types for a level's sums that explain why no result uses all its fraction bits.

        For example, f32 results that never use more than 13 fraction bits give e8m13.
        """
        names = wide_range_floats(self._measures.fraction_bits_in_use)
        return [self.as_result_if_same(name, level) for name in names]

    def measured(self, level: Accumulator) -> list[str]:
        """Return the types that the measurements suggest for a level's sums.

        First come the floats of each measured width, the widest in range first. If products seem to be kept
        in fixed point, the last is such a type, with enough integer bits that no sum overflows.
        """
        widths = [*self._measures.fraction_bits_in_use, *self._measures.widths]
        names = [name for bits in widths for name in reversed(float_types(bits))]
        if fixed_point := self.fixed_point(is_scaled=_has_scaled_terms(level)):
            *_, roomy = fixed_point
            names.append(roomy)
        return list(dict.fromkeys(self.as_result_if_same(name, level) for name in names))

    def replacements(self, level: Accumulator, with_other_exponent_bits: bool) -> list[str]:
        """Return types to try in place of a level's: usual ones, measured ones, and those near its own.

        `with_other_exponent_bits` adds floats of the level's precision that have another exponent range.
        """
        unrounded = "result" if level.sum == "exact" else "exact"  # Each means that no sum is rounded.
        f32_with_more_range = "e10m23"
        names = ["f32", "bf16", "f16", "f64", unrounded, f32_with_more_range]
        names += [*self.measured(level), *self.fixed_point(is_scaled=_has_scaled_terms(level))]
        format = number_type(type_) if (type_ := self.rounded_to(level)) else None
        if isinstance(format, FixedPoint):
            integer, fraction = format
            names += [_fixed_point_type(each, fraction) for each in [*around(integer), _WIDEST_FIXED_POINT]]
            names += [_fixed_point_type(integer, each) for each in around(fraction)]
        elif format is not None:
            bits = format.fraction_bits
            names += [name for each in [bits, *around(bits)] for name in float_types(each)]
            if with_other_exponent_bits and bits <= WIDEST_FRACTION:
                # e5m10 is f16, which is listed above.
                names += [f"e{each}m{bits}" for each in _OTHER_EXPONENT_BITS if (each, bits) != (5, 10)]
        return list(dict.fromkeys(self.as_result_if_same(name, level) for name in names))

    def fixed_point(self, is_scaled: bool) -> list[str]:
        """Return the fixed-point types that the results suggest, if any, for scaled or for unscaled products.

        They are names such as "q12.4", and all have the measured fraction bits. The last has enough integer
        bits that no sum overflows.
        """
        measured = self._measures.scaled_fixed_points if is_scaled else self._measures.unscaled_fixed_points
        if not measured:
            return []
        ample_bits = _WIDEST_FIXED_POINT if is_scaled else self._bits_for_a_block
        roomy = FixedPoint(ample_bits, measured[0].fraction_bits)
        return [_fixed_point_type(*each) for each in [*measured, roomy]]

    def overflowing_fixed_point(self, level: Accumulator) -> list[str]:
        """Return fixed-point types that lack a few of the integer bits that a block's unscaled sum can need.

        They keep the level's fraction bits if it is in fixed point, and otherwise hold any product exactly.
        """
        format = number_type(type_) if (type_ := self.rounded_to(level)) else None
        smallest_product = self._product.a.value_of(1) * self._product.b.value_of(1)  # Code 1 is the least.
        bits_for_any_product = 1 - math.frexp(smallest_product)[1]  # This is n for a product of 2^-n.
        fraction = format.fraction_bits if isinstance(format, FixedPoint) else bits_for_any_product
        lacking = range(1, _MOST_BITS_LACKING + 1)
        return [_fixed_point_type(self._bits_for_a_block - bits, fraction) for bits in lacking]
