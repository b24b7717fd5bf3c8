"""Measures what one changed operator loses by itself, apart from the noise that it inherits.

The SQNR of its result and of its operands cannot tell that, since a layer may amplify noise or drown it.
So the first model's operator runs once more, on the second model's operands.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from tosa_mx.comparing.measures import distance
from tosa_mx.comparing.tracing import Event
from tosa_mx.formats import F64
from tosa_mx.interpreter import unrounded
from tosa_mx.numerics import Tensor, is_real, real_values
from tosa_mx.support.errors import Problem


class OwnLosses:
    """Follows the first model's run, and knows the second model's tensor for each of its values."""

    def __init__(self) -> None:
        self._theirs: WeakKeyDictionary[Tensor, Tensor] = WeakKeyDictionary()

    def pair(self, ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> None:
        """Remember each of the second model's tensors for as long as the first model keeps its own."""
        for mine, other in zip(ours, theirs, strict=True):
            if other is not mine and other.shape == mine.shape:
                self._theirs[mine] = other

    def own_sqnr(self, event: Event, position: int, theirs: Tensor) -> float | None:
        """Return the SQNR of their result beside our operator's on their operands, if that can be run."""
        if event.operation is None or event.passes_on:
            return None
        try:
            results = unrounded(event.operation, list(map(self._operand, event.operands)), event.tensors)
        except Problem:  # their operands break a REQUIRE of our operator
            return None
        # A model's own outliers matter to the layers that follow, so a ranking keeps them in.
        return distance(results[position], theirs, keeps_huge=True).sqnr_db

    def _operand(self, ours: Tensor) -> Tensor:
        """Return the second model's operand, or ours if it has none, as for a weight that was quantised."""
        theirs = self._theirs.get(ours, ours)
        if theirs.element == ours.element:
            return theirs
        return Tensor(F64, real_values(theirs)) if is_real(ours.format) and is_real(theirs.format) else ours
