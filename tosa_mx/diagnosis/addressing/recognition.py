"""Tests hypotheses about what a unit read against its results, and finds where the best one holds."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count, spread
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.blocks import listed_block_faults, measured_block_faults
from tosa_mx.diagnosis.addressing.cases import Matrices, Operand
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.diagnosis.addressing.lanes import lane_faults
from tosa_mx.diagnosis.addressing.misreads import Misread, listed_misreads
from tosa_mx.diagnosis.addressing.positions import Positions
from tosa_mx.diagnosis.addressing.scale_values import scale_faults
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.numerics import Array

FEWEST_WRONG = 4  # Fewer results fit some hypothesis by chance.
_CASES_SCREENED, _RESULTS_SCREENED, _BLOCKS_SCREENED = 8, 16, 1024
_PROMISING = 0.2  # the share of one sample that a hypothesis must explain, to be tried on the later ones
_FINALISTS = 8
_AS_MANY = 0.995
_MOST_DISSENT = 0.02  # the share of a region's results, and of its cases, that may contradict its hypothesis


class Recognised(NamedTuple):
    """What a unit reads in one region. The results cannot tell the misreads apart."""

    misreads: list[Misread]
    conditions: list[Kind]
    region: Array
    explained: Array  # a mask of the results that are clearly the misread's
    unknown: Array  # a mask of the results for which it reads outside an operand


class _Sample(NamedTuple):
    """A few wrong results of one case."""

    matrices: Matrices
    results: Array
    start: int


class _Trial(NamedTuple):
    """How one hypothesis fares on every result."""

    misread: Misread
    agrees: Array
    disagrees: Array
    unknown: Array


def recognise(product: DotProduct, errors: Errors, positions: Positions, wrong: Array) -> Recognised | None:
    """Return the hypothesis that explains the most of the wrong results, if it holds throughout a region."""
    trials = [_tried(errors, misread) for misread in _finalists(product, errors, wrong)]
    if (found := _best(errors, positions, wrong, trials)) or not trials:
        return found
    # The closest hypothesis may be one of two faults, so every other is tried on top of it.
    closest = max(trials, key=lambda trial: count(trial.agrees & wrong))
    left = wrong & closest.disagrees
    if min(count(closest.agrees), count(left)) < FEWEST_WRONG:
        return None
    pairs = [_tried(errors, misread) for misread in _finalists(product, errors, left, closest.misread)]
    return _best(errors, positions, wrong, pairs)


def _best(errors: Errors, positions: Positions, wrong: Array, trials: list[_Trial]) -> Recognised | None:
    """Return the trial that explains the most wrong results, if its hypothesis holds throughout a region."""

    def credit(trial: _Trial) -> float:
        return count(trial.agrees & wrong) + count(trial.unknown & wrong) / 2

    trials = [trial for trial in trials if count(trial.agrees & wrong) >= FEWEST_WRONG]
    most = max(map(credit, trials), default=0)
    trials = [trial for trial in trials if credit(trial) >= _AS_MANY * most]
    # Among those that explain about as much, the best needs the fewest conditions.
    trials.sort(key=lambda trial: len(positions.region(trial.agrees, trial.disagrees)))
    for trial in trials:
        reach = errors.over_cases(partial(_reach, trial.misread))
        affected = trial.agrees | (trial.unknown & wrong)
        # A right result cannot have come from outside an operand.
        spared = ~reach | (trial.unknown & errors.is_dense & ~errors.is_gross)
        conditions = positions.region(affected, (trial.disagrees | spared) & ~affected)
        region = positions.meeting(conditions)
        if _holds(errors, trial.agrees, trial.disagrees & region):
            alike = [each.misread for each in trials if _are_alike(each, trial)]
            return Recognised(
                alike, conditions, region, trial.agrees, trial.unknown & region & errors.is_dense
            )
    return None


def _holds(errors: Errors, agrees: Array, disagrees: Array) -> bool:
    """Return whether few results contradict a hypothesis, and few whole cases, however small they are."""
    in_favour, against = (errors.count_by_case(mask & errors.is_dense) for mask in (agrees, disagrees))
    return count(disagrees) <= _MOST_DISSENT * count(agrees) and count(
        against > in_favour
    ) <= _MOST_DISSENT * count(in_favour)


def _are_alike(first: _Trial, second: _Trial) -> bool:
    return bool((first.agrees == second.agrees).all() and (first.disagrees == second.disagrees).all())


def _finalists(
    product: DotProduct, errors: Errors, wrong: Array, first: Misread | None = None
) -> list[Misread]:
    """Return the few hypotheses that explain the most of a small sample of the wrong results."""
    if count(wrong & errors.is_severe) >= FEWEST_WRONG:
        wrong = wrong & errors.is_severe  # The others may be of a coarse rounding.
    samples = _samples(errors, wrong)
    misreads = [*listed_block_faults(), *lane_faults(product, errors, wrong)]
    misreads += [*(scale_faults() if product.has_scales else ()), *listed_misreads(product)]
    measured: dict[str, Misread] = {}
    for matrices, results, start in samples:
        sizes = errors.sizes[start + results]
        excess = (errors.actual - errors.exact)[start + results] / sizes
        faults = measured_block_faults(matrices.block_sums(results) / sizes[:, None], excess)
        measured |= {fault.name: fault for fault in faults}
    misreads += measured.values()
    if first:
        misreads = [first.then(misread) for misread in misreads]
    scores = [(_score(errors, misread, samples), misread) for misread in misreads]
    scores.sort(key=lambda each: -each[0])
    return [misread for score, misread in scores[:_FINALISTS] if score > 0.7 * scores[0][0]]


def _samples(errors: Errors, wrong: Array) -> list[_Sample]:
    """Return some wrong results of cases of different lengths, first of small ones with several blocks."""
    cases = errors.by_case(wrong)
    cases.sort(
        key=lambda case: (
            len(case[1]) < FEWEST_WRONG,
            case[0].blocks < 3,
            case[0].a.scales.size + case[0].b.scales.size,
        )
    )
    by_length = {matrices.blocks: None for matrices, *_ in cases}
    firsts = [next(case for case in cases if case[0].blocks == blocks) for blocks in by_length]
    chosen = [*firsts, *(case for case in cases if not any(case is first for first in firsts))]
    return [
        _Sample(
            matrices, spread(results, min(_RESULTS_SCREENED, _BLOCKS_SCREENED // matrices.blocks + 2)), start
        )
        for matrices, results, start in chosen[:_CASES_SCREENED]
    ]


def _score(errors: Errors, misread: Misread, samples: Sequence[_Sample]) -> float:
    """Return the sum of the shares that a hypothesis explains, or 0 as soon as it is plainly wrong."""
    score = contradicted = 0.0
    for matrices, results, start in samples:
        read = misread.read(matrices)
        sums = read.block_sums(results).sum(axis=1) + read.addends()[results]
        agrees, disagrees = errors.votes(sums, start + results)
        score, contradicted = score + agrees.mean(), contradicted + disagrees.mean()
        if contradicted > 1 and score < _PROMISING:
            return 0
    return score


def _tried(errors: Errors, misread: Misread) -> _Trial:
    sums = errors.over_cases(lambda matrices: misread.read(matrices).sums())
    agrees, disagrees = errors.votes(sums)
    # Where a case is mostly wrong in some other way, a few of its results agree by chance.
    in_favour, against = (errors.count_by_case(mask & errors.is_gross) for mask in (agrees, disagrees))
    agrees &= errors.is_gross & np.repeat(in_favour >= against, np.diff(errors.starts))
    return _Trial(misread, agrees, disagrees, np.isnan(sums) & ~np.isnan(errors.exact))


def _reach(misread: Misread, matrices: Matrices) -> Array:
    """Return a mask of the results that a misread could change in a case of this shape, whatever its data."""

    if min(matrices.blocks, *matrices.shape[1:]) == 1:
        # It goes without saying that one block or one row cannot be mistaken for another.
        return np.ones(math.prod(matrices.shape), bool)

    def distinct(like: Array) -> Array:
        return np.asarray(np.sqrt(np.arange(2, like.size + 2, dtype=like.dtype)).reshape(like.shape))

    a, b = (Operand(distinct(each.elements), distinct(each.scales)) for each in (matrices.a, matrices.b))
    stand_in = Matrices(a, b, None if matrices.addend is None else distinct(matrices.addend), matrices.length)
    return np.asarray(misread.read(stand_in).sums() != stand_in.sums())
