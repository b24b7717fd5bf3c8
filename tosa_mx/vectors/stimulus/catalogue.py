"""The cases of each kind of conversion."""

from tosa_mx.designs import CastKind, Conversion
from tosa_mx.designs.converter import TOSA, Choices
from tosa_mx.vectors.stimulus.decoding import decoding_stimuli
from tosa_mx.vectors.stimulus.encoding import encoding_stimuli
from tosa_mx.vectors.stimulus.plain import plain_stimuli
from tosa_mx.vectors.stimulus.recipe import Stimulus


def stimuli(conversion: Conversion, choices: Choices = TOSA) -> list[Stimulus]:
    if conversion.kind is CastKind.DECODE:
        return decoding_stimuli(conversion)  # every code under every scale leaves a design nothing to add
    return (encoding_stimuli if conversion.kind is CastKind.ENCODE else plain_stimuli)(conversion, choices)
