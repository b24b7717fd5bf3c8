"""Builds the blocks that test a cast to block-scaled.

Most have an *anchor*: an element that is the block's maximum and so pins its scale, while the other 31
probe the rounding under that scale. Thresholds and scales are the design's.
"""

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, LANES, Conversion, values_of
from tosa_mx.designs.converter import Choices, limit, unclamped_bytes
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, power_of_two
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.lanes import in_every_lane, rolled, rows_of
from tosa_mx.vectors.stimulus.magnitudes import (
    around,
    binades,
    both_signs,
    levels,
    magnitudes_below,
    nan_magnitudes,
    near_ties,
    nearest_codes,
    signed,
    single_bits,
    ties,
)

_OTHERS = LANE_COUNT - 1
_PAST_THE_CLAMP = 3  # how many binades below the lowest scale are tried
_LARGEST_OFFSET = 16  # a larger scale offset leaves no element worth probing


class Blocks:
    """Each public method returns the input codes of the case of that name, with a block in each row."""

    def __init__(self, conversion: Conversion, choices: Choices) -> None:
        assert isinstance(conversion.source, FloatFormat)
        self.source, self.value = conversion.source, conversion.result
        self.conversion, self.choices = conversion, choices
        # The threshold is the maximum at which the design's scale rule steps up, in exact arithmetic.
        offset = min(max(choices.scale_offset, -_LARGEST_OFFSET), _LARGEST_OFFSET)
        self._rule = choices.changed({"ratio_type": "exact", "log2_type": "exact", "scale_offset": offset})
        bound = limit(self._rule, conversion)
        self.threshold = bound.value * 2.0**-offset
        # An anchor is the largest element, unless the rule would give that the next scale.
        is_pinned = self._scale_of_values(np.array([self.value.largest]))[0] == 0
        self.anchor_value = self.value.largest if is_pinned else self.threshold * (1 - 2.0**-9)
        self.lowest, self.highest = self._scale_of(np.array([1, self.source.largest_code])).tolist()
        self.scales = np.arange(self.lowest, self.highest + 1)  # each exponent that an input can give
        self.base_scale = min(0, self.highest - 1)  # here the source has bits to spare
        self.binades = binades(self.source)

    def thresholds(self, draws: Draws) -> Array:
        exponents = np.arange(self.lowest - _PAST_THE_CLAMP, self.highest + 1)
        rising = around(self.threshold * power_of_two(exponents), self.source).reshape(-1)
        # Jumps of each size, down and back up, expose logic that remembers the previous scale.
        jumps = self._anchor(self.highest - np.column_stack([LANES * 0, LANES])[:16].reshape(-1)).clip(1)
        maxima = np.concatenate(
            [rising, signed(rising[::-1], True, self.source), both_signs(jumps, self.source)]
        )
        return self._scattered(self._filled(maxima, draws))

    def maxima(self, draws: Draws) -> Array:
        """Try maxima at which other scale rules step, and those that are one bit off the threshold."""
        source, some_scales = self.source, np.append(self.scales[::16], self.scales[[1, 2, -2, -1]])
        bits = single_bits(source.fraction_bits)
        off_by_a_bit = around(self.threshold * 2.0**self.base_scale, source, np.concatenate([bits, -bits]))
        significands = 1 + np.arange(128) / 128
        magnitudes = np.concatenate(
            [
                magnitudes_below(self.binades, source),
                around(self.binades[::4], source, np.array([-1, 1])),
                around(self.value.largest * power_of_two(some_scales), source),
                magnitudes_below(
                    significands * draws.choice(self.binades[source.fraction_bits :], 128), source
                ),
            ],
            axis=None,
        )
        maxima = np.append(self._either_sign(magnitudes, draws), both_signs(off_by_a_bit, source))
        return self._scattered(np.concatenate([self._filled(maxima, draws), self._close_maxima(draws)]))

    def lanes(self, draws: Draws) -> Array:
        source = self.source
        below, at, above = around(self.threshold * 2.0**self.base_scale, source)
        maxima = both_signs(np.array([below, at, above, source.largest_code]), source)
        small = draws.below(64, (len(maxima), _OTHERS)) * self.threshold * 2.0 ** (self.base_scale - 8)
        among_small = np.column_stack([maxima, self._either_sign(magnitudes_below(small, source), draws)])
        # The other elements are just below the threshold, so a wrong comparison makes the scale too low.
        pairs = [(top, other) for top in self._two_signs(above) for other in self._two_signs(below)]
        among_close = np.array([[top] + [other] * _OTHERS for top, other in pairs])
        all_equal = np.repeat(maxima[:, None], LANE_COUNT, axis=1)
        return np.concatenate([in_every_lane(np.concatenate([among_small, among_close])), all_equal])

    def ties(self, draws: Draws) -> Array:
        def near(scale: int) -> Array:
            magnitudes = np.unique(around(ties(self.value) * 2.0**scale, self.source))
            return self._anchored(both_signs(magnitudes, self.source), scale)

        # Each scale gets ties that round down and up, and the values next to them.
        scales = self.scales[:, None]
        chosen = draws.choice(ties(self.value), (len(scales), _OTHERS)) * power_of_two(scales)
        exact = magnitudes_below(chosen, self.source)
        beside = (exact + np.where(draws.flags(exact.shape), 1, -1)).clip(0)
        under_each = [
            self._beside_anchors(self._either_sign(part, draws), self.scales) for part in (exact, beside)
        ]
        at_the_ends = [near(scale) for scale in (self.lowest, self.lowest + 1, self.highest)]
        return np.concatenate(
            [in_every_lane(near(self.base_scale)), self._scattered(np.concatenate(under_each + at_the_ends))]
        )

    def sticky_bits(self, draws: Draws) -> Array:
        def near(tie_values: Array, scale: int) -> Array:
            magnitudes = near_ties(tie_values, self.source, self.value, 2.0**scale)
            return self._anchored(draws.shuffled(both_signs(magnitudes, self.source)), scale)

        every = ties(self.value)
        # Two ties from each end cover rounding up and down, for both subnormal and normal elements.
        ends = every[[0, 1, -2, -1]]
        elsewhere = [
            near(every, self.base_scale),
            *(near(ends, scale) for scale in (self.lowest, self.highest)),
        ]
        # The first tie has the most bits below it. Under each scale, set each of those bits alone.
        first_ties = magnitudes_below(every[0] * power_of_two(self.scales), self.source)
        lifted = first_ties[:, None] + np.resize(single_bits(self.source.fraction_bits), _OTHERS)
        elsewhere.append(self._beside_anchors(self._either_sign(lifted, draws), self.scales))
        return np.concatenate(
            [in_every_lane(near(ends, self.base_scale)), self._scattered(np.concatenate(elsewhere))]
        )

    def subnormals(self, draws: Draws) -> Array:
        source = self.source
        leading = single_bits(source.fraction_bits + 1)
        maxima = np.concatenate([leading, leading + 1, leading * 3 // 2, leading * 2 - 1])
        smaller = draws.below(maxima[:, None] + 1, (len(maxima), _OTHERS))
        among_subnormals = self._either_sign(np.column_stack([maxima, smaller]), draws)
        # A shift count that is too narrow wraps around, so an element that should vanish does not.
        falling = both_signs(around(self.binades, source, np.array([-1, 0])).reshape(-1), source)
        far_below = [
            self._anchored(falling, scale) for scale in (self.highest, self.base_scale, self.lowest + 8)
        ]
        lone = np.append(leading[-1] - 1, self._either_sign(draws.below(leading[-1], _OTHERS), draws))
        return np.concatenate(
            [self._scattered(np.concatenate([among_subnormals, *far_below])), in_every_lane(lone[None])]
        )

    def every_code(self, draws: Draws) -> Array:
        codes = draws.shuffled(both_signs(np.arange(self.source.largest_code + 1), self.source))
        exponent_fields = (codes & ~self.source.sign_bit) >> self.source.fraction_bits
        return draws.shuffled(rows_of(codes[np.argsort(exponent_fields.astype(np.uint8), kind="stable")]))

    def every_pair(self, draws: Draws) -> Array:
        blocks = []
        for maximum in range(1, self.source.largest_code + 1):
            others = rows_of(draws.shuffled(both_signs(np.arange(maximum + 1), self.source)), _OTHERS)
            others = others if len(others) > 1 else np.tile(others, (2, 1))
            anchors = signed(np.array(maximum), np.arange(len(others)) % 2, self.source)
            blocks.append(np.column_stack([anchors, others]))
        return self._scattered(draws.shuffled(np.concatenate(blocks)))

    def zeros(self, draws: Draws) -> Array:
        sign = self.source.sign_bit
        one = int(magnitudes_below(1.0, self.source))
        lone = np.zeros((4, LANE_COUNT), np.int64)
        lone[:, 0] = sign, 1, sign | 1, one
        lone[-1, 1::2] = sign
        uniform = np.stack([LANES * 0, LANES * 0 + sign, LANES % 2 * sign])
        return np.concatenate(
            [self._between_finite(np.repeat(uniform, 2, axis=0), draws), in_every_lane(lone)]
        )

    def nan(self, draws: Draws) -> Array:
        nans = both_signs(nan_magnitudes(self.source), self.source)
        # A NaN must take priority over an infinity in the same block.
        neighbour = self.source.largest_code + self.source.has_infinity
        return self._with_specials(nans, nans[[0, -1]], neighbour, draws)

    def infinities(self, draws: Draws) -> Array:
        infinities = self._two_signs(self.source.largest_code + 1)
        return self._with_specials(infinities[:0], infinities, self.source.largest_code, draws)

    def gaussian(self, draws: Draws) -> Array:
        return nearest_codes(draws.gaussian((64, LANE_COUNT)), self.source)

    def heavy_tailed(self, draws: Draws, count: int = 80) -> Array:
        sizes = draws.choice(self.binades[self.source.fraction_bits : -3], (count, 1))
        return nearest_codes(draws.heavy_tailed((count, LANE_COUNT)) * sizes, self.source)

    def constant(self, draws: Draws) -> Array:
        return self.heavy_tailed(draws, 6)

    def _scale_of(self, codes: Array) -> Array:
        """Return the exponent of the scale that the design's rule gives to each of these maxima."""
        return self._scale_of_values(np.abs(values_of(codes, self.source)))

    def _scale_of_values(self, maxima: Array) -> Array:
        with np.errstate(all="ignore"):
            scale_bytes = unclamped_bytes(self._rule, self.conversion, maxima).clip(0, E8M0.largest_code)
        return np.where(np.isfinite(maxima), scale_bytes, NAN_SCALE) - E8M0.bias

    def _two_signs(self, magnitude: int) -> Array:
        return both_signs(np.array([magnitude]), self.source)

    def _either_sign(self, magnitudes: Array, draws: Draws) -> Array:
        return signed(magnitudes, draws.flags(magnitudes.shape), self.source)

    def _filled(self, maxima: Array, draws: Draws) -> Array:
        """Fill a block for each maximum with elements that are exact or vanish, and so test no rounding."""
        scales = power_of_two(self._scale_of(maxima))[:, None]
        room = np.searchsorted(levels(self.value), np.abs(values_of(maxima, self.source))[:, None] / scales)
        others = levels(self.value)[draws.below(room, (len(maxima), _OTHERS))] * scales
        magnitudes = magnitudes_below(others, self.source)
        negligible = np.minimum(ties(self.value)[0] * scales, np.abs(values_of(maxima, self.source))[:, None])
        vanishing = magnitudes[:, ::4]
        vanishing[:] = draws.below(magnitudes_below(negligible, self.source), vanishing.shape)
        return np.column_stack([maxima, self._either_sign(magnitudes, draws)])

    def _close_maxima(self, draws: Draws) -> Array:
        """Return blocks whose other elements lack one bit of the maximum: a bit that decides the scale."""
        on_threshold = magnitudes_below(
            self.threshold * power_of_two([[self.base_scale], [self.base_scale - 1]]), self.source
        )
        bits = single_bits(self.source.bits - 1)
        tops, runners_up = on_threshold | bits, on_threshold & ~bits
        decisive = (tops <= self.source.largest_code) & (self._scale_of(tops) != self._scale_of(runners_up))
        pairs = np.column_stack([tops[decisive], *[runners_up[decisive]] * _OTHERS])
        return both_signs(np.repeat(pairs, 2, axis=0), self.source)

    def _anchored(self, codes: Array, scale: int) -> Array:
        """Return blocks with the given scale, which hold those of the codes that are small enough for it."""
        fitting = codes[(codes & ~self.source.sign_bit) <= self._anchor(np.array(scale))]
        others = rows_of(fitting, _OTHERS)
        return self._beside_anchors(others, np.full(len(others), scale))

    def _anchor(self, scales: Array) -> Array:
        """Return the magnitude of the anchor that pins each scale."""
        return magnitudes_below(self.anchor_value * power_of_two(scales), self.source)

    def _beside_anchors(self, others: Array, scales: Array) -> Array:
        """Put an anchor first in each row, and lower any other element that would exceed it."""
        anchors, sign = self._anchor(scales), self.source.sign_bit
        others = np.minimum(others & ~sign, anchors[:, None]) | (others & sign)
        return np.column_stack([signed(anchors, np.arange(len(anchors)) % 2, self.source), others])

    def _scattered(self, blocks: Array) -> Array:
        """Rotate each block one lane further than the last, so that the first element visits every lane."""
        return rolled(blocks, np.arange(len(blocks)))

    def _between_finite(self, blocks: Array, draws: Draws) -> Array:
        """Follow each block with an ordinary one, which shows any state that it leaves behind."""
        maxima = self._either_sign(1 + draws.below(self.source.largest_code, len(blocks)), draws)
        return rows_of(np.hstack([blocks, self._scattered(self._filled(maxima, draws))]))

    def _with_specials(self, once: Array, everywhere: Array, neighbour: int, draws: Draws) -> Array:
        """Return blocks with a special value: each of `once` in one lane, and each of `everywhere` in all."""
        specials = np.concatenate([np.repeat(everywhere, LANE_COUNT), once])
        single = self._filled(1 + draws.below(self.source.largest_code, len(specials)), draws)
        single[:, 0] = specials
        first, second = everywhere
        crowded = np.zeros((8, LANE_COUNT), np.int64)
        crowded[:6, :2] = (
            (first, 0),
            (second, 0),
            (first, first),
            (first, second),
            (first, neighbour),
            (neighbour, second),
        )
        crowded[6:] = everywhere[:, None]
        return self._between_finite(np.concatenate([self._scattered(single), crowded]), draws)
