"""Says what a device does in the block casts that are not exact, as `verify` would.

The diagnosis uses the elements around the first difference, in each of the first casts between the same
types. The constants below say how many.
"""

import math
from collections.abc import Iterator, Sequence

from tosa_mx.comparing.tracing import Event
from tosa_mx.numerics import Tensor, cast, unequal_elements
from tosa_mx.precision import CASTS, joined

# These bound the memory and the search, however large the model is.
_ELEMENTS_OF_A_CAST = 1 << 15
_CASTS_OF_A_KIND = 64


class InexactCasts:
    """Collects inexact casts. Those between the same types are diagnosed together, as one converter."""

    def __init__(self) -> None:
        self._kinds: dict[object, dict[str, tuple[Tensor, Tensor]]] = {}

    def note(self, name: str, event: Event, actual: Sequence[Tensor]) -> None:
        """Keep a part of a value that is not exact, if it comes from a block cast."""
        if event.operator not in CASTS:
            return
        operand, result = joined(event.operands), joined(actual)
        if operand.scales is None and result.scales is None:
            return
        casts = self._kinds.setdefault((operand.element, result.element), {})
        if len(casts) < _CASTS_OF_A_KIND:
            first_wrong = int(unequal_elements(joined(event.tensors), result).argmax())
            casts[name] = (_part(operand, first_wrong), _part(result, first_wrong))

    def diagnoses(self) -> Iterator[tuple[str, str]]:
        """Yield the name of each value, with the sentence that explains it."""
        for casts in self._kinds.values():
            from tosa_mx.designs import conversion_between  # slow to load
            from tosa_mx.diagnosis.casts import Evidence, diagnose  # slow to load

            mismatched: dict[str, Evidence] = {}
            for name, (operand, result) in casts.items():
                by_tosa = cast(operand, result.element)
                if unequal_elements(by_tosa, result).any():
                    mismatched[name] = Evidence(operand, by_tosa, result)
                else:
                    yield name, "matches TOSA's own scale rule"
            if mismatched:
                found = diagnose(
                    conversion_between(operand.element, result.element), list(mismatched.values())
                )
                for name, diagnosis in zip(mismatched, found, strict=True):
                    yield name, diagnosis.text if diagnosis else "no fault model matches"


def _part(tensor: Tensor, index: int) -> Tensor:
    """Return whole rows around an element, so that a fault which mixes a row's blocks can still be seen."""
    length = tensor.shape[-1]
    if length > _ELEMENTS_OF_A_CAST:
        length = math.gcd(length, _ELEMENTS_OF_A_CAST)  # still whole blocks
    rows, count = tensor.data.reshape(-1, length), _ELEMENTS_OF_A_CAST // length
    start = index // length // count * count
    part = slice(start, start + count)
    scales = None if tensor.scales is None else tensor.scales.reshape(len(rows), -1)[part].copy()
    return Tensor(tensor.element, rows[part].copy(), scales)
