"""Runs checked models. `walk` goes through the graph and `kernels` computes each operator."""

from tosa_mx.interpreter.entry import entry_function, input_names, output_names
from tosa_mx.interpreter.walk import execute

__all__ = ["entry_function", "execute", "input_names", "output_names"]
