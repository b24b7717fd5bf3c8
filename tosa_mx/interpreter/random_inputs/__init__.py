"""Makes up seeded inputs that a model accepts.

`uses` finds what the model does with each input, and `draws` chooses ordinary numbers to suit. `trial` runs
the part of the model that could refuse them, and `search` changes the inputs that a failure points to.
`varied` repeats that search with other `sizes`, and with the unusual numbers of `patterns`.
"""

from tosa_mx.interpreter.random_inputs.ordinary import random_inputs
from tosa_mx.interpreter.random_inputs.varied import Draw, varied_inputs

__all__ = ["Draw", "random_inputs", "varied_inputs"]
