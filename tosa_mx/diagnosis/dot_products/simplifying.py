"""Says which of two accumulators is simpler, and lists the moves that may lead to a simpler one."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from tosa_mx.designs import Changes
from tosa_mx.designs.accumulator import EXACT, KEYS, Accumulator
from tosa_mx.diagnosis.dot_products.edits import (
    changed,
    folded,
    is_built_alike,
    levels_of,
    split,
    without_level,
)
from tosa_mx.diagnosis.dot_products.key_changes import operand_types
from tosa_mx.diagnosis.dot_products.moves import AccumulatorMove, Moves

_WAYS_SIMPLEST_FIRST = KEYS["sum"].words
_JOINS_SIMPLEST_FIRST = KEYS["join"].words
_MOST_ONE_LEVEL_FORMS = 12


def simplifications(moves: Moves, declared: Accumulator, fit: Accumulator) -> Iterator[AccumulatorMove]:
    """Yield moves that take the fit towards the design's accumulator, fewer levels, or default values.

    A move changes nothing unless it makes an accumulator simpler. The caller tests it on the results.
    """
    return (partial(_if_simpler, declared, move) for move in _possible_simplifications(moves, declared, fit))


def _possible_simplifications(
    moves: Moves, declared: Accumulator, fit: Accumulator
) -> Iterator[AccumulatorMove]:
    """Yield moves that may simplify the fit, the largest first: its levels, its ways of adding, single keys.

    Keys go back to their values in `declared`, which is the design's accumulator, or to their defaults.
    """
    levels, declared_levels = levels_of(fit), levels_of(declared)
    yield from (partial(without_level, depth) for depth in reversed(range(len(levels))))
    yield _with_alignment_for_innermost_level
    if len(levels) == 2:
        yield from (partial(_nth_form_with_one_level, n) for n in range(_MOST_ONE_LEVEL_FORMS))
    # If the sums at depth 1 are split into shorter ones, they may turn out to be exact, which is simpler.
    yield from (partial(split, 1, parts) for parts in (2, 4, 8))
    yield from moves.of_keys(["sum"], fit)
    if fit.operands != "exact":
        yield from (partial(changed, 0, {"operands": each}) for each in operand_types(fit))
    for depth, level in enumerate(levels):
        plain_levels = [declared_levels[depth], EXACT] if depth < len(declared_levels) else [EXACT]
        yield from (partial(changed, depth, changes) for changes in _plainer_choices(level, plain_levels))


def _plainer_choices(level: Accumulator, plain_levels: Sequence[Accumulator]) -> Iterator[Changes]:
    """Yield changes that copy each key of a level from one of `plain_levels`, or give it a usual value.

    `plain_levels` are the design's level at the same depth, if it has one, and the default level.
    """
    # An inner level's length is never copied. Nor is its type, since a name says more than "result" would,
    # unless the level adds exactly, where "result" means that it does not round.
    kept = "terms", "length", *(["type"] if level.is_inner and level.sum != "exact" else [])
    for key in reversed(level.choices()):  # The table starts with `sum`, so the details are undone before it.
        yield from ({key: getattr(plain, key)} for plain in plain_levels if key not in kept)
    yield from ({"join": join, "scaling": "products"} for join in ("fused", "apart", "rounded"))
    if level.type not in ("result", "exact"):  # The sums may need no rounding, or only one to f32.
        yield {"type": "exact"}
        rounding_to_result = level.last_rounding
        for rounding in dict.fromkeys([level.rounding, rounding_to_result, EXACT.rounding]):
            yield {"type": "f32", "rounding": rounding}
    for key in ("result_rounding", "group_rounding"):  # One rounding may serve for two.
        if getattr(level, key) != "same":
            yield {"rounding": getattr(level, key), key: "same"}


def _with_alignment_for_innermost_level(accumulator: Accumulator) -> Accumulator:
    """Return the accumulator without its innermost level, and with the next aligning by leading bits.

    By default, a product is aligned by the sum of its factors' exponents. A level that rounds it to a float
    gives it the exponent of its leading bit instead, and the search may have added the level only for that.
    An accumulator of one level is returned unchanged.
    """
    if (innermost := len(accumulator.levels()) - 1) == 0:
        return accumulator
    return changed(innermost - 1, {"align_to": "leading-bit"}, without_level(innermost, accumulator))


def _nth_form_with_one_level(n: int, accumulator: Accumulator) -> Accumulator:
    """Return the n-th way, from 0, to write two levels as one, or the accumulator if there are fewer ways."""
    return next(islice(folded(accumulator), n, None), accumulator)


def _if_simpler(declared: Accumulator, move: AccumulatorMove, accumulator: Accumulator) -> Accumulator:
    """Apply the move only if it makes the accumulator simpler, or closer to the design's, `declared`."""
    moved = move(accumulator)
    if moved is accumulator:
        return accumulator
    return moved if _complexity(moved, declared) < _complexity(accumulator, declared) else accumulator


def _complexity(accumulator: Accumulator, declared: Accumulator) -> tuple[int, ...]:
    """Return a tuple that sorts lower for a simpler accumulator. Its earlier entries matter more.

    One that has the same levels and ways of adding as `declared`, the design's accumulator, is simplest.
    """
    levels, declared_levels = levels_of(accumulator), levels_of(declared)
    is_as_declared = is_built_alike(accumulator, declared)
    rank_of_ways = sum(_WAYS_SIMPLEST_FIRST.index(level.sum) for level in levels)
    keys_unlike_design = sum(map(_differing_keys, levels, declared_levels)) if is_as_declared else 0
    unnamed_types = sum(level.type not in KEYS["type"].words for level in levels)  # An example is e8m13.
    keys_unlike_default = sum(_differing_keys(level, EXACT) for level in levels)
    inexact_types = sum(level.type != "exact" for level in levels)
    rank_of_joins = sum(_JOINS_SIMPLEST_FIRST.index(level.join) for level in levels)
    likeliest_first = [*operand_types(accumulator), accumulator.operands]  # An unlisted type comes last.
    rank_of_operands = likeliest_first.index(accumulator.operands)
    return (
        not is_as_declared,
        len(levels),
        rank_of_ways,
        keys_unlike_design,
        unnamed_types,
        keys_unlike_default,
        inexact_types,
        rank_of_joins,
        rank_of_operands,
    )


def _differing_keys(level: Accumulator, other: Accumulator) -> int:
    """Return the number of keys in which two levels differ, without looking at any levels inside them."""
    return sum(getattr(level, key) != getattr(other, key) for key in KEYS if key != "terms")
