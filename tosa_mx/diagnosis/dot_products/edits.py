"""Changes an accumulator: a few keys of one level, or the levels themselves.

A level is named by its depth, which is 0 for the outermost. An edit that would not make a unit is no edit,
so each function here then returns the unit that it was given.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tosa_mx.designs import LANE_COUNT, Changes, Stage, keys_in
from tosa_mx.designs.accumulator import EXACT, KEYS, WHOLE_ROW, Accumulator, conflict
from tosa_mx.diagnosis.dot_products.grouping import Grouping
from tosa_mx.formats import FloatFormat

SUM_KEYS = keys_in(KEYS, Stage.SUMMING, Stage.SUM_DETAILS)
PLAIN_SUM = {key: getattr(EXACT, key) for key in SUM_KEYS}
_TREES = "pairwise", "halves"


def levels_of(unit: Accumulator) -> list[Accumulator]:
    """Return the unit's levels by depth."""
    return unit.levels()[::-1]


def is_built_alike(unit: Accumulator, other: Accumulator) -> bool:
    """Return whether two units have as many levels, with the same way of adding in each."""
    return [level.sum for level in unit.levels()] == [level.sum for level in other.levels()]


def _stacked(levels: Sequence[Accumulator], otherwise: Accumulator) -> Accumulator:
    """Return the unit that has these levels, by depth."""
    terms: Accumulator | str = EXACT.terms
    for level in reversed(levels):
        terms = level if level.terms is terms else replace(level, terms=terms)
    assert isinstance(terms, Accumulator)
    unit = terms.tidied()
    return otherwise if conflict(unit) else unit


def changed(depth: int, changes: Changes, unit: Accumulator) -> Accumulator:
    """Return the unit with new values for some keys of one level."""
    levels = levels_of(unit)
    if depth >= len(levels) or all(getattr(levels[depth], key) == value for key, value in changes.items()):
        return unit
    if any(isinstance(value, int) and value not in KEYS[key].numbers for key, value in changes.items()):
        return unit
    levels[depth] = replace(levels[depth], **changes)
    return _stacked(levels, unit)


def changed_together(changes: Sequence[tuple[int, Changes]], unit: Accumulator) -> Accumulator:
    """Return the unit with changes at several depths, each of which need not make a unit by itself."""
    levels = levels_of(unit)
    for depth, keys in changes:
        if depth >= len(levels):
            return unit
        levels[depth] = replace(levels[depth], **keys)
    return _stacked(levels, unit)


def products_in_a_term(level: Accumulator) -> int:
    """Return how many products make up each of the level's terms, or `WHOLE_ROW`."""
    inner = level.terms
    if not isinstance(inner, Accumulator):
        return 1
    return max(1, inner.length // inner.interleave) if isinstance(inner.length, int) else WHOLE_ROW


def inner_level(grouping: Grouping, **choices: object) -> Accumulator:
    """Return a level whose sums are of the grouping's groups."""
    length = "row" if grouping.length == WHOLE_ROW else grouping.length
    return replace(Accumulator(True, length=length, interleave=grouping.interleave), **choices)  # type: ignore[arg-type]


def _regrouped(level: Accumulator, terms: Accumulator | str) -> Accumulator:
    """Return the level with other terms, and with as many products in a group as it had."""
    products, level = level.group * products_in_a_term(level), replace(level, terms=terms)
    size = products_in_a_term(level)
    return replace(level, group=min(max(1, products // size), 4096) if products and size else WHOLE_ROW)


def with_level(depth: int, new: Accumulator, unit: Accumulator) -> Accumulator:
    """Return the unit with a new level at this depth, which is at least 1."""
    levels = levels_of(unit)
    if depth > len(levels):
        return unit
    new = replace(new, terms=levels[depth - 1].terms)
    return _stacked([*levels[: depth - 1], _regrouped(levels[depth - 1], new), new, *levels[depth:]], unit)


def promoted(length: int, core: Accumulator) -> Accumulator:
    """Return a unit that sums each `length` products as `core` does, and adds those sums in f32."""
    outer = read_like(replace(EXACT, sum="sequence", type="f32", operands=core.operands), core)
    return _stacked([outer, replace(core, is_inner=True, length=length)], core)


def read_like(other: Accumulator, unit: Accumulator) -> Accumulator:
    """Return the other unit, but reading its elements and applying its scales as this one does."""
    reading = {key: getattr(unit, key) for key in keys_in(KEYS, Stage.TERMS)}
    scaling = {"apply_scales": unit.levels()[0].apply_scales}
    return changed_together([(0, reading), (len(other.levels()) - 1, scaling)], other)


def without_level(depth: int, unit: Accumulator) -> Accumulator:
    """Return the unit without the level at this depth. Without the outermost, the next sums the whole row."""
    levels = levels_of(unit)
    if max(depth, 1) >= len(levels):
        return unit
    if depth == 0:
        of_the_unit = {key: getattr(unit, key) for key in KEYS if not levels[1].has_key(key)}
        of_the_unit["result_rounding"] = unit.last_rounding
        return _stacked([replace(levels[1], is_inner=False, **of_the_unit), *levels[2:]], unit)
    outer = _regrouped(levels[depth - 1], levels[depth].terms)
    return _stacked([*levels[: depth - 1], outer, *levels[depth + 1 :]], unit)


def resized(depth: int, grouping: Grouping, unit: Accumulator) -> Accumulator:
    """Return the unit with other groups for the sums of an inner level."""
    levels = levels_of(unit)
    if depth >= len(levels):
        return unit
    shape = inner_level(grouping)
    levels[depth] = replace(levels[depth], length=shape.length, interleave=shape.interleave)
    if grouping.length == WHOLE_ROW or LANE_COUNT % grouping.length:
        levels[depth] = replace(levels[depth], apply_scales="no")
    levels[depth - 1] = _regrouped(levels[depth - 1], levels[depth])
    return _stacked(levels, unit)


def split(depth: int, parts: int, unit: Accumulator) -> Accumulator:
    """Return the unit with each sum of an inner level split into parts, which the next level adds exactly."""
    levels = levels_of(unit)
    if depth >= len(levels) or levels[depth - 1].sum != "sequence":
        return unit
    inner, in_steps = levels[depth], changed(depth - 1, {"sum": "blocks", "group": 1}, unit)
    if not isinstance(inner.length, int) or inner.length % parts:
        return unit
    unit = resized(depth, Grouping(inner.length // parts, inner.interleave), in_steps)
    is_exact = inner.sum == "blocks" and inner.join not in _TREES and inner.group * parts == inner.span()
    return changed(depth, {"sum": "exact"}, unit) if is_exact else unit


def unfolded(result: FloatFormat, unit: Accumulator) -> Accumulator:
    """Return a unit of one level, whose groups have sums of their own, with those sums as an inner level."""
    if isinstance(unit.terms, Accumulator):
        return unit
    if unit.presum > 1:
        return with_level(1, inner_level(Grouping(unit.presum)), replace(unit, presum=1))
    if unit.sum in ("exact", "sequence") or (unit.sum == "aligned" and not unit.sums_groups_apart):
        return with_level(1, inner_level(Grouping(LANE_COUNT)), unit) if unit.sum == "exact" else unit
    choices = {key: getattr(unit, key) for key in SUM_KEYS} | {"scaling": "products", "join": "fused"}
    choices |= {"overflow": unit.overflow, "group": WHOLE_ROW, "order": EXACT.order}
    choices["rounding"] = unit.rounding if unit.group_rounding == "same" else unit.group_rounding
    choices["type"] = result.name if unit.type == "result" else unit.type
    if unit.join in ("fused", "apart"):
        choices["type"] = "exact" if unit.sum == "aligned" else "result"
    if unit.join in _TREES:
        choices["join"] = unit.join
    elif unit.sum == "blocks":
        choices |= {"sum": "sequence", "join": "rounded"} if unit.join == "stepwise" else {"sum": "exact"}
    if unit.scaling == "group-sums":
        choices["apply_scales"] = "both"
    way = "exact" if unit.type == "exact" else "sequence"
    outer = replace(unit, sum=way, join="fused", scaling="products")
    return _stacked([outer, inner_level(Grouping(unit.group), **choices)], unit)


def folded(unit: Accumulator) -> Iterator[Accumulator]:
    """Yield units of one level that may give the same results as this one, if it has two."""
    inner = unit.terms
    if not isinstance(inner, Accumulator) or isinstance(inner.terms, Accumulator) or inner.interleave > 1:
        return
    size, flat = products_in_a_term(unit), replace(unit, terms=EXACT.terms)
    ways: list[Changes] = (
        [{"presum": size, "group": min(size * unit.group, 4096)}] if 0 < size <= LANE_COUNT else []
    )
    own = {key: getattr(inner, key) for key in ("bits", "cut", "align_to", "lowest_alignment")} | {
        "group": size
    }
    if size == 1:
        ways.append({"join": "rounded"})
    for rounding in dict.fromkeys(["same", inner.rounding]):
        own |= {"group_rounding": rounding}
        if inner.sum == "aligned":
            ways += [own | {"sum": "aligned", "join": join} for join in ("apart", "rounded")]
            ways.append(own | {"sum": "aligned", "join": "apart", "type": "exact"})
        joins = {"sequence": ["stepwise"], "exact": ["fused", "rounded"]}.get(inner.sum, [inner.join])
        ways += [
            own | {"sum": "blocks", "join": join, "scaling": each}
            for join in joins
            for each in KEYS["scaling"].words
        ]
    yield from (_stacked([replace(flat, **way)], unit) for way in ways)
