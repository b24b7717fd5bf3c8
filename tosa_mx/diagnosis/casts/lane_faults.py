"""Finds a fault that only some of a converter's lanes have, which no design can state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.bench import stuck_bit
from tosa_mx.diagnosis.casts.changes import differing, undone
from tosa_mx.diagnosis.casts.findings import findings
from tosa_mx.diagnosis.casts.measurements import best_fit
from tosa_mx.diagnosis.casts.names import lanes_in_words
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.statement import with_alternatives
from tosa_mx.diagnosis.fits import Finding
from tosa_mx.diagnosis.search import score

_FEWEST_WRONG_IN_A_LANE = 4  # Fewer may share a lane by chance.
_MOST_LANES = LANE_COUNT // 2  # The fit follows most of the lanes.


class DissentingLanes(NamedTuple):
    """The lanes that hold every element which the fit does not give."""

    lanes: tuple[int, ...]
    fault: str | None = None  # what only these lanes do wrong; "" if nothing, and None if that is unknown
    contradicted: frozenset[str] = frozenset()  # the keys for which these lanes do not have the fit's value


def dissenting_lanes(sample: Sample, fit: Choices, declared: Choices) -> DissentingLanes | None:
    """Return the few lanes that hold every element which the fit does not give, or None if there are none.

    What those lanes do is told too, if it is a stuck output, a stuck bit, or choices of their own. Their
    choices may simply be the design's, `declared`, since the fit follows most lanes even if those are wrong.
    """
    misses = sample.misses(fit)
    wrong_counts = misses.elements.sum(axis=0)
    lanes = tuple(np.flatnonzero(wrong_counts).tolist())
    are_few = len(wrong_counts) == LANE_COUNT and 0 < len(lanes) <= _MOST_LANES
    if not are_few or wrong_counts[wrong_counts > 0].min() < _FEWEST_WRONG_IN_A_LANE:
        return None
    # Only the elements in these lanes are judged from here on, and only under scales that the fit gives.
    alone = sample.ignoring(elements=~np.isin(LANES, lanes), rows=misses.scales)
    if stuck := _what_is_stuck(alone, fit, lanes):
        return DissentingLanes(lanes, fault=stuck)
    # These lanes get a fit of their own, which starts from the main one and changes as little as it can.
    own_fit = best_fit(alone, declared=fit, known=[fit], wrong=alone.misses(fit).rows)
    if score(alone, own_fit):
        return DissentingLanes(lanes, fault=None)
    # With the keys on which the two fits disagree put back to the design's, what remains is shared by all the
    # lanes. That is reported elsewhere, so the findings of these lanes are measured against it.
    disputed_keys = frozenset(differing(own_fit, fit))
    shared = undone(fit, disputed_keys, declared)
    _, own_findings = findings(alone, own_fit, declared=shared, mismatched=alone.misses(shared).rows)
    fault = " and ".join(map(with_alternatives, own_findings))
    return DissentingLanes(lanes, fault, contradicted=disputed_keys)


def _what_is_stuck(alone: Sample, fit: Choices, lanes: Sequence[int]) -> str | None:
    """Return words for a stuck output, or a stuck bit, that explains all that the fit misses in some lanes.

    `alone` holds a converter's results with only those lanes judged. Return None if nothing is stuck.
    """
    actual_codes = alone.actual_codes(fit)  # The fit only says in which order the lanes come out.
    if len(codes := np.unique(actual_codes[:, lanes])) == 1:
        return f"an output stuck at code {int(codes[0]):#x}"
    if not (stuck := stuck_bit(alone, fit, lanes)):
        return None
    mistake, masks = stuck
    # Score the fit again, with the stuck bit forced into the codes that it predicts.
    with_stuck_bit = alone.uncached()
    with_stuck_bit.stuck_bits, with_stuck_bit.ignored = masks, alone.ignored
    return None if score(with_stuck_bit, fit) else mistake.description


def split_by_lanes(
    found: Sequence[Finding], dissent: DissentingLanes | None
) -> tuple[list[Finding], list[str]]:
    """Return the findings that hold in every lane, and a clause for each group of lanes with its own fault.

    `found` holds the findings of the fit, and `dissent` the lanes that do not follow the fit, if there are
    any. A sure finding that those lanes contradict is a fault of the other lanes alone.
    """
    if not dissent:
        return list(found), []
    of_other_lanes = [
        each for each in found if each.is_sure and not dissent.contradicted.isdisjoint(each.keys)
    ]
    other_lanes = tuple(np.setdiff1d(LANES, dissent.lanes).tolist())
    faults = {
        other_lanes: " and ".join(map(with_alternatives, of_other_lanes)),
        dissent.lanes: "an unknown fault" if dissent.fault is None else dissent.fault,
    }
    clauses = [f"in {lanes_in_words(lanes)} alone, {fault}" for lanes, fault in faults.items() if fault]
    return [each for each in found if each not in of_other_lanes], clauses
