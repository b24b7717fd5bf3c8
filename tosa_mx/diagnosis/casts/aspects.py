"""Sorts a converter's results by the behaviour that they test, so that each aspect is reported apart."""

import numpy as np

from tosa_mx.designs import count, smallest_normal
from tosa_mx.designs.converter import Choices, largest_element
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, spacing

SCALE_RULE, ROUNDING = "scale rule", "rounding"
_NAN_BLOCKS, _INFINITE_BLOCKS, _ZERO_BLOCKS = "blocks with NaN", "blocks with Inf", "zero blocks"
_HIGH_CLAMP, _LOW_CLAMP = "high clamp", "low clamp"
SCALE_ASPECTS = _NAN_BLOCKS, _INFINITE_BLOCKS, _ZERO_BLOCKS, _HIGH_CLAMP, _LOW_CLAMP, SCALE_RULE


class Aspects:
    """A mask of the scales, or of the elements, in each aspect. Every result is in exactly one."""

    def __init__(self, sample: Sample, choices: Choices) -> None:
        """Sort each scale and element of a converter's results into the one aspect that it tests.

        `scales` and `elements` then map an aspect's name to a mask. Only an encoder has aspects of scales.
        """
        self.scales = _made_exclusive(_scale_conditions(sample, choices)) if sample.encodes else {}
        self.elements = _made_exclusive(_element_conditions(sample, choices))

    def most_like(self, marked: Array) -> Array:
        """Return a mask of all the results in the aspect that most of the marked results belong to.

        Both masks have a row for each block, with a column for each element and a last one for the scale. If
        any scale is marked, the aspect is one of the scales, and otherwise one of the elements.
        """
        masks, columns = (self.scales, -1) if marked[:, -1].any() else (self.elements, slice(-1))
        aspect = np.zeros_like(marked)
        aspect[:, columns] = max(masks.values(), key=lambda mask: count(mask & marked[:, columns]))
        return aspect


def _made_exclusive(conditions: dict[str, Array]) -> dict[str, Array]:
    """Turn overlapping masks into disjoint ones, by keeping each entry only in the first mask that has it.

    The masks are returned under the same names, but in reverse order, so that the most general comes first.
    """
    masks = {}
    taken: Array = np.zeros((), bool)
    for name, condition in conditions.items():
        masks[name], taken = condition & ~taken, taken | condition
    return dict(reversed(masks.items()))


def _scale_conditions(sample: Sample, choices: Choices) -> dict[str, Array]:
    """Return, for each aspect of an encoder's scales, a mask of the blocks that test it.

    The masks overlap, and the most specific comes first. A block tests a clamp if the scale that `choices`
    gives it would lie beyond that clamp.
    """
    source, unclamped = sample.conversion.source, sample.chosen_scales(choices).unclamped
    assert isinstance(source, FloatFormat)
    maxima = np.abs(sample.input_values).max(axis=1)
    return {
        _NAN_BLOCKS: np.isnan(maxima),
        **({_INFINITE_BLOCKS: np.isinf(maxima)} if source.has_infinity else {}),
        _ZERO_BLOCKS: maxima == 0,
        _HIGH_CLAMP: unclamped > choices.highest_scale,
        _LOW_CLAMP: unclamped < choices.lowest_scale,
        SCALE_RULE: np.ones(len(sample), bool),
    }


def _element_conditions(sample: Sample, choices: Choices) -> dict[str, Array]:
    """Return, for each aspect of a converter's elements, a mask of the elements that test it.

    The masks overlap, and the most specific comes first. They depend on the input, and on its exact value
    after scaling under `choices`. A conversion that never rounds has a single aspect.
    """
    source, result = sample.conversion.source, sample.conversion.result
    everything = np.ones(sample.inputs.shape, bool)
    if not sample.conversion.rounds:
        return {"values": everything}
    inputs, exact = np.abs(sample.input_values), np.abs(sample.unrounded(choices))
    special = sample.has_specials[:, None] if sample.encodes else ~np.isfinite(inputs)
    special = special | (sample.scales == NAN_SCALE)[:, None] | np.isnan(exact)
    conditions = {"NaN and Inf": special, "overflow": exact > largest_element(choices, sample.conversion)}
    small = inputs < smallest_normal(source)
    if isinstance(result, FloatFormat):
        smallest_subnormal = 2.0 ** (result.min_exponent - result.fraction_bits)
        conditions["zeros"] = exact < smallest_subnormal / 2  # These round to zero.
        small = small | (exact < 2.0**result.min_exponent)
    in_last_places = exact / spacing(exact, result)
    return conditions | {
        "subnormals": small & (inputs > 0),
        ROUNDING: in_last_places != np.floor(in_last_places),
        "exact values": everything,
    }
