"""Says which of two accumulators is simpler, and lists the moves that may lead to a simpler one."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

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

_WAYS = KEYS["sum"].words  # the simplest first
_MOST_FOLDINGS = 12


def simplifications(moves: Moves, declared: Accumulator, unit: Accumulator) -> Iterator[AccumulatorMove]:
    """Yield moves towards the declared design, fewer levels, a plainer way of adding, and default values."""
    yield from (partial(_if_simpler, declared, move) for move in _candidates(moves, declared, unit))


def _candidates(moves: Moves, declared: Accumulator, unit: Accumulator) -> Iterator[AccumulatorMove]:
    levels, declared_levels = levels_of(unit), levels_of(declared)
    yield from (partial(without_level, depth) for depth in reversed(range(len(levels))))
    yield _aligned_by_leading_bit
    yield from (partial(_folding, number) for number in range(_MOST_FOLDINGS if len(levels) == 2 else 0))
    yield from (partial(split, 1, parts) for parts in (2, 4, 8))
    yield from moves.of_keys(["sum"], unit)
    yield from (
        partial(changed, 0, {"operands": each}) for each in operand_types(unit) if unit.operands != "exact"
    )
    for depth, level in enumerate(levels):
        sources = [*declared_levels[depth : depth + 1], EXACT]
        for key in reversed(level.choices()):
            # The name of an inner level's type says more than "result" would.
            if key not in ("terms", "length") and not (
                key == "type" and level.is_inner and level.sum != "exact"
            ):
                yield from (partial(changed, depth, {key: getattr(source, key)}) for source in sources)
        yield from (
            partial(changed, depth, {"join": each, "scaling": "products"})
            for each in ("fused", "apart", "rounded")
        )
        if level.type not in ("result", "exact"):
            yield partial(changed, depth, {"type": "exact"})
            for rounding in dict.fromkeys([level.rounding, level.last_rounding, EXACT.rounding]):
                yield partial(changed, depth, {"type": "f32", "rounding": rounding})
        for key in ("result_rounding", "group_rounding"):
            yield partial(
                changed,
                depth,
                {"rounding": getattr(level, key), key: "same"} if getattr(level, key) != "same" else {},
            )


def _aligned_by_leading_bit(unit: Accumulator) -> Accumulator:
    """Return the unit without its innermost level, whose rounding may serve only to normalise the terms."""
    depth = len(unit.levels()) - 1
    return changed(depth - 1, {"align_to": "leading-bit"}, without_level(depth, unit)) if depth else unit


def _folding(number: int, unit: Accumulator) -> Accumulator:
    return next(islice(folded(unit), number, None), unit)


def _if_simpler(declared: Accumulator, move: AccumulatorMove, unit: Accumulator) -> Accumulator:
    moved = move(unit)
    return moved if moved is not unit and _complexity(moved, declared) < _complexity(unit, declared) else unit


def _complexity(unit: Accumulator, declared: Accumulator) -> tuple[int, ...]:
    """Return numbers that are lower for a simpler unit. One that is built as the design says is simplest."""
    levels, declared_levels = levels_of(unit), levels_of(declared)
    ways = [level.sum for level in levels]
    is_as_declared = is_built_alike(unit, declared)
    return (
        not is_as_declared,
        len(levels),
        sum(map(_WAYS.index, ways)),
        sum(map(_differences, levels, declared_levels)) if is_as_declared else 0,
        sum(level.type not in KEYS["type"].words for level in levels),
        sum(_differences(level, EXACT) for level in levels),
        sum(level.type != "exact" for level in levels),
        sum(KEYS["join"].words.index(level.join) for level in levels),
        [*operand_types(unit), unit.operands].index(unit.operands),
    )


def _differences(level: Accumulator, other: Accumulator) -> int:
    return sum(getattr(level, key) != getattr(other, key) for key in KEYS if key != "terms")
