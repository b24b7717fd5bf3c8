"""Lists the changes that are worth trying for each key of one level. Their numbers are measured."""

from collections.abc import Iterator
from itertools import product as combinations_of

from tosa_mx.designs import LANE_COUNT, Changes, Stage, keys_in
from tosa_mx.designs.accumulator import EXACT, JOINS, KEYS, NO_FLOOR, WHOLE_ROW, Accumulator
from tosa_mx.diagnosis.dot_products.edits import SUM_KEYS, products_in_a_term
from tosa_mx.diagnosis.dot_products.likely_types import LikelyTypes, around, floats
from tosa_mx.diagnosis.dot_products.measures import Measures

READING_KEYS = keys_in(KEYS, Stage.TERMS, Stage.OPERANDS)
EDGE_KEYS = *keys_in(KEYS, Stage.SUM_EDGES), "lowest_alignment", "nan_result", "apply_scales"
ADDING_KEYS = *(key for key in SUM_KEYS if key not in EDGE_KEYS), "result_rounding", "addend", "apply_scales"
PLAIN_SCALES: dict[str, object] = {"scale_sum": "exact", "scale_offset": 0}

_GROUPS = 1, 2, 4, 8, 16, 32, 64, 128, WHOLE_ROW
_FED_TYPES = "f8E4M3FN", "f8E5M2", "bf16", "f16", "tf32", "f32"
_FLOORS = -133, -126, -132, -139, -149
_DIRECTED_ROUNDINGS = "toward-zero", "downward", "upward", "to-odd"
# The ranges that a sum of scales has in one byte, depending on where the biases are subtracted.
_BYTE_WINDOWS = (-127, 128), (-128, 127), (-254, 1), (-127, 127), (-126, 127)
_NO_LIMIT = 512
_RARE_KEYS = "total_bits", "total_reach", "sum_through", "presum", "scaling", "overflow"
_RARE_WORDS = (
    *("ties-toward-zero", "ties-upward", "ties-downward", "ties-to-odd", "away-from-zero", "upward"),
    *("exponents-of-zeros-too", "fused-uncut", "a-then-b", "b-then-a"),
)


class KeyChanges:
    """Unless it is thorough, it leaves out rare choices, which mislead a search that is far from done."""

    def __init__(self, measures: Measures, types: LikelyTypes, is_thorough: bool) -> None:
        self._measures, self._types, self._is_thorough = measures, types, is_thorough

    def of(self, key: str, level: Accumulator) -> Iterator[Changes]:
        """Yield the changes for one key. Some change other keys with it."""
        changes = self._of_reading(key, level) if key in READING_KEYS else self._of_summing(key, level)
        return changes if self._is_thorough else filter(_is_usual, changes)

    def measured_groups(self, level: Accumulator) -> list[int]:
        """Return the likely numbers of terms in a group. For an inner level, the first is all of them."""
        size = products_in_a_term(level)
        lengths = [each.length for each in self._measures.groupings if each.interleave == 1][:3]
        groups = [max(1, length // size) for length in [*lengths, LANE_COUNT] if size]
        if not level.is_inner:
            return list(dict.fromkeys([*groups, WHOLE_ROW]))
        in_a_sum = level.span() // level.interleave
        return list(dict.fromkeys([WHOLE_ROW, *(each for each in groups if not in_a_sum or each < in_a_sum)]))

    def _of_summing(self, key: str, level: Accumulator) -> Iterator[Changes]:
        value, widths = getattr(level, key), self._measures.widths
        if key == "sum":
            yield from self._of_way(level)
        elif key == "type":
            yield from self._of_type(level)
        elif key == "bits":
            yield from ({key: bits} for bits in [*around(value), *widths])
        elif key in ("total_bits", "total_reach"):
            centre = value if isinstance(value, int) else level.bits
            yield from ({key: bits} for bits in [KEYS[key].default, *around(centre), *widths])
            yield from ({"bits": bits, key: centre} for bits in widths if key == "total_bits")
        elif key == "sum_through":
            yield from (
                {key: each}
                for each in ("exact", *(f"e8m{level.bits - step}" for step in (0, 1) if 1 < level.bits < 50))
            )
        elif key == "group":
            yield from ({key: size} for size in dict.fromkeys([*self.measured_groups(level), *_GROUPS]))
        elif key == "presum":
            yield from (
                {key: size} for size in _GROUPS if 0 < size <= LANE_COUNT and level.terms == EXACT.terms
            )
        elif key == "lowest_alignment":
            yield from (
                {key: floor} for floor in (_FLOORS if value == NO_FLOOR else [NO_FLOOR, *around(value)])
            )
        elif key == "zero" and level.type in ("result", "exact") and not level.is_inner:
            yield from ({key: word} for word in KEYS[key].words if word != "positive-total")
        else:
            words = JOINS[level.sum] if key == "join" else KEYS[key].words
            yield from ({key: word} for word in words)
            yield from (
                {key: word, **other} for word in words for other in self._companions(key, word, level)
            )

    def _companions(self, key: str, word: str, level: Accumulator) -> Iterator[Changes]:
        """Yield changes to make together with a key's new word, for where neither alone would help."""
        if key == "align_to" and word != level.align_to:
            yield from ({"bits": level.bits + step} for step in (-1, 1))
        elif key == "rounding":
            if not level.is_inner and not level.idled_by("result_rounding"):
                yield {"result_rounding": level.last_rounding}
            if not level.idled_by("group_rounding"):
                yield {"group_rounding": level.rounding}
            if level.overflow == "ieee" and word in _DIRECTED_ROUNDINGS:
                yield {"overflow": "infinity"}
        elif key == "join":
            yield {"group_rounding": "toward-zero"}
        elif key == "subnormal_sums":
            yield {"flush": "before-rounding"}
        elif key == "apply_scales" and word == "both" and level.apply_scales == "no":
            yield from ({"type": each} for each in ["f16", *self._types.fixed(is_scaled=False)])

    def _of_type(self, level: Accumulator) -> Iterator[Changes]:
        for type_ in self._types.others(level, with_other_ranges=self._is_thorough):
            yield {"type": type_}
            if level.is_inner and level.rounding == "ties-even":
                yield {"type": type_, "rounding": "toward-zero"}
            elif not level.is_inner and level.type in ("result", "exact") and level.rounding != "ties-even":
                yield {"type": type_, "rounding": "ties-even", "result_rounding": level.rounding}

    def _of_way(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes to another way of adding. An alignment and a float of its width are much alike."""
        types = self._types
        is_exact, usual = types.own(level) is None, types.named("f32", level)
        yield {"sum": "exact", "type": "result" if is_exact else level.type}
        ways: list[dict[str, object]] = [
            {"sum": way, "join": join} for way in ("sequence", "blocks") for join in JOINS[way]
        ]
        yield from (way | {"type": usual if is_exact else level.type} for way in ways)
        if level.sum == "aligned":
            for way, name, rounding in combinations_of(
                ways, floats(level.bits)[-1:], dict.fromkeys([level.cut, "ties-even"])
            ):
                yield way | {"type": types.named(name, level), "rounding": rounding}
            if level.is_inner and level.align_to == "scales":
                fixed = {"sum": "sequence", "join": "rounded", "rounding": level.cut, "apply_scales": "both"}
                yield from (fixed | {"type": each} for each in types.fixed(is_scaled=False))
            return
        aligned = {"sum": "aligned", "group": 1 if level.sum == "sequence" else level.group}
        for bits, join in combinations_of(self._measures.widths, ("fused", "apart")):
            yield aligned | {"bits": bits, "join": join, "type": "exact" if is_exact else level.type}
        if (own_bits := types.fraction_bits(level)) is not None:
            like_float = {"bits": own_bits, "cut": level.rounding, "align_to": "leading-bit", "join": "fused"}
            yield {**aligned, **like_float, "type": usual}

    def _of_reading(self, key: str, unit: Accumulator) -> Iterator[Changes]:
        measures = self._measures
        if key == "lanes_left_out":
            silent = measures.silent_lanes
            lanes = [(lane,) for lane in range(LANE_COUNT)] if silent is None else [silent]
            yield from ({key: each} for each in [(), *lanes])
        elif key == "scale_offset":
            yield from ({key: shift} for shift, _, _ in [*measures.scale_shifts, (0, 0, 0)])
        elif key in ("lowest_scale_sum", "highest_scale_sum"):
            yield from ({key: end} for end in [*around(getattr(unit, key)), -_NO_LIMIT, _NO_LIMIT])
            for step in around(0):
                yield _window(unit.scale_sum, unit.lowest_scale_sum + step, unit.highest_scale_sum + step)
        elif key == "operands":
            for word in operand_types(unit):
                yield {key: word} | (PLAIN_SCALES if unit.scale_sum != "exact" and word != "exact" else {})
                yield {key: word, "subnormal_operands": "flushed"}
                yield {key: word, "operand_rounding": "toward-zero"}
        else:
            yield from ({key: word} for word in KEYS[key].words)
        if key == "scale_sum":
            yield {key: "f32", "operands": "exact"}
            for word in ("wraps", "clamps"):
                yield from (_window(word, *ends) for ends in _BYTE_WINDOWS)
                for shift, low, high in measures.scale_shifts:
                    for ends in ((low, high), (low, low + 255), (high - 255, high)):
                        yield {**_window(word, *ends), "scale_offset": shift}


def operand_types(unit: Accumulator) -> list[str]:
    """Return the values of `operands`, the likeliest first. A tensor core is fed narrow ones."""
    is_aligned = any(level.sum == "aligned" for level in unit.levels())
    return ["exact", *(_FED_TYPES if is_aligned else reversed(_FED_TYPES)), "rounded"]


def _is_usual(changes: Changes) -> bool:
    return all(key not in _RARE_KEYS and value not in _RARE_WORDS for key, value in changes.items())


def _window(behaviour: str, low: int, high: int) -> Changes:
    """Return the change that wraps or clamps the sum of scales to a range."""
    return {"scale_sum": behaviour, "lowest_scale_sum": low, "highest_scale_sum": high}
