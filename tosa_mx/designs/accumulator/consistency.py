"""The rules by which an accumulator's choices, each of which is valid alone, must also fit together."""

from collections.abc import Iterator

from tosa_mx.designs.accumulator.record import EXACT, JOINS, Accumulator
from tosa_mx.designs.accumulator.types import is_fixed_point
from tosa_mx.designs.blocks import LANE_COUNT


def conflict(unit: Accumulator) -> str | None:
    """Return why the choices do not make a unit, if so. Keys without effect must have their defaults."""
    reasons = (each for level in unit.levels() for each in (*_sum_conflicts(level), *_level_conflicts(level)))
    return next(reasons, None)


def _sum_conflicts(level: Accumulator) -> Iterator[str]:
    """Yield the reasons why the choices of one level do not make a sum."""
    if level.sum != "exact" and level.join not in JOINS[level.sum]:
        yield f'with sum "{level.sum}", join must be one of {", ".join(JOINS[level.sum])}'
    if level.scaling == "group-sums" and (
        level.sum != "blocks" or not level.group or LANE_COUNT % level.group
    ):
        yield f'scaling "group-sums" needs sum "blocks", and a group that divides {LANE_COUNT}'
    if LANE_COUNT % level.presum or level.group % level.presum:
        yield f"presum must divide both the group and a block of {LANE_COUNT}"
    if level.type == "f64" and (level.rounding != "ties-even" or level.group_rounding != "same"):
        yield "a total in f64 is rounded to nearest even; result_rounding says how it becomes the result"
    if (
        level.type == "exact"
        and level.sum != "exact"
        and (level.sum != "aligned" or level.join not in ("fused", "apart"))
    ):
        yield 'type "exact" needs sum "aligned", and join "fused" or "apart"'
    if level.overflow == "wraps" and not is_fixed_point(level.type):
        yield 'overflow "wraps" needs a fixed-point type, such as "q24.16"'
    if level.operands == "rounded" and (level.scaling != "products" or is_fixed_point(level.type)):
        yield 'operands "rounded" needs a total that is a float, and scaling "products"'
    if level.operands != "exact":
        is_scaled_later = any(
            each.apply_scales != "no" or each.scaling != "products" for each in level.levels()
        )
        for key in ("nan_product",) if is_scaled_later else ("scale_sum", "scale_offset", "nan_product"):
            if getattr(level, key) != getattr(EXACT, key):
                yield f'operands "{level.operands}" cannot go with a choice of {key}'


def _level_conflicts(level: Accumulator) -> Iterator[str]:
    """Yield the reasons why one level does not fit with those inside it."""
    inner, span = level.terms, level.span()
    if (level.is_inner or isinstance(inner, Accumulator)) and (
        level.presum > 1 or level.scaling != "products"
    ):
        yield "presum and scaling are for a single table; state them as a table of terms instead"
    inner_length = inner.length if isinstance(inner, Accumulator) else 1
    if isinstance(level.length, int) and (isinstance(inner_length, str) or level.length % inner_length):
        yield f"a length of {level.length} must be a multiple of the length of its terms, {inner_length}"
    if span % level.interleave:
        yield f"interleave must divide the {span} terms that a length of {level.length} has"
    has_several_groups = level.is_inner and level.sums_groups_apart and not level.is_one_group
    if has_several_groups and (level.interleave > 1 or span % level.group):
        yield f'with join "{level.join}", the groups must be neighbours that fill the length exactly'
    if level.apply_scales != "no" and not (isinstance(level.length, int) and LANE_COUNT % level.length == 0):
        yield f"apply_scales needs a length that divides a block of {LANE_COUNT}"
    ways = [each.apply_scales for each in level.levels() if each.apply_scales != "no"]
    if len(ways) > 1:
        yield "only one table can apply the scales"
    if ways and ways != ["both"] and (level.scale_sum != "exact" or level.scale_offset):
        yield f'scale_sum and scale_offset have no effect while apply_scales is "{ways[0]}"'
