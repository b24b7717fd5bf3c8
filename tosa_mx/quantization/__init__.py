"""Quantises a float model to block-scaled types.

This is separate from `rewrites` because it runs the interpreter on the weights. `rewrite` picks the layers
and their new types, `operands` makes each operand block-scaled, `weights` computes the constant operands, and
`summary` reports what was done.
"""

from tosa_mx.quantization.rewrite import Recipe, quantize_model
from tosa_mx.quantization.summary import Summary
