"""Learns a dot-product unit one stage at a time, each from the results that depend on little else.

1. Lone products show how the operands are read.
2. Sums of a few terms show the groups and the widths (see `measures`).
3. For each likely grouping, sums with one term in each group show the outer level, and the other sums then
   show the inner one. A unit of one level is tried first.
4. The extremes show the edges: overflow, underflow, zeros and NaN.

Candidates are tried on a survey of the results. The fit is then checked on all of them, and whatever it gets
wrong joins the survey.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, PRESETS, Design, accumulators_of, count
from tosa_mx.designs.accumulator import EXACT, JOINS, Accumulator, RowPairs
from tosa_mx.diagnosis.dot_products.edits import (
    changed,
    inner_level,
    levels_of,
    promoted,
    read_like,
    with_level,
)
from tosa_mx.diagnosis.dot_products.grouping import Grouping
from tosa_mx.diagnosis.dot_products.key_changes import ADDING_KEYS, EDGE_KEYS, READING_KEYS
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.dot_products.moves import AccumulatorMove, Moves
from tosa_mx.diagnosis.dot_products.refining import Refiner
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.simplifying import simplifications
from tosa_mx.diagnosis.search import AsGoodAs, minimise, score
from tosa_mx.numerics import Array

# The most `Work` for the search of the levels, for that of the edges, and for each of them on a later survey.
_WORK_ON_LEVELS, _WORK_ON_EDGES, _WORK_ON_A_REVISION = 380_000_000, 120_000_000, 50_000_000
_SURVEYED_PRODUCTS = 1 << 14  # from each case
_MOST_SURVEYS = 5
_MOST_LEFT_FOR_A_NEW_SURVEY = 64  # wrong results; if a survey has more, then further ones would not help
_WAYS_REFINED = 2
_PROMOTION_LENGTHS = 32, 64, 128  # products, after which a kernel moves a tensor core's total to one in f32


class Learnt(NamedTuple):
    """A unit, the results that it was fitted to, and the moves that those suggest."""

    unit: Accumulator
    survey: DotSample
    moves: Moves


def learn(sample: DotSample, known: Sequence[Accumulator], is_revision: bool = False) -> Learnt:
    """Return the simplest unit that best explains the results.

    `known` has the declared unit, and then others that are worth trying. A revision gets less work.
    """
    declared, stages = known[0], _Stages(sample, _WORK_ON_A_REVISION if is_revision else _WORK_ON_LEVELS)
    numbers = np.union1d(
        sample.from_each_case(np.ones(len(sample), bool), _SURVEYED_PRODUCTS),
        sample.from_each_case(sample.wrong(declared), _SURVEYED_PRODUCTS // 4),
    )
    survey, fits = sample.take(numbers), list[Accumulator]()
    unit = min([*known, *_presets()], key=partial(score, survey))
    for _ in range(_MOST_SURVEYS):
        fit = stages.fitted(unit, survey, _WORK_ON_A_REVISION if fits or is_revision else _WORK_ON_EDGES)
        unit = minimise(
            AsGoodAs(fit, survey, survey.wrong(declared)), partial(simplifications, stages.moves, declared)
        )
        fits.append(unit)
        is_new = sample.wrong(unit).copy()
        is_new[numbers] = False
        if not is_new.any() or count(survey.wrong(unit)) > _MOST_LEFT_FOR_A_NEW_SURVEY or unit in fits[:-1]:
            break
        numbers = np.union1d(numbers, sample.from_each_case(is_new, _SURVEYED_PRODUCTS // 8))
        survey = sample.take(numbers)
        unit = min(unit, fit, key=partial(score, survey))  # New results may need what was simplified away.
    return Learnt(min(reversed(fits), key=partial(score, sample)), survey, stages.moves)


@cache
def _presets() -> list[Accumulator]:
    """Return the known units, whatever types those take, the usual kernels around them, and loops in f32."""
    tables = (table for name in PRESETS for table in accumulators_of(Design(name)).exceptions.values())
    units = [Accumulator(**table) for table in tables]
    cores = [unit for unit in units if unit.sum == "aligned" and len(unit.levels()) == 1]
    kernels = [promoted(length, core) for core in cores for length in _PROMOTION_LENGTHS]
    loops = [Accumulator(sum="sequence", join=join, type="f32", operands="f32") for join in JOINS["sequence"]]
    return list(dict.fromkeys([*units, *kernels, *loops]))


class _Stages:
    """Fits one survey after another. It remembers which groupings it has tried, and how much work is left."""

    def __init__(self, sample: DotSample, work_on_levels: int) -> None:
        self._measures = Measures(sample)
        self.moves = Moves(sample.product, self._measures)
        self._usual_moves = Moves(sample.product, self._measures, is_thorough=False)
        self._work, self._work_on_levels = sample.work, work_on_levels
        self._groupings = self._likely_groupings()

    def fitted(self, unit: Accumulator, survey: DotSample, work_on_edges: int) -> Accumulator:
        """Return a unit that explains more of the survey: first its ordinary results, and then the rest."""
        self._ordinary = Refiner(survey.ordinary())
        self._work.allow(max(self._work_on_levels, _WORK_ON_A_REVISION))
        levelled = self._with_levels(unit)
        spare = max(self._work.left, 0)
        self._work.allow(work_on_edges + spare)
        edged = self._with_edges(levelled, Refiner(survey))
        self._work_on_levels = min(spare, self._work.left)
        return min(edged, unit, key=partial(score, survey))

    def _likely_groupings(self) -> Iterator[Grouping | None]:
        """Yield None, for a unit of one level, and then the groups that an inner level may have."""
        yield None
        measured = self._measures.groupings
        yield from dict.fromkeys([*measured[:2], Grouping(LANE_COUNT), *measured[2:], Grouping(1)])

    def _with_levels(self, known: Accumulator) -> Accumulator:
        """Return the unit that best explains the ordinary results."""
        ordinary = self._ordinary
        # A known unit may resemble this one only by chance, so half of the work is kept for measuring.
        reserve = self._work.left // 2
        self._work.allow(self._work.left - reserve)
        best = known if known == EXACT and not ordinary.is_nearly_right(known) else self._polished(known)
        self._work.allow(max(self._work.left, 0) + reserve)
        for grouping in self._groupings if not ordinary.is_done(best) else ():
            unit = (
                self._with_two_levels(grouping)
                if grouping
                else self._with_best_way([self._reading], 0, ordinary)
            )
            if ordinary.score(unit) < 3 * ordinary.score(best) or ordinary.is_nearly_right(unit):
                best = min(best, self._polished(unit), key=ordinary.score)
            if ordinary.is_done(best):
                break
        return self._deepened(self._reconsidered(best))

    def _polished(self, unit: Accumulator) -> Accumulator:
        """Return the unit after the usual moves at every level, and after any move if it is nearly right."""
        ordinary = self._ordinary
        unit = ordinary.refined(unit, partial(_adding_moves, self._usual_moves))
        if ordinary.is_nearly_right(unit):
            unit = ordinary.refined(unit, partial(_adding_moves, self.moves), self.moves.unmeasured)
        return unit

    @cached_property
    def _lone_fit(self) -> Accumulator:
        """The unit that best explains the ordinary lone products.

        The types of sums compete in it, so that what they do to a lone product is not put down to reading.
        """
        results, moves = self._ordinary.results, self._usual_moves

        def moves_of(unit: Accumulator) -> list[AccumulatorMove]:
            return [
                *moves.of_fixed_point(),
                *moves.of_levels(unit),
                *moves.of_keys([*READING_KEYS, "rounding"], unit),
            ]

        return Refiner(results.where(results.term_counts <= 1)).refined(EXACT, moves_of)

    @property
    def _reading(self) -> Accumulator:
        """The exact sum of operands that are read as the lone products suggest."""
        return replace(EXACT, **{key: getattr(self._lone_fit, key) for key in READING_KEYS}).tidied()

    def _with_best_way(
        self, starts: Sequence[Accumulator], depth: int, refiner: Refiner, is_thorough: bool = False
    ) -> Accumulator:
        """Return one of the units, with the way of adding at one depth that best explains the results."""
        start, moves = min(starts, key=refiner.score), self._usual_moves
        if refiner.is_done(start):
            return start
        ways = (self.moves if is_thorough else moves).ways
        units = dict.fromkeys(move(unit) for unit in starts for move in ways(depth, unit))
        best_of_each_way: dict[tuple[str, bool], Accumulator] = {}
        for unit in refiner.ranked(units, start):
            level = levels_of(unit)[depth]
            best_of_each_way.setdefault((level.sum, level.sum == "blocks" and level.join == "fused"), unit)
        for unit in list(best_of_each_way.values())[: None if is_thorough else _WAYS_REFINED]:
            if not refiner.is_done(start):
                refined = refiner.refined(unit, partial(moves.of_keys, ADDING_KEYS, depths=[depth]))
                start = min(start, refined, key=refiner.score)
        return start

    def _with_two_levels(self, grouping: Grouping) -> Accumulator:
        """Return the best unit whose inner level sums the grouping's groups."""
        ordinary, results = self._ordinary, self._ordinary.results
        inner_levels = [inner_level(grouping)]
        if isinstance(each_product := self._lone_fit.terms, Accumulator):
            rounding = {key: getattr(each_product, key) for key in ("type", "rounding", "apply_scales")}
            inner_levels.append(inner_level(grouping, sum="sequence", join="rounded", **rounding))
        starts = [with_level(1, level, self._reading) for level in inner_levels]
        if not (starts := [unit for unit in starts if isinstance(unit.terms, Accumulator)]):
            return self._reading
        apart = Refiner(results.where(results.for_each(partial(_has_terms_apart, results, grouping), bool)))
        unit = self._with_best_way(starts, 0, apart)
        starts = [changed(1, {"apply_scales": "both"}, unit)]
        if unit.operands != "exact" or self._measures.fixed_points(is_scaled=True):
            starts.append(unit)
        better = self._with_best_way(starts, 1, ordinary)
        # If the inner level changes lone products, the outer one was fitted to make up for that.
        return (
            better
            if better in starts or apart.is_done(better)
            else self._with_best_way([better], 0, ordinary)
        )

    def _reconsidered(self, unit: Accumulator) -> Accumulator:
        """Return the unit after each level's way of adding is chosen again, from many more ways."""
        ordinary = self._ordinary
        unit = ordinary.refined(unit, self.moves.unmeasured, partial(_adding_moves, self.moves))
        for start in dict.fromkeys([unit, self.moves.unfolded(unit)]):
            for depth in range(len(start.levels())):
                if not ordinary.is_done(unit):
                    other = self._with_best_way([start], depth, ordinary, is_thorough=True)
                    unit = self._polished(other) if ordinary.score(other) < ordinary.score(unit) else unit
        return unit

    def _deepened(self, unit: Accumulator) -> Accumulator:
        """Return the unit with further levels, where those explain more of the ordinary results."""
        ordinary = self._ordinary
        if ordinary.is_done(unit):
            return unit
        for grouping in dict.fromkeys([*self._measures.groupings[:3], Grouping(LANE_COUNT)]):
            for depth in range(len(unit.levels()), 0, -1):
                deeper = with_level(depth, inner_level(grouping), unit)
                if deeper != unit and not ordinary.is_done(unit):
                    deeper = self._with_best_way([deeper], depth, ordinary)
                    unit = self._polished(deeper) if ordinary.score(deeper) < ordinary.score(unit) else unit
        return unit

    def _with_edges(self, unit: Accumulator, survey: Refiner) -> Accumulator:
        """Return the unit with the choices that explain the extremes."""
        moves = self.moves
        move_lists = [partial(_edge_moves, moves, ()), partial(_adding_moves, moves)]
        best = survey.refined(unit, move_lists[0], _moves_to_presets, move_lists[1])
        if not self._ordinary.is_nearly_right(best):
            return best
        # Ordinary data may not tell two ways of adding apart, so the extremes choose again.
        for depth in reversed(range(len(best.levels()))):
            if not survey.is_done(best):
                plain = changed(
                    depth, {"lowest_alignment": EXACT.lowest_alignment, "rounding": EXACT.rounding}, best
                )
                other = survey.refined(self._with_best_way([plain], depth, survey), *move_lists)
                best = min(best, other, key=survey.score)
        # A choice that explains some of the extremes by chance can stand in the way of the right one.
        for depth, level in enumerate(levels_of(best)):
            for key in (key for key in level.departures() if key in (*EDGE_KEYS, *READING_KEYS)):
                if not survey.is_done(best):
                    without = changed(depth, {key: getattr(EXACT, key)}, best)
                    other = survey.refined(without, partial(_edge_moves, moves, [key]), move_lists[0])
                    best = min(best, other, key=survey.score)
        return survey.refined(best, moves.unmeasured, *move_lists)


def _adding_moves(moves: Moves, unit: Accumulator) -> list[AccumulatorMove]:
    return [*moves.of_keys([*ADDING_KEYS, "operands"], unit), *moves.of_levels(unit)]


def _moves_to_presets(unit: Accumulator) -> list[AccumulatorMove]:
    """Return moves to each known way of summing. They keep how the unit reads and scales its terms."""
    return [partial(read_like, preset) for preset in _presets()]


def _edge_moves(moves: Moves, left_alone: Sequence[str], unit: Accumulator) -> list[AccumulatorMove]:
    """Return the moves for the extremes. Some sums are rounded only when they underflow."""
    keys = [key for key in ("rounding", *EDGE_KEYS, *READING_KEYS) if key not in left_alone]
    return [*moves.of_keys(keys, unit), *moves.of_scaling(unit)]


def _has_terms_apart(sample: DotSample, grouping: Grouping, pairs: RowPairs) -> Array:
    """Return a mask of the sums that have at most one term in any group."""
    groups = grouping.of(np.arange(pairs.a.shape[1]))
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    counts = np.add.reduceat(sample.has_term(pairs)[:, order].astype(np.int16), starts, axis=1)
    return np.asarray(counts.max(axis=1) <= 1)
