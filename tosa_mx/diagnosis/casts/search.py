"""Fits choices to results, in stages: the alignment, then the scales, then the elements under them.

Each stage takes the change that explains most, until none explains more. Changes are ranked on a *probe*, a
few wrong rows and a few right ones, and only the best are tried on everything.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, count, spread
from tosa_mx.designs.converter import CHOICES, TOSA, Changes, Choices
from tosa_mx.diagnosis.casts.element_measures import aligned, has_random_signs, measured_elements
from tosa_mx.diagnosis.casts.moves import listed_moves, rests_on_another
from tosa_mx.diagnosis.casts.reach import Reach
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import measured_scales
from tosa_mx.diagnosis.casts.settings import FINE_POINTS, applied, differing, holds, undone
from tosa_mx.numerics import Array

_MOST_SWEEPS = 10
_GARBLED, _LEAST_GAIN = 0.3, 0.1  # as shares of all results, and of the wrong ones
_SECOND_THOUGHTS = 2  # settings that are taken back, to see whether the search does better without them
_MOST_GUARD_BITS = 8  # that are tried with each rounding mode
_TRIALS = 3  # of changes on everything, for each one that is taken


class _Stage(NamedTuple):
    of_scales: bool
    probe_blocks: int  # that are wrong; and as many that are right
    measured: Callable[[Sample, Choices], Iterable[Changes]]
    wrong_rows: Callable[[Sample, Choices], Array]
    loss: Callable[[Sample, Choices], int]


def _wrong_scale_count(sample: Sample, choices: Choices) -> int:
    return count(sample.wrong_scales(choices))


_SCALES = _Stage(True, 96, measured_scales, Sample.wrong_scales, _wrong_scale_count)
_ELEMENTS = _Stage(False, 16, measured_elements, lambda sample, each: sample.misses(each).rows, Sample.loss)


def fit(sample: Sample, declared: Choices, departing: Array, earlier: Sequence[Choices] = ()) -> Choices:
    """The choices that explain most, with no needless departure from the declared ones.

    `departing` has the rows that are not as declared. `earlier` has the fits of the converter's other
    conversions, which mostly serve here too.
    """
    probe = _probe_of(sample, departing, _ELEMENTS.probe_blocks)
    start = min([declared, *earlier, TOSA.changed({"open": declared.open})], key=probe.loss)
    if start is not declared and not sample.loss(start):
        return _plainest(sample, probe, start, declared)
    best = _plainest(sample, probe, _descend(sample, _plainest(probe, probe, start, declared)), declared)
    if sample.loss(best) and start is not declared and sample.loss(best) < sample.loss(start):
        best = min(best, _plainest(sample, probe, _descend(sample, declared), declared), key=sample.loss)
    for key, value in _suspects(sample, best, declared)[:_SECOND_THOUGHTS]:
        if sample.loss(best):
            other = _descend(sample, undone(best, [key], declared), barred={key: value})
            best = min(best, _plainest(sample, probe, other, declared), key=sample.loss)
    if sample.loss(best) and (afresh := _rounding_afresh(sample, best)):
        best = min(best, _plainest(sample, probe, _descend(sample, afresh), declared), key=sample.loss)
    return best


def _rounding_afresh(sample: Sample, choices: Choices) -> Choices | None:
    """A mode and a few guard bits hide each other, so they are tried in pairs. None if that is no help."""
    keys, misses = ("rounding", *FINE_POINTS), sample.misses(choices)
    if differing(choices, TOSA).keys().isdisjoint(keys):
        return None
    wrong = np.asarray((misses.elements & np.isfinite(sample.numbers)).any(axis=1))
    if not wrong.any():
        return None
    probe, plain = _probe_of(sample, wrong, _ELEMENTS.probe_blocks), undone(choices, keys, TOSA)
    pairs = product(CHOICES["rounding"].words, ("all", *range(1, _MOST_GUARD_BITS + 1)))
    best = min(
        (plain.changed({"rounding": mode, "sticky_bits": bits}) for mode, bits in pairs), key=probe.loss
    )
    return best if probe.loss(best) < probe.loss(choices) else None


def fit_elements(sample: Sample, start: Choices) -> Choices:
    probe = _probe_of(sample, sample.misses(start).rows, _ELEMENTS.probe_blocks)
    return _plainest(sample, probe, _improve(sample, start, _ELEMENTS, {}), start)


def _probe_of(sample: Sample, wrong_rows: Array, blocks: int) -> Sample:
    most = blocks * LANE_COUNT // sample.conversion.lanes
    return sample.take(
        np.concatenate([spread(np.flatnonzero(rows), most) for rows in (wrong_rows, ~wrong_rows)])
    )


def _descend(sample: Sample, choices: Choices, barred: Changes | None = None) -> Choices:
    stages = [_SCALES, _ELEMENTS] if sample.encodes else [_ELEMENTS]
    if not barred and 4 * count(sample.misses(choices).rows) > len(sample):
        choices = aligned(sample, choices)
    for stage in stages:
        before, choices = choices, _improve(sample, choices, stage, barred or {})
    if choices != before and sample.encodes:  # how inputs are read bears on both
        before, choices = choices, _improve(sample, choices, _SCALES, barred or {})
        if choices != before:
            choices = _improve(sample, choices, _ELEMENTS, barred or {})
    return choices


def _improve(sample: Sample, choices: Choices, stage: _Stage, barred: Changes) -> Choices:
    for _ in range(_MOST_SWEEPS):
        wrong = stage.wrong_rows(sample, choices)
        if not wrong.any():
            break
        probe = _probe_of(sample, wrong, stage.probe_blocks)
        misses = probe.misses(choices)
        in_probe, in_all = (
            each.scales if stage.of_scales else each.elements for each in (misses, sample.misses(choices))
        )
        # Among results that are mostly wrong, almost any change mends a few by chance.
        least_gain = count(in_probe) * _LEAST_GAIN if count(in_all) > _GARBLED * in_all.size else 0
        moves = [
            *({key: value} for key, value in differing(TOSA, choices).items()),
            *stage.measured(sample, choices),
        ]
        if not (least_gain and has_random_signs(sample)):  # noise would be the slowest of all to search
            reach = Reach(probe, choices, in_probe)
            moves += filter(reach.any_by, listed_moves(sample.conversion, stage.of_scales))
        moves = [move for move in moves if not holds(choices, move) and not (barred.items() & move.items())]
        moves = [move for move in moves if not (sample.encodes and rests_on_another(move, choices))]
        before = choices
        while moves := _ranked(probe, choices, moves, stage, least_gain if choices is before else 0):
            best = _best_on_everything(sample, choices, moves[:_TRIALS], stage)
            if best is choices:
                moves = moves[_TRIALS : 4 * _TRIALS]
            choices = best
        if choices is before:
            break
    return choices


def _ranked(
    probe: Sample, choices: Choices, moves: Sequence[Changes], stage: _Stage, least_gain: float
) -> list[Changes]:
    """Those that help, best first. Of equals, the one that changes least."""
    if not (now := stage.loss(probe, choices)):
        return []
    losses = [(stage.loss(probe, applied(choices, move)), move) for move in moves]
    if min((loss for loss, _ in losses), default=now) > now - least_gain:
        return []
    helping = [
        (loss, _intricacy(differing(applied(choices, move), choices)), move)
        for loss, move in losses
        if loss < now
    ]
    return [move for *_, move in sorted(helping, key=lambda entry: entry[:2])]


def _intricacy(changes: Changes) -> int:
    """A free number can pass for many things, so it counts for more than a word."""
    return sum(5 if isinstance(value, float) else 1 for value in changes.values())


def _best_on_everything(sample: Sample, choices: Choices, moves: Sequence[Changes], stage: _Stage) -> Choices:
    """The first that spoils nothing is taken at once. Any other may only resemble the truth."""
    best, right_rows = choices, ~stage.wrong_rows(sample, choices)
    for move in moves:
        trial = applied(choices, move)
        if stage.loss(sample, trial) < stage.loss(sample, best) and not _costs_finite_blocks(
            sample, trial, choices
        ):
            best = trial
            if not (stage.wrong_rows(sample, trial) & right_rows).any():
                break
    return best


def _costs_finite_blocks(sample: Sample, trial: Choices, choices: Choices) -> bool:
    """Blocks with NaN or Inf are often left to chance, and must not outvote the others."""
    if not sample.encodes or (sample.wrong_scales(trial) != sample.wrong_scales(choices)).any():
        return False
    finite = np.isfinite(sample.numbers).all(axis=1)
    return count(sample.misses(trial).elements[finite]) > count(sample.misses(choices).elements[finite])


def _plainest(sample: Sample, probe: Sample, choices: Choices, declared: Choices) -> Choices:
    """Without the departures that explain nothing."""
    while True:
        before = choices
        for key in differing(choices, declared):
            plainer = undone(choices, [key], declared)
            is_needed = probe.loss(plainer) > sample.loss(choices)
            if not is_needed and sample.loss(plainer) <= sample.loss(choices):
                choices = plainer
        if choices is before:
            return choices


def _suspects(sample: Sample, choices: Choices, declared: Choices) -> list[tuple[str, Any]]:
    """The settings that spoil results which are right without them, worst first. One may hide the truth."""
    if not sample.loss(choices):
        return []
    changes, left = differing(choices, declared), sample.misses(choices)
    spoiled = {key: left.less(sample.misses(undone(choices, [key], declared))).weight for key in changes}
    return [
        (key, changes[key]) for key in sorted(changes, key=spoiled.__getitem__, reverse=True) if spoiled[key]
    ]
