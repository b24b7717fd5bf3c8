"""Blocks for what a design does and TOSA does not. TOSA's own design calls for none of them."""

from collections.abc import Callable, Iterator

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, in_every_lane, nearest_codes, values_of
from tosa_mx.designs.converter import NARROWINGS, TOSA, unclamped_bytes
from tosa_mx.numerics import DIRECTED, Array, exponent_of, power_of_two
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.encoding_blocks import Blocks
from tosa_mx.vectors.stimulus.magnitudes import (
    NEIGHBOURS,
    around,
    both_signs,
    levels,
    magnitudes_below,
    single_bits,
    ties,
)
from tosa_mx.vectors.stimulus.recipe import LEVELS_PURPOSE

_BRACKET_POINTS = 1024  # a first suite leaves 2^16 values in a bracket at most, so two more leave one
_AROUND_A_CLAMP = np.arange(-8, 9)  # exponents
_STEP_ARITHMETIC = "ratio_type", "log2_type", "maximum_through"
_CLAMPS = "lowest_scale", "highest_scale", "below_lowest", "above_highest", "clamped_elements"


class DesignBlocks(Blocks):
    def called_for(self) -> Iterator[tuple[Callable[[Draws], Array], str]]:
        """The cases that the design needs, each with its purpose."""
        choices = self.choices
        if self._departs(*_STEP_ARITHMETIC):
            yield self.steps, "the maximum on either side of each step, where the design's arithmetic puts it"
        if choices.scale_rule_bracket:
            yield self.step_search, "maxima across the range in which the scale is known to step"
        if self._departs(*_CLAMPS):
            yield self.clamps, "ties under the design's lowest and highest scales, and blocks past them"
        if self.source.bits == 8:
            return  # every pair of codes is there already
        if self.top < levels(self.value)[1]:
            return  # the scale is so high that every element vanishes
        if self.threshold > self.value.largest * 1.01 and self._departs("scale_rule", "scale_offset"):
            yield self.saturation, "elements from the largest up to the threshold, in each lane"
        elif self._departs("largest_element"):
            yield self.saturation, "elements from the design's largest up to the threshold, in each lane"
        if choices.rounding in DIRECTED:
            yield self.levels, LEVELS_PURPOSE
        if choices.tie_window:
            yield self.tie_search, "elements on either side of the edge of the design's window around a tie"

    def steps(self, draws: Draws) -> Array:
        """Bisects for the first maximum of each scale."""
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
        # The binade is one that the source has in full, and as far from the design's clamps as can be.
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
        sizes = np.linspace(min(largest, self.threshold), self.threshold, 5) * 2.0**self.home
        last = around(self.threshold * 2.0**self.home, self.source)[0]
        magnitudes = np.minimum(around(sizes, self.source).reshape(-1), last)
        block = np.resize(both_signs(magnitudes, self.source), LANE_COUNT)
        return in_every_lane(block[None])

    def levels(self, draws: Draws) -> Array:
        every = levels(self.value)[1:] * 2.0**self.home
        bits = single_bits(self.source.fraction_bits)
        near = np.unique(around(every, self.source))
        deep = np.unique(around(every[[0, 1, -3, -2]], self.source, np.concatenate([bits, -bits])))
        blocks = [self._anchored(both_signs(part, self.source), self.home) for part in (near, deep)]
        return in_every_lane(np.concatenate(blocks))

    def tie_search(self, draws: Draws) -> Array:
        """The first two ties have the finest distances, and round opposite ways."""
        low, high = self.choices.tie_window_bracket or (self.choices.tie_window,) * 2
        unit, parts = 2.0**self.home, []
        for number, tie in enumerate(ties(self.value)):
            for side in (-1, 1):
                sizes = np.sort(tie + side * np.array([low, high])).clip(0) * unit
                ends = magnitudes_below(sizes, self.source)
                parts += [(ends[:, None] + NEIGHBOURS).reshape(-1), *([_spread(*ends)] if number < 2 else [])]
        magnitudes = np.unique(np.concatenate(parts).clip(0))
        return self._scattered(self._anchored(both_signs(magnitudes, self.source), self.home))

    def _departs(self, *keys: str) -> bool:
        return any(getattr(self.choices, key) != getattr(TOSA, key) for key in keys)


def _spread(first: int, last: int) -> Array:
    """Both ends, and magnitudes evenly between them."""
    return np.unique(first + (last - first) * np.arange(_BRACKET_POINTS + 1) // _BRACKET_POINTS)
