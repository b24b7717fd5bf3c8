"""Runs checked models. `walk` traverses the graph, and `kernels` computes each operator."""

from tosa_mx.interpreter.hook import Hook, OperationCounter, Site
from tosa_mx.interpreter.instruction import unrounded
from tosa_mx.interpreter.per_model import remembered
from tosa_mx.interpreter.scale_rule import scale_rule_of
from tosa_mx.interpreter.walk import Settings, execute, handed_over, steps
