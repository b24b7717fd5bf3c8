"""The moves that change an accumulator: one key, a level's whole way of adding, or the levels themselves."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from tosa_mx.designs import LANE_COUNT, Changes
from tosa_mx.designs.accumulator import EXACT, JOINS, KEYS, WHOLE_ROW, Accumulator, DotProduct
from tosa_mx.diagnosis.dot_products.edits import (
    LARGEST_GROUP,
    SUM_KEYS,
    changed,
    changed_together,
    has_effect,
    has_inner_level,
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
from tosa_mx.diagnosis.dot_products.likely_types import LikelyTypes, float_types, wide_range_floats
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.search import Move
from tosa_mx.formats import span_bits

AccumulatorMove = Move[Accumulator]

_DEFAULT_SUM = {key: getattr(EXACT, key) for key in SUM_KEYS}
_USUAL_ROUNDINGS = "ties-even", "toward-zero"
_TRUNCATIONS = "toward-zero", "downward"  # These drop the low bits of a magnitude, and of a two's complement.
_USUAL_CUTS = *_TRUNCATIONS, "ties-even"
_USUAL_ALIGN_TO = "exponents", "leading-bit"
_EVERY_WIDTH = range(3, 50)
_EVERY_SMALL_GROUP = range(3, LANE_COUNT)
# A rounding or an alignment is hidden if it is so wide that it seldom shows. These bound the search for one.
_NARROWEST_HIDDEN, _WIDEST_HIDDEN_FLOAT, _WIDEST_HIDDEN_ALIGNMENT = 3, 35, 39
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
            if depth < len(levels) and has_effect(key, levels[depth])
            for changes in self._changes.of(key, levels[depth])
        ]

    def ways_of_adding(self, depth: int, accumulator: Accumulator) -> list[AccumulatorMove]:
        """Return moves that replace all the keys by which the level at `depth` adds (0 is the outermost).

        They make it add exactly, in sequence, by groups, or by aligning, with the measured widths and groups.
        To keep the list short, an inner level tries its rarer forms only with the likeliest group.
        """
        level = levels_of(accumulator)[depth]
        f32, groups = self._types.as_result_if_same("f32", level), self._changes.measured_groups(level)
        likeliest_group = groups[0]
        types = list(dict.fromkeys([f32, *self._types.measured(level)]))
        # An exact sum needs no key. In an inner level, it may then be rounded once to a type.
        ways: list[Changes] = [{}, *({"type": each} for each in types if level.is_inner)]
        for join, type_ in itertools.product(JOINS["sequence"], types):
            ways.append({"sum": "sequence", "join": join, "type": type_})
        for group, type_ in itertools.product(groups, types):
            joins = JOINS["blocks"] if group == likeliest_group or not level.is_inner else ["fused"]
            ways += [{"sum": "blocks", "group": group, "join": join, "type": type_} for join in joins]
        aligned_types = dict.fromkeys([f32, *self._types.as_narrow_as_the_results(level)])
        widths = self._measures.widths or [KEYS["bits"].default]
        for group, bits, join in itertools.product(groups, widths, ("fused", "apart")):
            aligned = {"sum": "aligned", "bits": bits, "join": join, "group": group}
            unrounded = ["exact"] if level.is_inner and group == likeliest_group else []
            ways += [{**aligned, "type": each} for each in [*aligned_types, *unrounded]]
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
            for type_, rounding in itertools.product(dict.fromkeys(types), _USUAL_ROUNDINGS):
                each_product = inner_level(Grouping(1), type=type_, rounding=rounding)
                yield partial(with_level, len(levels), each_product)

    def of_fixed_point(self) -> Iterator[AccumulatorMove]:
        """Yield moves that round each product to a fixed-point type, after or before it is scaled.

        There are none unless the unit's single products were measured to lie on such a grid.
        """
        # After scaling: the total has that type, and each product is rounded to it before it is added.
        for type_, rounding in itertools.product(self._types.fixed_point(is_scaled=True), _USUAL_CUTS):
            way = {"sum": "sequence", "join": "rounded", "type": type_, "rounding": rounding}
            yield partial(changed, 0, way | {"result_rounding": "ties-even"})
        # Before scaling: an inner level of one product rounds it, and then multiplies it by both scales.
        for type_, rounding in itertools.product(self._types.fixed_point(is_scaled=False), _USUAL_CUTS):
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
        for (depth, _), order in itertools.product(inner_levels, ("both", "a-then-b", "b-then-a")):
            # Only if both scales are applied at once are they first multiplied together, exactly or in f32.
            for scale_sum in ("exact", "f32") if order == "both" else ("exact",):
                # Converted operands may only have mimicked this, so that choice is undone, with any offset.
                of_outermost = {"scale_sum": scale_sum, "scale_offset": 0, "operands": "exact"}
                move = partial(changed_together, [(0, of_outermost), (depth, {"apply_scales": order})])
                yield partial(self._after_unfolding, move)
        # An inner sum that loses no bits may still have the range of f32.
        for depth in (depth for depth, level in inner_levels if self._types.rounded_to(level) is None):
            for rounding, overflow in itertools.product(_USUAL_ROUNDINGS, ("ieee", "infinity")):
                in_f32 = {"type": "f32", "rounding": rounding, "overflow": overflow, "apply_scales": "no"}
                yield partial(self._after_unfolding, partial(changed, depth, in_f32))

    def _after_unfolding(self, move: AccumulatorMove, accumulator: Accumulator) -> Accumulator:
        """Rewrite an accumulator of one level as two, make the move on that, and return the outcome.

        For example, `sum = "blocks", group = 32` gets an inner level of length 32, so that the move can
        change how a group is summed. If the move changes nothing, the accumulator is returned as it was.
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
        if has_inner_level(accumulator):
            # The rounding that seems to end the inner level may be that of the total's adder. So the outer
            # level rounds each inner sum before it adds it, and the inner level works in f32 instead.
            for way, rounding in itertools.product(("exact", "sequence"), (*_USUAL_CUTS, "ties-away")):
                wider = {"sum": way, "type": "f32", "rounding": rounding}
                yield partial(changed_together, [(0, {"join": "rounded"}), (1, wider)])
        elif accumulator.sum in ("blocks", "aligned"):
            # These ways have groups, so a new inner level can sum a few unscaled products within a group. Its
            # type is from 6 bits narrower to 1 bit wider than those products can span.
            lengths = [each for each in (2, 4, 8, 16) if each < accumulator.group]
            narrowest = max(self._product_span_bits - 6, _NARROWEST_HIDDEN)
            widest = min(self._product_span_bits + 1, _WIDEST_HIDDEN_FLOAT)
            types = wide_range_floats(range(narrowest, widest + 1))
            for length, type_, rounding in itertools.product(lengths, types, _USUAL_CUTS):
                new = inner_level(Grouping(length), type=type_, rounding=rounding, apply_scales="both")
                yield partial(with_level, 1, new)

    def _exhaustive_changes(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes that try every plausible width of type and size of group in one level.

        A level that aligns its terms also tries every alignment. Any other tries losing bits in a way that
        seldom shows.
        """
        roundings = dict.fromkeys([level.rounding, *(_USUAL_ROUNDINGS if level.is_inner else ())])
        for type_, rounding in itertools.product(wide_range_floats(_EVERY_WIDTH), roundings):
            yield {"type": self._types.as_result_if_same(type_, level), "rounding": rounding}
        if level.sum in ("blocks", "aligned"):
            yield from ({"group": group} for group in _EVERY_SMALL_GROUP)
        if level.sum == "aligned":
            yield from ({"bits": bits} for bits in _EVERY_WIDTH)
            yield from ({"lowest_alignment": exponent} for exponent in _EVERY_LOWEST_ALIGNMENT)
            for align_to, cut in itertools.product(_USUAL_ALIGN_TO, KEYS["cut"].words):
                yield {"align_to": align_to, "cut": cut}
        else:
            yield from self._with_hidden_losses(level)

    def _with_hidden_losses(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes by which a level that seems not to align its terms does so after all, or overflows.

        These alignments and types are so nearly wide enough that the measurements can miss them.
        """
        yield from self._with_guard_bits(level)
        yield from _dropping_a_small_total(level)
        if level.sum != "sequence":  # It adds many terms at once, and may align those apart from the total.
            type_ = "exact" if self._types.rounded_to(level) is None else level.type
            widest = min(self._product_span_bits - 1, _WIDEST_HIDDEN_ALIGNMENT)
            for bits, cut in itertools.product(range(_NARROWEST_HIDDEN, widest + 1), _TRUNCATIONS):
                yield {"sum": "aligned", "join": "apart", "type": type_, "bits": bits, "cut": cut}
        if level.is_inner and level.sum in ("exact", "sequence"):
            # It has a single running sum, which may be of unscaled products, in too few integer bits.
            short_types = self._types.overflowing_fixed_point(level)
            for type_, overflow in itertools.product(short_types, ("ieee", "wraps")):
                yield {"type": type_, "overflow": overflow, "apply_scales": "both"}

    def _with_guard_bits(self, level: Accumulator) -> Iterator[Changes]:
        """Yield changes by which a level aligns and cuts its terms to a few more bits than its total has.

        The total's own rounding hides such an alignment from the measurements. A level whose total is exact
        gets no changes.
        """
        if (bits_of_total := self._types.fraction_bits(level)) is not None:
            group = 1 if level.sum == "sequence" else level.group
            aligned = {"sum": "aligned", "join": "fused", "group": group, "align_to": "leading-bit"}
            for guard_bits, cut in itertools.product(_GUARD_BITS, (*_USUAL_CUTS, "ties-away")):
                yield aligned | {"bits": bits_of_total + guard_bits, "cut": cut}


def _dropping_a_small_total(level: Accumulator) -> Iterator[Changes]:
    """Yield changes by which a level that adds exact groups drops a total that is far below the next group.

    The key for that is `total_reach`, which is how many binades below the group a total may lie. Only an
    aligning adder has it, so the level becomes one that is too wide to lose any other bit. Without these
    changes, a narrower one would mimic the fault on most results.
    """
    adds_exact_groups = level.sum == "blocks" and level.join == "fused"
    if adds_exact_groups and not has_inner_level(level):
        lossless = {
            "sum": "aligned",
            "bits": _WIDEST_ALIGNMENT,
            "align_to": "leading-bit",
            "presum": level.group,  # Each group is added exactly, and then aligned as one term.
        }
        yield from (lossless | {"total_reach": reach} for reach in _USUAL_REACHES)


def _groupings_near(level: Accumulator) -> list[Grouping]:
    """Return ways to group products that are like an inner level's: half or twice as long, or interleaved.

    A level that spans the whole row keeps that length, since `WHOLE_ROW` is 0.
    """
    length = level.length if isinstance(level.length, int) else WHOLE_ROW  # Its only word is "row".
    resized = [Grouping(each, level.interleave) for each in (length // 2, min(length * 2, LARGEST_GROUP))]
    interleaved = [Grouping(length, interleave) for interleave in (1, 2, 4, 8)]
    # These keep the size of each group, but deal a longer span of products to more groups.
    spread = [Grouping(length * factor, level.interleave * factor) for factor in (2, 4)]
    return [*resized, *interleaved, *(spread if length <= LANE_COUNT else [])]


def _to_scaled_elements(accumulator: Accumulator) -> Iterator[AccumulatorMove]:
    """Yield moves by which a unit applies the scales to each element, before it multiplies, and not later.

    The two scales then never meet, so each move also undoes any fault in the sum of their exponents.
    """
    levels = list(enumerate(levels_of(accumulator)))
    for depth, level in levels:
        if level.apply_scales != "no":  # The level stops scaling its own sums, as its terms come scaled.
            type_ = "e8m10" if level.type == "f16" else level.type  # A scaled sum needs the range of f32.
            of_scaled_terms = {"apply_scales": "no", "type": type_}
            yield partial(changed_together, [(0, EXACT_SCALE_SUM), (depth, of_scaled_terms)])
    # With "normalised-exponents", a subnormal element is aligned by its leading bit, and not by its exponent
    # field. A unit that aligns by plain "exponents" seems to do that if it first converts scaled elements to
    # a wider type, in which they are normal.
    for depth, level in levels:
        for type_ in ("bf16", "tf32", "f16", "f32") if level.align_to == "normalised-exponents" else ():
            converted = {"operands": type_, **EXACT_SCALE_SUM}
            yield partial(changed_together, [(0, converted), (depth, {"align_to": "exponents"})])
