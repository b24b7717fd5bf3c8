"""Builds the extra blocks that test a design's own choices. TOSA's design needs none of them."""

from collections.abc import Callable, Iterator

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, values_of
from tosa_mx.designs.converter import NARROWINGS, TOSA, unclamped_bytes
from tosa_mx.numerics import DIRECTED, Array, exponent_of, power_of_two
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.encoding_blocks import Blocks
from tosa_mx.vectors.stimulus.lanes import in_every_lane
from tosa_mx.vectors.stimulus.magnitudes import (
    NEIGHBOURS,
    around,
    both_signs,
    levels,
    magnitudes_below,
    nearest_codes,
    single_bits,
    ties,
)
from tosa_mx.vectors.stimulus.recipe import LEVELS_PURPOSE

_BRACKET_POINTS = 1024  # enough to narrow a bracket of 2^16 values to one value in two suites
_AROUND_A_CLAMP = np.arange(-8, 9)  # the offsets of the scales that are tried around a clamp
_STEP_ARITHMETIC = "ratio_type", "log2_type", "maximum_through"
_CLAMPS = "lowest_scale", "highest_scale", "below_lowest", "above_highest", "clamped_elements"


class DesignBlocks(Blocks):
    def extra_cases(self) -> Iterator[tuple[Callable[[Draws], Array], str]]:
        """Yield the method and the purpose of each extra case that the design needs."""
        choices = self.choices
        if self._differs_from_tosa(*_STEP_ARITHMETIC):
            yield self.steps, "the maximum on either side of each step, where the design's arithmetic puts it"
        if choices.scale_rule_bracket:
            yield self.step_search, "maxima across the range in which the scale is known to step"
        if self._differs_from_tosa(*_CLAMPS):
            yield self.clamps, "ties under the design's lowest and highest scales, and blocks past them"
        if self.source.bits == 8:
            return  # the case `every-pair` already has every pair of codes
        if self.anchor_value < levels(self.value)[1]:
            return  # the scale is so high that every element vanishes
        if self.threshold > self.value.largest * 1.01 and self._differs_from_tosa(
            "scale_rule", "scale_offset"
        ):
            yield self.saturation, "elements from the largest up to the threshold, in each lane"
        elif self._differs_from_tosa("largest_element"):
            yield self.saturation, "elements from the design's largest up to the threshold, in each lane"
        if choices.rounding in DIRECTED:
            yield self.levels, LEVELS_PURPOSE
        if choices.tie_window:
            yield self.tie_search, "elements on either side of the edge of the design's window around a tie"

    def steps(self, draws: Draws) -> Array:
        """Return blocks on either side of the smallest maximum of each scale, which is found by bisection."""
        wanted = self.scales + E8M0.bias + self.choices.scale_offset - self._rule.scale_offset
        below, above = np.zeros_like(wanted), np.full_like(wanted, self.source.largest_code)
        for _ in range(self.source.bits):
            middle = (below + above) // 2
            with np.errstate(all="ignore"):
                maxima = NARROWINGS[self.choices.maximum_through](values_of(middle, self.source))
                reached = unclamped_bytes(self.choices, self.conversion, maxima) >= wanted
            below, above = np.where(reached, below, middle), np.where(reached, middle, above)
        maxima = self._either_sign(np.column_stack([below, above]).reshape(-1), draws)
        return self._scattered(self._filled(maxima, draws))

    def step_search(self, draws: Draws) -> Array:
        # Use a binade in which the source is normal, as far as possible from the design's clamps.
        middle = (self.choices.lowest_scale + self.choices.highest_scale) // 2 - E8M0.bias
        exponent = (exponent_of(self.threshold) + middle).clip(
            self.source.min_exponent, self.source.max_exponent
        )
        ends = magnitudes_below(np.array(self.choices.scale_rule_bracket) * 2.0**exponent, self.source)
        maxima = self._either_sign(_spread(*ends).clip(1), draws)
        return self._scattered(self._filled(maxima, draws))

    def clamps(self, draws: Draws) -> Array:
        parts = []
        for byte in (self.choices.lowest_scale, self.choices.highest_scale):
            scale = min(max(byte - E8M0.bias, self.lowest), self.highest)
            near = np.unique(around(ties(self.value) * 2.0**scale, self.source))
            sizes = self.threshold * power_of_two(scale + _AROUND_A_CLAMP.repeat(4))[:, None]
            past = nearest_codes(draws.gaussian((len(sizes), LANE_COUNT)) * sizes / 4, self.source)
            parts += [self._anchored(both_signs(near, self.source), scale), past]
        return self._scattered(np.concatenate(parts))

    def saturation(self, draws: Draws) -> Array:
        given = self.choices.largest_element
        largest = min(given, self.value.largest) if isinstance(given, float) else self.value.largest
        sizes = np.linspace(min(largest, self.threshold), self.threshold, 5) * 2.0**self.base_scale
        last = around(self.threshold * 2.0**self.base_scale, self.source)[0]
        magnitudes = np.minimum(around(sizes, self.source).reshape(-1), last)
        block = np.resize(both_signs(magnitudes, self.source), LANE_COUNT)
        return in_every_lane(block[None])

    def levels(self, draws: Draws) -> Array:
        every = levels(self.value)[1:] * 2.0**self.base_scale
        bits = single_bits(self.source.fraction_bits)
        near = np.unique(around(every, self.source))
        deep = np.unique(around(every[[0, 1, -3, -2]], self.source, np.concatenate([bits, -bits])))
        blocks = [self._anchored(both_signs(part, self.source), self.base_scale) for part in (near, deep)]
        return in_every_lane(np.concatenate(blocks))

    def tie_search(self, draws: Draws) -> Array:
        """Probe the edges of each tie's window, most finely at the first two, which round opposite ways."""
        low, high = self.choices.tie_window_bracket or (self.choices.tie_window,) * 2
        unit, parts = 2.0**self.base_scale, []
        for number, tie in enumerate(ties(self.value)):
            for side in (-1, 1):
                sizes = np.sort(tie + side * np.array([low, high])).clip(0) * unit
                ends = magnitudes_below(sizes, self.source)
                parts += [(ends[:, None] + NEIGHBOURS).reshape(-1), *([_spread(*ends)] if number < 2 else [])]
        magnitudes = np.unique(np.concatenate(parts).clip(0))
        return self._scattered(self._anchored(both_signs(magnitudes, self.source), self.base_scale))

    def _differs_from_tosa(self, *keys: str) -> bool:
        return any(getattr(self.choices, key) != getattr(TOSA, key) for key in keys)


def _spread(first: int, last: int) -> Array:
    """Return evenly spaced magnitudes from the first to the last, inclusive."""
    return np.unique(first + (last - first) * np.arange(_BRACKET_POINTS + 1) // _BRACKET_POINTS)
