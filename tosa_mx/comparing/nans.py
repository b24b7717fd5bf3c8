"""Finds the values that hold nothing but NaNs, on which a right and a wrong run would agree."""

from collections.abc import Sequence
from weakref import WeakSet

import numpy as np

from tosa_mx.comparing.tracing import Event
from tosa_mx.numerics import NAN_SCALE, Tensor, decode, is_real, real_values

ONLY_NANS = "no verdict: it holds only NaNs, or follows from a value that does"


class NanTracker:
    def __init__(self) -> None:
        self._only_nans: WeakSet[Tensor] = WeakSet()

    def record(self, event: Event, held: Sequence[Tensor]) -> None:
        """An operator such as `argmax` makes a constant of NaNs, which says no more than they do."""
        for position, tensor in enumerate(held):
            sources = event.sources_of(position)
            follows_from_nans = event.operator != "tosa.select" and any(map(self.shows_nothing, sources))
            if _is_all_nan(tensor) or (follows_from_nans and (tensor.data == tensor.data.flat[0]).all()):
                self._only_nans.add(tensor)

    def shows_nothing(self, tensor: Tensor) -> bool:
        return tensor in self._only_nans


def _is_all_nan(tensor: Tensor) -> bool:
    if not is_real(tensor.format):
        return False
    starts_with_nan = np.isnan(decode(tensor.data.flat[:1], tensor.format)).any() or (
        tensor.scales is not None and tensor.scales.flat[0] == NAN_SCALE
    )
    return bool(starts_with_nan and np.isnan(real_values(tensor)).all())
