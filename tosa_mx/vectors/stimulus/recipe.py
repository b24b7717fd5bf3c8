"""The record of a stimulus, which is a recipe for the operand of one case."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import Conversion, Shape, codes_of, tensor_of
from tosa_mx.numerics import Tensor
from tosa_mx.vectors.stimulus.draws import Draws

# A shape for each rank, with one, two, three, five or many blocks to a row. A -1 is sized to fit the data.
BLOCK_SHAPES = {
    1: (-1,),
    2: (-1, 96),
    3: (-1, 3, 64),
    4: (2, -1, 1, 160),
    5: (-1, 2, 1, 2, 32),
    6: (2, 1, -1, 2, 1, 64),
}

LEVELS_PURPOSE = "each bit above and below a representable value, where the design's rounding turns"


class Stimulus(NamedTuple):
    name: str
    purpose: str
    make: Callable[[Draws], Tensor]  # returns the elements in order, in any shape
    shape: Shape
    seeded: bool = False  # whether --seed changes it
    constant: bool = False  # whether the operand is a constant in the model

    def operand(self, conversion: Conversion, seed: int) -> Tensor:
        """Return the data in the stimulus's shape, repeating it where that is needed to fill the shape."""
        label = f"{conversion.source}/{conversion.result}/{self.name}/{seed if self.seeded else ''}"
        made = self.make(Draws(label))
        fixed = abs(math.prod(self.shape))
        shape = tuple(-(-made.data.size // fixed) if size == -1 else size for size in self.shape)
        scales = None if made.scales is None else np.resize(made.scales, conversion.block.scale_shape(shape))
        return tensor_of(np.resize(codes_of(made), shape), made.format, scales)
