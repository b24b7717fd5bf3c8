"""What a design allows where a choice is "any".

An open key about special values or clamps frees the results that it affects: they are not judged. Any other
open key is tried with each of its values, and a block is allowed if one of them gives the whole block. The
exception is a key whose `any_of` lists the extreme values, such as rounding down and rounding up. Each
element may then follow any of those, which covers every value in between.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import product

import numpy as np

from tosa_mx.designs.codes import codes_of
from tosa_mx.designs.comparison import differences, lane_values
from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.designs.converter.casting import convert, lane_sources
from tosa_mx.designs.converter.choices import KEYS, Choices
from tosa_mx.designs.converter.scales import NO_SCALE, block_maxima, unclamped_bytes
from tosa_mx.numerics import NAN_SCALE, Array, Tensor


def _ways(open_keys: Iterable[str]) -> dict[str, tuple[str | bool, ...]]:
    """Return the values to try for each open key, leaving out the keys that free their results instead."""
    return {key: KEYS[key].any_of or KEYS[key].words for key in sorted(open_keys) if KEYS[key].any_of != ()}


def way_count(open_keys: Iterable[str]) -> int:
    """Return how many combinations of values must be tried when these keys are open."""
    return math.prod(map(len, _ways(open_keys).values()))


def leaves_open(declared: Choices, choices: Choices, keys: Collection[str]) -> bool:
    """Return whether the design allows the values that `choices` has for these keys.

    An open clamp frees only the blocks that reach TOSA's clamp, so it may lie at most one byte further in.
    """
    too_high = "lowest_scale" in keys and choices.lowest_scale > declared.lowest_scale + 1
    too_low = "highest_scale" in keys and choices.highest_scale < declared.highest_scale - 1
    return declared.open.issuperset(keys) and not (too_high or too_low)


def deviations(
    choices: Choices, conversion: Conversion, operand: Tensor, expected: Tensor, actual: Tensor
) -> Array:
    """Return a mask of the results that differ from the expected ones in a way that the design forbids."""
    wrong = differences(conversion, expected, actual)
    if not (choices.open and wrong.any()):
        return wrong
    with np.errstate(all="ignore"):
        free_scales, free_elements = _freed(choices, conversion, lane_values(conversion, operand))

    def missed_by(variant: Choices) -> Array:
        """Return a mask of the judged results that are not those of a converter with these choices."""
        result = expected if variant == choices else convert(variant, conversion, operand)
        if result.scales is None or actual.scales is None:
            return np.asarray(differences(conversion, result, actual) & ~free_elements)
        wanted, got = result.scales.reshape(-1), actual.scales.reshape(-1)
        # A zero block under the NaN scale would no longer be zero.
        is_free = free_scales & ((got != NAN_SCALE) | free_elements.all(axis=1))
        same_scales = Tensor(result.element, codes_of(result), actual.scales)
        missed = differences(conversion, same_scales, actual) & ~free_elements
        return np.asarray(missed | ((wanted != got) & ~is_free)[:, None])

    by_element = {key for key in choices.open if KEYS[key].any_of}
    for variant in _variants(choices, choices.open - by_element):
        missed = np.logical_and.reduce([missed_by(each) for each in _variants(variant, by_element)])
        is_closer = missed.sum(axis=1) < wrong.sum(axis=1)
        wrong[is_closer] = missed[is_closer]
        if not wrong.any():
            break
    return wrong


def _variants(choices: Choices, open_keys: Iterable[str]) -> Iterator[Choices]:
    """Yield the choices themselves, and then with each other combination of values of these open keys."""
    yield choices
    ways = _ways(open_keys)
    for words in product(*ways.values()):
        if (other := choices.changed(dict(zip(ways, words, strict=True)))) != choices:
            yield other


def _freed(choices: Choices, conversion: Conversion, values: Array) -> tuple[Array, Array]:
    """Return masks of the blocks whose scale is not judged, and of the elements that are not judged."""

    def if_open(mask: Array, *keys: str) -> Array:
        return mask & (not choices.open.isdisjoint(keys))

    nans, infinities = np.isnan(values), np.isinf(values)
    elements = if_open(nans, "nan", "nan_scale") | if_open(infinities, "infinity", "infinity_scale")
    blocks = np.asarray(elements.any(axis=1))
    if conversion.kind is CastKind.ENCODE:
        special = nans | infinities
        is_special = np.asarray(special.any(axis=1))
        unclamped = unclamped_bytes(choices, conversion, block_maxima(choices, values))
        is_zero = (unclamped == NO_SCALE) & ~values.any(axis=1)
        low, high = choices.lowest_scale, choices.highest_scale
        past_clamps = if_open(unclamped < low, "below_lowest") | if_open(unclamped <= low, "lowest_scale")
        past_clamps |= if_open(unclamped > high, "above_highest")
        past_clamps |= if_open(unclamped >= high, "highest_scale")
        blocks |= past_clamps & ~is_special & ~is_zero
        elements = blocks[:, None] | if_open(special, "special_elements")
        elements |= if_open(is_special[:, None] & ~special, "beside_specials")
        blocks = blocks | if_open(is_zero, "zero_block_scale", "lowest_scale")
    if choices.lane_order != "in-order":
        elements = elements[:, lane_sources(choices.lane_order, conversion.lanes)]
    return blocks, elements
