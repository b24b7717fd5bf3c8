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
_MOST_FOLDINGS = 12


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
    yield _aligned_by_leading_bit
    yield from (partial(_folding, number) for number in range(_MOST_FOLDINGS if len(levels) == 2 else 0))
    yield from (partial(split, 1, parts) for parts in (2, 4, 8))
    yield from moves.of_keys(["sum"], fit)
    if fit.operands != "exact":
        yield from (partial(changed, 0, {"operands": each}) for each in operand_types(fit))
    for depth, level in enumerate(levels):
        models = [*declared_levels[depth : depth + 1], EXACT]
        yield from (partial(changed, depth, changes) for changes in _plainer_choices(level, models))


def _plainer_choices(level: Accumulator, models: Sequence[Accumulator]) -> Iterator[Changes]:
    """Yield changes that set each key of a level back to its value in one of `models`, or to a usual one."""
    # An inner level keeps its length, and the name of its type, which says more than "result" would.
    kept = "terms", "length", *(["type"] if level.is_inner and level.sum != "exact" else [])
    for key in reversed(level.choices()):
        yield from ({key: getattr(model, key)} for model in models if key not in kept)
    yield from ({"join": join, "scaling": "products"} for join in ("fused", "apart", "rounded"))
    if level.type not in ("result", "exact"):
        yield {"type": "exact"}
        for rounding in dict.fromkeys([level.rounding, level.last_rounding, EXACT.rounding]):
            yield {"type": "f32", "rounding": rounding}
    for key in ("result_rounding", "group_rounding"):  # One rounding may serve for two.
        if getattr(level, key) != "same":
            yield {"rounding": getattr(level, key), key: "same"}


def _aligned_by_leading_bit(accumulator: Accumulator) -> Accumulator:
    """Return the accumulator without its innermost level, and with the next aligning by leading bits.

    The search may have added that level only because its rounding normalises each term. An accumulator of one
    level is returned unchanged.
    """
    if (depth := len(accumulator.levels()) - 1) == 0:
        return accumulator
    return changed(depth - 1, {"align_to": "leading-bit"}, without_level(depth, accumulator))


def _folding(number: int, accumulator: Accumulator) -> Accumulator:
    """Return the `number`-th way to write two levels as one, or the accumulator if there are fewer."""
    return next(islice(folded(accumulator), number, None), accumulator)


def _if_simpler(declared: Accumulator, move: AccumulatorMove, accumulator: Accumulator) -> Accumulator:
    """Apply the move only if it makes the accumulator simpler, or closer to the design's, `declared`."""
    moved = move(accumulator)
    is_simpler = moved is not accumulator and _complexity(moved, declared) < _complexity(
        accumulator, declared
    )
    return moved if is_simpler else accumulator


def _complexity(accumulator: Accumulator, declared: Accumulator) -> tuple[int, ...]:
    """Return a tuple that sorts lower for a simpler accumulator. Its earlier entries matter more.

    One that has the same levels and ways of adding as `declared`, the design's accumulator, is simplest.
    """
    levels, declared_levels = levels_of(accumulator), levels_of(declared)
    is_as_declared = is_built_alike(accumulator, declared)
    return (
        not is_as_declared,
        len(levels),
        sum(_WAYS_SIMPLEST_FIRST.index(level.sum) for level in levels),
        sum(map(_differing_keys, levels, declared_levels)) if is_as_declared else 0,
        sum(level.type not in KEYS["type"].words for level in levels),  # types without a name, such as e8m13
        sum(_differing_keys(level, EXACT) for level in levels),
        sum(level.type != "exact" for level in levels),
        sum(KEYS["join"].words.index(level.join) for level in levels),
        [*operand_types(accumulator), accumulator.operands].index(
            accumulator.operands
        ),  # the likeliest first
    )


def _differing_keys(level: Accumulator, other: Accumulator) -> int:
    """Return the number of keys in which two levels differ, without looking at any levels inside them."""
    return sum(getattr(level, key) != getattr(other, key) for key in KEYS if key != "terms")
