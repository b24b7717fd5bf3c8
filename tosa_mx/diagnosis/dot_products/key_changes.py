"""Lists the changes that are worth trying for each key of one level. Their numbers are measured."""

import itertools
from collections.abc import Iterator

from tosa_mx.designs import LANE_COUNT, Changes, Stage, keys_in
from tosa_mx.designs.accumulator import EXACT, JOINS, KEYS, NO_FLOOR, WHOLE_ROW, Accumulator
from tosa_mx.diagnosis.dot_products.edits import SUM_KEYS, has_effect, has_inner_level, products_in_a_term
from tosa_mx.diagnosis.dot_products.likely_types import (
    WIDEST_FRACTION,
    LikelyTypes,
    around,
    wide_range_floats,
)
from tosa_mx.diagnosis.dot_products.measures import Measures

# These say how operands are read, what happens near overflow, underflow and NaN, and how terms are added.
READING_KEYS = keys_in(KEYS, Stage.TERMS, Stage.OPERANDS)
EDGE_KEYS = *keys_in(KEYS, Stage.SUM_EDGES), "lowest_alignment", "nan_result", "apply_scales"
ADDING_KEYS = *(key for key in SUM_KEYS if key not in EDGE_KEYS), "result_rounding", "addend", "apply_scales"
EXACT_SCALE_SUM: dict[str, object] = {"scale_sum": "exact", "scale_offset": 0}

_USUAL_GROUPS = 1, 2, 4, 8, 16, 32, 64, 128, WHOLE_ROW
_OPERAND_TYPES_NARROWEST_FIRST = "f8E4M3FN", "f8E5M2", "bf16", "f16", "tf32", "f32"
_USUAL_LOWEST_ALIGNMENTS = -133, -126, -132, -139, -149
_DIRECTED_ROUNDINGS = "toward-zero", "downward", "upward", "to-odd"
# These are the ranges that a sum of scales has in one byte, depending on where the biases are subtracted.
_BYTE_RANGES = (-127, 128), (-128, 127), (-254, 1), (-127, 127), (-126, 127)
_NO_LIMIT = 512  # No sum of two scales' exponents is so far from 0.
_MOST_MEASURED_GROUPS = 3
_RARE_KEYS = "total_bits", "total_reach", "sum_through", "presum", "scaling", "overflow"
_RARE_VALUES = (
    *("ties-toward-zero", "ties-upward", "ties-downward", "ties-to-odd", "away-from-zero", "upward"),
    *("exponents-of-zeros-too", "fused-uncut", "a-then-b", "b-then-a"),
)


class KeyChanges:
    """Lists new values for one key at a time. A change is a mapping from keys to their new values."""

    def __init__(self, measures: Measures, types: LikelyTypes, is_thorough: bool) -> None:
        """Keep the measurements of the unit, and the types that those suggest, to take new values from.

        Unless `is_thorough` is true, rare choices are left out, since they mislead a search that is far from
        done.
        """
        self._measures, self._types, self._is_thorough = measures, types, is_thorough

    def of(self, key: str, level: Accumulator) -> Iterator[Changes]:
        """Return the changes that are worth trying for one key of an accumulator's level.

        Each is a mapping from keys to new values, because some keys help only if others change with them.
        """
        own_generators = {
            "sum": self._of_way_of_adding,
            "type": self._of_type,
            "operands": _of_operands,
            "scale_sum": self._of_scale_sum,
        }
        changes = own_generators[key](level) if key in own_generators else self._of_listed_values(key, level)
        return changes if self._is_thorough else filter(_is_usual, changes)

    def measured_groups(self, level: Accumulator) -> list[int]:
        """Return likely values for a level's key `group`, which is how many terms it adds in one step.

        There are three sources: the best few measured groups of neighbouring products, one block, and all the
        terms (`WHOLE_ROW`). An inner level tries all its terms first, and then only smaller groups.
        """
        term_size = products_in_a_term(level)
        measured = [each.length for each in self._measures.groupings if each.interleave == 1]
        lengths = [*measured[:_MOST_MEASURED_GROUPS], LANE_COUNT]  # These count products, and not terms.
        groups = [] if term_size == WHOLE_ROW else [max(1, length // term_size) for length in lengths]
        if not level.is_inner:
            return list(dict.fromkeys([*groups, WHOLE_ROW]))
        terms_in_a_span = level.span()  # This is how many terms its `length` products make, or `WHOLE_ROW`.
        terms_in_a_sum = terms_in_a_span // level.interleave
        smaller = [group for group in groups if terms_in_a_sum == WHOLE_ROW or group < terms_in_a_sum]
        return list(dict.fromkeys([WHOLE_ROW, *smaller]))

    def _of_listed_values(self, key: str, level: Accumulator) -> Iterator[Changes]:
        """Yield a change to each likely value of a key alone, and then those that move other keys with it."""
        values = self._likely_values(key, level)
        yield from ({key: value} for value in values)
        for value in values:
            yield from ({key: value, **others} for others in self._companions(key, value, level))
        if key == "total_bits":
            # The width that was fitted to all the terms may be that of the total alone. So the total keeps
            # its present width, and each measured width is tried for the other terms.
            width_of_total = level.bits if level.total_bits == "same" else level.total_bits
            yield from ({"bits": bits, "total_bits": width_of_total} for bits in self._measures.widths)
        elif key in ("lowest_scale_sum", "highest_scale_sum"):
            # The range may be right in size, so both its ends are shifted a little, up or down.
            low, high = level.lowest_scale_sum, level.highest_scale_sum
            yield from (_scale_sum_range(level.scale_sum, low + step, high + step) for step in around(0))

    def _likely_values(self, key: str, level: Accumulator) -> list[object]:
        """Return the values to try for one key of a level.

        A key that takes a number gets measured ones, usual ones, or those near its present value. A key that
        takes a word gets every word that suits the level.
        """
        value, measures = getattr(level, key), self._measures
        match key:
            case "bits":
                return [*around(value), *measures.widths]
            case "total_bits" | "total_reach":
                centre = value if isinstance(value, int) else level.bits
                return [KEYS[key].default, *around(centre), *measures.widths]
            case "sum_through":  # Each aligned sum may be cut to a float about as wide as the alignment.
                widths = (level.bits, level.bits - 1) if 1 < level.bits <= WIDEST_FRACTION else ()
                return ["exact", *(f"e8m{bits}" for bits in widths)]
            case "group":
                return list(dict.fromkeys([*self.measured_groups(level), *_USUAL_GROUPS]))
            case "presum":  # Only products can be summed first, and only within a block.
                sizes = [size for size in _USUAL_GROUPS if size != WHOLE_ROW and size <= LANE_COUNT]
                return [] if has_inner_level(level) else [*sizes]
            case "lowest_alignment":
                return [*_USUAL_LOWEST_ALIGNMENTS] if value == NO_FLOOR else [NO_FLOOR, *around(value)]
            case "join":
                return [*JOINS[level.sum]]
            case "zero" if level.type in ("result", "exact") and not level.is_inner:
                # "positive-total" says that no total is -0, and "positive" that no result is. Here the total
                # is the result, so one of them is enough.
                return [word for word in KEYS[key].words if word != "positive-total"]
            case "lanes_left_out" if measures.silent_lanes is None:  # Nothing was measured, so try each lane.
                return [(), *((lane,) for lane in range(LANE_COUNT))]
            case "lanes_left_out":
                return [(), measures.silent_lanes]
            case "scale_offset":
                return [*(each.shift for each in measures.scale_shifts), 0]
            case "lowest_scale_sum" | "highest_scale_sum":
                return [*around(value), -_NO_LIMIT, _NO_LIMIT]
        return [*KEYS[key].words]

    def _companions(self, key: str, value: object, level: Accumulator) -> Iterator[Changes]:
        """Yield changes of other keys to try along with a key's new value, where neither would help alone."""
        if key == "align_to" and value != level.align_to:
            # The exponent that terms are now aligned to may be one higher or lower, which `bits` must offset.
            yield from ({"bits": level.bits + step} for step in (-1, 1))
        elif key == "rounding":
            # By default, the roundings to the result and of a group follow this key. Pin each to what it was.
            if has_effect("result_rounding", level):
                yield {"result_rounding": level.last_rounding}
            if has_effect("group_rounding", level):
                yield {"group_rounding": level.rounding}
            # Under these, IEEE 754 can overflow to the largest number, where a unit may still give infinity.
            if level.overflow == "ieee" and value in _DIRECTED_ROUNDINGS:
                yield {"overflow": "infinity"}
        elif key == "join":  # If the new join rounds a group's own sum, it may do so by truncating.
            yield {"group_rounding": "toward-zero"}
        elif key == "subnormal_sums":  # A unit that flushes sums may test them before it rounds them.
            yield {"flush": "before-rounding"}
        elif key == "apply_scales" and value == "both" and level.apply_scales == "no":
            # The level now sums unscaled products, which fit in a type of little range.
            yield from ({"type": each} for each in ["f16", *self._types.fixed_point(is_scaled=False)])

    def _of_type(self, level: Accumulator) -> Iterator[Changes]:
        """Yield a change to each likely type for a level's sums, alone and with a likely rounding.

        A thorough search also tries floats of the level's precision that have another exponent range.
        """
        is_rounded_only_to_result = not level.is_inner and level.type in ("result", "exact")
        for type_ in self._types.replacements(level, with_other_exponent_bits=self._is_thorough):
            yield {"type": type_}
            if level.is_inner and level.rounding == "ties-even":
                # That rounding may be there only as the default, and hardware often truncates its inner sums.
                yield {"type": type_, "rounding": "toward-zero"}
            elif is_rounded_only_to_result and level.rounding != "ties-even":
                # The rounding that was found may be only the last one, from a wider total to the result.
                yield {"type": type_, "rounding": "ties-even", "result_rounding": level.rounding}

    def _of_way_of_adding(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes of a level's key `sum`, each with other keys that keep its precision about the same.

        Aligning terms to n bits is much like rounding to a float with n fraction bits, so each is tried in
        place of the other.
        """
        types = self._types
        is_unrounded, f32 = types.rounded_to(level) is None, types.as_result_if_same("f32", level)
        # The level keeps its type. If it never rounds, it needs the type that comes nearest in each way: the
        # default for an exact sum, f32 for adders that must round, and "exact" for an aligned sum.
        yield {"sum": "exact", "type": EXACT.type if is_unrounded else level.type}
        float_adders: list[dict[str, object]] = [
            {"sum": way, "join": join} for way in ("sequence", "blocks") for join in JOINS[way]
        ]
        yield from (adder | {"type": f32 if is_unrounded else level.type} for adder in float_adders)
        if level.sum == "aligned":
            floats, roundings = wide_range_floats([level.bits]), dict.fromkeys([level.cut, "ties-even"])
            for adder, type_, rounding in itertools.product(float_adders, floats, roundings):
                yield adder | {"type": types.as_result_if_same(type_, level), "rounding": rounding}
            if level.is_inner and level.align_to == "scales":
                # Aligning to the scales' exponent alone is much like summing unscaled terms in fixed point.
                fixed = {"sum": "sequence", "join": "rounded", "rounding": level.cut, "apply_scales": "both"}
                yield from (fixed | {"type": each} for each in types.fixed_point(is_scaled=False))
            return
        aligned = {"sum": "aligned", "group": 1 if level.sum == "sequence" else level.group}
        for bits, join in itertools.product(self._measures.widths, ("fused", "apart")):
            yield aligned | {"bits": bits, "join": join, "type": "exact" if is_unrounded else level.type}
        if (bits_of_type := types.fraction_bits(level)) is not None:
            like_float = {"bits": bits_of_type, "cut": level.rounding, "align_to": "leading-bit"}
            yield {**aligned, **like_float, "join": "fused", "type": f32}

    def _of_scale_sum(self, _: Accumulator) -> Iterator[Changes]:
        """Yield changes to how the exponents of two scales are added: exactly, in f32, or in a limited range.

        The ranges are those that one byte can hold, and those that were measured. A measurement says that
        single products came out 2^shift times too large while the exponents' sum was from `low` to `high`.
        """
        yield from ({"scale_sum": word} for word in KEYS["scale_sum"].words)
        # Operands that are scaled as they are converted leave no scales to multiply, so try without that too.
        yield {"scale_sum": "f32", "operands": "exact"}
        for behaviour in ("wraps", "clamps"):
            yield from (_scale_sum_range(behaviour, *ends) for ends in _BYTE_RANGES)
            for shift, low, high in self._measures.scale_shifts:
                # Only one end may have been seen, with the other a byte's range away from it.
                for ends in ((low, high), (low, low + 255), (high - 255, high)):
                    yield {**_scale_sum_range(behaviour, *ends), "scale_offset": shift}


def _of_operands(accumulator: Accumulator) -> Iterator[Changes]:
    """Yield three changes for each type that elements may be converted to before they are multiplied.

    The first converts them to that type, the second also flushes subnormals, and the third truncates.
    """
    for type_ in operand_types(accumulator):
        # Elements are scaled as they are converted, unless a level applies the scales later. The two scales
        # then never meet, so a choice of `scale_sum` is invalid. The first change undoes that choice, and the
        # other two can follow it in a later round.
        has_needless_scale_sum = accumulator.scale_sum != "exact" and type_ != "exact"
        yield {"operands": type_} | (EXACT_SCALE_SUM if has_needless_scale_sum else {})
        yield {"operands": type_, "subnormal_operands": "flushed"}
        yield {"operands": type_, "operand_rounding": "toward-zero"}


def operand_types(accumulator: Accumulator) -> list[str]:
    """Return the values of the key `operands`, which is the type that multipliers are fed, likeliest first.

    A unit that aligns its terms is likely a tensor core, which is fed narrow types. Any other is fed wide
    ones. "exact" means no conversion. "rounded" means the total's own type and rounding, and comes last so
    that a named type is preferred.
    """
    is_aligned = any(level.sum == "aligned" for level in accumulator.levels())
    types = _OPERAND_TYPES_NARROWEST_FIRST if is_aligned else reversed(_OPERAND_TYPES_NARROWEST_FIRST)
    return ["exact", *types, "rounded"]


def _is_usual(changes: Changes) -> bool:
    """Return whether a change avoids the keys and values that few real units need."""
    return all(key not in _RARE_KEYS and value not in _RARE_VALUES for key, value in changes.items())


def _scale_sum_range(behaviour: str, low: int, high: int) -> Changes:
    """Return the change by which the sum of two scales' exponents "wraps" or "clamps" outside a range."""
    return {"scale_sum": behaviour, "lowest_scale_sum": low, "highest_scale_sum": high}
