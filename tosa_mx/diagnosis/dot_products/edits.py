"""Changes an accumulator: a few keys of one level, or the levels themselves.

A level is named by its depth, which is 0 for the outermost. An edit that would not make a valid accumulator
is no edit, so each function here then returns the accumulator that it was given.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tosa_mx.designs import LANE_COUNT, Changes, Stage, keys_in
from tosa_mx.designs.accumulator import EXACT, KEYS, WHOLE_ROW, Accumulator, conflict
from tosa_mx.diagnosis.dot_products.grouping import Grouping
from tosa_mx.formats import FloatFormat

SUM_KEYS = keys_in(KEYS, Stage.SUMMING, Stage.SUM_DETAILS)
LARGEST_GROUP = 4096  # the most that the keys `group` and `length` allow
_TREE_JOINS = "pairwise", "halves"


def levels_of(accumulator: Accumulator) -> list[Accumulator]:
    """Return an accumulator's nested levels of summing, from the outermost, at depth 0, to the innermost."""
    return accumulator.levels()[::-1]


def has_inner_level(level: Accumulator) -> bool:
    """Return whether a level's terms are the sums of an inner level, and not the products themselves."""
    return isinstance(level.terms, Accumulator)


def has_effect(key: str, level: Accumulator) -> bool:
    """Return whether a level has this key, and its other choices let the key matter.

    For example, `bits` has an effect only in a level that aligns its terms.
    """
    return level.has_key(key) and not level.idled_by(key)


def is_built_alike(one: Accumulator, other: Accumulator) -> bool:
    """Return whether two accumulators have as many levels of summing, with the same key `sum` in each."""
    return [level.sum for level in one.levels()] == [level.sum for level in other.levels()]


def _nested(levels: Sequence[Accumulator], *, if_invalid: Accumulator) -> Accumulator:
    """Return the accumulator in which each of these levels, outermost first, adds the sums of the next.

    Keys that have no effect are reset. If the levels' choices conflict, `if_invalid` is returned.
    """
    terms: Accumulator | str = "products"  # These are what the innermost level adds.
    for level in reversed(levels):
        needs_copy = level.terms is not terms
        accumulator = replace(level, terms=terms) if needs_copy else level
        terms = accumulator
    accumulator = accumulator.tidied()
    return if_invalid if conflict(accumulator) else accumulator


def changed(depth: int, changes: Changes, accumulator: Accumulator) -> Accumulator:
    """Return the accumulator with new values for some keys of the level at `depth`, where 0 is the outermost.

    It is returned unchanged if it has no such level, or if the result would not be valid.
    """
    return changed_together([(depth, changes)], accumulator)


def changed_together(
    changes_by_depth: Sequence[tuple[int, Changes]], accumulator: Accumulator
) -> Accumulator:
    """Return the accumulator with new values for keys of several levels. Depth 0 is the outermost level.

    It is returned unchanged if a level is missing, a number is out of its key's range, or the choices
    conflict once all the changes are made.
    """
    levels, is_changed = levels_of(accumulator), False
    for depth, changes in changes_by_depth:
        is_out_of_range = any(isinstance(x, int) and x not in KEYS[key].numbers for key, x in changes.items())
        if depth >= len(levels) or is_out_of_range:
            return accumulator
        if any(getattr(levels[depth], key) != value for key, value in changes.items()):
            levels[depth], is_changed = replace(levels[depth], **changes), True
    return _nested(levels, if_invalid=accumulator) if is_changed else accumulator


def products_in_a_term(level: Accumulator) -> int:
    """Return how many products make up each term that a level adds, or `WHOLE_ROW` if there is no limit.

    That is 1 unless the level's terms are the sums of an inner level. If that deals each 32 products in turn
    to 2 sums, it is 16. An inner level whose `length` is "row", and not a number, has no limit.
    """
    inner = level.terms
    if not isinstance(inner, Accumulator):
        return 1
    return max(1, inner.length // inner.interleave) if isinstance(inner.length, int) else WHOLE_ROW


def inner_level(grouping: Grouping, **choices: object) -> Accumulator:
    """Return an inner level that gives one sum for each group of products.

    It adds exactly, unless `choices`, which are values for its other keys, say otherwise.
    """
    length = "row" if grouping.length == WHOLE_ROW else grouping.length
    return replace(Accumulator(is_inner=True, length=length, interleave=grouping.interleave), **choices)  # type: ignore[arg-type]


def _with_terms(level: Accumulator, terms: Accumulator | str) -> Accumulator:
    """Return the level with other terms to add, which are "products" or the sums of an inner level.

    Its key `group` counts terms, so that is rescaled to cover as many products as it did before.
    """
    products_in_a_group = level.group * products_in_a_term(level)  # This is `WHOLE_ROW`, 0, if either is.
    level = replace(level, terms=terms)
    if WHOLE_ROW in (products_in_a_group, products_in_a_term(level)):
        return replace(level, group=WHOLE_ROW)
    return replace(level, group=min(max(1, products_in_a_group // products_in_a_term(level)), LARGEST_GROUP))


def with_level(depth: int, new: Accumulator, accumulator: Accumulator) -> Accumulator:
    """Return the accumulator with a new inner level at `depth`, where 1 is just inside the outermost.

    It is returned unchanged if it is not that deep, or if the result would not be valid.
    """
    levels = levels_of(accumulator)
    if depth > len(levels):
        return accumulator
    outer = levels[depth - 1]
    new = replace(new, terms=outer.terms)
    levels[depth - 1 : depth] = _with_terms(outer, new), new
    return _nested(levels, if_invalid=accumulator)


def with_total_in_f32(length: int, core: Accumulator) -> Accumulator:
    """Return an accumulator that sums each `length` products as `core` does, and adds those sums in f32.

    Kernels do this to move a tensor core's narrow total into a wider one from time to time. The new outer
    level takes over how `core` reads elements and scales, since only an outermost level has keys for that.
    """
    loop_in_f32 = replace(EXACT, sum="sequence", type="f32", operands=core.operands)
    outer = with_reading_of(adder=loop_in_f32, reader=core)
    return _nested([outer, replace(core, is_inner=True, length=length)], if_invalid=core)


def with_reading_of(adder: Accumulator, reader: Accumulator) -> Accumulator:
    """Return an accumulator that adds like `adder`, but reads elements and applies scales like `reader`."""
    reading = {key: getattr(reader, key) for key in keys_in(KEYS, Stage.TERMS)}
    scaling = {"apply_scales": levels_of(reader)[-1].apply_scales}  # This is a key of the innermost level.
    innermost = len(adder.levels()) - 1
    return changed_together([(0, reading), (innermost, scaling)], adder)


def without_level(depth: int, accumulator: Accumulator) -> Accumulator:
    """Return the accumulator without the level at `depth`, or unchanged if that cannot be removed.

    If it is the outermost, at depth 0, the next level sums the whole row, and takes over the keys that only
    an outermost level has.
    """
    levels = levels_of(accumulator)
    if max(depth, 1) >= len(levels):
        return accumulator
    if depth == 0:
        inherited = {key: getattr(accumulator, key) for key in KEYS if not levels[1].has_key(key)}
        inherited["result_rounding"] = accumulator.last_rounding
        return _nested([replace(levels[1], is_inner=False, **inherited), *levels[2:]], if_invalid=accumulator)
    outer = _with_terms(levels[depth - 1], levels[depth].terms)
    return _nested([*levels[: depth - 1], outer, *levels[depth + 1 :]], if_invalid=accumulator)


def regrouped(depth: int, grouping: Grouping, accumulator: Accumulator) -> Accumulator:
    """Return the accumulator with the inner level at `depth` summing other groups of products, if it can.

    The level outside it keeps the number of products that it takes in one step.
    """
    levels = levels_of(accumulator)
    if depth >= len(levels):
        return accumulator
    wanted = inner_level(grouping)
    levels[depth] = replace(levels[depth], length=wanted.length, interleave=wanted.interleave)
    if grouping.length == WHOLE_ROW or LANE_COUNT % grouping.length:
        levels[depth] = replace(levels[depth], apply_scales="no")  # A sum across blocks has no one scale.
    levels[depth - 1] = _with_terms(levels[depth - 1], levels[depth])
    return _nested(levels, if_invalid=accumulator)


def split(depth: int, parts: int, accumulator: Accumulator) -> Accumulator:
    """Return the accumulator with each sum of the inner level at `depth` split into `parts` shorter sums.

    The level outside it, which must add in sequence or by groups ("blocks"), then adds a sum's parts in
    one step. The accumulator is returned unchanged if it is not built so, or if the length does not divide.
    """
    levels = levels_of(accumulator)
    if depth >= len(levels) or levels[depth - 1].sum not in ("sequence", "blocks"):
        return accumulator
    outer, inner = levels[depth - 1], levels[depth]
    if not isinstance(inner.length, int) or inner.length % parts:
        return accumulator
    sums_in_a_step = 1 if outer.sum == "sequence" else outer.group
    by_groups = changed(depth - 1, {"sum": "blocks", "group": sums_in_a_step}, accumulator)
    # Regrouping also multiplies the outer level's `group` by `parts`, so a step covers the same products.
    in_parts = regrouped(depth, Grouping(inner.length // parts, inner.interleave), by_groups)
    # If each part is one of the inner level's own groups, that level has only an exact sum left to do.
    adds_by_groups = inner.sum == "blocks" and inner.join not in _TREE_JOINS
    is_one_group = adds_by_groups and inner.group * parts == inner.span()
    return changed(depth, {"sum": "exact"}, in_parts) if is_one_group else in_parts


def unfolded(result: FloatFormat, accumulator: Accumulator) -> Accumulator:
    """Rewrite an accumulator of one level as two, with the sums of its groups as an explicit inner level.

    For example, `sum = "blocks", group = 32` becomes a sequence over an exact inner level of length 32. The
    search can then change the inner sums by themselves. Rare results may change, so the caller must test the
    outcome. `result` is the dot product's result type.

    An accumulator that has two levels, or no such sums, is returned unchanged.
    """
    if has_inner_level(accumulator):
        return accumulator
    if accumulator.presum > 1:  # So many products are added exactly to make each term that is aligned.
        return with_level(1, inner_level(Grouping(accumulator.presum)), replace(accumulator, presum=1))
    if accumulator.sum == "exact":  # An exact sum can be split anywhere, so it is split into blocks.
        return with_level(1, inner_level(Grouping(LANE_COUNT)), accumulator)
    aligns_with_the_total = accumulator.sum == "aligned" and not accumulator.sums_groups_apart
    if accumulator.sum == "sequence" or aligns_with_the_total:  # No group has a sum of its own.
        return accumulator
    # The outer level has only to add the groups' sums: in sequence, or exactly if its total is never rounded.
    way = "exact" if accumulator.type == "exact" else "sequence"
    outer = replace(accumulator, sum=way, join="fused", scaling="products")
    return _nested([outer, _group_as_inner_level(result, accumulator)], if_invalid=accumulator)


def _group_as_inner_level(result: FloatFormat, level: Accumulator) -> Accumulator:
    """Return an inner level that computes the sum of one of `level`'s groups, before that joins the total.

    `level` has the key `sum` set to "blocks" or "aligned". `result` is the dot product's result type.
    """
    # The inner level adds as `level` does, but takes all its terms as one group.
    choices = {key: getattr(level, key) for key in SUM_KEYS} | {"scaling": "products", "join": "fused"}
    choices |= {"overflow": level.overflow, "group": WHOLE_ROW, "order": EXACT.order}
    choices["rounding"] = level.rounding if level.group_rounding == "same" else level.group_rounding
    choices["type"] = result.name if level.type == "result" else level.type
    if level.join in ("fused", "apart"):
        # These leave a group's sum unrounded. An aligned level says that with the type "exact", and an exact
        # level by keeping the default type.
        choices["type"] = "exact" if level.sum == "aligned" else EXACT.type
    if level.join in _TREE_JOINS:  # A group is summed in a tree that rounds at each step.
        choices["join"] = level.join
    elif level.sum == "blocks":  # A group is summed exactly, or "stepwise" in a chain that rounds.
        choices |= {"sum": "sequence", "join": "rounded"} if level.join == "stepwise" else {"sum": "exact"}
    if level.scaling == "group-sums":  # A group is summed unscaled, and then multiplied by both scales.
        choices["apply_scales"] = "both"
    return inner_level(Grouping(level.group), **choices)


def folded(accumulator: Accumulator) -> Iterator[Accumulator]:
    """Yield accumulators of one level that may give the same results as this one, if it has two levels.

    In each, the outer level does the inner one's job. For example, a sequence over exact sums of 32 products
    becomes `sum = "blocks", group = 32`. The caller must test whether one is as good.
    """
    inner = accumulator.terms
    if not isinstance(inner, Accumulator) or has_inner_level(inner) or inner.interleave > 1:
        return
    size = products_in_a_term(accumulator)
    options: list[Changes] = []
    if size != WHOLE_ROW and size <= LANE_COUNT:  # The key `presum` makes each term a short, exact sum.
        options.append({"presum": size, "group": min(size * accumulator.group, LARGEST_GROUP)})
    if size == 1:  # The inner level only rounds each product, which this join does too.
        options.append({"join": "rounded"})
    # In the other options, each inner sum becomes a group, which is rounded as the total is ("same") or as
    # the inner level was. A "stepwise" group is summed in sequence, and a "fused" or "rounded" one exactly.
    alignment = {key: getattr(inner, key) for key in ("bits", "cut", "align_to", "lowest_alignment")}
    joins = {"sequence": ["stepwise"], "exact": ["fused", "rounded"]}.get(inner.sum, [inner.join])
    for rounding in dict.fromkeys(["same", inner.rounding]):
        groups = alignment | {"group": size, "group_rounding": rounding}
        if inner.sum == "aligned":
            options += [groups | {"sum": "aligned", "join": join} for join in ("apart", "rounded")]
            options.append(groups | {"sum": "aligned", "join": "apart", "type": "exact"})
        options += [
            groups | {"sum": "blocks", "join": join, "scaling": what_is_scaled}
            for join in joins
            for what_is_scaled in KEYS["scaling"].words
        ]
    outer = replace(accumulator, terms="products")
    yield from (_nested([replace(outer, **changes)], if_invalid=accumulator) for changes in options)
