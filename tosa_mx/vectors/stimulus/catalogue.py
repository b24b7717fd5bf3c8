"""Lists the stimuli of a cast."""

from tosa_mx.designs import CastKind, Conversion
from tosa_mx.designs.converter import TOSA, Choices
from tosa_mx.vectors.stimulus.decoding import decoding_stimuli
from tosa_mx.vectors.stimulus.encoding import encoding_stimuli
from tosa_mx.vectors.stimulus.plain import plain_stimuli
from tosa_mx.vectors.stimulus.recipe import Stimulus


def stimuli(conversion: Conversion, choices: Choices = TOSA) -> list[Stimulus]:
    if conversion.kind is CastKind.DECODE:
        return decoding_stimuli(conversion)  # these try every code under every scale, whatever the design
    return (encoding_stimuli if conversion.kind is CastKind.ENCODE else plain_stimuli)(conversion, choices)
