"""The moves that change an accumulator: one key, a level's whole way of adding, or the levels themselves."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product as combinations_of

from tosa_mx.designs import LANE_COUNT, Changes
from tosa_mx.designs.accumulator import EXACT, JOINS, KEYS, WHOLE_ROW, Accumulator, DotProduct
from tosa_mx.diagnosis.dot_products.edits import (
    PLAIN_SUM,
    changed,
    changed_together,
    inner_level,
    levels_of,
    resized,
    split,
    unfolded,
    with_level,
    without_level,
)
from tosa_mx.diagnosis.dot_products.grouping import Grouping
from tosa_mx.diagnosis.dot_products.key_changes import PLAIN_SCALES, KeyChanges
from tosa_mx.diagnosis.dot_products.likely_types import LikelyTypes, floats
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.search import Move
from tosa_mx.formats import span_bits

AccumulatorMove = Move[Accumulator]

_USUAL_ROUNDINGS = "ties-even", "toward-zero"
_USUAL_CUTS = "toward-zero", "downward", "ties-even"
_USUAL_EXPONENTS = "exponents", "leading-bit"
_EVERY_WIDTH = range(3, 50)
_EVERY_FLOOR = range(-160, -110)
_GUARD_BITS = range(-1, 9)  # that an alignment may have beyond the type of its total
_LONGEST = 4096


class Moves:
    """Lists the moves that are worth trying for one dot product: all of them, or only the usual ones."""

    def __init__(self, product: DotProduct, measures: Measures, is_thorough: bool = True) -> None:
        self._product, self._measures, self._is_thorough = product, measures, is_thorough
        self._types = LikelyTypes(product, measures)
        self._changes = KeyChanges(measures, self._types, is_thorough)

    def of_keys(
        self, keys: Sequence[str], unit: Accumulator, depths: Iterable[int] = ()
    ) -> list[AccumulatorMove]:
        """Return the moves for these keys in each level where they have an effect, or at some depths."""
        levels = levels_of(unit)
        return [
            partial(changed, depth, changes)
            for depth in depths or range(len(levels))
            for key in keys
            if depth < len(levels) and levels[depth].has_key(key) and not levels[depth].idled_by(key)
            for changes in self._changes.of(key, levels[depth])
        ]

    def ways(self, depth: int, unit: Accumulator) -> list[AccumulatorMove]:
        """Return moves that give one level each way of adding, with the measured widths and groups."""
        level = levels_of(unit)[depth]
        usual, groups = self._types.named("f32", level), self._changes.measured_groups(level)
        types = list(dict.fromkeys([usual, *self._types.measured(level)]))
        ways: list[Changes] = [{}, *({"type": each} for each in types if level.is_inner)]
        for join, type_ in combinations_of(JOINS["sequence"], types):
            ways.append({"sum": "sequence", "join": join, "type": type_})
        for group, type_ in combinations_of(groups, types):
            joins = JOINS["blocks"] if group == groups[0] or not level.is_inner else ["fused"]
            ways += [{"sum": "blocks", "group": group, "join": join, "type": type_} for join in joins]
        aligned_types = dict.fromkeys([usual, *self._types.narrow(level)])
        for group, way in combinations_of(groups, self._alignments()):
            exact = ["exact"] if level.is_inner and group == groups[0] else []
            ways += [{**way, "group": group, "type": each} for each in [*aligned_types, *exact]]
        kept = {"rounding": level.rounding} if self._is_thorough else {}
        return [partial(changed, depth, {**PLAIN_SUM, **kept, **way}) for way in ways]

    def _alignments(self) -> Iterator[Changes]:
        choices: dict[str, Sequence[object]] = {
            "bits": self._measures.widths or [EXACT.bits],
            "join": ("fused", "apart"),
        }
        if self._is_thorough:
            choices |= {"cut": _USUAL_CUTS, "align_to": _USUAL_EXPONENTS}
        for values in combinations_of(*choices.values()):
            yield {"sum": "aligned", **dict(zip(choices, values, strict=True))}

    def of_levels(self, unit: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that regroup an inner level, remove one, or round each product."""
        levels = levels_of(unit)
        for depth, level in enumerate(levels[1:], 1):
            length = level.length if isinstance(level.length, int) else WHOLE_ROW
            near = [Grouping(each, level.interleave) for each in (length // 2, min(length * 2, _LONGEST))]
            near += [Grouping(length, each) for each in (1, 2, 4, 8)]
            near += [
                Grouping(length * each, level.interleave * each) for each in (2, 4) if length <= LANE_COUNT
            ]
            yield from (
                partial(resized, depth, each) for each in dict.fromkeys([*near, *self._measures.groupings])
            )
            yield from (partial(split, depth, parts) for parts in (2, 4, 8))
            yield partial(without_level, depth)
        if levels[-1].length != 1:
            types = ["f32", "bf16", "f16", *self._types.measured(inner_level(Grouping(1)))]
            types += floats(self._measures.product_fraction_bits)
            for type_, rounding in combinations_of(dict.fromkeys(types), _USUAL_ROUNDINGS):
                each_product = inner_level(Grouping(1), type=type_, rounding=rounding)
                yield partial(with_level, len(levels), each_product)

    def of_fixed_point(self) -> Iterator[AccumulatorMove]:
        """Yield moves to a unit that adds on a grid, if the lone products lie on one."""
        for type_, rounding in combinations_of(self._types.fixed(is_scaled=True), _USUAL_CUTS):
            way = {"sum": "sequence", "join": "rounded", "type": type_, "rounding": rounding}
            yield partial(changed, 0, way | {"result_rounding": "ties-even"})
        for type_, rounding in combinations_of(self._types.fixed(is_scaled=False), _USUAL_CUTS):
            yield partial(
                with_level, 1, inner_level(Grouping(1), type=type_, rounding=rounding, apply_scales="both")
            )

    def of_scaling(self, unit: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that change where the scales are applied, which shows only at the extremes."""
        depths = range(1, len(self.unfolded(unit).levels()))
        for depth, way in combinations_of(depths, KEYS["apply_scales"].words[1:]):
            for scale_sum in ("exact", "f32") if way == "both" else ("exact",):
                changes: list[tuple[int, Changes]] = [
                    (0, PLAIN_SCALES | {"operands": "exact", "scale_sum": scale_sum}),
                    (depth, {"apply_scales": way}),
                ]
                yield partial(self._after_unfolding, partial(changed_together, changes))
        # An inner sum that loses no bits may still have the range of f32.
        for depth, rounding, overflow in combinations_of(depths, _USUAL_ROUNDINGS, ("ieee", "infinity")):
            if self._types.own(levels_of(self.unfolded(unit))[depth]) is None:
                ranged = {"type": "f32", "rounding": rounding, "overflow": overflow, "apply_scales": "no"}
                yield partial(self._after_unfolding, partial(changed, depth, ranged))
        for depth, level in enumerate(levels_of(unit)):
            if level.apply_scales != "no":
                type_ = floats(10)[-1] if level.type == "f16" else level.type
                yield partial(
                    changed_together, [(0, PLAIN_SCALES), (depth, {"apply_scales": "no", "type": type_})]
                )
        # Feeding a wider type is what normalises the elements, until the scales make them subnormal again.
        for depth, level in enumerate(levels_of(unit)):
            for type_ in ("bf16", "tf32", "f16", "f32") if level.align_to == "normalised-exponents" else ():
                changes = [(0, {"operands": type_, **PLAIN_SCALES}), (depth, {"align_to": "exponents"})]
                yield partial(changed_together, changes)

    def unfolded(self, unit: Accumulator) -> Accumulator:
        """Return the unit with an inner level in place of groups that have sums of their own."""
        return unfolded(self._product.result, unit)

    def _after_unfolding(self, move: AccumulatorMove, unit: Accumulator) -> Accumulator:
        nested = self.unfolded(unit)
        return unit if (moved := move(nested)) == nested else moved

    def unmeasured(self, unit: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield the moves for a unit that is nearly right. They try numbers that no probe has suggested."""
        yield from self._of_hidden_levels(unit)
        for depth, level in enumerate(levels_of(unit)):
            yield from (partial(changed, depth, each) for each in self._unmeasured_changes(level))
        if (nested := self.unfolded(unit)) != unit:
            yield from (partial(self._after_unfolding, move) for move in self.of_levels(nested))
            outer, inner = levels_of(nested)
            for depth, changes in enumerate([self._guarded(outer), self._unmeasured_changes(inner)]):
                yield from (partial(self._after_unfolding, partial(changed, depth, each)) for each in changes)

    def _of_hidden_levels(self, unit: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that add an inner rounding which seldom shows, because it is nearly wide enough."""
        inner = unit.terms
        if isinstance(inner, Accumulator):
            # The rounding that seems to end the inner level may be that of the total's adder.
            for way, rounding in combinations_of(("exact", "sequence"), (*_USUAL_CUTS, "ties-away")):
                wider = {"sum": way, "type": "f32", "rounding": rounding}
                yield partial(changed_together, [(0, {"join": "rounded"}), (1, wider)])
        elif unit.sum in ("blocks", "aligned"):
            span = span_bits(self._product.a) + span_bits(self._product.b)
            lengths = [each for each in (2, 4, 8, 16) if each < unit.group]
            for length, bits, rounding in combinations_of(
                lengths, range(max(3, span - 6), min(span + 2, 36)), _USUAL_CUTS
            ):
                level = inner_level(
                    Grouping(length), type=floats(bits)[-1], rounding=rounding, apply_scales="both"
                )
                yield partial(with_level, 1, level)

    def _unmeasured_changes(self, level: Accumulator) -> Iterator[Changes]:
        roundings = dict.fromkeys([level.rounding, *(_USUAL_ROUNDINGS if level.is_inner else ())])
        for bits, rounding in combinations_of(_EVERY_WIDTH, roundings):
            yield {"type": self._types.named(floats(bits)[-1], level), "rounding": rounding}
        if level.sum in ("blocks", "aligned"):
            yield from ({"group": group} for group in range(3, LANE_COUNT))
        if level.sum == "aligned":
            yield from ({"bits": bits} for bits in _EVERY_WIDTH)
            yield from ({"lowest_alignment": floor} for floor in _EVERY_FLOOR)
            yield from (
                {"align_to": each, "cut": cut} for each in _USUAL_EXPONENTS for cut in KEYS["cut"].words
            )
            return
        yield from self._guarded(level)
        if level.sum != "sequence":
            aligned = {
                "sum": "aligned",
                "join": "apart",
                "type": level.type if self._types.own(level) else "exact",
            }
            span = span_bits(self._product.a) + span_bits(self._product.b)
            for bits, cut in combinations_of(range(3, min(span, 40)), _USUAL_CUTS[:2]):
                yield aligned | {"bits": bits, "cut": cut}
        if level.is_inner and level.sum != "blocks":
            for type_, overflow in combinations_of(self._types.cramped(level), ("ieee", "wraps")):
                yield {"type": type_, "overflow": overflow, "apply_scales": "both"}

    def _guarded(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes to an alignment with a few more bits than the total, which hides it from probes."""
        if (own_bits := self._types.fraction_bits(level)) is not None:
            aligned = {
                "sum": "aligned",
                "join": "fused",
                "group": 1 if level.sum == "sequence" else level.group,
            }
            for guard, cut in combinations_of(_GUARD_BITS, (*_USUAL_CUTS, "ties-away")):
                yield aligned | {"bits": own_bits + guard, "cut": cut, "align_to": "leading-bit"}
