"""Learns a dot-product unit one stage at a time, each from the results that depend on little else.

1. Lone products show how the operands are read.
2. Sums of a few terms show the groups and the widths (see `measures`).
3. For each likely grouping, sums with one term in each group show the outer level, and the other sums then
   show the inner one. An accumulator of one level is tried first.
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
    has_inner_level,
    inner_level,
    levels_of,
    with_level,
    with_reading_of,
    with_total_in_f32,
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
_MOST_WRONG_FOR_A_NEW_SURVEY = 64  # If a survey has more wrong results, then further ones would not help.
_WAYS_REFINED = 2
_MOST_ERROR_WORTH_POLISHING = 3  # as a multiple of the best error so far
_PROMOTION_LENGTHS = 32, 64, 128  # products, after which a kernel moves a tensor core's total to one in f32


class Learnt(NamedTuple):
    """An accumulator, the results that it was fitted to, and the moves that those suggest."""

    fit: Accumulator
    survey: DotSample
    moves: Moves


def learn(sample: DotSample, known: Sequence[Accumulator], is_revision: bool = False) -> Learnt:
    """Return the simplest accumulator that best explains a unit's results.

    `known` has the design's accumulator, and then others to start from. The search works on a survey, which
    is some results from each case. If its fit gets other results wrong, some join the survey, and it goes
    again. A revision, which starts from an earlier fit, is allowed less work.
    """
    declared, learner = known[0], _Learner(sample, _WORK_ON_A_REVISION if is_revision else _WORK_ON_LEVELS)
    surveyed = np.union1d(
        sample.from_each_case(np.ones(len(sample), bool), _SURVEYED_PRODUCTS),
        sample.from_each_case(sample.wrong(declared), _SURVEYED_PRODUCTS // 4),
    )
    survey, starts, fits = sample.take(surveyed), [*known, *_presets()], list[Accumulator]()
    for _ in range(_MOST_SURVEYS):
        start = min(starts, key=partial(score, survey))
        found = learner.fitted(start, survey, _WORK_ON_A_REVISION if fits or is_revision else _WORK_ON_EDGES)
        is_as_good = AsGoodAs(found, survey, telling=survey.wrong(declared))
        fits.append(fit := minimise(is_as_good, partial(simplifications, learner.all_moves, declared)))
        newly_wrong = sample.wrong(fit).copy()
        newly_wrong[surveyed] = False
        if (
            not newly_wrong.any()
            or count(survey.wrong(fit)) > _MOST_WRONG_FOR_A_NEW_SURVEY
            or fit in fits[:-1]
        ):
            break
        surveyed = np.union1d(surveyed, sample.from_each_case(newly_wrong, _SURVEYED_PRODUCTS // 8))
        survey, starts = sample.take(surveyed), [fit, found]  # New results may need what was simplified away.
    best = min(reversed(fits), key=partial(score, sample))  # The latest fit wins a tie.
    return Learnt(best, survey, learner.all_moves)


@cache
def _presets() -> list[Accumulator]:
    """Return the accumulators that real units are known to have, for the search to try first.

    They are those of the preset designs, whatever types they take; each tensor core among them inside a
    kernel that keeps its total in f32; and plain loops in f32.
    """
    tables = (table for name in PRESETS for table in accumulators_of(Design(name)).exceptions.values())
    presets = [Accumulator(**table) for table in tables]
    cores = [each for each in presets if each.sum == "aligned" and len(each.levels()) == 1]
    kernels = [with_total_in_f32(length, core) for core in cores for length in _PROMOTION_LENGTHS]
    loops = [Accumulator(sum="sequence", join=join, type="f32", operands="f32") for join in JOINS["sequence"]]
    return list(dict.fromkeys([*presets, *kernels, *loops]))


class _Learner:
    """Fits one survey after another. It remembers which groupings it has tried, and how much work is left."""

    def __init__(self, sample: DotSample, work_on_levels: int) -> None:
        """Prepare the measurements and moves for a unit's results.

        `work_on_levels` is how many products may be computed in the search for how the unit adds.
        """
        self._measures = Measures(sample)
        self.all_moves = Moves(sample.product, self._measures)
        self._usual_moves = Moves(sample.product, self._measures, is_thorough=False)
        self._work, self._work_on_levels = sample.work, work_on_levels
        self._untried_groupings = self._likely_groupings()

    def fitted(self, start: Accumulator, survey: DotSample, work_on_edges: int) -> Accumulator:
        """Return an accumulator that explains the results in `survey` at least as well as `start` does.

        How the unit adds is fitted first, on the ordinary results. The keys for overflow, underflow and NaN
        are then fitted on all. Each stage has a budget of work, which is counted in the products that are
        computed for candidates. The second stage gets `work_on_edges`, and whatever the first did not spend.
        """
        self._ordinary_refiner = Refiner(survey.ordinary())
        # `allow` sets the budget anew. Even if earlier surveys have spent it all, this one gets a little.
        self._work.allow(max(self._work_on_levels, _WORK_ON_A_REVISION))
        fit = self._with_levels(start)
        spare = max(self._work.left, 0)
        self._work.allow(work_on_edges + spare)
        fit = self._with_edges(fit, Refiner(survey))
        self._work_on_levels = min(spare, self._work.left)  # The next survey gets what is still unspent.
        return min(fit, start, key=partial(score, survey))

    def _likely_groupings(self) -> Iterator[Grouping | None]:
        """Yield the groups of products that an inner level may sum, the likeliest first.

        First comes None, which stands for no inner level. A block and a single product are always included.
        """
        yield None
        measured = self._measures.groupings
        yield from dict.fromkeys([*measured[:2], Grouping(LANE_COUNT), *measured[2:], Grouping(1)])

    def _with_levels(self, start: Accumulator) -> Accumulator:
        """Return the accumulator that best explains the ordinary results, far from overflow and underflow.

        `start` is improved first, unless it is the default and far from right. If that is not enough,
        accumulators are built afresh: with one level, and then with two for each likely grouping.
        """
        ordinary = self._ordinary_refiner
        # The start may resemble the unit only by chance, so half of the work is kept for building afresh.
        # Each call of `allow` replaces what was left of the budget.
        reserve = self._work.left // 2
        self._work.allow(self._work.left - reserve)
        best = start if start == EXACT and not ordinary.is_nearly_right(start) else self._polished(start)
        self._work.allow(max(self._work.left, 0) + reserve)
        for grouping in self._untried_groupings if not ordinary.is_exact_or_out_of_work(best) else ():
            if grouping is None:
                one_level = self._exact_sum_with_fitted_reading
                built = self._with_best_way_of_adding([one_level], ordinary, depth=0)
            else:
                built = self._with_two_levels(grouping)
            is_close_to_best = ordinary.score(built) < _MOST_ERROR_WORTH_POLISHING * ordinary.score(best)
            if is_close_to_best or ordinary.is_nearly_right(built):  # Polishing is too costly for the others.
                best = min(best, self._polished(built), key=ordinary.score)
            if ordinary.is_exact_or_out_of_work(best):
                break
        return best

    def _polished(self, candidate: Accumulator) -> Accumulator:
        """Return the candidate after the usual changes to how it adds, wherever they explain more results.

        If it is then nearly right, rare choices are tried too, and when those no longer help, a sweep through
        unmeasured widths. Only the ordinary results are used.
        """
        ordinary = self._ordinary_refiner
        candidate = ordinary.refined(candidate, partial(_adding_moves, self._usual_moves))
        if ordinary.is_nearly_right(candidate):
            with_rare_choices, sweep = partial(_adding_moves, self.all_moves), self.all_moves.exhaustive
            candidate = ordinary.refined(candidate, with_rare_choices, sweep)
        return candidate

    @cached_property
    def _fit_of_lone_products(self) -> Accumulator:
        """Return the accumulator that best explains the ordinary results with at most one nonzero term."""
        results, moves = self._ordinary_refiner.results, self._usual_moves

        def moves_of(candidate: Accumulator) -> list[AccumulatorMove]:
            """Return the moves that can change a result of one product: how operands are read, and roundings.

            A product can be rounded by a fixed-point type, by an inner level, or by the key `rounding`. Those
            compete, so that their effect is not put down to how the operands are read.
            """
            keys = [*READING_KEYS, "rounding"]
            return [*moves.of_fixed_point(), *moves.of_levels(candidate), *moves.of_keys(keys, candidate)]

        return Refiner(results.where(results.term_counts <= 1)).refined(EXACT, moves_of)

    @property
    def _exact_sum_with_fitted_reading(self) -> Accumulator:
        """Return an accumulator that adds exactly, but reads operands as results of one product suggest."""
        reading = {key: getattr(self._fit_of_lone_products, key) for key in READING_KEYS}
        return replace(EXACT, **reading).tidied()

    def _with_best_way_of_adding(
        self, starts: Sequence[Accumulator], refiner: Refiner, *, depth: int
    ) -> Accumulator:
        """Return the accumulator that best fits `refiner.results`, among the starts with any way of adding.

        Every value of `sum` is tried in the level at `depth` of each start. These candidates are ranked on a
        few results, many of which the best start gets wrong. The best candidates of the two best ways then
        have their keys refined.
        """
        best = min(starts, key=refiner.score)
        if refiner.is_exact_or_out_of_work(best):
            return best
        moves = self._usual_moves
        candidates = dict.fromkeys(
            move(each) for each in starts for move in moves.ways_of_adding(depth, each)
        )
        best_of_each_way: dict[tuple[str, bool], Accumulator] = {}
        for candidate in refiner.ranked(candidates, on_mismatches_of=best):
            level = levels_of(candidate)[depth]
            # A fused group is not rounded before it joins the total, which counts as a way of its own.
            has_exact_groups = level.sum == "blocks" and level.join == "fused"
            best_of_each_way.setdefault((level.sum, has_exact_groups), candidate)
        moves_in_level = partial(moves.of_keys, ADDING_KEYS, depths=[depth])
        for candidate in list(best_of_each_way.values())[:_WAYS_REFINED]:
            if not refiner.is_exact_or_out_of_work(best):
                best = min(best, refiner.refined(candidate, moves_in_level), key=refiner.score)
        return best

    def _with_two_levels(self, grouping: Grouping) -> Accumulator:
        """Return the best accumulator that first sums these groups of products, and then adds those sums.

        The outer level is fitted first, on the sums that have at most one term in each group, since the inner
        level has nothing to add there. The inner level is then fitted on all the ordinary results. If the
        groups make no valid inner level, a single level that adds exactly is returned instead.
        """
        ordinary, results = self._ordinary_refiner, self._ordinary_refiner.results
        if not (starts := self._starts_with_two_levels(grouping)):
            return self._exact_sum_with_fitted_reading
        apart = Refiner(results.where(results.for_each(partial(_has_terms_apart, results, grouping), bool)))
        with_outer = self._with_best_way_of_adding(starts, apart, depth=0)
        # One start multiplies each inner sum by both operands' scales. If single products seem to be scaled
        # before they are rounded, another start sums scaled products.
        starts = [changed(1, {"apply_scales": "both"}, with_outer)]
        if with_outer.operands != "exact" or self._measures.scaled_fixed_points:
            starts.append(with_outer)
        with_both = self._with_best_way_of_adding(starts, ordinary, depth=1)
        if with_both in starts or apart.is_exact_or_out_of_work(with_both):
            return with_both
        # The inner level changes even a single term, and the outer one was fitted to make up for that.
        return self._with_best_way_of_adding([with_both], ordinary, depth=0)

    def _starts_with_two_levels(self, grouping: Grouping) -> list[Accumulator]:
        """Return valid accumulators with an inner level for these groups and an exact total, to search from.

        In one the inner level is exact. If the unit rounds single products, in another it rounds likewise.
        """
        inner_levels = [inner_level(grouping)]
        if has_inner_level(self._fit_of_lone_products):
            each_product = self._fit_of_lone_products.terms
            rounding = {key: getattr(each_product, key) for key in ("type", "rounding", "apply_scales")}
            inner_levels.append(inner_level(grouping, sum="sequence", join="rounded", **rounding))
        starts = [with_level(1, level, self._exact_sum_with_fitted_reading) for level in inner_levels]
        return [start for start in starts if has_inner_level(start)]  # An invalid level was not added.

    def _with_edges(self, start: Accumulator, survey: Refiner) -> Accumulator:
        """Return `start`, which fits ordinary results, after fitting it to overflow, underflow and NaN too.

        `survey` holds results of both kinds. Where the keys for those edges do not help, the adders may be
        changed, or replaced by a preset's. The costlier steps are skipped if ordinary results are still far
        off, and each is skipped once the survey is done: all its results are right, or no work is left.
        """
        edge_moves = partial(_edge_moves, self.all_moves)
        adding_moves = partial(_adding_moves, self.all_moves)
        best = survey.refined(start, edge_moves, _moves_to_presets, adding_moves)
        if not self._ordinary_refiner.is_nearly_right(best):
            return best
        # Ordinary data may not tell two ways of adding apart, so the extremes choose again in each level.
        # The floor on the alignment and the rounding may have been bent to suit the old way, and are reset.
        defaults = {"lowest_alignment": EXACT.lowest_alignment, "rounding": EXACT.rounding}
        for depth in reversed(range(len(best.levels()))):
            if not survey.is_exact_or_out_of_work(best):
                other = self._with_best_way_of_adding([changed(depth, defaults, best)], survey, depth=depth)
                best = min(best, survey.refined(other, edge_moves, adding_moves), key=survey.score)
        best = self._without_lucky_choices(best, survey)  # Those explain a few extreme results by chance.
        return survey.refined(best, self.all_moves.exhaustive, edge_moves, adding_moves)

    def _without_lucky_choices(self, best: Accumulator, survey: Refiner) -> Accumulator:
        """Return `best`, or a better candidate found by undoing its choices for the extremes one by one.

        Those are the keys for overflow, underflow and NaN, and for how operands are read, since subnormal and
        NaN operands are read specially. A choice that explains some results by chance can stand in the way of
        the right one. So each is set to its default, and the search goes on from there.
        """
        edge_moves = partial(_edge_moves, self.all_moves)
        for depth, level in enumerate(levels_of(best)):
            non_default_keys = level.departures().keys()
            for key in non_default_keys:
                if key in (*EDGE_KEYS, *READING_KEYS) and not survey.is_exact_or_out_of_work(best):
                    undone = changed(depth, {key: getattr(EXACT, key)}, best)
                    # The key itself is moved again only when no other key helps.
                    other = survey.refined(undone, partial(edge_moves, except_key=key), edge_moves)
                    best = min(best, other, key=survey.score)
        return best


def _adding_moves(moves: Moves, candidate: Accumulator) -> list[AccumulatorMove]:
    """Return the moves that change results even far from overflow, underflow and NaN.

    They change how terms are added, the type that operands are converted to, and the levels of summing.
    """
    return [*moves.of_keys([*ADDING_KEYS, "operands"], candidate), *moves.of_levels(candidate)]


def _moves_to_presets(_: Accumulator) -> list[AccumulatorMove]:
    """Return a move for each known real unit, which gives a candidate that unit's adders.

    The candidate keeps its own way of reading elements and applying scales.
    """
    return [partial(with_reading_of, preset) for preset in _presets()]


def _edge_moves(moves: Moves, candidate: Accumulator, except_key: str = "") -> list[AccumulatorMove]:
    """Return the moves that change results near overflow, underflow and NaN.

    Some change one key, other than `except_key`: a key for those edges, one for how operands are read, or the
    rounding, since some sums are rounded only when they underflow. The rest change where the scales are
    applied, which decides what overflows.
    """
    keys = [key for key in ("rounding", *EDGE_KEYS, *READING_KEYS) if key != except_key]
    return [*moves.of_keys(keys, candidate), *moves.of_scaling(candidate)]


def _has_terms_apart(sample: DotSample, grouping: Grouping, pairs: RowPairs) -> Array:
    """Return a mask of the pairs of rows that have at most one nonzero product in each of these groups."""
    groups = grouping.group_numbers(np.arange(pairs.a.shape[1]))
    # Sort the positions by group, so that each group's products can be counted in one stretch.
    order = np.argsort(groups, kind="stable")
    group_starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    counts = np.add.reduceat(sample.has_term(pairs)[:, order].astype(np.int16), group_starts, axis=1)
    return np.asarray(counts.max(axis=1) <= 1)
