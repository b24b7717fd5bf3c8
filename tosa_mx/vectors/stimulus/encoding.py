"""Lists the stimuli of a cast to block-scaled."""

from collections.abc import Callable

from tosa_mx.designs import Conversion, tensor_of
from tosa_mx.designs.converter import Choices
from tosa_mx.numerics import Array, Tensor
from tosa_mx.vectors.stimulus.design_blocks import DesignBlocks
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.recipe import BLOCK_SHAPES, Stimulus

# The deprecated cast has the same arithmetic, so it gets only a sample of these large cases.
_SAMPLED_IF_DEPRECATED = ("thresholds", "ties", "maxima", "sticky-bits")
_SAMPLE_STRIDE = 5  # shares no factor with the periods of lanes, signs or neighbours


def encoding_stimuli(conversion: Conversion, choices: Choices) -> list[Stimulus]:
    blocks = DesignBlocks(conversion, choices)
    source = blocks.source

    def stimulus(make: Callable[[Draws], Array], rank: int, purpose: str, seeded: bool = False) -> Stimulus:
        name, stride = make.__name__.replace("_", "-"), 1
        if conversion.deprecated and name in _SAMPLED_IF_DEPRECATED:
            purpose, stride = f"a sample of: {purpose}", _SAMPLE_STRIDE

        def operand(draws: Draws) -> Tensor:
            return tensor_of(make(draws)[::stride], source)

        return Stimulus(name, purpose, operand, BLOCK_SHAPES[rank], seeded)

    stimuli = [
        stimulus(blocks.thresholds, 4, "the maximum below, at and above the threshold of every scale"),
        stimulus(blocks.lanes, 2, "the maximum in each lane, among small elements and among close rivals"),
        stimulus(blocks.ties, 2, "every rounding tie and its neighbours, in each lane and under each scale"),
    ]
    if source.bits == 8:
        stimuli += [stimulus(blocks.every_pair, 1, "every finite code as maximum, beside every smaller one")]
    else:
        stimuli += [
            stimulus(blocks.maxima, 1, "maxima where other scale rules step, or one bit off the threshold"),
            stimulus(blocks.sticky_bits, 2, "values one bit off a tie, which double rounding would move"),
            stimulus(blocks.subnormals, 3, "subnormal inputs, and elements ever further below the maximum"),
        ]
    if source.bits == 16 and not conversion.deprecated:
        stimuli += [stimulus(blocks.every_code, 2, "every finite input code, among others of its size")]
    stimuli += [
        stimulus(blocks.zeros, 2, "zero blocks, signed zeros and lone smallest values, in each lane"),
        stimulus(blocks.nan, 4, "NaNs of every kind in each lane, between finite blocks"),
    ]
    if source.has_infinity:
        stimuli += [stimulus(blocks.infinities, 2, "+Inf and -Inf in each lane, between finite blocks")]
    stimuli += [stimulus(make, 2, purpose) for make, purpose in blocks.extra_cases()]
    if not conversion.deprecated:
        stimuli += [stimulus(blocks.gaussian, 6, "Gaussian data", seeded=True)]
    return [
        *stimuli,
        stimulus(blocks.heavy_tailed, 5, "heavy-tailed data, of a new size in each block", seeded=True),
        stimulus(blocks.constant, 3, "an operand that is a constant", seeded=True)._replace(constant=True),
    ]
