"""Lists the changes that are worth trying for each key of one level. Their numbers are measured."""

from collections.abc import Iterator
from itertools import product as combinations_of

from tosa_mx.designs import LANE_COUNT, Changes, Stage, keys_in
from tosa_mx.designs.accumulator import EXACT, JOINS, KEYS, NO_FLOOR, WHOLE_ROW, Accumulator
from tosa_mx.diagnosis.dot_products.edits import SUM_KEYS, products_in_a_term
from tosa_mx.diagnosis.dot_products.likely_types import LikelyTypes, around, float_types
from tosa_mx.diagnosis.dot_products.measures import Measures

# These say how operands are read, what happens near overflow, underflow and NaN, and how terms are added.
READING_KEYS = keys_in(KEYS, Stage.TERMS, Stage.OPERANDS)
EDGE_KEYS = *keys_in(KEYS, Stage.SUM_EDGES), "lowest_alignment", "nan_result", "apply_scales"
ADDING_KEYS = *(key for key in SUM_KEYS if key not in EDGE_KEYS), "result_rounding", "addend", "apply_scales"
EXACT_SCALE_SUM: dict[str, object] = {"scale_sum": "exact", "scale_offset": 0}

_USUAL_GROUPS = 1, 2, 4, 8, 16, 32, 64, 128, WHOLE_ROW
_OPERAND_TYPES = "f8E4M3FN", "f8E5M2", "bf16", "f16", "tf32", "f32"
_USUAL_LOWEST_ALIGNMENTS = -133, -126, -132, -139, -149
_DIRECTED_ROUNDINGS = "toward-zero", "downward", "upward", "to-odd"
# These are the ranges that a sum of scales has in one byte, depending on where the biases are subtracted.
_BYTE_RANGES = (-127, 128), (-128, 127), (-254, 1), (-127, 127), (-126, 127)
_NO_LIMIT = 512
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
        particular = {
            "sum": self._of_way,
            "type": self._of_type,
            "operands": _of_operands,
            "scale_sum": self._of_scale_sum,
        }
        changes = particular[key](level) if key in particular else self._of_simple_key(key, level)
        return changes if self._is_thorough else filter(_is_usual, changes)

    def measured_groups(self, level: Accumulator) -> list[int]:
        """Return likely values for a level's key `group`, which is how many terms it adds in one step.

        They come from the measured groups of products, a block, and all the terms (`WHOLE_ROW`). An inner
        level tries all its terms first, and no group as large as that.
        """
        size = products_in_a_term(level)
        lengths = [each.length for each in self._measures.groupings if each.interleave == 1][:3]
        groups = [max(1, length // size) for length in [*lengths, LANE_COUNT] if size != WHOLE_ROW]
        if not level.is_inner:
            return list(dict.fromkeys([*groups, WHOLE_ROW]))
        terms_in_a_sum = level.span() // level.interleave
        smaller = [group for group in groups if terms_in_a_sum == WHOLE_ROW or group < terms_in_a_sum]
        return list(dict.fromkeys([WHOLE_ROW, *smaller]))

    def _of_simple_key(self, key: str, level: Accumulator) -> Iterator[Changes]:
        """Yield a change to each likely value of a key alone, and then those that move other keys with it."""
        values = self._likely_values(key, level)
        yield from ({key: value} for value in values)
        for value in values:
            yield from ({key: value, **others} for others in self._companions(key, value, level))
        if key == "total_bits":  # The width that was fitted to all the terms may be that of the total alone.
            width = level.bits if level.total_bits == "same" else level.total_bits
            yield from ({"bits": bits, key: width} for bits in self._measures.widths)
        elif key in ("lowest_scale_sum", "highest_scale_sum"):  # The range may be right in size, but shifted.
            for step in around(0):
                yield _scale_sum_range(
                    level.scale_sum, level.lowest_scale_sum + step, level.highest_scale_sum + step
                )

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
            case "sum_through":
                return [
                    "exact",
                    *(f"e8m{bits}" for bits in (level.bits, level.bits - 1) if 1 < level.bits < 50),
                ]
            case "group":
                return list(dict.fromkeys([*self.measured_groups(level), *_USUAL_GROUPS]))
            case "presum":  # Only products can be summed first, and only within a block.
                return [
                    size for size in _USUAL_GROUPS if 0 < size <= LANE_COUNT and level.terms == EXACT.terms
                ]
            case "lowest_alignment":
                return [*_USUAL_LOWEST_ALIGNMENTS] if value == NO_FLOOR else [NO_FLOOR, *around(value)]
            case "join":
                return [*JOINS[level.sum]]
            case "zero" if level.type in ("result", "exact") and not level.is_inner:
                # This total is the result, so "positive" says the same.
                return [word for word in KEYS[key].words if word != "positive-total"]
            case "lanes_left_out" if measures.silent_lanes is None:
                return [(), *((lane,) for lane in range(LANE_COUNT))]
            case "lanes_left_out":
                return [(), measures.silent_lanes]
            case "scale_offset":
                return [*(shift for shift, _, _ in measures.scale_shifts), 0]
            case "lowest_scale_sum" | "highest_scale_sum":
                return [*around(value), -_NO_LIMIT, _NO_LIMIT]
        return [*KEYS[key].words]

    def _companions(self, key: str, value: object, level: Accumulator) -> Iterator[Changes]:
        """Yield changes of other keys to try along with a key's new value, where neither would help alone."""
        if key == "align_to" and value != level.align_to:  # Another exponent may lie a bit higher or lower.
            yield from ({"bits": level.bits + step} for step in (-1, 1))
        elif (
            key == "rounding"
        ):  # The other roundings follow this key, unless they are pinned to what they were.
            if not level.is_inner and not level.idled_by("result_rounding"):
                yield {"result_rounding": level.last_rounding}
            if not level.idled_by("group_rounding"):
                yield {"group_rounding": level.rounding}
            if level.overflow == "ieee" and value in _DIRECTED_ROUNDINGS:
                yield {"overflow": "infinity"}
        elif key == "join":
            yield {"group_rounding": "toward-zero"}
        elif key == "subnormal_sums":
            yield {"flush": "before-rounding"}
        elif key == "apply_scales" and value == "both" and level.apply_scales == "no":
            # An unscaled sum fits in a type of little range.
            yield from ({"type": each} for each in ["f16", *self._types.fixed_point(is_scaled=False)])

    def _of_type(self, level: Accumulator) -> Iterator[Changes]:
        """Yield a change to each likely type for a level's sums, alone and with a likely rounding."""
        for type_ in self._types.replacements(level, with_other_ranges=self._is_thorough):
            yield {"type": type_}
            if level.is_inner and level.rounding == "ties-even":
                yield {"type": type_, "rounding": "toward-zero"}
            elif not level.is_inner and level.type in ("result", "exact") and level.rounding != "ties-even":
                # The rounding that was found may be only the last one, from a wider total to the result.
                yield {"type": type_, "rounding": "ties-even", "result_rounding": level.rounding}

    def _of_way(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes of a level's key `sum`, each with other keys that keep its precision about the same.

        Aligning terms to n bits is much like rounding to a float with n fraction bits, so each is tried in
        place of the other.
        """
        types = self._types
        is_exact, f32 = types.rounded_to(level) is None, types.as_key_value("f32", level)
        yield {"sum": "exact", "type": "result" if is_exact else level.type}
        float_adders: list[dict[str, object]] = [
            {"sum": way, "join": join} for way in ("sequence", "blocks") for join in JOINS[way]
        ]
        yield from (adder | {"type": f32 if is_exact else level.type} for adder in float_adders)
        if level.sum == "aligned":
            roundings = dict.fromkeys([level.cut, "ties-even"])
            for adder, type_, rounding in combinations_of(
                float_adders, float_types(level.bits)[-1:], roundings
            ):
                yield adder | {"type": types.as_key_value(type_, level), "rounding": rounding}
            if level.is_inner and level.align_to == "scales":  # That is much like fixed point before scaling.
                fixed = {"sum": "sequence", "join": "rounded", "rounding": level.cut, "apply_scales": "both"}
                yield from (fixed | {"type": each} for each in types.fixed_point(is_scaled=False))
            return
        aligned = {"sum": "aligned", "group": 1 if level.sum == "sequence" else level.group}
        for bits, join in combinations_of(self._measures.widths, ("fused", "apart")):
            yield aligned | {"bits": bits, "join": join, "type": "exact" if is_exact else level.type}
        if (bits_of_type := types.fraction_bits(level)) is not None:
            like_float = {
                "bits": bits_of_type,
                "cut": level.rounding,
                "align_to": "leading-bit",
                "join": "fused",
            }
            yield {**aligned, **like_float, "type": f32}

    def _of_scale_sum(self, _: Accumulator) -> Iterator[Changes]:
        """Yield changes to how the exponents of two scales are added: exactly, in f32, or in a limited range.

        The ranges are those that one byte can hold, and those that were measured from single products.
        """
        yield from ({"scale_sum": word} for word in KEYS["scale_sum"].words)
        yield {"scale_sum": "f32", "operands": "exact"}
        for behaviour in ("wraps", "clamps"):
            yield from (_scale_sum_range(behaviour, *ends) for ends in _BYTE_RANGES)
            for shift, low, high in self._measures.scale_shifts:
                for ends in ((low, high), (low, low + 255), (high - 255, high)):
                    yield {**_scale_sum_range(behaviour, *ends), "scale_offset": shift}


def _of_operands(accumulator: Accumulator) -> Iterator[Changes]:
    """Yield changes to each type that operands may be converted to: as usual, flushing, and truncating."""
    for type_ in operand_types(accumulator):
        # If each element is scaled as it is converted, the two scales are never added to each other.
        has_needless_scale_sum = accumulator.scale_sum != "exact" and type_ != "exact"
        yield {"operands": type_} | (EXACT_SCALE_SUM if has_needless_scale_sum else {})
        yield {"operands": type_, "subnormal_operands": "flushed"}
        yield {"operands": type_, "operand_rounding": "toward-zero"}


def operand_types(accumulator: Accumulator) -> list[str]:
    """Return the values of the key `operands`, which is the type that multipliers are fed, likeliest first.

    A unit that aligns its terms is likely a tensor core, which is fed narrow types. Any other is fed wide
    ones.
    """
    is_aligned = any(level.sum == "aligned" for level in accumulator.levels())
    return ["exact", *(_OPERAND_TYPES if is_aligned else reversed(_OPERAND_TYPES)), "rounded"]


def _is_usual(changes: Changes) -> bool:
    """Return whether a change avoids the keys and values that few real units need."""
    return all(key not in _RARE_KEYS and value not in _RARE_VALUES for key, value in changes.items())


def _scale_sum_range(behaviour: str, low: int, high: int) -> Changes:
    """Return the change by which the sum of two scales' exponents "wraps" or "clamps" outside a range."""
    return {"scale_sum": behaviour, "lowest_scale_sum": low, "highest_scale_sum": high}
