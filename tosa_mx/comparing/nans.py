"""Finds the values that hold nothing but NaNs, on which a right and a wrong run would agree."""

from collections.abc import Callable, Sequence
from weakref import WeakSet

import numpy as np

from tosa_mx.comparing.tracing import Event
from tosa_mx.numerics import Array, Tensor, is_real, real_values

ONLY_NANS = "no verdict: it holds only NaNs or infinities, or follows from a value that does"


class NanTracker:
    """Follows a run, and remembers the values that show nothing.

    With `counts_infinities`, a value also shows nothing if it has infinities and no finite number.
    """

    def __init__(self, counts_infinities: bool = False) -> None:
        self._is_void = (lambda values: ~np.isfinite(values)) if counts_infinities else np.isnan
        self._only_nans: WeakSet[Tensor] = WeakSet()
        self._constants: WeakSet[Tensor] = WeakSet()  # These depend on no input.

    def record(self, event: Event, held: Sequence[Tensor]) -> None:
        """Note which of an event's values show nothing. `held` has the tensor of each."""
        for position, tensor in enumerate(held):
            sources = event.sources_of(position)
            if all(each in self._constants for each in sources):
                self._constants.add(tensor)
            if _is_all(self._is_void, tensor) or self._hides_as_much(event, tensor, sources):
                self._only_nans.add(tensor)

    def shows_nothing(self, tensor: Tensor) -> bool:
        return tensor in self._only_nans

    def _hides_as_much(self, event: Event, result: Tensor, sources: Sequence[Tensor]) -> bool:
        """Return whether a result hides what one of its sources does.

        An operator such as `argmax` makes a constant of NaNs, and one such as `concat` sets them beside
        numbers that say nothing about them. A constant NaN, which a model may use as a fill, hides nothing.
        """
        hiding = [each for each in sources if self.shows_nothing(each)]
        if not hiding or event.operator == "tosa.select":  # A model selects in order to discard NaNs.
            return False
        is_computed = any(each not in self._constants for each in hiding)
        return bool((result.data == result.data.flat[0]).all()) or (is_computed and _has_nan(result))


def _has_nan(tensor: Tensor) -> bool:
    return is_real(tensor.format) and bool(np.isnan(real_values(tensor)).any())


def _is_all(is_void: Callable[[Array], Array], tensor: Tensor) -> bool:
    """Return whether every element is void. Most tensors are ruled out by their first block alone."""
    if not is_real(tensor.format):
        return False
    if tensor.scales is None:
        first = Tensor(tensor.element, tensor.data.flat[:1])
    else:
        block_size = tensor.data.size // tensor.scales.size
        first = Tensor(tensor.element, tensor.data.flat[:block_size], tensor.scales.flat[:1])
    return all(is_void(real_values(each)).all() for each in (first, tensor))
