"""Sorts a converter's results by the behaviour that they test, so that each aspect is reported apart."""

import numpy as np

from tosa_mx.designs import count, smallest_normal
from tosa_mx.designs.converter import Choices, largest_element
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, spacing

SCALE_RULE, ROUNDING = "scale rule", "rounding"


class Aspects:
    """A mask of the scales, or of the elements, in each aspect. Every result is in exactly one."""

    def __init__(self, sample: Sample, choices: Choices) -> None:
        self.scales = _made_exclusive(_scale_conditions(sample, choices)) if sample.encodes else {}
        self.elements = _made_exclusive(_element_conditions(sample, choices))

    def most_like(self, marked: Array) -> Array:
        """Return a mask of the aspect that has most of the marked scales, or else most marked elements.

        Both masks have a column for each element of a block, and a last column for its scale.
        """
        masks, columns = (self.scales, -1) if marked[:, -1].any() else (self.elements, slice(-1))
        aspect = np.zeros_like(marked)
        aspect[:, columns] = max(masks.values(), key=lambda mask: count(mask & marked[:, columns]))
        return aspect


def _made_exclusive(conditions: dict[str, Array]) -> dict[str, Array]:
    """Give each result to the first condition that it meets, and return the masks, most general first."""
    masks = {}
    taken: Array = np.zeros((), bool)
    for name, condition in conditions.items():
        masks[name], taken = condition & ~taken, taken | condition
    return dict(reversed(masks.items()))


def _scale_conditions(sample: Sample, choices: Choices) -> dict[str, Array]:
    """Return the condition for each aspect of an encoder's scales, most specific first."""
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


def _element_conditions(sample: Sample, choices: Choices) -> dict[str, Array]:
    """Return the condition for each aspect of the elements, most specific first."""
    source, result = sample.conversion.source, sample.conversion.result
    everything = np.ones(sample.inputs.shape, bool)
    if not sample.conversion.rounds:
        return {"values": everything}
    inputs, exact = np.abs(sample.numbers), np.abs(sample.unrounded(choices))
    special = sample.has_specials[:, None] if sample.encodes else ~np.isfinite(inputs)
    special = special | (sample.scales == NAN_SCALE)[:, None] | np.isnan(exact)
    conditions = {"NaN and Inf": special, "overflow": exact > largest_element(choices, sample.conversion)}
    small = inputs < smallest_normal(source)
    if isinstance(result, FloatFormat):
        conditions["zeros"] = exact < 2.0 ** (result.min_exponent - result.fraction_bits - 1)
        small = small | (exact < 2.0**result.min_exponent)
    steps = exact / spacing(exact, result)
    return conditions | {
        "subnormals": small & (inputs > 0),
        ROUNDING: steps != np.floor(steps),
        "exact values": everything,
    }
