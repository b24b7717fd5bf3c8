"""The operand of a case, with the result that the design gives and the result that the unit gave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.numerics import Array, Tensor


class Evidence(NamedTuple):
    """One case of a cast: its operand, the design's result, and the unit's result."""

    operand: Tensor
    expected: Tensor
    actual: Tensor


def gathered(cases: Sequence[Evidence], lanes: int, rows: Array | slice = slice(None)) -> Evidence:
    """Join the operands, expected results and actual results of some cases into those of a single case.

    Each tensor becomes a table with `lanes` elements in a row, and with a column of scales if it has any.
    Only the given `rows` of each case are kept.
    """

    def gather(tensors: Sequence[Tensor]) -> Tensor:
        """Stack the chosen rows of some tensors, and those of their scales, into one tensor."""
        data = np.concatenate([tensor.data.reshape(-1, lanes)[rows] for tensor in tensors])
        scales = [tensor.scales.reshape(-1, 1)[rows] for tensor in tensors if tensor.scales is not None]
        return Tensor(tensors[0].element, data, np.concatenate(scales) if scales else None)

    return Evidence(*map(gather, zip(*cases, strict=True)))
