"""The moves that change an accumulator: one key, a level's whole way of adding, or the levels themselves."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import product as combinations_of

from tosa_mx.designs import LANE_COUNT, Changes
from tosa_mx.designs.accumulator import EXACT, JOINS, KEYS, WHOLE_ROW, Accumulator, DotProduct
from tosa_mx.diagnosis.dot_products.edits import (
    LARGEST_GROUP,
    SUM_KEYS,
    changed,
    changed_together,
    inner_level,
    levels_of,
    regrouped,
    split,
    unfolded,
    with_level,
    without_level,
)
from tosa_mx.diagnosis.dot_products.grouping import Grouping
from tosa_mx.diagnosis.dot_products.key_changes import EXACT_SCALE_SUM, KeyChanges
from tosa_mx.diagnosis.dot_products.likely_types import LikelyTypes, float_types
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.search import Move
from tosa_mx.formats import span_bits

AccumulatorMove = Move[Accumulator]

_DEFAULT_SUM = {key: getattr(EXACT, key) for key in SUM_KEYS}
_USUAL_ROUNDINGS = "ties-even", "toward-zero"
_USUAL_CUTS = "toward-zero", "downward", "ties-even"
_USUAL_ALIGN_TO = "exponents", "leading-bit"
_EVERY_WIDTH = range(3, 50)
_EVERY_LOWEST_ALIGNMENT = range(-160, -110)
_WIDEST_ALIGNMENT = 250
_USUAL_REACHES = 32, 48, 64  # in binades. The search goes on from the nearest.
_GUARD_BITS = range(-1, 9)  # that an alignment may have beyond the type of its total


class Moves:
    """Lists the moves that are worth trying for one dot product: all of them, or only the usual ones."""

    def __init__(self, product: DotProduct, measures: Measures, is_thorough: bool = True) -> None:
        """Prepare to list moves, which are functions that change an accumulator, from a unit's measurements.

        Unless `is_thorough` is true, the lists leave out rare choices, and so are quicker to try.
        """
        self._product, self._measures = product, measures
        self._types = LikelyTypes(product, measures)
        self._changes = KeyChanges(measures, self._types, is_thorough)
        # An adder of this width holds any unscaled product exactly.
        self._product_span_bits = span_bits(product.a) + span_bits(product.b)

    def of_keys(
        self, keys: Sequence[str], accumulator: Accumulator, depths: Iterable[int] = ()
    ) -> list[AccumulatorMove]:
        """Return moves that give each of these keys its likely values, in every level where it has an effect.

        `depths` limits that to some levels, where 0 is the outermost.
        """
        levels = levels_of(accumulator)
        return [
            partial(changed, depth, changes)
            for depth in depths or range(len(levels))
            for key in keys
            if depth < len(levels) and levels[depth].has_key(key) and not levels[depth].idled_by(key)
            for changes in self._changes.of(key, levels[depth])
        ]

    def ways_of_adding(self, depth: int, accumulator: Accumulator) -> list[AccumulatorMove]:
        """Return moves that replace all the keys by which the level at `depth` adds (0 is the outermost).

        They make it add exactly, in sequence, by groups, or by aligning, with the measured widths and groups.
        """
        level = levels_of(accumulator)[depth]
        f32, groups = self._types.as_key_value("f32", level), self._changes.measured_groups(level)
        types = list(dict.fromkeys([f32, *self._types.measured(level)]))
        # An exact sum needs no key. In an inner level, it may then be rounded once to a type.
        ways: list[Changes] = [{}, *({"type": each} for each in types if level.is_inner)]
        for join, type_ in combinations_of(JOINS["sequence"], types):
            ways.append({"sum": "sequence", "join": join, "type": type_})
        for group, type_ in combinations_of(groups, types):
            joins = JOINS["blocks"] if group == groups[0] or not level.is_inner else ["fused"]
            ways += [{"sum": "blocks", "group": group, "join": join, "type": type_} for join in joins]
        aligned_types = dict.fromkeys([f32, *self._types.as_narrow_as_the_results(level)])
        widths = self._measures.widths or [EXACT.bits]
        for group, bits, join in combinations_of(groups, widths, ("fused", "apart")):
            aligned = {"sum": "aligned", "bits": bits, "join": join, "group": group}
            exact = ["exact"] if level.is_inner and group == groups[0] else []
            ways += [{**aligned, "type": each} for each in [*aligned_types, *exact]]
        return [partial(changed, depth, {**_DEFAULT_SUM, **way}) for way in ways]

    def of_levels(self, accumulator: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that regroup, split or remove each inner level, or add one to round each product."""
        levels = levels_of(accumulator)
        for depth, level in enumerate(levels[1:], 1):
            groupings = dict.fromkeys([*_groupings_near(level), *self._measures.groupings])
            yield from (partial(regrouped, depth, grouping) for grouping in groupings)
            yield from (partial(split, depth, parts) for parts in (2, 4, 8))
            yield partial(without_level, depth)
        if levels[-1].length != 1:  # A level of length 1 rounds each product already.
            types = ["f32", "bf16", "f16", *self._types.measured(inner_level(Grouping(1)))]
            types += float_types(self._measures.product_fraction_bits)
            for type_, rounding in combinations_of(dict.fromkeys(types), _USUAL_ROUNDINGS):
                each_product = inner_level(Grouping(1), type=type_, rounding=rounding)
                yield partial(with_level, len(levels), each_product)

    def of_fixed_point(self) -> Iterator[AccumulatorMove]:
        """Yield moves that round each product to a fixed-point type, after or before it is scaled.

        There are none unless the unit's single products were measured to lie on such a grid.
        """
        for type_, rounding in combinations_of(self._types.fixed_point(is_scaled=True), _USUAL_CUTS):
            way = {"sum": "sequence", "join": "rounded", "type": type_, "rounding": rounding}
            yield partial(changed, 0, way | {"result_rounding": "ties-even"})
        for type_, rounding in combinations_of(self._types.fixed_point(is_scaled=False), _USUAL_CUTS):
            each_product = inner_level(Grouping(1), type=type_, rounding=rounding, apply_scales="both")
            yield partial(with_level, 1, each_product)

    def of_scaling(self, accumulator: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that change whether scales are applied to each element or to an inner level's sums.

        Such a change shows only near overflow and underflow.
        """
        yield from self._to_scaled_sums(accumulator)
        yield from _to_scaled_elements(accumulator)

    def _to_scaled_sums(self, accumulator: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that apply the scales to an inner level's sums, or give those sums the range of f32.

        In an accumulator of one level, the sums of its groups are first made into an inner level.
        """
        inner_levels = list(enumerate(levels_of(unfolded(self._product.result, accumulator))))[1:]
        for (depth, _), order in combinations_of(inner_levels, ("both", "a-then-b", "b-then-a")):
            for scale_sum in ("exact", "f32") if order == "both" else ("exact",):
                unscaled_operands = EXACT_SCALE_SUM | {"operands": "exact", "scale_sum": scale_sum}
                move = partial(changed_together, [(0, unscaled_operands), (depth, {"apply_scales": order})])
                yield partial(self._after_unfolding, move)
        # An inner sum that loses no bits may still have the range of f32.
        for depth in (depth for depth, level in inner_levels if self._types.rounded_to(level) is None):
            for rounding, overflow in combinations_of(_USUAL_ROUNDINGS, ("ieee", "infinity")):
                in_f32 = {"type": "f32", "rounding": rounding, "overflow": overflow, "apply_scales": "no"}
                yield partial(self._after_unfolding, partial(changed, depth, in_f32))

    def _after_unfolding(self, move: AccumulatorMove, accumulator: Accumulator) -> Accumulator:
        """Rewrite the sums of an accumulator's groups as an inner level, and return that after the move.

        If the move changes nothing there, the accumulator is returned as it was given.
        """
        nested = unfolded(self._product.result, accumulator)
        return accumulator if (moved := move(nested)) == nested else moved

    def exhaustive(self, accumulator: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that sweep through widths and group sizes which no measurement has suggested.

        There are hundreds, so they are for an accumulator that is nearly right. One that has a single level
        is also tried with the sums of its groups as an inner level.
        """
        yield from self._of_hidden_roundings(accumulator)
        for depth, level in enumerate(levels_of(accumulator)):
            yield from (partial(changed, depth, each) for each in self._exhaustive_changes(level))
        if (nested := unfolded(self._product.result, accumulator)) != accumulator:
            outer, inner = levels_of(nested)
            moves: list[AccumulatorMove] = [
                *self.of_levels(nested),
                *(partial(changed, 0, each) for each in self._with_guard_bits(outer)),
                *(partial(changed, 1, each) for each in self._exhaustive_changes(inner)),
            ]
            yield from (partial(self._after_unfolding, move) for move in moves)

    def _of_hidden_roundings(self, accumulator: Accumulator) -> Iterator[AccumulatorMove]:
        """Yield moves that round inner sums to a type so nearly wide enough that it seldom shows."""
        if isinstance(accumulator.terms, Accumulator):
            # The rounding that seems to end the inner level may be that of the total's adder.
            for way, rounding in combinations_of(("exact", "sequence"), (*_USUAL_CUTS, "ties-away")):
                wider = {"sum": way, "type": "f32", "rounding": rounding}
                yield partial(changed_together, [(0, {"join": "rounded"}), (1, wider)])
        elif accumulator.sum in ("blocks", "aligned"):
            # A new inner level sums a few unscaled products, in a type about as wide as those can span.
            lengths = [each for each in (2, 4, 8, 16) if each < accumulator.group]
            widths = range(max(3, self._product_span_bits - 6), min(self._product_span_bits + 2, 36))
            for length, bits, rounding in combinations_of(lengths, widths, _USUAL_CUTS):
                choices = {"type": float_types(bits)[-1], "rounding": rounding, "apply_scales": "both"}
                yield partial(with_level, 1, inner_level(Grouping(length), **choices))

    def _exhaustive_changes(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes that try every plausible number in one level: its width, group and alignment."""
        roundings = dict.fromkeys([level.rounding, *(_USUAL_ROUNDINGS if level.is_inner else ())])
        for bits, rounding in combinations_of(_EVERY_WIDTH, roundings):
            yield {"type": self._types.as_key_value(float_types(bits)[-1], level), "rounding": rounding}
        if level.sum in ("blocks", "aligned"):
            yield from ({"group": group} for group in range(3, LANE_COUNT))
        if level.sum == "aligned":
            yield from ({"bits": bits} for bits in _EVERY_WIDTH)
            yield from ({"lowest_alignment": exponent} for exponent in _EVERY_LOWEST_ALIGNMENT)
            for align_to, cut in combinations_of(_USUAL_ALIGN_TO, KEYS["cut"].words):
                yield {"align_to": align_to, "cut": cut}
            return
        # A level that seems not to align its terms may do so, or may overflow, in a way that seldom shows.
        yield from self._with_guard_bits(level)
        yield from _dropping_a_small_total(level)
        if level.sum != "sequence":
            type_ = level.type if self._types.rounded_to(level) else "exact"
            for bits, cut in combinations_of(range(3, min(self._product_span_bits, 40)), _USUAL_CUTS[:2]):
                yield {"sum": "aligned", "join": "apart", "type": type_, "bits": bits, "cut": cut}
        if level.is_inner and level.sum != "blocks":
            for type_, overflow in combinations_of(
                self._types.overflowing_fixed_point(level), ("ieee", "wraps")
            ):
                yield {"type": type_, "overflow": overflow, "apply_scales": "both"}

    def _with_guard_bits(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes by which a level aligns and cuts its terms to a few more bits than its total has.

        The total's own rounding hides such an alignment from the measurements. A level whose total is exact
        gets no changes.
        """
        if (bits_of_total := self._types.fraction_bits(level)) is not None:
            group = 1 if level.sum == "sequence" else level.group
            aligned = {"sum": "aligned", "join": "fused", "group": group, "align_to": "leading-bit"}
            for guard_bits, cut in combinations_of(_GUARD_BITS, (*_USUAL_CUTS, "ties-away")):
                yield aligned | {"bits": bits_of_total + guard_bits, "cut": cut}


def _dropping_a_small_total(level: Accumulator) -> Iterator[Changes]:
    """Yield changes by which a level that adds exact groups drops a total that is far below the next group.

    Only an aligning adder has the key for that, `total_reach`, so the level becomes one that is too wide to
    lose any other bit. Without these changes, a narrower one would mimic the fault on most results.
    """
    if level.sum == "blocks" and level.join == "fused" and level.terms == EXACT.terms:
        lossless = {
            "sum": "aligned",
            "bits": _WIDEST_ALIGNMENT,
            "align_to": "leading-bit",
            "presum": level.group,
        }
        yield from (lossless | {"total_reach": reach} for reach in _USUAL_REACHES)


def _groupings_near(level: Accumulator) -> list[Grouping]:
    """Return ways to group products that are like an inner level's: half or twice as long, or interleaved."""
    length = level.length if isinstance(level.length, int) else WHOLE_ROW
    return [
        *(Grouping(each, level.interleave) for each in (length // 2, min(length * 2, LARGEST_GROUP))),
        *(Grouping(length, interleave) for interleave in (1, 2, 4, 8)),
        *(Grouping(length * factor, level.interleave * factor) for factor in (2, 4) if length <= LANE_COUNT),
    ]


def _to_scaled_elements(accumulator: Accumulator) -> Iterator[AccumulatorMove]:
    """Yield moves by which a unit applies the scales to each element, before it multiplies, and not later."""
    levels = list(enumerate(levels_of(accumulator)))
    for depth, level in levels:
        if level.apply_scales != "no":
            type_ = "e8m10" if level.type == "f16" else level.type  # A scaled sum needs the range of f32.
            yield partial(
                changed_together, [(0, EXACT_SCALE_SUM), (depth, {"apply_scales": "no", "type": type_})]
            )
    # Elements seem to be normalised if they are converted to a wider type, until scales make them subnormal.
    for depth, level in levels:
        for type_ in ("bf16", "tf32", "f16", "f32") if level.align_to == "normalised-exponents" else ():
            converted = {"operands": type_, **EXACT_SCALE_SUM}
            yield partial(changed_together, [(0, converted), (depth, {"align_to": "exponents"})])
