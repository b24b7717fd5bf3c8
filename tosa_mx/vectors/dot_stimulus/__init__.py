"""Builds the operands of the dot-product cases."""

from tosa_mx.vectors.dot_stimulus.appendix import TEST_SETS
from tosa_mx.vectors.dot_stimulus.catalogue import DotStimulus, dot_stimuli
from tosa_mx.vectors.dot_stimulus.shapes import is_shape_case
