"""The operands of the cases, and what each is meant to expose."""

from tosa_mx.vectors.stimulus.catalogue import stimuli
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.magnitudes import binades, magnitudes_below
from tosa_mx.vectors.stimulus.recipe import Stimulus
