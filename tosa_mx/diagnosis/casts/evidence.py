"""What an implementation made of a case."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.numerics import Array, Tensor


class Evidence(NamedTuple):
    operand: Tensor
    expected: Tensor
    actual: Tensor


def gathered(cases: Sequence[Evidence], lanes: int, picks: Sequence[Array | slice] | None = None) -> Evidence:
    """Rows of several cases as one, a block to a row: those picked from each, or else all."""

    def gather(tensors: Sequence[Tensor]) -> Tensor:
        pairs = list(zip(tensors, picks or [slice(None)] * len(tensors), strict=True))
        data = np.concatenate([tensor.data.reshape(-1, lanes)[rows] for tensor, rows in pairs])
        scales = [tensor.scales.reshape(-1, 1)[rows] for tensor, rows in pairs if tensor.scales is not None]
        return Tensor(tensors[0].element, data, np.concatenate(scales) if scales else None)

    return Evidence(*map(gather, zip(*cases, strict=True)))
