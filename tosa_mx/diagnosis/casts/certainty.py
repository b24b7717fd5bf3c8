"""Whether a departure is sure, although the fit leaves some results unexplained.

An unknown quirk must not cost the findings that stand without it, nor pass for one that resembles it.
"""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.converter import Choices, limit
from tosa_mx.diagnosis.casts.aspects import EXACT_VALUES, ROUNDED, SCALE_RULE, Sorting
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.settings import FINE_POINTS, setting
from tosa_mx.numerics import DIRECTED, SCALE_RULES, limit_of

_FEWEST_WITNESSES, _FEWEST_AMID_DOUBT = 4, 32  # where its own aspect is settled, and where it is not
_SHARE_CONFIRMED = 0.75  # of its witnesses; the quirk may garble the others
_LEAST_SHARE_AGAINST, _MOST_SHARE_AGAINST = 0.02, 0.125  # that is borne, by how common the quirk is elsewhere
_FOR_EACH_UNEXPLAINED = 20  # in its aspect: a number can be bent to fit a part of anything
_SHARE_OF_A_SHAKY_ASPECT = 0.1
_FEWEST_STEPS_CLAMPED = 3
_NEAR_A_RULE = 0.01
_CLAMPS = frozenset({"lowest_scale", "highest_scale"})
_PLIABLE = _CLAMPS.union(FINE_POINTS)
_OF_SPECIALS = frozenset(
    {
        "nan",
        "infinity",
        "nan_scale",
        "infinity_scale",
        "specials_found",
        "special_elements",
        "beside_specials",
    }
)


def is_sure(
    sample: Sample, choices: Choices, without: Choices, keys: Sequence[str], sorting: Sorting
) -> bool:
    """`without` is the fit with those keys undone."""
    if sample.encodes and _OF_SPECIALS.isdisjoint(keys):  # which are often left to chance
        is_special = np.asarray(~np.isfinite(sample.numbers).all(axis=1))
        finite = sample.ignoring(is_special[:, None], rows=is_special)
        if finite.loss(without) > finite.loss(choices):
            sample = finite
    left, before = sample.misses(choices), sample.misses(without)
    if before.less(left).scales.any():
        masks, unexplained, wrong_without = sorting.scales, left.scales, before.scales
        witnesses = sample.chosen_scales(choices).stored != sample.chosen_scales(without).stored
    else:
        masks, unexplained, wrong_without = sorting.elements, left.elements, before.elements
        witnesses = sample.predicted(choices)[1] != sample.predicted(without)[1]
    witnesses &= unexplained | wrong_without
    support, against = witnesses & ~unexplained, count(witnesses & ~wrong_without)
    aspect = max(masks, key=lambda name: count(masks[name] & support))
    supporting, doubts = count(support), count(masks[aspect] & unexplained)

    def share_unexplained(name: str) -> float:
        others = masks[name] & ~witnesses if name in masks else witnesses[:0]
        return count(unexplained[others]) / count(others) if others.any() else 0

    borne = min(max(2 * share_unexplained(aspect), _LEAST_SHARE_AGAINST), _MOST_SHARE_AGAINST)
    if supporting < _SHARE_CONFIRMED * count(witnesses) or against > borne * supporting:
        return False
    if (
        "rounding" in keys
        and choices.rounding in DIRECTED
        and share_unexplained(EXACT_VALUES) > _SHARE_OF_A_SHAKY_ASPECT
    ):
        return False  # then something other than rounding moves the results
    if not _CLAMPS.isdisjoint(keys) and share_unexplained(SCALE_RULE) > _SHARE_OF_A_SHAKY_ASPECT:
        return len(np.unique(sample.chosen_scales(choices).unclamped[support])) >= _FEWEST_STEPS_CLAMPED
    if "special_elements" in keys:  # it speaks of every NaN, or of every NaN and Inf
        return not (witnesses & unexplained).any()
    if not set(keys).isdisjoint(FINE_POINTS) and aspect in ROUNDED:
        doubts = sum(count(masks[name] & unexplained) for name in ROUNDED if name in masks)
    if not doubts:
        return supporting >= _FEWEST_WITNESSES
    if "scale_rule" in keys and isinstance(choices.scale_rule, float) and _is_near_a_rule(sample, choices):
        return False  # it is more likely that rule, in arithmetic that is not known
    if any(isinstance(setting(choices, key), float) or key in _PLIABLE or "." in key for key in keys):
        return supporting >= _FOR_EACH_UNEXPLAINED * doubts
    # A rule speaks of every block, not only of those that it changes.
    return supporting >= _FEWEST_AMID_DOUBT and (aspect != SCALE_RULE or supporting >= 2 * doubts)


def _is_near_a_rule(sample: Sample, choices: Choices) -> bool:
    step = limit(choices, sample.conversion).value
    return any(
        abs(step / limit_of(sample.conversion.result, rule).value - 1) < _NEAR_A_RULE for rule in SCALE_RULES
    )
