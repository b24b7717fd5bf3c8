"""Sorts results by the aspect of a converter that decides them, so that each is reported apart."""

from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, CastKind, count, smallest_normal
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.sample import Misses, Sample
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, is_real, spacing

SCALE_RULE, EXACT_VALUES = "scale rule", "exact values"
ROUNDED = "zeros", "subnormals", "rounding"  # the aspects on which the rounding bears

_ROWS_LISTED = 8


class Aspect(NamedTuple):
    name: str
    noun: str  # what is counted
    results: int
    unexplained: int
    rows: Array  # the first that hold unexplained ones

    @property
    def is_settled(self) -> bool:
        return self.results > 0 and not self.unexplained


class Sorting:
    """For each aspect that the conversion has, a mask of its scales or its elements. They do not overlap."""

    def __init__(self, sample: Sample, choices: Choices) -> None:
        self.scales = _first_that_holds(_of_scales(sample, choices)) if sample.encodes else {}
        self.elements = _first_that_holds(_of_elements(sample, choices))

    def aspects(self, misses: Misses) -> list[Aspect]:
        found = []
        for noun, masks, wrong in (
            ("scale", self.scales, misses.scales),
            ("element", self.elements, misses.elements),
        ):
            for name, mask in masks.items():
                left = np.flatnonzero(mask & wrong)
                rows = np.unique(left[: _ROWS_LISTED * LANE_COUNT] // (wrong.size // len(wrong)))
                found.append(Aspect(name, noun, count(mask), len(left), rows[:_ROWS_LISTED]))
        return found


def _first_that_holds(conditions: dict[str, Array]) -> dict[str, Array]:
    masks = {}
    taken: Array = np.zeros((), bool)
    for name, condition in conditions.items():
        masks[name], taken = condition & ~taken, taken | condition
    return dict(reversed(masks.items()))


def _of_scales(sample: Sample, choices: Choices) -> dict[str, Array]:
    source, unclamped = sample.conversion.source, sample.chosen_scales(choices).unclamped
    assert isinstance(source, FloatFormat)
    maxima = np.abs(sample.numbers).max(axis=1)
    return {
        "blocks with NaN": np.isnan(maxima),
        **({"blocks with Inf": np.isinf(maxima)} if source.has_infinity else {}),
        "zero blocks": maxima == 0,
        "high clamp": unclamped > choices.highest_scale,
        "low clamp": unclamped < choices.lowest_scale,
        SCALE_RULE: np.ones(len(sample), bool),
    }


def _of_elements(sample: Sample, choices: Choices) -> dict[str, Array]:
    source, result = sample.conversion.source, sample.conversion.result
    everything = np.ones(sample.inputs.shape, bool)
    if not (is_real(source) or is_real(result)) or result.bits == 1:
        return {"values": everything}
    inputs, exact = np.abs(sample.numbers), np.abs(sample.unrounded(choices))
    special = ~np.isfinite(inputs)
    under_nan = (sample.scales == NAN_SCALE)[:, None]
    if sample.encodes:
        special = special.any(axis=1, keepdims=True) | under_nan
    elif sample.conversion.kind is CastKind.DECODE:
        special |= under_nan
    largest = choices.largest_element if isinstance(choices.largest_element, float) else result.largest
    conditions = {"NaN and Inf": special & everything, "overflow": exact > largest}
    small = inputs < smallest_normal(source)
    if isinstance(result, FloatFormat):
        conditions["zeros"] = exact < 2.0 ** (result.min_exponent - result.fraction_bits - 1)
        small = small | (exact < 2.0**result.min_exponent)
    steps = exact / spacing(exact, result)
    return conditions | {
        "subnormals": small & (inputs > 0),
        "rounding": steps != np.floor(steps),
        EXACT_VALUES: everything,
    }
