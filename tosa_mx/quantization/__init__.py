"""Quantises a float model to block-scaled types.

This is separate from `rewrites` because it runs the interpreter on the weights. `rewrite` picks the layers
and their new types, `operands` makes each operand block-scaled, `weights` computes the constant operands, and
`summary` reports what was done.

A weight is stored once, even if it was tiled to the batch, and its float constant stays only if something
else uses it. `tosa.target_env` becomes version 1.1.draft, with the extensions that the new operators need.

A model runs under one scale rule, so adding casts under another rule than its casts have is an error. If only
weights are quantised, they take the new rule, and the existing casts keep theirs.
"""

from tosa_mx.quantization.rewrite import Recipe, quantize_model
from tosa_mx.quantization.summary import Summary
