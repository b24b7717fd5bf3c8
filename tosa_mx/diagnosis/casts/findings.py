"""Weighs each departure of a fit: is it sure, and what else would do as well?

A departure's *witnesses* are the results that it changes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import spread
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.aspects import Sorting
from tosa_mx.diagnosis.casts.certainty import is_sure
from tosa_mx.diagnosis.casts.departures import Departure, departures
from tosa_mx.diagnosis.casts.moves import listed_moves, rests_on_another
from tosa_mx.diagnosis.casts.names import named_departures
from tosa_mx.diagnosis.casts.reach import Reach
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import measured_bytes
from tosa_mx.diagnosis.casts.settings import FINE_POINTS, applied, differing, holds, undone
from tosa_mx.numerics import Array

_OF_SPECIAL_BLOCKS = frozenset({"nan", "infinity", "nan_scale", "infinity_scale", "zero_block_scale"})
_WIDE_KEYS = frozenset(
    {"maximum", "maximum_through", "maximum_without", "scale_from", "lane_order"}
    | {"bias_error", "scale_offset"}
    | {"threshold_type", "ratio_type", "log2_type", "log2_of", "scale_applied"}
    | {*FINE_POINTS}
)
_FEW = 2  # departures
_PROBE_ELEMENTS = 1024
_WITNESS_ELEMENTS = 128  # that a stand-in meets first


class Finding(NamedTuple):
    alternatives: tuple[Departure, ...]  # that the results cannot tell apart
    is_sure: bool
    rivals: tuple[Choices, ...] = ()  # the fit, with each other alternative in this departure's place

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(name for each in self.alternatives for name in (each.name, *each.synonyms))
        )


def findings(
    sample: Sample,
    choices: Choices,
    declared: Choices,
    departing: Array,
    sorting: Sorting,
    in_brief: bool = False,
) -> list[Finding]:
    """Of the departures that the design does not allow. `departing` has the rows that break it."""
    probe = sample.take(spread(np.flatnonzero(departing), _PROBE_ELEMENTS // sample.conversion.lanes))
    found = []
    listed = departures(sample.conversion, choices, declared)
    guesses = _guesses(sample, choices, declared, listed, sorting) if sample.loss(choices) else []
    for departure in listed:
        if declared.open.issuperset(departure.keys):
            continue
        without = undone(choices, departure.keys, declared)
        # These may only keep what the design has, beside a departure that would change it.
        may_be_allowed = declared.open or _OF_SPECIAL_BLOCKS.issuperset(departure.keys)
        among = departing if may_be_allowed else True
        witnesses = _witnesses(probe, choices, without, True) or _witnesses(sample, choices, without, among)
        if witnesses is None:
            continue
        sure = departure not in guesses
        others = (
            dict(_stand_ins(sample, (witnesses, probe), choices, without, in_brief or len(listed) > _FEW))
            if sure
            else {}
        )
        found.append(Finding(_in_order([departure, *others], sample), sure, tuple(others.values())))
    return found


def _guesses(
    sample: Sample, choices: Choices, declared: Choices, listed: list[Departure], sorting: Sorting
) -> list[Departure]:
    """Those that are not sure. A rounding mode must also stand without a guess at a fine point."""

    def stands(departure: Departure, fit: Choices) -> bool:
        return is_sure(sample, fit, undone(fit, departure.keys, declared), departure.keys, sorting)

    guesses = [each for each in listed if not stands(each, choices)]
    if props := [key for each in guesses for key in each.keys if key in FINE_POINTS]:
        unpropped = undone(choices, props, declared)
        guesses += [each for each in listed if "rounding" in each.keys and not stands(each, unpropped)]
    return guesses


def _witnesses(sample: Sample, choices: Choices, without: Choices, among: Array | bool) -> Sample | None:
    mended = sample.misses(without).less(sample.misses(choices))
    rows = mended.scales & among if (mended.scales & among).any() else mended.rows & among
    most = _WITNESS_ELEMENTS // sample.conversion.lanes
    return sample.take(spread(np.flatnonzero(rows), most)) if rows.any() else None


def _stand_ins(
    sample: Sample, probes: tuple[Sample, Sample], choices: Choices, without: Choices, in_brief: bool
) -> Iterator[tuple[Departure, Choices]]:
    """The other single departures that leave no more unexplained.

    `in_brief` leaves out those that would show far and wide, unless this departure is of their kind.
    """
    witnesses, conversion = probes[0], sample.conversion
    mended = witnesses.misses(without).less(witnesses.misses(choices))
    of_scales = bool(mended.scales.any())
    reach = Reach(witnesses, without, mended.scales if of_scales else mended.elements)
    measured = measured_bytes(witnesses, without) if of_scales else ()
    named = {each.name for each in departures(conversion, choices, without)}
    far_fetched = _WIDE_KEYS - differing(choices, without).keys() if in_brief else frozenset()
    right_scales = ~witnesses.misses(choices).scales
    for move in filter(reach.all_by, (*listed_moves(conversion, of_scales), *measured)):
        if not far_fetched.isdisjoint(move) or any(isinstance(value, float) for value in move.values()):
            continue
        if holds(without, move) or holds(choices, move) or rests_on_another(move, without):
            continue
        trial = applied(without, move)
        if of_scales and (witnesses.wrong_scales(trial) & right_scales).any():
            continue
        if any(_is_worse(probe, trial, choices) for probe in probes):
            continue
        found = departures(conversion, trial, without)
        if len(found) == 1 and found[0].name not in named and not _is_worse(sample, trial, choices):
            named.add(found[0].name)
            yield found[0], trial


def _is_worse(sample: Sample, trial: Choices, choices: Choices) -> bool:
    return sample.misses(trial).less(sample.misses(choices)).weight > 0


def _in_order(alternatives: list[Departure], sample: Sample) -> tuple[Departure, ...]:
    """That of the vocabulary, so that it does not matter which the search met first."""
    places = {each.name: place for place, each in enumerate(named_departures(sample.conversion))}
    return tuple(sorted(alternatives, key=lambda each: places.get(each.name, len(places))))
