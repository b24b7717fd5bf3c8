"""Draws an input from a pattern and, if the model refuses it, puts ordinary numbers in place of the worst."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_mx.formats import BOOL, F32, BlockFormat, NumberFormat
from tosa_mx.interpreter.random_inputs.draws import OrdinarySource, Shape, random_state
from tosa_mx.interpreter.random_inputs.patterns import Pattern, Request
from tosa_mx.numerics import Array, Tensor, is_real, real_values

# Each filter says which of a pattern's numbers to keep. They are tried in turn.
_Filter = Callable[[Array], Array]

_REAL_FILTERS: Sequence[_Filter] = (
    lambda x: ~np.isnan(x),
    np.isfinite,
    lambda x: np.abs(x) < 2**15,  # it may be cast to an integer, and multiplied
    lambda x: np.isfinite(x) & (x > 0),  # it may be the base of a power
)
_INTEGER_FILTERS: Sequence[_Filter] = (
    lambda x: (x > x.min()) & (x < x.max()),  # it may be negated
    lambda x: (x > x.min()) & (x != 0),  # it may be a divisor
    lambda x: np.abs(x) < 2**30,  # it may be added to another
    lambda x: np.abs(x) < 2**23,
    lambda x: np.abs(x) < 2**15,  # it may be multiplied by another
    lambda x: np.abs(x) < 2**10,
    lambda x: x > 0,
)


@dataclass(frozen=True)
class PatternSource:
    """Choice 0 is the whole pattern. The filters follow, and then the ordinary distributions."""

    pattern: Pattern
    ordinary: OrdinarySource  # its first distribution is one that the model has accepted
    seed: tuple[int, ...]
    position: int
    repeat: int
    constants: Sequence[float]

    def __len__(self) -> int:
        return 1 + len(self._filters) + len(self.ordinary)

    def draw(self, choice: int, shape: Shape) -> Tensor:
        filters, element = self._filters, self.ordinary.element
        if choice > len(filters) or 0 in shape:
            return self.ordinary.draw(max(choice - len(filters) - 1, 0), shape)
        request = Request(
            self._format, shape, random_state(self.seed), self.position, self.repeat, self.constants
        )
        with np.errstate(all="ignore"):
            tensor = self.pattern.tensor(element, request)
        if not choice:
            return tensor
        keep = np.asarray(filters[choice - 1](real_values(tensor).astype(np.float64)))
        return _merged(keep, tensor, self.ordinary.draw(0, shape))

    @property
    def _format(self) -> NumberFormat:
        element = self.ordinary.element
        return F32 if isinstance(element, BlockFormat) else element

    @property
    def _filters(self) -> Sequence[_Filter]:
        if self._format is BOOL:
            return ()
        return _REAL_FILTERS if is_real(self._format) else _INTEGER_FILTERS


def _merged(keep: Array, unusual: Tensor, ordinary: Tensor) -> Tensor:
    """Take the unusual elements where `keep` is true. A block is kept only if all its elements are."""
    element = unusual.element
    if not isinstance(element, BlockFormat):
        return Tensor(element, np.where(keep, unusual.data, ordinary.data))
    assert unusual.scales is not None and ordinary.scales is not None
    keep = np.asarray(keep.reshape(*unusual.scales.shape, element.size).all(axis=-1))
    data = np.where(keep.repeat(element.size, axis=-1), unusual.data, ordinary.data)
    return Tensor(element, data, np.where(keep, unusual.scales, ordinary.scales))
