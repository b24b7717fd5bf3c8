"""The operand of a case, with the result that the design gives and the result that the unit gave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.numerics import Array, Tensor


class Evidence(NamedTuple):
    operand: Tensor
    expected: Tensor
    actual: Tensor


def gathered(cases: Sequence[Evidence], lanes: int, rows: Array | slice = slice(None)) -> Evidence:
    """Join the cases into one, with `lanes` elements in a row. Only the given rows of each case are kept."""

    def gather(tensors: Sequence[Tensor]) -> Tensor:
        data = np.concatenate([tensor.data.reshape(-1, lanes)[rows] for tensor in tensors])
        scales = [tensor.scales.reshape(-1, 1)[rows] for tensor in tensors if tensor.scales is not None]
        return Tensor(tensors[0].element, data, np.concatenate(scales) if scales else None)

    return Evidence(*map(gather, zip(*cases, strict=True)))
